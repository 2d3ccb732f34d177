{{/* RBAC cannot limit an agent to its own node. node-agent-limits.yaml does. */}}
{{- define "trustloom.nodeAgent.clusterRules" -}}
{{- $agent := include "trustloom.nodeAgent" . | fromJson -}}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch{{ if $agent.startupTaint }}, patch{{ end }}]}
{{- if $agent.enabled }}
- {apiGroups: [trustloom.dev], resources: [trustbundles{{ if $agent.kubeletTLS.enabled }}, tlsprofiles{{ end }}], verbs: [list, watch]}
{{- end }}
- {apiGroups: [trustloom.dev], resources: [nodetrusts], verbs: [list, watch, create, update]}
{{- /* With no update and no delete, an agent cannot change what another has stored. */}}
- {apiGroups: [trustloom.dev], resources: [cainventories, cacertificates], verbs: [get, create]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- end }}
{{- define "trustloom.nodeAgent.namespaceRules" -}}
{{- if .Values.nodeAgent.enabled -}}
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
{{- end }}
{{- end }}
{{- if (include "trustloom.nodeAgent" . | fromJson).runs }}
{{- include "trustloom.account" (dict "root" . "role" "node-agent" "clusterRules" (include "trustloom.nodeAgent.clusterRules" .) "namespaceRules" (include "trustloom.nodeAgent.namespaceRules" .)) }}
{{- end }}
