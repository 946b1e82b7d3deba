apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "rampmeter.metadata" (list . "rampmeter") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rampmeter
  labels:
    {{- include "rampmeter.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  # Only to have a pod replaced whose waiter cannot be pulled or run.
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [namespaces, events], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [rampmeter.dev], resources: [throttlepolicies, quotapools], verbs: [list, watch]}
  - {apiGroups: [rampmeter.dev], resources: [throttlepolicies/status, quotapools/status], verbs: [patch]}
  # To publish its certificate, and to stop new holds before an uninstall.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [rampmeter]
    verbs: [get, list, watch, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rampmeter
  labels:
    {{- include "rampmeter.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rampmeter}
subjects:
  - {kind: ServiceAccount, name: rampmeter, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "rampmeter.metadata" (list . "rampmeter") | nindent 2 }}
rules:
  # A right to create cannot be limited to a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [rampmeter], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [rampmeter-tls], verbs: [get, list, watch]}
  {{- if not .Values.certificates.certManager.enabled }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [rampmeter-tls], verbs: [update]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "rampmeter.metadata" (list . "rampmeter") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rampmeter}
subjects:
  - {kind: ServiceAccount, name: rampmeter, namespace: {{ .Release.Namespace | quote }}}
{{- /* Whoever may edit or view a namespace may do the same with its policies. Pools stay with cluster admins. */}}
{{- range $role, $verbs := dict "view" (list "get" "list" "watch") "edit" (list "create" "update" "patch" "delete" "deletecollection") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rampmeter-{{ $role }}
  labels:
    {{- include "rampmeter.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - {apiGroups: [rampmeter.dev], resources: [throttlepolicies], verbs: {{ toJson $verbs }}}
{{- end }}
