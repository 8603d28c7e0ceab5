{{- define "hodei.labels" -}}
app.kubernetes.io/name: hodei-k8s
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hodei.provider" -}}
apiVersion: hodei.io/v1alpha1
kind: Provider
metadata: {name: {{ .Values.providerId | quote }}}
spec:
  {{- $spec := deepCopy .Values.provider }}
  {{- $_ := set $spec "controlNamespace" .Release.Namespace }}
  {{- $_ := set $spec "highAvailability" (default dict $spec.highAvailability) }}
  {{- if .Values.admission.enabled }}
  {{- $_ := set $spec "admission" (default dict $spec.admission) }}
  {{- end }}
  {{- if hasKey $spec "hierarchy" }}
  {{- $_ := set $spec "hierarchy" (set (default dict $spec.hierarchy) "serviceAccount" .Release.Name) }}
  {{- end }}
  {{- toYaml $spec | nindent 2 }}
{{- end }}

{{- define "hodei.image" -}}
{{ printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag | toString) | quote }}
{{- end }}

{{- define "hodei.podSecurity" -}}
runAsNonRoot: true
{{- /* OpenShift fills these in from the namespace's range, and refuses others. */}}
{{- if not (or .Values.provider.assignedUsers (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
runAsUser: 65532
runAsGroup: 65532
fsGroup: 65532
{{- end }}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "hodei.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* The data of the chart's own TLS Secret, as JSON. It is made once, since the webhook needs the same authority. */}}
{{- define "hodei.certificate" -}}
{{- if not .Values.tls.made }}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" .Release.Name)).data }}
  {{- if not $data }}
    {{- $host := printf "%s.%s.svc" .Release.Name .Release.Namespace }}
    {{- $authority := genCA "hodei-k8s" 3650 }}
    {{- $names := list $host (trimSuffix ".svc" $host) (printf "%s.cluster.local" $host) "localhost" }}
    {{- $own := genSignedCert .Release.Name nil $names 3650 $authority }}
    {{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
  {{- end }}
  {{- $_ := set .Values.tls "made" $data }}
{{- end }}
{{- toJson .Values.tls.made }}
{{- end }}

{{/* Where workers run, as a JSON list. A namespace that the values no longer name stays for as long as the provider knows of workers there. */}}
{{- define "hodei.namespaces" -}}
{{- $all := append .Values.extraNamespaces .Values.provider.namespace }}
{{- range .Values.documents }}
  {{- if and (eq .kind "Tenant") (.spec).namespace }}{{ $all = append $all .spec.namespace }}{{ end }}
{{- end }}
{{- $inUse := (lookup "v1" "ConfigMap" .Release.Namespace (printf "hodei-k8s.%s.namespaces" .Values.providerId)).data | default dict }}
{{- $former := list }}
{{- range get $inUse "namespaces.v1" | default "[]" | fromJsonArray }}
  {{- if not (has .namespace $all) }}{{ $former = append $former .namespace }}{{ end }}
{{- end }}
{{- /* Those of sub-tenants are the provider's to equip, and have no role of this release's. */}}
{{- range uniq $former }}
  {{- if lookup "rbac.authorization.k8s.io/v1" "Role" . (printf "%s-%s-workers" $.Release.Namespace $.Release.Name) }}{{ $all = append $all . }}{{ end }}
{{- end }}
{{- $all | uniq | sortAlpha | toJson }}
{{- end }}

{{/* A role and its binding, from: root, name, namespace (none for the cluster), rules, and subject (else the provider). */}}
{{- define "hodei.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $name := printf "%s-%s-%s" .root.Release.Namespace .root.Release.Name .name }}
{{- $subject := default (dict "name" .root.Release.Name "namespace" .root.Release.Namespace) .subject }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {name: {{ $name }}{{ with .namespace }}, namespace: {{ quote . }}{{ end }}}
rules:
  {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {name: {{ $name }}{{ with .namespace }}, namespace: {{ quote . }}{{ end }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $subject.name }}, namespace: {{ quote $subject.namespace }}}
{{- end }}
