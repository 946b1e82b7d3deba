{{- /* As templates, unlike files in crds/, they are upgraded. Deleting them would delete users' policies. */}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "rampmeter.labels" $ | fromYaml) }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false") }}
---
{{ toYaml $crd }}
{{- end }}
