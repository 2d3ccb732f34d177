{{/* Empty unless the controller evicts missed pods. Otherwise it is for pods with no trustloom.dev/restart. */}}
{{- define "trustloom.evictionPolicy" -}}
{{- $restart := .Values.restart | default dict }}
{{- if dig "evictMissed" true $restart }}{{ eq (toString $restart.policy) "never" | ternary "never" "missed" }}{{ end }}
{{- end }}
{{- define "trustloom.mayEvict" -}}
{{- if and (include "trustloom.evictionPolicy" .) (ne .Values.injection.mode "audit") }}true{{ end }}
{{- end }}
{{- if include "trustloom.mayEvict" . }}
# This checks the request, and makes the controller label it so that the next policy sees it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trustloom-evict
  labels: {{- include "trustloom.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:trustloom-controller'
  validations:
    - message: trustloom's controller must label an eviction as its own, and leave the pod its grace period
      expression: >-
        dyn(object).metadata.?labels[?'trustloom.dev/evicts'].hasValue() &&
        dyn(object).?deleteOptions.orValue({}).all(option, option in ['preconditions', 'dryRun'])
    {{- $excluded := append (.Values.injection.excludeNamespaces | default list) .Release.Namespace | compact | join "|" | replace "*" ".*" }}
    - message: trustloom's controller may evict no pod of an excluded namespace
      expression: {{ printf "^(%s)$" $excluded | quote | printf "!request.namespace.matches(%s)" | quote }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trustloom-evict
  labels: {{- include "trustloom.labels" . | nindent 4 }}
spec:
  policyName: trustloom-evict
  validationActions: [Deny]
---
# An eviction does not hold its pod, so this gets each pod of the namespace as its parameter. The selector keeps
# that cost, and any failure, away from other evictions. A policy has no clock, so it cannot check a pod's age.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trustloom-evict-pods
  labels: {{- include "trustloom.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: Pod}
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: trustloom.dev/evicts, operator: Exists}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
  matchConditions:
    - name: the-evicted-pod
      expression: params.metadata.name == request.name
  variables:
    - {name: onPod, expression: "dyn(params).metadata.?annotations.orValue({})"}
    - {name: onNamespace, expression: "dyn(namespaceObject).metadata.?annotations.orValue({})"}
  validations:
    - message: trustloom's controller may evict only a pod of a ReplicaSet or a DaemonSet
      expression: >-
        dyn(params).metadata.?ownerReferences.orValue([]).exists(owner,
          owner.?controller.orValue(false) && owner.apiVersion == 'apps/v1' && owner.kind in ['ReplicaSet', 'DaemonSet'])
    - message: trustloom's controller may evict no pod whose restart policy is never
      expression: >-
        variables.onPod[?'trustloom.dev/restart'].or(variables.onNamespace[?'trustloom.dev/restart'])
          .orValue('{{ include "trustloom.evictionPolicy" . }}').matches('(?i)missed|stale')
    - message: trustloom's controller may evict only a pod that should be injected and is not, or one with the target image
      expression: >-
        variables.onPod[?'trustloom.dev/inject'].or(variables.onNamespace[?'trustloom.dev/inject'])
          .orValue('{{ ternary "true" "false" .Values.injection.enabled }}').matches('(?i)true') &&
        variables.onPod[?'trustloom.dev/injected'].orValue('').matches('^$|image')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trustloom-evict-pods
  labels: {{- include "trustloom.labels" . | nindent 4 }}
spec:
  policyName: trustloom-evict-pods
  paramRef: {selector: {}, parameterNotFoundAction: Deny}
  validationActions: [Deny]
{{- end }}
