name: a plain pod
settings: {runAsUser: 1000}
expect:
  fields:
    spec.containers[worker].securityContext.allowPrivilegeEscalation: false
    spec.containers[worker].securityContext.capabilities.drop: ["ALL"]
    spec.securityContext.runAsNonRoot: true
    spec.securityContext.runAsUser: 1000
    spec.securityContext.seccompProfile.type: "RuntimeDefault"
---
name: what other plugins opened is closed, and what is harmless stays
pod:
  spec:
    securityContext: {runAsUser: 2000}
    initContainers:
      - name: setup
        image: a
        securityContext:
          privileged: true
          runAsUser: 0
          seccompProfile: {type: Unconfined}
          capabilities: {add: [NET_ADMIN, NET_BIND_SERVICE]}
expect:
  fields:
    spec.containers[worker].securityContext.allowPrivilegeEscalation: false
    spec.containers[worker].securityContext.capabilities.drop: ["ALL"]
    spec.initContainers[setup].securityContext.allowPrivilegeEscalation: false
    spec.initContainers[setup].securityContext.capabilities.add: ["NET_BIND_SERVICE"]
    spec.initContainers[setup].securityContext.capabilities.drop: ["ALL"]
    spec.initContainers[setup].securityContext.privileged: null
    spec.initContainers[setup].securityContext.runAsUser: null
    spec.initContainers[setup].securityContext.seccompProfile.type: null
    spec.securityContext.runAsNonRoot: true
    spec.securityContext.seccompProfile.type: "RuntimeDefault"
---
name: what can't be mended is rejected
pod: {spec: {hostNetwork: true}}
worker: {image: busybox, volumes: [{name: root, mountPath: /host, hostPath: /}]}
expect:
  refusal: "rejected: the pod can't meet `restricted` with spec.hostNetwork, spec.volumes[root].hostPath: remove that"
---
name: a Windows pod gets only what Windows has
pod: {spec: {os: {name: windows}}}
expect:
  fields:
    spec.securityContext.runAsNonRoot: true
