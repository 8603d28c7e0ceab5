# What `./x demo --serve` adds to hodei.yaml.
apiVersion: hodei.io/v1alpha1
kind: Tenant
metadata: {name: platform}
spec:
  quota: {workers: 12, cpu: 2, memory: 1Gi}
---
apiVersion: hodei.io/v1alpha1
kind: Tenant
metadata: {name: ci}
spec:
  parent: platform
  quota: {workers: 8, cpu: 1}
---
apiVersion: hodei.io/v1alpha1
kind: Tenant
metadata: {name: nightly}
spec:
  parent: platform
  quota: {workers: 3}
---
apiVersion: hodei.io/v1alpha1
kind: WorkerPool
metadata: {name: sandboxes}
spec:
  tenant: ci
  template: {image: "busybox:1.35", command: [sleep, "86400"]}
  warm: 2
  warmWhen: Ready
