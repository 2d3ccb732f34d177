{{/* The start of a role's pod template, which the caller's own fields of spec follow. Takes root, role,
     values (extraVolumes) and optionally podAnnotations. OpenShift assigns the user itself. */}}
{{- define "trustloom.pod" -}}
{{- $pods := .root.Values.pods -}}
{{- $tolerations := $pods.tolerations | default list -}}
{{- /* The agent lifts that taint only after the controller has resolved the bundles. */ -}}
{{- with .root.Values.nodeAgent.startupTaint }}{{ $tolerations = append $tolerations (dict "key" . "operator" "Exists") }}{{ end -}}
metadata:
  labels: {{- merge (include "trustloom.selector" .role | fromYaml) ($pods.labels | default dict) | toYaml | nindent 4 }}
  {{- with merge (dict) (.podAnnotations | default dict) ($pods.annotations | default dict) }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: trustloom-{{ .role }}
  {{- range $field, $value := dict "imagePullSecrets" .root.Values.imagePullSecrets "nodeSelector" $pods.nodeSelector "tolerations" $tolerations "affinity" $pods.affinity "priorityClassName" $pods.priorityClassName "volumes" .values.extraVolumes }}
  {{- if $value }}
  {{ $field }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    {{- if not (include "trustloom.onOpenShift" .root) }}
    runAsUser: 65532
    runAsGroup: 65532
    {{- end }}
    seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* The fields that every role's container has. Takes root and values (resources and extraVolumeMounts). */}}
{{- define "trustloom.container" -}}
{{- /* Near the limit, Go then collects garbage sooner and the pod is not killed for it. */ -}}
{{- $env := .root.Values.pods.env | default list -}}
{{- if not (contains `"name":"GOMEMLIMIT"` (toJson $env)) }}
{{- $env = append $env (dict "name" "GOMEMLIMIT" "valueFrom" (dict "resourceFieldRef" (dict "resource" "limits.memory" "divisor" "1"))) }}
{{- end -}}
image: {{ include "trustloom.image" .root | quote }}
imagePullPolicy: {{ quote .root.Values.image.pullPolicy }}
env: {{- toYaml $env | nindent 2 }}
{{- with .values.extraVolumeMounts }}
volumeMounts: {{ toJson . }}
{{- end }}
resources: {{- toYaml .values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
