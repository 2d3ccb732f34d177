{{- define "trustloom.controller.args" -}}
{{ include "trustloom.settings" . }}
- {{ include "trustloom.sourceSecrets" . | fromJsonArray | join "," | print "--source-secrets=" | quote }}
- {{ .Values.outputConfigMaps | default list | join "," | print "--output-configmaps=" | quote }}
- {{ .Values.outputSecrets | default list | join "," | print "--output-secrets=" | quote }}
- {{ print "--write-budget=" .Values.controller.writeBudget | quote }}
- --wake-rate={{ ternary (int .Values.wake.podsPerSecond) 0 .Values.wake.enabled }}
- {{ print "--tolerations-follow=" .Values.tolerations.follow | quote }}
- {{ include "trustloom.evictionPolicy" . | print "--eviction-policy=" | quote }}
- --serving-cert={{ not .Values.webhook.servingCert.certManager }}
- {{ print "--approve-serving-cert=" .Values.webhook.servingCert.certManager | quote }}
- {{ print "--serving-cert-lifetime=" .Values.webhook.servingCert.lifetime | quote }}
- --await-webhook={{ gt (int .Values.webhook.replicas) 0 }}
- --await-settings-hash={{ include "trustloom.webhook.settingsHash" . }}
{{- if include "trustloom.hasDefaultBundle" . }}
- --await-bundle=default
{{- end }}
{{- end }}
{{- include "trustloom.deployment" (dict "root" . "role" "controller" "values" .Values.controller "args" (include "trustloom.controller.args" .)) }}
