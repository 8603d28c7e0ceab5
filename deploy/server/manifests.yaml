# Generated from the chart: HODEI_ACCEPT=1 ./x test plain_manifests
---
apiVersion: v1
kind: Namespace
metadata:
  name: "hodei-workers"
  annotations: {helm.sh/resource-policy: keep}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: hodei-k8s-worker-ingress, namespace: "hodei-workers"}
spec:
  podSelector:
    matchLabels: {app: hodei-worker, hodei.io/provider-id: "main"}
  policyTypes: [Ingress]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: hodei-k8s, namespace: hodei-system}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: hodei-k8s
      app.kubernetes.io/instance: "hodei-k8s"
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: hodei-k8s, namespace: hodei-system}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "hodei-worker"
  namespace: "hodei-workers"
  annotations: {helm.sh/resource-policy: keep}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata: {name: hodei-k8s, namespace: hodei-system}
data:
  hodei.yaml: |
    apiVersion: hodei.io/v1alpha1
    kind: Provider
    metadata: {name: "main"}
    spec:
      controlNamespace: hodei-system
      highAvailability: {}
      namespace: hodei-workers
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: hodei-system-hodei-k8s-cluster}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: hodei-system-hodei-k8s-cluster}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hodei-system-hodei-k8s-cluster}
subjects:
  - {kind: ServiceAccount, name: "hodei-k8s", namespace: "hodei-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: hodei-system-hodei-k8s-control, namespace: "hodei-system"}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get, list, watch, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: hodei-system-hodei-k8s-workers, namespace: "hodei-workers"}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create, list, watch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: hodei-system-hodei-k8s-control, namespace: "hodei-system"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hodei-system-hodei-k8s-control}
subjects:
  - {kind: ServiceAccount, name: "hodei-k8s", namespace: "hodei-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: hodei-system-hodei-k8s-workers, namespace: "hodei-workers"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hodei-system-hodei-k8s-workers}
subjects:
  - {kind: ServiceAccount, name: "hodei-k8s", namespace: "hodei-system"}
---
apiVersion: v1
kind: Service
metadata:
  name: hodei-k8s
  namespace: hodei-system
  labels:
    app.kubernetes.io/name: hodei-k8s
    app.kubernetes.io/instance: "hodei-k8s"
spec:
  selector:
    app.kubernetes.io/name: hodei-k8s
    app.kubernetes.io/instance: "hodei-k8s"
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: hodei-k8s, namespace: hodei-system}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: hodei-k8s
      app.kubernetes.io/instance: "hodei-k8s"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hodei-k8s
        app.kubernetes.io/instance: "hodei-k8s"
      annotations:
        # The provider's own settings change only at a restart.
        checksum/provider: "b0b3df331f4bb92ce70bc2ac46aa139d5a5f38c6e8dc143478ef2855ea1d6836"
    spec:
      serviceAccountName: hodei-k8s
      imagePullSecrets: []
      nodeSelector: {}
      tolerations: []
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: hodei-k8s
              app.kubernetes.io/instance: "hodei-k8s"
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hodei-k8s
          image: "hodei-k8s:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [hodei-k8s, serve]
          args:
            - --listen=0.0.0.0:8480
            - --tls-cert=/etc/hodei-k8s-tls/tls.crt
            - --tls-key=/etc/hodei-k8s-tls/tls.key
            - --log-format=json
            - --audit-log=-
            - --shutdown-delay=5s
          env:
            - {name: HODEI_K8S_CONFIG, value: /etc/hodei-k8s}
            - {name: XDG_CACHE_HOME, value: /var/cache}
          ports:
            - {name: https, containerPort: 8480}
          # The port opens once the caches are full and each plugin has had its first try.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {"requests":{"cpu":"250m","memory":"512Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: configuration, mountPath: /etc/hodei-k8s, readOnly: true}
            - {name: tls, mountPath: /etc/hodei-k8s-tls, readOnly: true}
            - {name: store, mountPath: /var/cache}
      volumes:
        - {name: configuration, configMap: {name: hodei-k8s}}
        - {name: tls, secret: {secretName: "hodei-k8s-tls"}}
        - {name: store, emptyDir: {}}
