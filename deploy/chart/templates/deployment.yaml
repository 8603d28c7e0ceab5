apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "hodei.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "hodei.labels" . | nindent 8 }}
      annotations:
        # The provider's own settings change only at a restart.
        checksum/provider: {{ include "hodei.provider" . | sha256sum | quote }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "hodei.labels" . | nindent 14 }}
      securityContext:
        {{- include "hodei.podSecurity" . | nindent 8 }}
      containers:
        - name: hodei-k8s
          image: {{ include "hodei.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [hodei-k8s, serve]
          args:
            - --listen=0.0.0.0:8480
            - --tls-cert=/etc/hodei-k8s-tls/tls.crt
            - --tls-key=/etc/hodei-k8s-tls/tls.key
            - --log-format=json
            - --audit-log=-
            - --shutdown-delay=5s
            {{- if .Values.admission.enabled }}
            - --admission-listen=0.0.0.0:8443
            - --admission-secret=/etc/hodei-k8s-admission/secret
            {{- end }}
            {{- with .Values.audience }}
            - {{ printf "--audience=%s" . | quote }}
            {{- end }}
            {{- with .Values.poolTokenUrl }}
            - {{ printf "--pool-token-url=%s" . | quote }}
            {{- end }}
            {{- with .Values.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          env:
            - {name: HODEI_K8S_CONFIG, value: /etc/hodei-k8s}
            - {name: XDG_CACHE_HOME, value: /var/cache}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: https, containerPort: 8480}
            {{- if .Values.admission.enabled }}
            - {name: webhook, containerPort: 8443}
            {{- end }}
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
          resources: {{ toJson .Values.resources }}
          securityContext:
            {{- include "hodei.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: configuration, mountPath: /etc/hodei-k8s, readOnly: true}
            - {name: tls, mountPath: /etc/hodei-k8s-tls, readOnly: true}
            - {name: store, mountPath: /var/cache}
            {{- if .Values.admission.enabled }}
            - {name: admission, mountPath: /etc/hodei-k8s-admission, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: configuration, configMap: {name: {{ .Release.Name }}}}
        - {name: tls, secret: {secretName: {{ default (printf "%s-tls" .Release.Name) .Values.tls.secretName | quote }}}}
        - {name: store, emptyDir: {}}
        {{- if .Values.admission.enabled }}
        - {name: admission, secret: {secretName: {{ .Release.Name }}-admission}}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
