{{- $agent := include "trustloom.nodeAgent" . | fromJson }}
{{- if $agent.runs }}
{{- range $os := ternary (list "linux" "windows") (list "linux") $agent.windows.enabled }}
{{- $linux := eq $os "linux" }}
{{- $suffix := ternary "" "-windows" $linux }}
{{- $selector := include "trustloom.selector" "node-agent" | fromYaml | merge (dict "trustloom.dev/os" $os) }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: trustloom-node-agent{{ $suffix }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "trustloom.labels" $ | nindent 4 }}
spec:
  selector:
    matchLabels: {{ toJson $selector }}
  updateStrategy:
    {{- if and $linux $agent.mergeImages }}
    # The new agent connects to the runtime before the old one leaves, and writes nothing until that has ended.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
    {{- else }}
    # Never two on a node. The CAs stay while the agent is away.
    rollingUpdate: {maxUnavailable: 25%, maxSurge: 0}
    {{- end }}
  template:
    metadata:
      labels: {{ merge (dict) $selector ($.Values.pods.labels | default dict) | toJson }}
      {{- with $.Values.pods.annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: trustloom-node-agent
      {{- with $agent.affinity }}
      affinity: {{ toJson . }}
      {{- else }}
      # Virtual nodes run no DaemonSet's pod, and this one tolerates their taints.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
                  - {key: type, operator: NotIn, values: [virtual-kubelet]}
      {{- end }}
      {{- with $agent.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- include "trustloom.nodePod" (dict "root" $ "os" $os) | nindent 6 }}
      {{- include "trustloom.nodeContainer" (dict "root" $ "os" $os "task" "agent") | nindent 6 }}
            - --node=$(NODE_NAME)
            - {{ print "--namespace=" $.Release.Namespace | quote }}
            - {{ print "--health-address=127.0.0.1:" (int $agent.healthPort) | quote }}
            {{- with $agent.startupTaint }}
            - {{ print "--startup-taint=" . | quote }}
            {{- end }}
            {{- if and $linux $agent.rebootSentinel }}
            - {{ print "--reboot-sentinel=" $agent.rebootSentinel | quote }}
            {{- end }}
            {{- if and $linux $agent.kubeletTLS.enabled }}
            - {{ print "--kubelet-config-dir=" $agent.kubeletTLS.configDir | quote }}
            {{- end }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- if dig "limits" "memory" "" ($agent.resources | default dict) }}
            - {name: GOMEMLIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}}
            {{- end }}
            {{- $server := include "trustloom.nodeAPIServer" (dict "root" $ "os" $os) | fromJson }}
            {{- with $server.host }}
            - {name: KUBERNETES_SERVICE_HOST, value: {{ quote . }}}
            - {name: KUBERNETES_SERVICE_PORT, value: {{ int $server.port | quote }}}
            {{- end }}
          {{- if and $linux $agent.mergeImages }}
          # During an upgrade the old agent answers on the port, so only this tells that the new one is connected.
          startupProbe:
            exec: {command: [/trustloom, node-agent, --await-start, --started-file=/dev/shm/started]}
            periodSeconds: 1
            timeoutSeconds: 30
          {{- end }}
          readinessProbe:
            httpGet: {host: 127.0.0.1, path: /readyz, port: {{ int $agent.healthPort }}}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {host: 127.0.0.1, path: /healthz, port: {{ int $agent.healthPort }}}
            initialDelaySeconds: 10
            timeoutSeconds: 5
---
# trustloom cleanup runs this on each node, after the rest of the release is gone. It reaches whatever
# earlier values may have let the agent write.
apiVersion: v1
kind: PodTemplate
metadata:
  name: trustloom-node-cleanup{{ $suffix }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "trustloom.labels" $ | nindent 4 }}
    app.kubernetes.io/component: node-cleanup
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    argocd.argoproj.io/compare-options: IgnoreExtraneous
template:
  metadata:
    labels: {{- include "trustloom.selector" "node-cleanup" | nindent 6 }}
  spec:
    automountServiceAccountToken: false
    restartPolicy: Never
    {{- include "trustloom.nodePod" (dict "root" $ "os" $os) | nindent 4 }}
    {{- include "trustloom.nodeContainer" (dict "root" $ "os" $os "task" "cleanup") | nindent 4 }}
          - --remove
{{- end }}
{{- end }}
