apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trustloom-controller
  labels: {{- include "trustloom.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps, secrets], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [podtemplates], operations: [CREATE]}
      - {apiGroups: [certificates.k8s.io], apiVersions: ["*"], resources: [clustertrustbundles], operations: [CREATE, UPDATE]}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [UPDATE]}
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        operations: [UPDATE]
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:trustloom-controller'
  variables:
    - {name: resource, expression: request.resource.resource}
    - {name: now, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - {name: atHome, expression: "request.?namespace.orValue('') == '{{ .Release.Namespace }}'"}
    {{- $configMaps := .Values.outputConfigMaps | default list }}
    - name: hasAnOutputsName
      expression: >-
        !request.name.startsWith('trustloom-') && request.name != 'kube-root-ca.crt' && (variables.resource == 'secrets' ?
          request.name in {{ .Values.outputSecrets | default list | toJson }} :
          {{ if has "*" $configMaps }}true{{ else }}request.name in {{ toJson $configMaps }}{{ end }})
    # Any other type of Secret could have Kubernetes fill it with a token.
    - name: isOutput
      expression: >-
        variables.hasAnOutputsName && (request.operation == 'CREATE' ?
          variables.now.metadata.?labels[?'trustloom.dev/output-of'].hasValue() && variables.now.?type.orValue('Opaque') == 'Opaque' :
          variables.old.metadata.?labels[?'trustloom.dev/output-of'].hasValue() ||
          variables.old.metadata.?annotations[?'trustloom.dev/hand-over'].hasValue())
  validations:
    - message: trustloom's controller may write only its own ConfigMaps, and outputs that it made or was handed
      expression: >-
        variables.resource != 'configmaps' || request.name in ['trustloom-ca', 'trustloom-tls'] || variables.isOutput ||
        variables.atHome && (request.name.startsWith('trustloom-bundle-') || request.name in ['trustloom-write-budget', 'trustloom-restarts', 'trustloom-evictions'] ||
          request.name == 'trustloom-probe' && request.dryRun)
    - message: trustloom's controller may write only its serving Secret, and outputs that it made or was handed
      expression: >-
        variables.resource != 'secrets' || variables.isOutput ||
        variables.atHome && request.name == 'trustloom-webhook-tls' && variables.now.type in ['kubernetes.io/tls', 'Opaque']
    - message: trustloom's controller may write only the ClusterTrustBundles of its own signer
      expression: variables.resource != 'clustertrustbundles' || variables.now.spec.?signerName.orValue('') == 'trustloom.dev/bundles'
    - message: trustloom's controller may create a PodTemplate only as a dry run
      expression: variables.resource != 'podtemplates' || request.dryRun
    - message: trustloom's controller may create only its own Lease
      expression: variables.resource != 'leases' || request.name == 'trustloom-controller'
    - message: trustloom's controller may change only caBundle in its registrations
      expression: >-
        !variables.resource.endsWith('webhookconfigurations') ||
        ['labels', 'annotations', 'ownerReferences', 'finalizers'].all(k, variables.now.metadata[?k] == variables.old.metadata[?k]) &&
        variables.now.webhooks.map(w, w.name) == variables.old.webhooks.map(w, w.name) &&
        variables.now.webhooks.all(now, variables.old.webhooks.all(old, now.name != old.name ||
          [[now, old], [old, now]].all(pair,
            pair[0].all(k, k == 'clientConfig' || pair[0][?k] == pair[1][?k]) &&
            pair[0].clientConfig.all(k, k == 'caBundle' || pair[0].clientConfig[?k] == pair[1].clientConfig[?k]))))
    # This runs after trustloom's webhook has added the tolerations and recorded them. restart.yaml holds a restart.
    - message: trustloom's controller may only ask for a DaemonSet's tolerations to be refreshed
      expression: >-
        variables.resource != 'daemonsets' ||
        {{- if include "trustloom.restartPolicy" . }}
        variables.now.spec.template.metadata.?annotations[?'kubectl.kubernetes.io/restartedAt'] !=
          variables.old.spec.template.metadata.?annotations[?'kubectl.kubernetes.io/restartedAt'] ||
        {{- end }}
        [[variables.now, variables.old], [variables.old, variables.now]].all(pair,
          pair[0].spec.all(k, k == 'template' || pair[0].spec[?k] == pair[1].spec[?k]) &&
          pair[0].spec.template.metadata == pair[1].spec.template.metadata &&
          pair[0].spec.template.spec.all(k, k == 'tolerations' || pair[0].spec.template.spec[?k] == pair[1].spec.template.spec[?k]) &&
          ['labels', 'ownerReferences', 'finalizers'].all(k, pair[0].metadata[?k] == pair[1].metadata[?k]) &&
          pair[0].metadata.?annotations.orValue({}).all(k,
            k in ['trustloom.dev/refresh', 'trustloom.dev/added', 'deprecated.daemonset.template.generation'] ||
            pair[0].metadata.annotations[?k] == pair[1].metadata.?annotations[?k])) &&
        variables.old.spec.template.spec.?tolerations.orValue([]).all(t, t in variables.now.spec.template.spec.?tolerations.orValue([]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trustloom-controller
  labels: {{- include "trustloom.labels" . | nindent 4 }}
spec:
  policyName: trustloom-controller
  validationActions: [Deny]
