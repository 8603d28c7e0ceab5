name: a label names the size, and what the request set stays
settings: {default: s, sizes: [{name: s, cpu: 0.5, memory: 1Gi}, {name: m, cpu: 2, memory: 4Gi}, {name: l, memory: 16Gi}]}
worker: {image: busybox, labels: {size: m}, resources: {requests: {cpu: 3}}}
expect:
  fields:
    metadata.annotations[size-class]: "m"
    spec.containers[worker].resources.limits[memory]: "4Gi"
    spec.containers[worker].resources.requests[memory]: "4Gi"
---
name: running out of memory is retryable, and says at which size
settings: {default: s, sizes: [{name: s, cpu: 0.5, memory: 1Gi}, {name: m, cpu: 2, memory: 4Gi}, {name: l, memory: 16Gi}]}
status: {state: Terminated, reason: OutOfMemory, message: It was killed, exitCode: 137}
expect:
  fields:
    metadata.annotations[size-class]: "s"
    spec.containers[worker].resources.limits[cpu]: "0.5"
    spec.containers[worker].resources.limits[memory]: "1Gi"
    spec.containers[worker].resources.requests[cpu]: "0.5"
    spec.containers[worker].resources.requests[memory]: "1Gi"
  status:
    message: "It was killed (size s)"
    retryable: true
---
name: the retry gets the next size up
settings: {default: s, sizes: [{name: s, cpu: 0.5, memory: 1Gi}, {name: m, cpu: 2, memory: 4Gi}, {name: l, memory: 16Gi}]}
worker: {image: busybox, attempt: 3, previousOutcome: {reason: OutOfMemory, message: It was killed (size m)}}
expect:
  fields:
    metadata.annotations[size-class]: "l"
    spec.containers[worker].resources.limits[memory]: "16Gi"
    spec.containers[worker].resources.requests[memory]: "16Gi"
---
name: a disruption keeps the size
settings: {default: s, sizes: [{name: s, cpu: 0.5, memory: 1Gi}, {name: m, cpu: 2, memory: 4Gi}, {name: l, memory: 16Gi}]}
worker: {image: busybox, attempt: 3, previousOutcome: {reason: Disrupted, message: It was drained (size m)}}
expect:
  fields:
    metadata.annotations[size-class]: "m"
    spec.containers[worker].resources.limits[cpu]: "2"
    spec.containers[worker].resources.limits[memory]: "4Gi"
    spec.containers[worker].resources.requests[cpu]: "2"
    spec.containers[worker].resources.requests[memory]: "4Gi"
---
name: the largest size isn't retried
settings: {default: s, sizes: [{name: s, cpu: 0.5, memory: 1Gi}, {name: m, cpu: 2, memory: 4Gi}, {name: l, memory: 16Gi}]}
worker: {image: busybox, labels: {size: l}}
status: {state: Terminated, reason: OutOfMemory, message: It was killed, exitCode: 137}
expect:
  fields:
    metadata.annotations[size-class]: "l"
    spec.containers[worker].resources.limits[memory]: "16Gi"
    spec.containers[worker].resources.requests[memory]: "16Gi"
  status:
    message: "It was killed (size l)"
---
name: an unknown size is rejected
settings: {default: s, sizes: [{name: s, cpu: 0.5, memory: 1Gi}, {name: m, cpu: 2, memory: 4Gi}, {name: l, memory: 16Gi}]}
worker: {image: busybox, labels: {size: xl}}
expect:
  refusal: "rejected: there is no size `xl`; use one of s, m, l"
