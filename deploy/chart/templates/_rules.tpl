{{- define "hodei.rules.resources" }}
- {apiGroups: [hodei.io], resources: [tenants, plugins, workerpools], verbs: [list, watch]}
- {apiGroups: [hodei.io], resources: [tenants/status, plugins/status, workerpools/status], verbs: [patch]}
- {apiGroups: [hodei.io], resources: [tenants], verbs: [patch, delete]}
{{- end }}

{{- define "hodei.rules.workers" }}
{{- $evicts := or .Values.rights.nodes .Values.provider.customResources }}
{{- range .Values.documents }}{{ $evicts = or $evicts (eq .kind "WorkerPool") }}{{ end }}
- {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, patch, delete]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [create, list, watch]}
{{- if or .Values.admission.enabled (hasKey .Values.provider "admission") }}
- {apiGroups: [hodei.io], resources: [workers], verbs: [manage]}
{{- end }}
{{- $execs := false }}
{{- range .Values.callers }}{{ $execs = or $execs .exec }}{{ end }}
{{- if $execs }}
- {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
{{- end }}
{{- if $evicts }}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
{{- end }}
{{- if ne (default "" .Values.provider.tokenDelivery) "env" }}
- {apiGroups: [""], resources: [secrets], verbs: [create, patch]}
{{- end }}
{{- if .Values.rights.configMaps }}
- {apiGroups: [""], resources: [configmaps], verbs: [create, get, list, watch]}
{{- else if .Values.provider.customResources }}
- {apiGroups: [""], resources: [configmaps], verbs: [get]}
{{- end }}
{{- if .Values.provider.customResources }}{{ include "hodei.rules.resources" . }}
- {apiGroups: [hodei.io], resources: [tenantusages], verbs: [create, list, update, delete]}
{{- end }}
{{- end }}

{{- define "hodei.rules.control" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}
- {apiGroups: [""], resources: [configmaps], verbs: [create, get, list, watch, update, delete]}
{{- if .Values.provider.customResources }}{{ include "hodei.rules.resources" . }}
- {apiGroups: [hodei.io], resources: [providers], verbs: [get, list, watch]}
- {apiGroups: [hodei.io], resources: [providers/status], verbs: [patch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- end }}
{{- end }}

{{- define "hodei.rules.cluster" }}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- if .Values.rights.nodes }}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
{{- end }}
{{- if or .Values.rights.nodes .Values.admission.enabled }}
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
{{- end }}
{{- if .Values.rights.allPods }}
- {apiGroups: [""], resources: [pods], verbs: [list]}
{{- end }}
{{- end }}

{{- define "hodei.rules.caller" }}
- apiGroups: [hodei.io]
  resources: [tenants/workers, tenants/logs, tenants/pools, tenants/claims{{ if .exec }}, tenants/exec{{ end }}]
  verbs: [create, get, list, watch, update, delete]
  {{- if .tenants }}
  resourceNames: {{ toJson .tenants }}
  {{- else if ne (toString .allTenants) "true" }}
  {{- fail (printf "callers: give %s a list of `tenants`, or `allTenants: true`" .name) }}
  {{- end }}
{{- end }}
