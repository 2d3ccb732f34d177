{{/* "true" under helm install and upgrade. helm template and Argo CD can look nothing up. */}}
{{- define "trustloom.seesCluster" -}}
{{- if lookup "v1" "Namespace" "" "default" }}true{{ end }}
{{- end }}

{{/* What the release does about the TrustBundle "default":
       filled   It renders the bundle with its sources.
       emptied  It renders the bundle with none. Namespaces would keep the CAs of a bundle that was deleted.
       left     It renders none, and namespaces may still have the CAs of one that was deleted.
       absent   It renders none. */}}
{{- define "trustloom.defaultBundle" -}}
{{- $sources := include "trustloom.sources" . | fromJson }}
{{- $removed := eq (toString .Values.ca) "none" }}
{{- if or $sources.ca $sources.others }}
  {{- "filled" }}
{{- else if not (include "trustloom.seesCluster" .) }}
  {{- ternary "emptied" "absent" $removed }}
{{- else }}
  {{- $live := dict }}
  {{- if .Capabilities.APIVersions.Has "trustloom.dev/v1alpha1" }}
    {{- $live = lookup "trustloom.dev/v1alpha1" "TrustBundle" "" "default" }}
  {{- end }}
  {{- if $live }}
    {{- $isOurs := and .Release.IsUpgrade (hasKey ($live.metadata.annotations | default dict) "trustloom.dev/first-source") }}
    {{- ternary "emptied" "absent" $isOurs }}
  {{- else if lookup "v1" "ConfigMap" .Release.Namespace "trustloom-bundle-default" }}
    {{- ternary "emptied" "left" $removed }}
  {{- else }}
    {{- "absent" }}
  {{- end }}
{{- end }}
{{- end }}

{{/* "true" if the chart renders that bundle. */}}
{{- define "trustloom.hasDefaultBundle" -}}
{{- if has (include "trustloom.defaultBundle" .) (list "filled" "emptied") }}true{{ end }}
{{- end }}
