apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - service-accounts.yaml
  - role.yaml
  - cluster-role.yaml
  - standbys.yaml
  - worker-ingress.yaml
