{{/* The default bundle's sources, as JSON: {"ca": inline text or "", "others": [...]}.
     A CA must never go by accident, so what an upgrade leaves out comes from the live bundle. */}}
{{- define "trustloom.sources" -}}
{{- $liveCA := "" }}
{{- $others := list }}
{{- if .Release.IsUpgrade }}
  {{- $live := lookup "trustloom.dev/v1alpha1" "TrustBundle" "" "default" | default dict }}
  {{- /* A bundle that someone made by hand is not the chart's to render. */}}
  {{- $marker := dig "metadata" "annotations" "trustloom.dev/first-source" "" $live }}
  {{- if $marker }}
    {{- $others = dig "spec" "sources" list $live }}
  {{- end }}
  {{- if and (eq $marker "ca") $others (hasKey (first $others | default dict) "inline") }}
    {{- $liveCA = (first $others).inline }}
    {{- $others = rest $others }}
  {{- end }}
{{- end }}
{{- if kindIs "slice" .Values.sources }}
  {{- $others = .Values.sources }}
{{- end }}

{{- $ca := .Values.ca }}
{{- if kindIs "invalid" $ca }}
  {{- $ca = $liveCA }}
{{- else if eq $ca "none" }}
  {{- $ca = "" }}
{{- else }}
  {{- $ca = include "trustloom.inlineCA" (dict "file" $ca "live" $liveCA) }}
{{- end }}
{{- dict "ca" $ca "others" $others | toJson }}
{{- end }}

{{/* The text for an inline source. Takes file, and live: the text that the bundle has now. */}}
{{- define "trustloom.inlineCA" -}}
{{- $file := .file }}
{{- $isUTF8 := eq $file (list $file | toJson | fromJsonArray | first) }}
{{- $isPEM := contains "-----BEGIN" $file }}
{{- if not (trim $file) }}
  {{- fail "ca is empty. Pass a certificate file with --set-file ca=FILE, leave ca out to keep the live one, or remove it with --set ca=none." }}
{{- else if gt (len $file) 262144 }}
  {{- fail (printf "ca has %d bytes, and a Helm release has room for 262144. Put it in a ConfigMap: kubectl -n NAMESPACE create configmap corp-ca --from-file=FILE, then pass --set 'sources[0].configMap.name=corp-ca' in place of ca." (len $file)) }}
{{- else if and $isUTF8 (contains "\uFFFD" $file) (or (not $isPEM) (contains "\x00" $file)) }}
  {{- /* Helm stores values as JSON, which spoils a binary file. The live bundle has it as it was. */}}
  {{- .live | required "ca is a binary file that Helm spoiled when it stored the values. Pass it again with --set-file ca=FILE." }}
{{- else if regexMatch "[^\\t\\n\\r -~]" $file }}
  {{- b64enc $file }}
{{- else if or $isPEM (regexMatch "^[A-Za-z0-9+/=_\\\\\"'\\s-]{100,}$" $file) }}
  {{- $file }}
{{- else }}
  {{- fail "ca holds no certificate. trustloom check FILE says what a file is. If you gave its name with --set, use --set-file ca=FILE." }}
{{- end }}
{{- end }}

{{/* The Secrets that bundles may read, as a JSON list of NAME in the release namespace, and NAMESPACE/NAME.
     The sources may come from the live bundle, whose editors must not gain a Secret of another namespace by it. */}}
{{- define "trustloom.sourceSecrets" -}}
{{- $given := .Values.sourceSecrets | default list }}
{{- range (include "trustloom.sources" . | fromJson).others }}
{{- with .secret }}
  {{- if and (eq (.namespace | default $.Release.Namespace) $.Release.Namespace) (regexMatch "^[a-z0-9.-]+$" .name) }}
    {{- $given = append $given .name }}
  {{- else if and $.Values.sources (not (has (print .namespace "/" .name) $given)) }}
    {{- fail (printf "sources names a Secret of another namespace. Add %s/%s to sourceSecrets." .namespace .name) }}
  {{- end }}
{{- end }}
{{- end }}
{{- $names := list }}
{{- range $given }}{{ $names = append $names (trimPrefix (print $.Release.Namespace "/") .) }}{{ end }}
{{- $names | uniq | sortAlpha | toJson }}
{{- end }}

{{/* The same as a JSON object of the names in each namespace. */}}
{{- define "trustloom.sourceSecretsByNamespace" -}}
{{- $byNamespace := dict }}
{{- range include "trustloom.sourceSecrets" . | fromJsonArray }}
{{- $namespace := ternary (dir .) $.Release.Namespace (contains "/" .) }}
{{- $_ := set $byNamespace $namespace (append (get $byNamespace $namespace | default list) (base .)) }}
{{- end }}
{{- toJson $byNamespace }}
{{- end }}
