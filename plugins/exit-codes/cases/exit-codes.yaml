name: a chosen code gets its reason
settings: {rules: [{codes: [75, 76], reason: NetworkFlake}]}
status: {state: Terminated, reason: Failed, exitCode: 75}
expect:
  status:
    reason: "NetworkFlake"
    retryable: true
---
name: so does an init container's, but not a sidecar's
settings: {rules: [{codes: [1], reason: Wrong}, {codes: [75], reason: CloneFailed, message: The clone failed}]}
pod:
  spec:
    initContainers: [{name: proxy, image: a, restartPolicy: Always}, {name: clone, image: a}]
status: {state: Terminated, reason: InitFailed}
podStatus:
  initContainerStatuses:
    - {name: proxy, state: {terminated: {exitCode: 1}}}
    - {name: clone, state: {terminated: {exitCode: 75}}}
expect:
  status:
    message: "The clone failed"
    reason: "CloneFailed"
    retryable: true
---
name: after an OOM kill the code isn't the job's word
settings: {rules: [{codes: [137], reason: Killed}]}
status: {state: Terminated, reason: OutOfMemory, exitCode: 137}
expect: {}
