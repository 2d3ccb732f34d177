{{- define "trustloom.webhook.args" -}}
- {{ print "--port=" .Values.webhook.port | quote }}
{{ include "trustloom.settings" . }}
{{ include "trustloom.approver.flag" . }}
{{- with .Values.webhook.clientCA }}
{{- if not (contains "-----BEGIN CERTIFICATE" .) }}{{ fail "webhook.clientCA must be PEM. Pass it with --set-file webhook.clientCA=FILE; trustloom bundle FILE converts other formats." }}{{ end }}
- --client-ca={{ b64enc . }}
{{- end }}
{{- end }}
{{- /* Stands for all that decides the webhook's answers. The controller is not ready while a replica has another. */}}
{{- define "trustloom.webhook.settingsHash" -}}
{{ print (include "trustloom.image" .) (include "trustloom.webhook.args" .) | sha256sum | trunc 16 }}
{{- end }}
{{- $annotations := dict "trustloom.dev/settings-hash" (include "trustloom.webhook.settingsHash" .) }}
{{- include "trustloom.deployment" (dict "root" . "role" "webhook" "values" .Values.webhook "httpsPort" .Values.webhook.port "podAnnotations" $annotations "args" (include "trustloom.webhook.args" .)) }}
---
apiVersion: v1
kind: Service
metadata:
  name: trustloom-webhook
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "trustloom.labels" . | nindent 4 }}
  {{- /* This lets a rollback to this revision delete the chart's bundle. */}}
  annotations:
    trustloom.dev/no-default-bundle: {{ include "trustloom.hasDefaultBundle" . | empty | quote }}
spec:
  selector: {{- include "trustloom.selector" "webhook" | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
