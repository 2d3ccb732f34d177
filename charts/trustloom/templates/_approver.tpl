{{/* The flag that the webhook and the approver share, so that they guard the same signers. */}}
{{- define "trustloom.approver.flag" -}}
- {{ include "trustloom.approver.signers" . | fromJsonArray | join "," | print "--signer-names=" | quote }}
{{- end }}

{{- define "trustloom.approver.signers" -}}
{{ .Values.approver.signerNames | default list | compact | uniq | toJson }}
{{- end }}

{{/* The signers that are cert-manager issuers, such as clusterissuers.cert-manager.io/corp. */}}
{{- define "trustloom.approver.issuers" -}}
{{- $issuers := list }}
{{- range include "trustloom.approver.signers" . | fromJsonArray }}
{{- if regexMatch "^[^.]*issuers\\." . }}{{ $issuers = append $issuers . }}{{ end }}
{{- end }}
{{- toJson $issuers }}
{{- end }}

{{/* The rules for reading the facts that requests are judged by. */}}
{{- define "trustloom.approver.factRules" -}}
{{- $signers := include "trustloom.approver.signers" . | fromJsonArray }}
{{- $custom := without $signers "kubernetes.io/kubelet-serving" "kubernetes.io/kube-apiserver-client-kubelet" -}}
- {apiGroups: [trustloom.dev], resources: [csrpolicies], verbs: [list, watch]}
{{- if lt (len $custom) (len $signers) }}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
{{- end }}
{{- if has "kubernetes.io/kubelet-serving" $signers }}
- {apiGroups: [""], resources: [services], verbs: [list, watch]}
{{- end }}
{{- if $custom }}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
{{- end }}
{{- end }}

{{/* What the webhook needs for the entries below. */}}
{{- define "trustloom.approver.webhookRules" -}}
{{- if include "trustloom.approver.signers" . | fromJsonArray }}
{{ include "trustloom.approver.factRules" . }}
{{- end }}
{{- end }}

{{/* The entries of the ValidatingWebhookConfiguration for requests, their policies and signing certificates. */}}
{{- define "trustloom.approver.webhooks" -}}
- name: signing-certs.trustloom.dev
  {{- include "trustloom.registration.client" (list . "/validate/signing-certs") | nindent 2 }}
  objectSelector:
    matchLabels: {trustloom.dev/signing-cert: "true"}
  matchConditions:
    # The selector also matches an object that is losing the label, which must work with the webhook down.
    - name: has-the-role
      expression: object.metadata.?labels[?'trustloom.dev/signing-cert'].orValue('') == 'true'
    - name: content-is-new
      expression: >-
        oldObject == null || oldObject.metadata.?labels[?'trustloom.dev/signing-cert'].orValue('') != 'true' ||
        object.?data != oldObject.?data || object.?binaryData != oldObject.?binaryData ||
        object.metadata.?annotations[?'trustloom.dev/signing-cert-key'] != oldObject.metadata.?annotations[?'trustloom.dev/signing-cert-key']
  failurePolicy: Fail
  sideEffects: None
  rules:
    - {apiGroups: [""], apiVersions: [v1], resources: [secrets, configmaps], operations: [CREATE, UPDATE], scope: Namespaced}
{{- range $plural := list "csrpolicies" "signers" }}
- name: {{ $plural }}.trustloom.dev
  {{- include "trustloom.registration.client" (list $ (print "/validate/" $plural)) | nindent 2 }}
  matchConditions:
    - name: spec-is-new
      expression: oldObject == null || object.spec != oldObject.spec
  failurePolicy: Fail
  sideEffects: None
  rules:
    - {apiGroups: [trustloom.dev], apiVersions: [v1alpha1], resources: [{{ $plural }}], operations: [CREATE, UPDATE], scope: Cluster}
{{- end }}
{{- $signers := include "trustloom.approver.signers" . | fromJsonArray }}
- name: csrs.trustloom.dev
  {{- include "trustloom.registration.client" (list . "/validate/csrs") | nindent 2 }}
  matchConditions:
    - name: signer-is-listed
      expression: >-
        {{ toJson $signers }}.exists(name, name == object.spec.signerName || name == object.spec.signerName.split('/')[0] + '/*')
  # Nodes must be able to join, and the approver judges again.
  failurePolicy: Ignore
  sideEffects: NoneOnDryRun
  {{- if $signers }}
  rules:
    - {apiGroups: [certificates.k8s.io], apiVersions: [v1], resources: [certificatesigningrequests], operations: [CREATE], scope: Cluster}
    - {apiGroups: [certificates.k8s.io], apiVersions: [v1], resources: [certificatesigningrequests/approval], operations: [UPDATE], scope: Cluster}
  {{- end }}
- name: certificaterequests.trustloom.dev
  {{- include "trustloom.registration.client" (list . "/validate/certificaterequests") | nindent 2 }}
  matchConditions:
    - name: not-yet-approved
      expression: oldObject == null || !oldObject.?status.?conditions.orValue([]).exists(c, c.type == 'Approved' && c.status == 'True')
  failurePolicy: Ignore
  sideEffects: NoneOnDryRun
  {{- if include "trustloom.approver.issuers" . | fromJsonArray }}
  rules:
    - {apiGroups: [cert-manager.io], apiVersions: [v1], resources: [certificaterequests], operations: [CREATE], scope: Namespaced}
    - {apiGroups: [cert-manager.io], apiVersions: [v1], resources: [certificaterequests/status], operations: [UPDATE], scope: Namespaced}
  {{- end }}
{{- end }}
