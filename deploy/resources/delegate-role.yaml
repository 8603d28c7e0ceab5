# Bind this in a tenant's own namespace, with a RoleBinding, to hand the tenant over.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hodei-delegate
rules:
  - apiGroups: [hodei.io]
    resources: [tenants, plugins, workerpools]
    verbs: [create, get, list, watch, update, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, get, list, watch, update, patch, delete]
  # For `kubectl describe`.
  - apiGroups: [""]
    resources: [events]
    verbs: [get, list, watch]
  # Quota, use and workers, of the tenant and its descendants: the first with kubectl, and the others on the web page.
  - apiGroups: [hodei.io]
    resources: [tenantusages, tenants/workers, tenants/pools]
    verbs: [get, list, watch]
