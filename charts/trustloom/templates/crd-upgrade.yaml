{{/* Helm never upgrades crds/. Nor can the CRDs be hooks themselves: a hook cannot take over fields that Helm 3 or
     kubectl has written. So a Job applies those that differ from the cluster's, and exists only when some do. */}}
{{- $changed := dict }}
{{- $missing := list }}
{{- if .Values.crds.upgrade }}
{{- range $path, $_ := .Files.Glob "crds/*.yaml" }}
{{- $wanted := $.Files.Get $path | fromYaml }}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $wanted.metadata.name }}
{{- /* An install has made the missing ones by now, and under helm template all seem to be missing. */}}
{{- $isDue := or $live $.Release.IsUpgrade }}
{{- if and $isDue (ne (pick ($live.spec | default dict) "names" "versions" | toJson) (pick $wanted.spec "names" "versions" | toJson)) }}
{{- $_ := set $changed $wanted.metadata.name (toJson $wanted) }}
{{- if not $live }}{{ $missing = append $missing $wanted.metadata.name }}{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "trustloom.crdUpgrade" -}}
{{- $role := dict "root" .root "role" "crd-upgrade" "values" (dict
  "resources" .root.Values.controller.resources
  "extraVolumes" (list (dict "name" "crds" "configMap" (dict "name" "trustloom-crd-upgrade")))
  "extraVolumeMounts" (list (dict "name" "crds" "mountPath" "/crds" "readOnly" true))) }}
{{- $crds := dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions") }}
{{- $rules := list (merge (dict "resourceNames" (keys .changed | sortAlpha) "verbs" (list "get" "patch")) $crds) }}
{{- /* A server-side apply has the name in its URL, so resourceNames can limit even create. */}}
{{- with .missing }}{{ $rules = append $rules (merge (dict "resourceNames" . "verbs" (list "create")) $crds) }}{{ end }}
{{- include "trustloom.account" (dict "root" .root "role" "crd-upgrade" "clusterRules" (toYaml $rules)) }}
{{- include "trustloom.networkPolicy" $role }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: trustloom-crd-upgrade
  namespace: {{ quote .root.Release.Namespace }}
  labels: {{- include "trustloom.labels" .root | nindent 4 }}
data: {{ toJson .changed }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: trustloom-crd-upgrade
  namespace: {{ quote .root.Release.Namespace }}
  labels: {{- include "trustloom.labels" .root | nindent 4 }}
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 86400
  template:
    {{- include "trustloom.pod" $role | nindent 4 }}
      restartPolicy: Never
      containers:
        - name: crd-upgrade
          {{- include "trustloom.container" $role | nindent 10 }}
          args: [apply-crds{{ range keys .changed | sortAlpha }}, /crds/{{ . }}{{ end }}]
{{- end }}

{{- if $changed }}
{{- include "trustloom.hooks" (dict "weight" 0 "objects" (include "trustloom.crdUpgrade" (dict "root" . "changed" $changed "missing" $missing))) }}
{{- end }}
