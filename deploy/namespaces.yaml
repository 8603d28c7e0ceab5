# Where the control plane runs. No worker does.
apiVersion: v1
kind: Namespace
metadata:
  name: hodei-system
---
apiVersion: v1
kind: Namespace
metadata:
  name: hodei-workers
