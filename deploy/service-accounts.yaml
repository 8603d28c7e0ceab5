# The process that embeds the provider runs as this.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hodei-control-plane
  namespace: hodei-system
---
# Workers run as this. It has no rights, and its token isn't mounted.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hodei-worker
  namespace: hodei-workers
automountServiceAccountToken: false
