# For a namespace that a tenant names, `hodei-k8s tenant manifests NAMESPACE` prints this with all else that it needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hodei-provider
  namespace: hodei-workers
rules:
  # The first two rules are enough with `tokenDelivery: env`.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Outcomes that outlive the process, and busy and idle marks.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  # Disruption.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # Commands in workers. A caller of the service also needs `create` on `tenants/exec`.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # Tokens and files. The provider touches no Secret but its workers' own, and its key hodei-k8s-files-key.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, patch]
  # The record of how each worker ended or was cancelled; mount failures, and the autoscaler's words.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list, watch]
  # There is no such resource. By this right the admission webhook tells the provider from everybody else.
  - apiGroups: [hodei.io]
    resources: [workers]
    verbs: [manage]
  # For plugins that are granted them.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, get, list, watch]
  # With `customResources`, in a namespace that a tenant owns. Patch and delete are for `cascade`.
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hodei-provider
  namespace: hodei-workers
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hodei-provider}
subjects:
  - {kind: ServiceAccount, name: hodei-control-plane, namespace: hodei-system}
