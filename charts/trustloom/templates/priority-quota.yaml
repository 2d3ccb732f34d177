{{- $classes := list }}
{{- range list .Values.pods.priorityClassName (ternary .Values.nodeAgent.priorityClassName "" (include "trustloom.nodeAgent" . | fromJson).runs) }}
{{- if hasPrefix "system-" (. | default "") }}{{ $classes = append $classes . }}{{ end }}
{{- end }}
{{- with uniq $classes }}
# GKE admits a pod of a system priority class outside kube-system only under a quota for that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: trustloom
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "trustloom.labels" $ | nindent 4 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: {{ toJson . }}}]
{{- end }}
