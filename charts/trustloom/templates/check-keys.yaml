{{/* Helm stores every value in the release, and the bundle's sources too, so none of them may hold a key.
     A keystore that the live bundle already has may stay: keeping it shows nobody anything new. */}}
{{- $live := list }}
{{- if .Release.IsUpgrade }}
  {{- range lookup "trustloom.dev/v1alpha1" "TrustBundle" "" "default" | default dict | dig "spec" "sources" list }}
    {{- $live = append $live (get . "inline") }}
  {{- end }}
{{- end }}
{{- $values := set (omit .Values "sources") "sources" (include "trustloom.sources" . | fromJson).others }}
{{- /* JSON spoils a binary source, so those that were given are checked as they came. */}}
{{- with .Values.sources }}{{ $_ := set $values "sources" . }}{{ end }}
{{- include "trustloom.refuseKeys" (dict "name" "" "value" $values "live" $live) }}
