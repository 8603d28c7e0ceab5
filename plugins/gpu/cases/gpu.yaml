name: a worker with no GPU is left alone
settings: {sharedMemory: 8Gi}
---
name: a type from the settings needs no node
settings: {types: {a100: NVIDIA-A100-SXM4-80GB}, sharedMemory: 8Gi}
worker: {image: busybox, resources: {gpu: {count: 2, type: a100}}}
---
name: another vendor, with a type that a node offers
settings: {vendor: amd}
worker: {image: busybox, resources: {gpu: {count: 1, type: MI300X}}}
cluster:
  nodes: [{name: a, labels: {amd.com/gpu.product-name: MI300X}}]
---
name: a type that nothing offers is rejected
settings: {types: {a100: NVIDIA-A100-SXM4-80GB}}
worker: {image: busybox, resources: {gpu: {type: h100}}}
cluster:
  nodes: [{name: a, labels: {nvidia.com/gpu.product: Tesla-T4}}]
