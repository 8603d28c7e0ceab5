name: a worker with no GPU is left alone
settings: {sharedMemory: 8Gi}
expect: {}
---
name: a type from the settings needs no node
settings: {types: {a100: NVIDIA-A100-SXM4-80GB}, sharedMemory: 8Gi}
worker: {image: busybox, resources: {gpu: {count: 2, type: a100}}}
expect:
  fields:
    spec.containers[worker].volumeMounts[/dev/shm].name: "shm"
    spec.nodeSelector[nvidia.com/gpu.product]: "NVIDIA-A100-SXM4-80GB"
    spec.volumes[shm].emptyDir.medium: "Memory"
    spec.volumes[shm].emptyDir.sizeLimit: "8Gi"
---
name: another vendor, with a type that a node offers
settings: {vendor: amd}
worker: {image: busybox, resources: {gpu: {count: 1, type: MI300X}}}
cluster:
  nodes: [{name: a, labels: {amd.com/gpu.product-name: MI300X}}]
expect:
  fields:
    spec.containers[worker].resources.limits[amd.com/gpu]: "1"
    spec.containers[worker].resources.limits[nvidia.com/gpu]: null
    spec.nodeSelector[amd.com/gpu.product-name]: "MI300X"
    spec.nodeSelector[nvidia.com/gpu.product]: null
    spec.tolerations: [{"effect":"NoSchedule","key":"nvidia.com/gpu","operator":"Exists"},{"effect":"NoSchedule","key":"amd.com/gpu","operator":"Exists"}]
---
name: a type that nothing offers is rejected
settings: {types: {a100: NVIDIA-A100-SXM4-80GB}}
worker: {image: busybox, resources: {gpu: {type: h100}}}
cluster:
  nodes: [{name: a, labels: {nvidia.com/gpu.product: Tesla-T4}}]
expect:
  refusal: "rejected: no node or setting offers the GPU type `h100`; on offer: Tesla-T4, a100"
---
name: a request moves to the other vendor with its limit
settings: {vendor: amd}
pod: {spec: {containers: [{name: worker, resources: {requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 1}}}]}}
expect:
  fields:
    spec.containers[worker].resources.limits[amd.com/gpu]: "1"
    spec.containers[worker].resources.limits[nvidia.com/gpu]: null
    spec.containers[worker].resources.requests[amd.com/gpu]: "1"
    spec.containers[worker].resources.requests[nvidia.com/gpu]: null
    spec.tolerations: [{"effect":"NoSchedule","key":"amd.com/gpu","operator":"Exists"}]
