{{/* No value may take an entry out: one that is turned off has no rules. cert-manager's cainjector owns a part of each
     entry, which would stay behind, invalid, and fail the upgrade or the rollback. */ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "trustloom.registration.metadata" . | nindent 2 }}
webhooks:
  - name: pods.trustloom.dev
    {{- include "trustloom.registration.client" (list . "/mutate/pods") | nindent 4 }}
    {{- include "trustloom.registration.exclusions" . | nindent 4 }}
    failurePolicy: {{ quote .Values.webhook.failurePolicy }}
    sideEffects: NoneOnDryRun
    # A second call covers the containers that a later webhook adds.
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE], scope: Namespaced}
  # This comes before the next, and so sees the controller's own change, which no ValidatingAdmissionPolicy does.
  - name: forged-records.trustloom.dev
    {{- include "trustloom.registration.client" (list . "/mutate/forged-records") | nindent 4 }}
    matchConditions:
      - name: the-controller-changes-the-record
        expression: >-
          request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:trustloom-controller' &&
          (object.metadata.?annotations[?'trustloom.dev/added'] != oldObject.metadata.?annotations[?'trustloom.dev/added']
          {{- if include "trustloom.restartPolicy" . }} ||
            object.spec.template.spec != oldObject.spec.template.spec ||
            [[object.spec.template.metadata, oldObject.spec.template.metadata], [oldObject.spec.template.metadata, object.spec.template.metadata]].exists(pair,
              pair[0].?annotations.orValue({}).exists(k, k != 'kubectl.kubernetes.io/restartedAt' && pair[0].annotations[?k] != pair[1].?annotations[?k]))
          {{- end }})
    failurePolicy: Fail
    sideEffects: None
    {{- if or .Values.tolerations.follow (include "trustloom.restartPolicy" .) }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [UPDATE], scope: Namespaced}
    {{- end }}
  - name: daemonsets.trustloom.dev
    {{- include "trustloom.registration.client" (list . "/mutate/daemonsets") | nindent 4 }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Release.Namespace | quote }}]}
    failurePolicy: {{ quote .Values.webhook.failurePolicy }}
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE], scope: Namespaced}
  # The controller reports ready once a dry run comes back through here, so helm --wait waits for that.
  # A tenant's trustloom status asks here for its namespace's settings and bundles.
  - name: probe.trustloom.dev
    {{- include "trustloom.registration.client" (list . "/mutate/probe") | nindent 4 }}
    objectSelector:
      matchExpressions:
        - {key: trustloom.dev/probe, operator: Exists}
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE], scope: Namespaced}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "trustloom.registration.metadata" . | nindent 2 }}
webhooks:
  - name: namespaces.trustloom.dev
    {{- include "trustloom.registration.client" (list . "/validate/namespaces") | nindent 4 }}
    matchConditions:
      - name: mentions-trustloom
        expression: >-
          object.metadata.?annotations.orValue({}).exists(key, key.lowerAscii().startsWith('trustloom')) ||
          object.metadata.?labels.orValue({}).exists(key, key.startsWith('trustloom'))
    failurePolicy: {{ quote .Values.webhook.failurePolicy }}
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE, UPDATE], scope: Cluster}
  - name: trustbundles.trustloom.dev
    {{- include "trustloom.registration.client" (list . "/validate/trustbundles") | nindent 4 }}
    # A new CA may be the cure for an outage, and the controller validates again.
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [trustloom.dev], apiVersions: [v1alpha1], resources: [trustbundles], operations: [CREATE, UPDATE, DELETE], scope: Cluster}
  {{- include "trustloom.tlsProfiles.webhooks" . | nindent 2 }}
  {{- include "trustloom.approver.webhooks" . | nindent 2 }}
