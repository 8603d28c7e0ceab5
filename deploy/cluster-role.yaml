# Optional. Without it, a lost node is told from its pods alone, and plugins can read neither nodes
# nor their namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hodei-provider
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hodei-provider
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hodei-provider}
subjects:
  - {kind: ServiceAccount, name: hodei-control-plane, namespace: hodei-system}
