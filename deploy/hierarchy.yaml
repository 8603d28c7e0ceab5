# Optional, for `hierarchy`. Whoever can bind any role can get any right, so this makes the provider's
# account as good as a cluster admin's. Each kind under `hierarchy.propagate` needs a rule here too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hodei-hierarchy
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [create, list, watch, update, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, list, watch, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [create, list, watch, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, clusterroles]
    verbs: [bind]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    verbs: [escalate]
  # A finalizer has to come off even when its namespace's bindings have gone.
  - apiGroups: [hodei.io]
    resources: [tenants]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hodei-hierarchy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hodei-hierarchy}
subjects:
  - {kind: ServiceAccount, name: hodei-control-plane, namespace: hodei-system}
---
# The rules of role.yaml. The provider binds this in each namespace that it makes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hodei-provider-namespace
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list, watch]
  - apiGroups: [hodei.io]
    resources: [workers]
    verbs: [manage]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, get, list, watch]
  - apiGroups: [hodei.io]
    resources: [tenants, plugins, workerpools]
    verbs: [list, watch]
  - apiGroups: [hodei.io]
    resources: [tenants/status, plugins/status, workerpools/status]
    verbs: [patch]
  - apiGroups: [hodei.io]
    resources: [tenants]
    verbs: [patch, delete]
  - apiGroups: [hodei.io]
    resources: [tenantusages]
    verbs: [create, list, update, delete]
