{{/* RBAC cannot limit a create by name, nor a write by field. controller-limits.yaml does both. */}}
{{- define "trustloom.controller.clusterRules" -}}
- {apiGroups: [""], resources: [namespaces, pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [configmaps], verbs: [create]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [trustloom-ca, trustloom-tls], verbs: [get, list, watch, update, delete]}
{{- if .Values.injection.teamCAs }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [trustloom-extra-cas], verbs: [get, list, watch]}
{{- end }}
{{- with .Values.outputConfigMaps }}
- {apiGroups: [""], resources: [configmaps], {{ if not (has "*" .) }}resourceNames: {{ toJson . }}, {{ end }}verbs: [get, list, watch, update, delete]}
{{- end }}
{{- with .Values.outputSecrets }}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get, list, watch, update, delete]}
{{- end }}
{{- if or .Values.outputConfigMaps .Values.outputSecrets }}
{{- /* A former output stays while a workload's template names it. */}}
- {apiGroups: [""], resources: [podtemplates, replicationcontrollers], verbs: [list]}
- {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list]}
- {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list]}
{{- end }}
{{- /* Those that an earlier delivery has left must stay current. controller-limits.yaml keeps it from all others. */}}
- {apiGroups: [certificates.k8s.io], resources: [clustertrustbundles], verbs: [list, watch, update{{ if include "trustloom.projects" . }}, create{{ end }}]}
- {apiGroups: [certificates.k8s.io], resources: [signers], resourceNames: [trustloom.dev/bundles], verbs: [attest]}
- {apiGroups: [trustloom.dev], resources: [trustbundles], verbs: [get, list, watch]}
- {apiGroups: [trustloom.dev], resources: [trustbundles/status, tlsprofiles/status], verbs: [update]}
{{ include "trustloom.tlsProfiles.readRules" . }}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
- {apiGroups: [trustloom.dev], resources: [nodetrusts], verbs: [list, watch]}
- {apiGroups: [trustloom.dev], resources: [cainventories, cacertificates], verbs: [get, list, delete]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- if not .Values.webhook.servingCert.certManager }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [trustloom]
  verbs: [get, list, watch, patch]
{{- else }}
- apiGroups: [cert-manager.io]
  resources: [signers]
  resourceNames: [{{ range list "trustloom-self-signed" "trustloom-webhook-ca" }}issuers.cert-manager.io/{{ $.Release.Namespace }}.{{ . }}, {{ end }}]
  verbs: [approve]
{{- end }}
{{- if include "trustloom.approver.signers" . | fromJsonArray }}
{{- /* Before a Signer switches, its bundles' pods are judged. A pod's template may explain what it has beyond the usual. */}}
- {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get]}
- {apiGroups: [batch], resources: [jobs], verbs: [get]}
{{- end }}
{{- if include "trustloom.mayEvict" . }}
{{- /* evict.yaml holds evictions to the pods that may have been missed. */}}
- {apiGroups: [""], resources: [pods], verbs: [get]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [apps], resources: [daemonsets, replicasets], verbs: [get]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [trustloom], verbs: [get]}
{{- end }}
{{- if .Values.tolerations.follow }}
- {apiGroups: [apps], resources: [daemonsets], verbs: [get, list, watch, patch]}
{{- end }}
{{- end }}
{{- define "trustloom.controller.namespaceRules" -}}
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch, update]}
{{- if include "trustloom.restartPolicy" . }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [trustloom-restarts], verbs: [get]}
{{- end }}
{{- if include "trustloom.projects" . }}
- {apiGroups: [""], resources: [podtemplates], verbs: [create]}
{{- end }}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [trustloom-controller], verbs: [get, update]}
{{- if not .Values.webhook.servingCert.certManager }}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [trustloom-webhook-tls], verbs: [get, list, watch, update]}
{{- else }}
- {apiGroups: [cert-manager.io], resources: [certificaterequests], verbs: [list, watch]}
- {apiGroups: [cert-manager.io], resources: [certificaterequests/status], verbs: [patch]}
{{- end }}
{{- with get (include "trustloom.sourceSecretsByNamespace" . | fromJson) .Release.Namespace }}
- {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get, list, watch]}
{{- end }}
{{- end }}
{{- include "trustloom.account" (dict "root" . "role" "controller" "annotations" .Values.controller.serviceAccountAnnotations "clusterRules" (include "trustloom.controller.clusterRules" .) "namespaceRules" (include "trustloom.controller.namespaceRules" .)) }}
