{{/* A cluster has one rampmeter, as two would each spend the whole quota. So names are fixed. */}}
{{- define "rampmeter.labels" -}}
app.kubernetes.io/name: rampmeter
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "rampmeter.selector" -}}
app.kubernetes.io/name: rampmeter
app.kubernetes.io/component: operator
{{- end }}

{{/* Takes the root context, a name and, optionally, more labels. */}}
{{- define "rampmeter.metadata" -}}
{{- $root := index . 0 -}}
name: {{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "rampmeter.labels" $root | nindent 2 }}
  {{- range slice . 2 }}
  {{- with . }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- end }}
{{- end }}

{{/* Takes the root context and a repository. */}}
{{- define "rampmeter.image" -}}
{{- $root := index . 0 -}}
{{ printf "%s/%s:%s" $root.Values.image.registry (index . 1) (default $root.Chart.AppVersion $root.Values.image.tag) }}
{{- end }}

{{/* What the operator's pods and the uninstall Job's have in common. */}}
{{- define "rampmeter.pod" -}}
serviceAccountName: rampmeter
priorityClassName: {{ default "rampmeter" .Values.priorityClassName | quote }}
enableServiceLinks: false
{{- range $field, $value := dict "securityContext" .Values.podSecurityContext "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations "affinity" .Values.affinity }}
{{- with $value }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "rampmeter.container" -}}
name: rampmeter
image: {{ include "rampmeter.image" (list . .Values.image.repository) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}
