{{- define "trustloom.webhook.clusterRules" -}}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes, resourcequotas], verbs: [list, watch]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [trustloom-ca, trustloom-tls], verbs: [list, watch]}
{{- if include "trustloom.projects" . }}
- {apiGroups: [certificates.k8s.io], resources: [clustertrustbundles], verbs: [list, watch]}
{{- if .Values.injection.teamCAs }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [trustloom-extra-cas], verbs: [list, watch]}
{{- end }}
{{- end }}
- {apiGroups: [trustloom.dev], resources: [trustbundles], verbs: [list, watch]}
{{ include "trustloom.tlsProfiles.readRules" . }}
- {apiGroups: [config.openshift.io], resources: [clusterversions], resourceNames: [version], verbs: [get]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{ include "trustloom.approver.webhookRules" . }}
{{- end }}
{{- define "trustloom.webhook.namespaceRules" -}}
- {apiGroups: [""], resources: [secrets], resourceNames: [trustloom-webhook-tls], verbs: [list, watch]}
- {apiGroups: [""], resources: [services], resourceNames: [trustloom-webhook], verbs: [get]}
{{- if contains "image" (include "trustloom.targets" .) }}
{{- /* A new replica waits for the node agents. */}}
- {apiGroups: [""], resources: [pods], verbs: [list]}
{{- end }}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [trustloom-controller], verbs: [list, watch]}
{{- end }}
{{- include "trustloom.account" (dict "root" . "role" "webhook" "clusterRules" (include "trustloom.webhook.clusterRules" .) "namespaceRules" (include "trustloom.webhook.namespaceRules" .)) }}
