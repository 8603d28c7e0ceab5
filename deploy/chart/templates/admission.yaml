{{- if .Values.admission.enabled }}
{{- $name := printf "%s-admission" .Release.Name }}
{{- $secrets := join "\n" .Values.admission.secrets }}
{{- $secrets = $secrets | default (b64dec (default "" ((lookup "v1" "Secret" .Release.Namespace $name).data).secret)) | default (randAlphaNum 43) }}
{{- $step := $secrets | trim | splitList "\n" | first | trim | sha256sum }}

{{- $authority := "" }}
{{- if .Values.tls.certManager.enabled }}
{{- else if .Values.tls.ca }}{{ $authority = b64enc .Values.tls.ca }}
{{- else if .Values.tls.secretName }}
  {{- $authority = get (default dict (lookup "v1" "Secret" .Release.Namespace .Values.tls.secretName).data) "ca.crt" }}
  {{- if not $authority }}{{ fail "tls.ca: give the authority of the certificate in tls.secretName, which the API server has to trust" }}{{ end }}
{{- else }}{{ $authority = get (include "hodei.certificate" . | fromJson) "ca.crt" }}
{{- end }}

{{- /* The file is made from the code behind `hodei-k8s admission manifests`, and a test compares the two. */}}
{{- $kinds := .Files.Get "webhook-matches.json" | fromJson }}
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}}
data: {secret: {{ b64enc $secrets }}}
{{- range $kind, $matches := $kinds }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  # Webhooks are called in the order of these names.
  name: 00-hodei-k8s.{{ $.Release.Namespace }}.{{ $.Release.Name }}
  {{- if $.Values.tls.certManager.enabled }}
  annotations: {cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/{{ $.Release.Name }}}
  {{- end }}
webhooks:
  {{- range $prefix, $fields := $matches }}
  {{- range list "enforce" "audit" }}
  - name: {{ $prefix }}{{ . }}.k8s.hodei.io
    admissionReviewVersions: [v1]
    failurePolicy: {{ eq . "enforce" | ternary "Fail" "Ignore" }}
    timeoutSeconds: 10
    clientConfig:
      service: {name: {{ $.Release.Name }}, namespace: {{ $.Release.Namespace }}, port: 8443, path: /{{ $step }}/{{ . }}}
      {{- with $authority }}
      caBundle: {{ . }}
      {{- end }}
    namespaceSelector:
      matchLabels: {{ merge (dict "hodei.io/admission" .) $.Values.admission.namespaceLabels | toJson }}
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ quote $.Release.Namespace }}]}
    {{- toYaml $fields | nindent 4 }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
