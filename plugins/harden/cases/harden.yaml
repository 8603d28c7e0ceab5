name: a plain pod
settings: {runAsUser: 1000}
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
---
name: what can't be mended is rejected
pod: {spec: {hostNetwork: true}}
worker: {image: busybox, volumes: [{name: root, mountPath: /host, hostPath: /}]}
