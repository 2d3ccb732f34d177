{{- if include "trustloom.restartPolicy" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trustloom-restart
  labels: {{- include "trustloom.labels" . | nindent 4 }}
rules:
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get, patch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get, list, watch, patch]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [get]}
  # To tell what a Job's author wrote in its pods from what admission added.
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trustloom-restart
  labels: {{- include "trustloom.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trustloom-restart}
subjects:
  - {kind: ServiceAccount, name: trustloom-controller, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trustloom-restart
  labels: {{- include "trustloom.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [UPDATE]}
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:trustloom-controller'
  variables:
    - {name: pairs, expression: "[[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]]"}
    - {name: isDaemonSet, expression: "request.resource.resource == 'daemonsets'"}
    # Those of an earlier injection.env are taken out, and the template records their names.
    - name: ourVariables
      expression: >-
        {{- $names := .Files.Get "files/reserved-variables.yaml" | fromYamlArray }}
        {{- range .Values.injection.env }}{{ $names = append $names .name }}{{ end }}
        {{ toJson $names }} +
        oldObject.spec.template.metadata.?annotations[?'trustloom.dev/further-env'].orValue('').split(',').map(entry, entry.split('=')[0])
  validations:
    - message: trustloom's controller may change only the restart annotation of a workload's template
      expression: >-
        variables.pairs.all(pair,
          ['labels', 'ownerReferences', 'finalizers'].all(k, pair[0].metadata[?k] == pair[1].metadata[?k]) &&
          pair[0].metadata.?annotations.orValue({}).all(k,
            variables.isDaemonSet && k in [{{ if .Values.tolerations.follow }}'trustloom.dev/refresh', {{ end }}'trustloom.dev/added', 'deprecated.daemonset.template.generation'] ||
            pair[0].metadata.annotations[?k] == pair[1].metadata.?annotations[?k]) &&
          pair[0].spec.all(k, k == 'template' || pair[0].spec[?k] == pair[1].spec[?k]) &&
          pair[0].spec.template.metadata.all(k, k == 'annotations' || pair[0].spec.template.metadata[?k] == pair[1].spec.template.metadata[?k]) &&
          pair[0].spec.template.metadata.?annotations.orValue({}).all(k,
            k == 'kubectl.kubernetes.io/restartedAt' || variables.isDaemonSet && k.startsWith('trustloom.dev/') ||
            pair[0].spec.template.metadata.annotations[?k] == pair[1].spec.template.metadata.?annotations[?k]) &&
          (variables.isDaemonSet || pair[0].spec.template.spec == pair[1].spec.template.spec))
    # This runs after trustloom's webhook has redone a DaemonSet's template, so it must allow what that
    # changes. The first webhook in registrations.yaml keeps the controller itself from changing those parts.
    - message: trustloom's controller may change only the restart annotation of a workload's template
      expression: >-
        !variables.isDaemonSet || variables.pairs.all(pair, [[pair[0].spec.template.spec, pair[1].spec.template.spec]].all(pod,
          pod[0].all(k, k in ['tolerations', 'volumes', 'containers', 'initContainers'] || pod[0][?k] == pod[1][?k]) &&
          pod[0].?volumes.orValue([]).all(v, v in pod[1].?volumes.orValue([]) || v.name.startsWith('trustloom-') &&
            (has(v.projected) ? v.projected.sources : [v]).all(source,
              source.?configMap.name.orValue('') == 'trustloom-ca' || source.?clusterTrustBundle.signerName.orValue('') == 'trustloom.dev/bundles')) &&
          ['containers', 'initContainers'].all(list,
            pod[0][?list].orValue([]).map(c, c.name) == pod[1][?list].orValue([]).map(c, c.name) &&
            pod[0][?list].orValue([]).all(a, pod[1][list].all(b, a.name != b.name ||
              a.all(k, k in ['env', 'volumeMounts'] || a[?k] == b[?k]) &&
              a.?volumeMounts.orValue([]).all(m, m.name.startsWith('trustloom-') || m in b.?volumeMounts.orValue([])) &&
              a.?env.orValue([]).all(e, e.name in variables.ourVariables || e in b.?env.orValue([])))))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trustloom-restart
  labels: {{- include "trustloom.labels" . | nindent 4 }}
spec:
  policyName: trustloom-restart
  validationActions: [Deny]
{{- end }}
