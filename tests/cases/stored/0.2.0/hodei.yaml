apiVersion: hodei.io/v1alpha1
kind: Provider
metadata: {name: main}
spec:
  storeDir: store
  highAvailability: {leaseDuration: 15s}
  sandbox: {time: 60s}
  admission: {}
---
apiVersion: hodei.io/v1alpha1
kind: Tenant
metadata: {name: acme}
spec:
  weight: 2
  defaults:
    resources: {cpu: 250m, memory: 32Mi}
  limits: {tolerations: [+gpu], serviceAccountToken: true}
  quota: {workers: 1, queued: 10}
  timeouts: {queue: 1h, overtake: 5m}
---
apiVersion: hodei.io/v1alpha1
kind: Plugin
metadata: {name: rules}
spec:
  tenant: acme
  source: stock:cel
  record: true
  settings:
    validations: [{expression: "object.spec.containers.all(c, c.image.contains(':'))"}]
---
apiVersion: hodei.io/v1alpha1
kind: WorkerPool
metadata: {name: sandboxes}
spec:
  tenant: acme
  template: {image: "busybox:1.35", command: [sleep, "999"], pod: {spec: {hostname: sandbox}}}
  warm: 0
  warmWhen: Ready
