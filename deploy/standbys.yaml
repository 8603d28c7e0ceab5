# What the provider's processes share: the Lease, and the ConfigMaps of quota, namespaces and plugins' histories.
# Without it, only one process may run.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: hodei-provider-standbys, namespace: hodei-system}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, get, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, get, list, watch, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: hodei-provider-standbys, namespace: hodei-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hodei-provider-standbys}
subjects:
  - {kind: ServiceAccount, name: hodei-control-plane, namespace: hodei-system}
