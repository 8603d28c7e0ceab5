name: spreading avoids the fuller zones and nodes
cluster:
  nodes:
    - {name: a, labels: {topology.kubernetes.io/zone: east, kubernetes.io/hostname: a}}
    - {name: b, labels: {topology.kubernetes.io/zone: east, kubernetes.io/hostname: b}}
    - {name: c, labels: {topology.kubernetes.io/zone: west, kubernetes.io/hostname: c}}
  workers: [{node: a}, {node: a}, {node: b}]
expect:
  fields:
    spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution: [{"preference":{"matchExpressions":[{"key":"topology.kubernetes.io/zone","operator":"NotIn","values":["east"]}]},"weight":100},{"preference":{"matchExpressions":[{"key":"kubernetes.io/hostname","operator":"NotIn","values":["a","b"]}]},"weight":50}]
    spec.topologySpreadConstraints: [{"labelSelector":{"matchLabels":{"hodei.io/provider-id":"default","hodei.io/tenant":"default"}},"maxSkew":1,"topologyKey":"topology.kubernetes.io/zone","whenUnsatisfiable":"ScheduleAnyway"},{"labelSelector":{"matchLabels":{"hodei.io/provider-id":"default","hodei.io/tenant":"default"}},"maxSkew":1,"topologyKey":"kubernetes.io/hostname","whenUnsatisfiable":"ScheduleAnyway"}]
---
name: packing prefers the fullest node
settings: {mode: pack, by: [node]}
cluster:
  nodes:
    - {name: a, labels: {topology.kubernetes.io/zone: east, kubernetes.io/hostname: a}}
    - {name: b, labels: {topology.kubernetes.io/zone: east, kubernetes.io/hostname: b}}
    - {name: c, labels: {topology.kubernetes.io/zone: west, kubernetes.io/hostname: c}}
  workers: [{node: a}, {node: a}, {node: b}]
expect:
  fields:
    spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution: [{"preference":{"matchExpressions":[{"key":"kubernetes.io/hostname","operator":"In","values":["a"]}]},"weight":100}]
---
name: at its concurrency the tenant's next worker is deferred
settings: {by: [], maxWorkers: 2, retryAfterSeconds: 30}
cluster: {workers: [{node: a}, {state: Creating}]}
expect:
  refusal: "deferred for 30s: the tenant has 2 live workers, and may have 2"
---
name: a pod that has chosen its zone is left alone
settings: {by: [zone]}
pod: {spec: {nodeSelector: {topology.kubernetes.io/zone: east}}}
expect: {}
