apiVersion: hodei.io/v1alpha1
kind: Provider
metadata: {name: main}
spec: {namespace: airflow, admission: {}}
---
apiVersion: hodei.io/v1alpha1
kind: Tenant
metadata: {name: default}
spec:
  quota: {workers: 2}
---
apiVersion: hodei.io/v1alpha1
kind: Plugin
metadata: {name: sizes}
spec:
  source: stock:size-class
  settings:
    default: small
    sizes: [{name: small, memory: 32Mi}, {name: large, memory: 256Mi}]
