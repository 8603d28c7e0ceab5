{{- /* Once the release has gone, nothing else would ever start the pods that are left in the queue. */}}
{{- if .Values.admission.enabled }}
{{- $name := printf "%s-%s-ungate" .Release.Namespace .Release.Name | trunc 63 | trimSuffix "-" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}, annotations: {{ toJson $hook }}}
{{- /* The chart can't know the namespaces that `hierarchy` makes. */}}
{{- $everywhere := hasKey .Values.provider "hierarchy" }}
{{- $namespaces := include "hodei.namespaces" . | fromJsonArray }}
{{- $kind := ternary "ClusterRole" "Role" $everywhere }}
{{- range ternary (list "") $namespaces $everywhere }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {name: {{ $name }}{{ with . }}, namespace: {{ quote . }}{{ end }}, annotations: {{ toJson $hook }}}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
  - {apiGroups: [hodei.io], resources: [workers], verbs: [manage]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {name: {{ $name }}{{ with . }}, namespace: {{ quote . }}{{ end }}, annotations: {{ toJson $hook }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace }}}]
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        {{- include "hodei.podSecurity" . | nindent 8 }}
      containers:
        - name: ungate
          image: {{ include "hodei.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [hodei-k8s, admission, ungate]
          args:
            - {{ printf "--provider=%s" .Values.providerId | quote }}
            - {{ ternary "--all-namespaces" (printf "--in=%s" (join "," $namespaces)) $everywhere | quote }}
          securityContext:
            {{- include "hodei.containerSecurity" . | nindent 12 }}
{{- end }}
