name: a first try prefers the spot nodes of Karpenter, EKS, GKE and AKS
worker: {image: busybox}
---
name: a retry after a disruption avoids them
settings: {labels: {cloud.google.com/gke-spot: true}}
worker: {image: busybox, attempt: 2, previousOutcome: {reason: Disrupted}}
---
name: a pod that has chosen its capacity is left alone
pod: {spec: {nodeSelector: {karpenter.sh/capacity-type: on-demand}}}
