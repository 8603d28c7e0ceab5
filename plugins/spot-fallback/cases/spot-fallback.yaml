name: a first try prefers the spot nodes of Karpenter, EKS, GKE and AKS
worker: {image: busybox}
expect:
  fields:
    spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution: [{"preference":{"matchExpressions":[{"key":"cloud.google.com/gke-preemptible","operator":"In","values":["true"]}]},"weight":100},{"preference":{"matchExpressions":[{"key":"cloud.google.com/gke-spot","operator":"In","values":["true"]}]},"weight":100},{"preference":{"matchExpressions":[{"key":"eks.amazonaws.com/capacityType","operator":"In","values":["SPOT"]}]},"weight":100},{"preference":{"matchExpressions":[{"key":"karpenter.sh/capacity-type","operator":"In","values":["spot"]}]},"weight":100},{"preference":{"matchExpressions":[{"key":"kubernetes.azure.com/scalesetpriority","operator":"In","values":["spot"]}]},"weight":100}]
    spec.tolerations: [{"effect":"NoSchedule","key":"cloud.google.com/gke-spot","operator":"Exists"},{"effect":"NoSchedule","key":"kubernetes.azure.com/scalesetpriority","operator":"Exists"}]
---
name: a retry after a disruption avoids them
settings: {labels: {cloud.google.com/gke-spot: true}}
worker: {image: busybox, attempt: 2, previousOutcome: {reason: Disrupted}}
expect:
  fields:
    spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms: [{"matchExpressions":[{"key":"cloud.google.com/gke-spot","operator":"NotIn","values":["true"]}]}]
---
name: a pod that has chosen its capacity is left alone
pod: {spec: {nodeSelector: {karpenter.sh/capacity-type: on-demand}}}
expect: {}
---
name: on Autopilot it names only the label that Autopilot takes
settings: {autopilot: true}
expect:
  fields:
    spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution: [{"preference":{"matchExpressions":[{"key":"cloud.google.com/gke-spot","operator":"In","values":["true"]}]},"weight":100}]
---
name: and a retry there only has to stop asking
settings: {autopilot: true}
worker: {image: busybox, attempt: 2, previousOutcome: {reason: Disrupted}}
expect: {}
