# The pods that every policy of policies.yaml is tried on.
spec:
  containers: [{name: app, image: "busybox:1.35"}]
---
metadata:
  labels: {team: ml, tier: batch, app.kubernetes.io/version: 1.4.2}
  annotations:
    source: "https://git.example:8443/ml/train%20set.git?ref=main&ref=dev&depth=1"
    allow: 10.1.0.0/16
spec:
  activeDeadlineSeconds: 600
  nodeSelector: {pool: batch}
  tolerations: [{key: batch, operator: Exists, effect: NoSchedule}]
  securityContext: {runAsNonRoot: true, runAsUser: 1000}
  initContainers: [{name: fetch, image: "registry.example/git:2.47.1", args: [clone, --depth, "1"]}]
  containers:
    - name: train
      image: "registry.example/ml/train:v2.3"
      command: [python, train.py]
      env:
        - {name: MODE, value: fast}
        - {name: CORES, valueFrom: {resourceFieldRef: {containerName: train, resource: limits.cpu}}}
      ports: [{containerPort: 8080, name: http}]
      resources: {requests: {cpu: "0.5", memory: 1024Mi}, limits: {cpu: "2", memory: 1.5Gi}}
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: data, mountPath: /data, readOnly: false}]
      readinessProbe: {httpGet: {port: 8080}}
    - name: metrics
      image: "registry.example/exporter@sha256:0000000000000000000000000000000000000000000000000000000000000000"
      resources: {limits: {cpu: 100m, memory: 64M}}
  volumes: [{name: data, emptyDir: {sizeLimit: 1Gi}}]
---
metadata:
  labels: {team: Web_1, exempt: "true"}
  annotations: {kubectl.kubernetes.io/default-container: web, source: not a url}
spec:
  hostNetwork: false
  restartPolicy: OnFailure
  hostAliases: [{ip: 192.168.1.9, hostnames: [db]}, {ip: "2001:db8::1", hostnames: [cache]}]
  containers:
    - {name: proxy, image: "envoy:latest", env: []}
    - {name: web, image: nginx, env: [{name: PASSWORD, value: plain}, {name: EMPTY, value: ""}], tty: true}
