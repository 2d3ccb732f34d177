{{- define "trustloom.labels" -}}
app.kubernetes.io/name: trustloom
app.kubernetes.io/instance: {{ quote .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes a role's name, such as "webhook". */}}
{{- define "trustloom.selector" -}}
app.kubernetes.io/name: trustloom
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "trustloom.onOpenShift" -}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}true{{ end }}
{{- end }}

{{- define "trustloom.image" -}}
{{- with .Values.image }}
{{- /* Helm reads a number in a values file as a float, and would print 20250101 as 2.0250101e+07. */}}
{{- $tag := ternary (int64 .tag) .tag (kindIs "float64" .tag) }}
{{- if and (not .digest) (regexMatch ":[[:word:].-]+$" .repository) }}
{{- fail (printf "image.repository is %s, which ends in a tag or a digest. Put that in image.tag or image.digest." .repository) }}
{{- end }}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ $tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* The cluster's targets, with commas between them. */}}
{{- define "trustloom.targets" -}}
{{- .Values.injection.targets | default (list "image") | join "," }}
{{- end }}

{{/* The flags of the roles that decide about workloads, so that they cannot disagree. */}}
{{- define "trustloom.settings" -}}
{{- $mergeImages := (include "trustloom.nodeAgent" . | fromJson).mergeImages }}
{{- if and (contains "image" (include "trustloom.targets" .)) (not $mergeImages) }}
{{- fail "nodeAgent.mergeImages is false, and the target image, which is the default, needs it. Add --set nodeAgent.mergeImages=true, or do without the node agent with --set 'injection.targets={env}'." }}
{{- end -}}
- {{ print "--merge-images=" $mergeImages | quote }}
- {{ print "--injection-enabled=" .Values.injection.enabled | quote }}
- {{ include "trustloom.targets" . | print "--injection-targets=" | quote }}
{{- $taken := .Files.Get "files/reserved-variables.yaml" | fromYamlArray }}
{{- range .Values.injection.env }}
{{- if has .name $taken }}{{ fail (printf "injection.env: %s is there twice, or is one that trustloom sets itself. Remove it." .name) }}{{ end }}
{{- $taken = append $taken .name }}
{{- /* $$ keeps the kubelet from expanding $(NAME) here. It is for the injected pod's kubelet to expand. */}}
- {{ printf "--injection-env=%s=%s" .name .value | replace "$" "$$" | toJson }}
{{- end }}
- {{ include "trustloom.projects" . | empty | ternary "configMap" "clusterTrustBundle" | print "--injection-delivery=" | quote }}
- {{ print "--public-roots=" .Values.publicRoots | quote }}
- {{ print "--team-cas=" .Values.injection.teamCAs | quote }}
- {{ print "--injection-mode=" .Values.injection.mode | quote }}
- {{ .Values.injection.excludeNamespaces | default list | compact | join "," | print "--exclude-namespaces=" | quote }}
- {{ .Values.tolerations.allow | default list | compact | join "," | print "--tolerations-allow=" | quote }}
- {{ .Values.tolerations.deny | default list | compact | join "," | print "--tolerations-deny=" | quote }}
- {{ include "trustloom.restartPolicy" . | print "--restart-policy=" | quote }}
{{ include "trustloom.tlsProfiles.settings" . }}
{{- end }}

{{/* Not empty if pods get their CAs from ClusterTrustBundles. */}}
{{- define "trustloom.projects" -}}
{{- if eq (.Values.injection.delivery | default "configMap") "clusterTrustBundle" }}
{{- $served := .Capabilities.APIVersions }}
{{- if not (or ($served.Has "certificates.k8s.io/v1/ClusterTrustBundle") ($served.Has "certificates.k8s.io/v1beta1/ClusterTrustBundle")) }}
{{- fail "injection.delivery is clusterTrustBundle, which this cluster does not serve. Use configMap, or Kubernetes 1.37, or on 1.33 and later turn on the feature gates ClusterTrustBundle and ClusterTrustBundleProjection and certificates.k8s.io/v1beta1. For helm template, add --api-versions certificates.k8s.io/v1/ClusterTrustBundle." }}
{{- end }}true{{ end }}
{{- end }}

{{/* Empty unless the controller restarts workloads. */}}
{{- define "trustloom.restartPolicy" -}}
{{- $restart := .Values.restart | default dict }}
{{- if $restart.enabled }}{{ $restart.policy | default "missed" }}{{ end }}
{{- end }}

{{/* A role's ServiceAccount, with rules for the whole cluster and for the release namespace.
     Takes root, role and clusterRules as YAML, and optionally namespaceRules and annotations. */}}
{{- define "trustloom.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trustloom-{{ .role }}
  namespace: {{ quote .root.Release.Namespace }}
  labels: {{- include "trustloom.labels" .root | nindent 4 }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- range $kind, $rules := dict "ClusterRole" .clusterRules "Role" .namespaceRules }}
{{- if $rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: trustloom-{{ $.role }}
  {{- if eq $kind "Role" }}
  namespace: {{ quote $.root.Release.Namespace }}
  {{- end }}
  labels: {{- include "trustloom.labels" $.root | nindent 4 }}
rules: {{- $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: trustloom-{{ $.role }}
  {{- if eq $kind "Role" }}
  namespace: {{ quote $.root.Release.Namespace }}
  {{- end }}
  labels: {{- include "trustloom.labels" $.root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: trustloom-{{ $.role }}}
subjects:
  - {kind: ServiceAccount, name: trustloom-{{ $.role }}, namespace: {{ $.root.Release.Namespace | quote }}}
{{- end }}
{{- end }}
{{- end }}

{{/* Makes hooks of objects, to run before an install or an upgrade. Takes objects as YAML, among them one Job, and weight. */}}
{{- define "trustloom.hooks" -}}
{{- range splitList "\n---\n" .objects }}
{{- $hook := fromYaml . }}
{{- $annotations := dict
  "helm.sh/hook" "pre-install,pre-upgrade"
  "helm.sh/hook-weight" (toString $.weight)
  "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- if eq $hook.kind "Job" }}
  {{- /* GKE admits a system priority class only under a quota, which this very release may be about to create. */}}
  {{- $_ := unset $hook.spec.template.spec "priorityClassName" }}
  {{- /* Hooks of one weight go by name, so the Job needs a later one. If it fails it stays, for its logs. */}}
  {{- $_ = set $annotations "helm.sh/hook-weight" (add1 $.weight | toString) }}
  {{- $_ = set $annotations "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
  {{- $_ = set $annotations "helm.sh/hook-output-log-policy" "hook-failed" }}
{{- end }}
{{- $_ := set $hook.metadata "annotations" $annotations }}
---
{{ toYaml $hook }}
{{- end }}
{{- end }}
