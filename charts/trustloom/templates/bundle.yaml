{{- $sources := include "trustloom.sources" . | fromJson }}
{{- $isEmpty := not (or $sources.ca $sources.others) }}
{{- if include "trustloom.hasDefaultBundle" . }}
{{- if and $isEmpty (eq (toJson .Values.publicRoots) "false") }}
  {{- fail "the default bundle has no source left and publicRoots is false, so pods would trust nothing. To leave them the public roots, add --set publicRoots=true. Or give another CA with --set-file ca=FILE." }}
{{- end }}
apiVersion: trustloom.dev/v1alpha1
kind: TrustBundle
metadata:
  name: default
  labels: {{- include "trustloom.labels" . | nindent 4 }}
  annotations:
    trustloom.dev/first-source: {{ if $sources.ca }}ca{{ else }}sources{{ end }}
spec:
  publicRoots: {{ toJson .Values.publicRoots }}
  {{- with include "trustloom.bundleNodes" . }}
  nodes: {{ . }}
  {{- end }}
  sources:{{ if $isEmpty }} []{{ end }}
    {{- with $sources.ca }}
    - inline: {{ toJson . }}
    {{- end }}
    {{- range $sources.others }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
