{{- if .Values.tls.certManager.enabled }}
{{- $issuer := .Values.tls.certManager.issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "name" .Release.Name }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: {{ .Release.Name }}-root, namespace: {{ .Release.Namespace }}}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: {{ .Release.Name }}-authority, namespace: {{ .Release.Namespace }}}
spec:
  isCA: true
  commonName: hodei-k8s
  duration: 87600h
  secretName: {{ .Release.Name }}-authority
  issuerRef: {name: {{ .Release.Name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
spec: {ca: {secretName: {{ .Release.Name }}-authority}}
---
{{- end }}
{{- $host := printf "%s.%s.svc" .Release.Name .Release.Namespace }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
spec:
  secretName: {{ default (printf "%s-tls" .Release.Name) .Values.tls.secretName | quote }}
  dnsNames: {{ list $host (trimSuffix ".svc" $host) (printf "%s.cluster.local" $host) | toJson }}
  issuerRef: {{ toJson $issuer }}
{{- else if not .Values.tls.secretName }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {name: {{ .Release.Name }}-tls, namespace: {{ .Release.Namespace }}}
data: {{ include "hodei.certificate" . }}
{{- end }}
