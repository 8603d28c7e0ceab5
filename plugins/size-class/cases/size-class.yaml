name: a label names the size, and what the request set stays
settings: {default: s, sizes: [{name: s, cpu: 0.5, memory: 1Gi}, {name: m, cpu: 2, memory: 4Gi}, {name: l, memory: 16Gi}]}
worker: {image: busybox, labels: {size: m}, resources: {requests: {cpu: 3}}}
---
name: running out of memory is retryable, and says at which size
settings: {default: s, sizes: [{name: s, cpu: 0.5, memory: 1Gi}, {name: m, cpu: 2, memory: 4Gi}, {name: l, memory: 16Gi}]}
status: {state: Terminated, reason: OutOfMemory, message: It was killed, exitCode: 137}
---
name: the retry gets the next size up
settings: {default: s, sizes: [{name: s, cpu: 0.5, memory: 1Gi}, {name: m, cpu: 2, memory: 4Gi}, {name: l, memory: 16Gi}]}
worker: {image: busybox, attempt: 3, previousOutcome: {reason: OutOfMemory, message: It was killed (size m)}}
---
name: a disruption keeps the size
settings: {default: s, sizes: [{name: s, cpu: 0.5, memory: 1Gi}, {name: m, cpu: 2, memory: 4Gi}, {name: l, memory: 16Gi}]}
worker: {image: busybox, attempt: 3, previousOutcome: {reason: Disrupted, message: It was drained (size m)}}
---
name: the largest size isn't retried
settings: {default: s, sizes: [{name: s, cpu: 0.5, memory: 1Gi}, {name: m, cpu: 2, memory: 4Gi}, {name: l, memory: 16Gi}]}
worker: {image: busybox, labels: {size: l}}
status: {state: Terminated, reason: OutOfMemory, message: It was killed, exitCode: 137}
---
name: an unknown size is rejected
settings: {default: s, sizes: [{name: s, cpu: 0.5, memory: 1Gi}, {name: m, cpu: 2, memory: 4Gi}, {name: l, memory: 16Gi}]}
worker: {image: busybox, labels: {size: xl}}
