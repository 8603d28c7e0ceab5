name: lists merge by key, and bare scalars stay text
settings:
  pod:
    spec:
      volumes: [{name: cache, emptyDir: {}}]
      containers:
        - name: worker
          env: [{name: VERSION, value: 1.10}, {name: PORT, value: 8080}]
          volumeMounts: [{name: cache, mountPath: /cache}]
worker: {image: busybox, env: {MODE: fast}}
---
name: what the request set stays
settings: {pod: {metadata: {labels: {job: patched, team: ml}}}}
worker: {image: busybox, labels: {job: mine}}
---
name: unless the patch enforces
enforce: true
settings: {pod: {metadata: {labels: {job: patched}}}}
worker: {image: busybox, labels: {job: mine}}
---
name: null removes, and tolerations add up
settings: {pod: {spec: {enableServiceLinks: null, tolerations: [{key: b, operator: Exists}]}}}
pod: {spec: {tolerations: [{key: a, operator: Exists}]}}
---
name: it asks only for the paths that it writes
settings: {pod: {spec: {hostname: a}}}
tenant: {grantable: {write: [metadata.labels]}}
