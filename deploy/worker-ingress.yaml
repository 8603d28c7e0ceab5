# Workers dial out, so nothing may connect to them. To let something in, add a policy of your own beside this.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: hodei-worker-ingress
  namespace: hodei-workers
spec:
  podSelector:
    matchLabels: {app: hodei-worker}
  policyTypes: [Ingress]
