name: spreading avoids the fuller zones and nodes
cluster:
  nodes:
    - {name: a, labels: {topology.kubernetes.io/zone: east, kubernetes.io/hostname: a}}
    - {name: b, labels: {topology.kubernetes.io/zone: east, kubernetes.io/hostname: b}}
    - {name: c, labels: {topology.kubernetes.io/zone: west, kubernetes.io/hostname: c}}
  workers: [{node: a}, {node: a}, {node: b}]
---
name: packing prefers the fullest node
settings: {mode: pack, by: [node]}
cluster:
  nodes:
    - {name: a, labels: {topology.kubernetes.io/zone: east, kubernetes.io/hostname: a}}
    - {name: b, labels: {topology.kubernetes.io/zone: east, kubernetes.io/hostname: b}}
    - {name: c, labels: {topology.kubernetes.io/zone: west, kubernetes.io/hostname: c}}
  workers: [{node: a}, {node: a}, {node: b}]
---
name: at its concurrency the tenant's next worker is deferred
settings: {by: [], maxWorkers: 2, retryAfterSeconds: 30}
cluster: {workers: [{node: a}, {state: Creating}]}
---
name: a pod that has chosen its zone is left alone
settings: {by: [zone]}
pod: {spec: {nodeSelector: {topology.kubernetes.io/zone: east}}}
