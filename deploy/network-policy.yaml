# Optional, and so not in kustomization.yaml: workers can then reach only DNS and the control plane.
# Add a rule for whatever else your jobs fetch.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: hodei-worker-egress
  namespace: hodei-workers
spec:
  podSelector:
    matchLabels: {app: hodei-worker}
  policyTypes: [Egress]
  egress:
    # To any address, since node-local DNS caches are outside every namespace.
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: hodei-system}
      ports:
        - {protocol: TCP, port: 50051}
