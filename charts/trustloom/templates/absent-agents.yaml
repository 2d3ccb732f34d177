{{- /* The controller marks the NodeTrust of a node with no agent. This stays when the agent is turned off, as NodeTrusts do. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trustloom-absent-agents
  labels: {{- include "trustloom.labels" . | nindent 4 }}
rules:
  - {apiGroups: [trustloom.dev], resources: [nodetrusts], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trustloom-absent-agents
  labels: {{- include "trustloom.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trustloom-absent-agents}
subjects:
  - {kind: ServiceAccount, name: trustloom-controller, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trustloom-absent-agents
  labels: {{- include "trustloom.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [trustloom.dev], apiVersions: [v1alpha1], resources: [nodetrusts], operations: [UPDATE]}
  matchConditions:
    - name: by-the-controller
      expression: {{ printf "system:serviceaccount:%s:trustloom-controller" .Release.Namespace | quote | print "request.userInfo.username == " | quote }}
  variables:
    - {name: now, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
  validations:
    - message: trustloom's controller may only set a NodeTrust's conditions to Unknown
      expression: >-
        [variables.now, variables.old].all(o, o.status.all(k, k == 'conditions' || variables.now.status[?k] == variables.old.status[?k])) &&
        variables.now.status.conditions.map(c, c.type) == variables.old.status.conditions.map(c, c.type) &&
        variables.now.status.conditions.all(c, c.status == 'Unknown' || c in variables.old.status.conditions) &&
        ['labels', 'annotations', 'ownerReferences', 'finalizers'].all(k, variables.now.metadata[?k] == variables.old.metadata[?k])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trustloom-absent-agents
  labels: {{- include "trustloom.labels" . | nindent 4 }}
spec:
  policyName: trustloom-absent-agents
  validationActions: [Deny]
