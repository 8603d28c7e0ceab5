{{- range include "hodei.namespaces" . | fromJsonArray }}
{{- /* What exists is left alone, and what is made here outlives the release, as its workers do. */}}
{{- if not (lookup "v1" "Namespace" "" .) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote . }}
  annotations: {helm.sh/resource-policy: keep}
{{- end }}
{{- $account := default "hodei-worker" $.Values.provider.serviceAccount }}
{{- if not (lookup "v1" "ServiceAccount" . $account) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $account }}
  namespace: {{ quote . }}
  annotations: {helm.sh/resource-policy: keep}
automountServiceAccountToken: false
{{- end }}
{{- if ne (toString $.Values.networkPolicy.denyIngress) "false" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: {{ $.Release.Name }}-worker-ingress, namespace: {{ quote . }}}
spec:
  podSelector:
    matchLabels: {app: hodei-worker, hodei.io/provider-id: {{ quote $.Values.providerId }}}
  policyTypes: [Ingress]
{{- end }}
{{- if $.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: {{ $.Release.Name }}-worker-egress, namespace: {{ quote . }}}
spec:
  podSelector:
    matchLabels: {app: hodei-worker, hodei.io/provider-id: {{ quote $.Values.providerId }}}
  policyTypes: [Egress]
  egress:
    - ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $.Values.networkPolicy.controlPlane.namespace }}}
      ports: [{protocol: TCP, port: {{ $.Values.networkPolicy.controlPlane.port }}}]
    {{- with $.Values.networkPolicy.extraEgress }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}
{{- end }}
