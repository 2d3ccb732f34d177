{{- $agent := include "trustloom.nodeAgent" . | fromJson }}
{{- if $agent.runs }}
{{- /* A quoted string is a literal in CEL too. */}}
{{- $byAgent := printf "system:serviceaccount:%s:trustloom-node-agent" .Release.Namespace | quote | print "request.userInfo.username == " }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trustloom-node-agent
  labels: {{- include "trustloom.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [trustloom.dev], apiVersions: [v1alpha1], resources: [nodetrusts], operations: [CREATE, UPDATE]}
      - {apiGroups: [trustloom.dev], apiVersions: [v1alpha1], resources: [cainventories, cacertificates], operations: [CREATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [events], operations: [CREATE]}
      {{- if $agent.startupTaint }}
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
      {{- end }}
  matchConditions:
    - name: a-report-or-by-an-agent
      expression: {{ print "request.resource.resource == 'nodetrusts' || " $byAgent | quote }}
  variables:
    - {name: resource, expression: request.resource.resource}
    - {name: now, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - {name: byAgent, expression: {{ quote $byAgent }}}
    # The API server takes this from the pod that the token is bound to.
    - name: ownNodes
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
  validations:
    # Others may still change its metadata, as the garbage collector does. absent-agents.yaml limits the controller.
    - message: a NodeTrust may be written only by the agent on its node
      expression: >-
        variables.resource != 'nodetrusts' || (variables.byAgent ? variables.now.metadata.name in variables.ownNodes :
        request.operation == 'UPDATE' && (variables.now.?status == variables.old.?status ||
        request.userInfo.username == {{ printf "system:serviceaccount:%s:trustloom-controller" .Release.Namespace | quote }}))
    # A finalizer would keep the controller from deleting an object whose name is not its checksum.
    - message: trustloom's node agent may give an object of the inventory nothing but a name and a spec
      expression: >-
        !(variables.resource in ['cainventories', 'cacertificates']) ||
        ['labels', 'annotations', 'ownerReferences', 'finalizers'].all(k, !variables.now.metadata[?k].hasValue())
    - message: trustloom's node agent may record Events only about its own NodeTrust{{ if $agent.mergeImages }}, and warnings about pods in its node's name{{ end }}
      expression: >-
        variables.resource != 'events' || request.namespace == 'default' &&
        variables.now.involvedObject.?kind.orValue('') == 'NodeTrust' && variables.now.involvedObject.?name.orValue('') in variables.ownNodes
        {{- if $agent.mergeImages }} ||
        variables.now.involvedObject.?kind.orValue('') == 'Pod' && variables.now.?type.orValue('') == 'Warning' &&
        variables.now.?source.?component.orValue('') == 'trustloom-node-agent' && variables.now.?source.?host.orValue('') in variables.ownNodes
        {{- end }}
    {{- with $agent.startupTaint }}
    - message: {{ printf "trustloom's node agent may only lift %s from its own node" . | quote }}
      expression: >-
        variables.resource != 'nodes' || request.name in variables.ownNodes &&
        variables.now.spec.?taints.orValue([]) == variables.old.spec.?taints.orValue([]).filter(t, t.key != {{ quote . }}) &&
        [variables.now, variables.old].all(node, node.spec.all(k, k == 'taints' || variables.now.spec[?k] == variables.old.spec[?k])) &&
        ['labels', 'annotations', 'ownerReferences', 'finalizers'].all(k, variables.now.metadata[?k] == variables.old.metadata[?k])
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trustloom-node-agent
  labels: {{- include "trustloom.labels" . | nindent 4 }}
spec:
  policyName: trustloom-node-agent
  validationActions: [Deny]
{{- end }}
