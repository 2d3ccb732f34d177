{{/* With injection.targets unset, the install stops unless the cluster can serve the target image. A hook tries the
     agent's pod on each node. What Helm can see for itself is refused sooner, before there is a failed release. */}}
{{- define "trustloom.nodeCheck.advice" -}}
The default target, image, needs trustloom's agent on each node, so no pod or node was changed. Do one of these:
- Mend it. A node needs Linux 5.6 and NRI: containerd 2, CRI-O 1.30, or containerd 1.7 with disable = false under [plugins."io.containerd.nri.v1.nri"].
  The agent's pod needs: kubectl label --overwrite namespace {{ .Release.Namespace }} pod-security.kubernetes.io/enforce=privileged, and an exception from any other policy.
- Do without the agent: add --set 'injection.targets={env}'. Java, wget, apt and PHP's curl then do not get your CA, and many clients lose a CA that is built into their image.
- Go on all the same: add --set 'injection.targets={image}', and annotate the namespaces whose pods cannot be merged with trustloom.dev/targets=env.
{{- end }}

{{- define "trustloom.nodeCheck.probe" -}}
apiVersion: v1
kind: Pod
metadata:
  generateName: trustloom-node-probe-
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (include "trustloom.selector" "node-probe" | fromYaml) (.Values.pods.labels | default dict) | toJson }}
  annotations: {{ .Values.pods.annotations | default dict | toJson }}
spec:
  serviceAccountName: trustloom-node-check
  automountServiceAccountToken: false
  restartPolicy: Never
  activeDeadlineSeconds: 240
  {{- /* The kubelet then refuses it on a node that the agent is kept from. */}}
  {{- with .Values.nodeAgent.affinity }}
  affinity: {{ toJson . }}
  {{- end }}
  {{- include "trustloom.nodePod" (dict "root" . "os" "linux") | nindent 2 }}
  {{- include "trustloom.nodeContainer" (dict "root" . "os" "linux" "task" "probe") | nindent 2 }}
        - --probe
{{- end }}

{{- define "trustloom.nodeCheck.clusterRules" -}}
- {apiGroups: [""], resources: [nodes, namespaces, pods], verbs: [list]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
{{- end }}
{{- define "trustloom.nodeCheck.namespaceRules" -}}
- {apiGroups: [""], resources: [pods], verbs: [create, get, delete]}
- {apiGroups: [apps], resources: [deployments], resourceNames: [trustloom-webhook], verbs: [get]}
{{- end }}

{{- define "trustloom.nodeCheck" -}}
{{- $role := dict "root" . "role" "node-check" "values" (pick .Values.controller "resources") }}
{{- include "trustloom.account" (dict "root" . "role" "node-check"
  "clusterRules" (include "trustloom.nodeCheck.clusterRules" .) "namespaceRules" (include "trustloom.nodeCheck.namespaceRules" .)) }}
{{- include "trustloom.networkPolicy" $role }}
{{- if include "trustloom.onOpenShift" . }}
---
{{ include "trustloom.nodeSCC" $role }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: trustloom-node-check
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "trustloom.labels" . | nindent 4 }}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 600
  ttlSecondsAfterFinished: 86400
  template:
    {{- include "trustloom.pod" $role | nindent 4 }}
      restartPolicy: Never
      containers:
        - name: node-check
          {{- include "trustloom.container" $role | nindent 10 }}
          args:
            - check-nodes
            {{- /* $$ keeps the kubelet from expanding $(NAME). */}}
            - {{ include "trustloom.nodeCheck.probe" . | fromYaml | toJson | replace "$" "$$" | print "--pod=" | toJson }}
            - {{ print "--advice=" (include "trustloom.nodeCheck.advice" .) "\nAfter a failed helm install, use helm upgrade --install --reset-then-reuse-values." | toJson }}
{{- end }}

{{- if not .Values.injection.targets }}
{{- $liveArgs := include "trustloom.liveArgs" (dict "root" . "kind" "Deployment" "role" "webhook") | fromJsonArray }}
{{- if not (has "--injection-targets=image" $liveArgs) }}
  {{- $obstacles := list }}
  {{- $level := lookup "v1" "Namespace" "" .Release.Namespace | default dict | dig "metadata" "labels" "pod-security.kubernetes.io/enforce" "privileged" }}
  {{- if ne $level "privileged" }}
    {{- $obstacles = append $obstacles (printf "the agent's pod would be refused: namespace %s has the Pod Security level %s" .Release.Namespace $level) }}
  {{- end }}
  {{- $nodes := (lookup "v1" "Node" "" "").items }}
  {{- $unable := list }}
  {{- range $nodes }}
    {{- $runtime := dig "status" "nodeInfo" "containerRuntimeVersion" "" . }}
    {{- $isOrdinary := and (not (dig "spec" "taints" list .)) (ne (dig "metadata" "labels" "kubernetes.io/os" "" .) "windows") }}
    {{- if and $isOrdinary (regexMatch `^(docker://|containerd://1\.[0-6]\.)` $runtime) }}
      {{- $unable = append $unable (printf "%s cannot merge: its runtime has no NRI (%s)" .metadata.name $runtime) }}
    {{- end }}
  {{- end }}
  {{- if gt (len $unable) 10 }}{{ $unable = append (slice $unable 0 10) (printf "nor can %d more nodes" (sub (len $unable) 10)) }}{{ end }}
  {{- with concat $obstacles $unable }}
    {{- fail (printf "\n%s\n%s" (join "\n" .) (include "trustloom.nodeCheck.advice" $)) }}
  {{- end }}
  {{- /* A cluster with no nodes yet has none to try, and none to run the hook. */}}
  {{- if or $nodes (not (include "trustloom.seesCluster" .)) }}
    {{- include "trustloom.hooks" (dict "weight" -2 "objects" (include "trustloom.nodeCheck" .)) }}
  {{- end }}
{{- end }}
{{- end }}
