{{/* The values under nodeAgent that are in effect, as JSON. runs is true if there is an agent at all.
     One that is not enabled only merges, and gets none of the settings for keeping a node. */}}
{{- define "trustloom.nodeAgent" -}}
{{- $agent := omit .Values.nodeAgent }}
{{- if kindIs "invalid" $agent.mergeImages }}
  {{- $_ := set $agent "mergeImages" (or (contains "image" (include "trustloom.targets" .)) (eq (include "trustloom.agentOutlastsImage" .) "true")) }}
{{- end }}
{{- $_ := set $agent "runs" (or $agent.enabled $agent.mergeImages) }}
{{- if not $agent.enabled }}
  {{- $off := dict "enabled" false }}
  {{- range $key, $value := dict "systemStore" false "startupTaint" "" "rebootSentinel" "" "kubeletTLS" $off "windows" $off }}
    {{- $_ := set $agent $key $value }}
  {{- end }}
{{- end }}
{{- toJson $agent }}
{{- end }}

{{/* "true" in the upgrade that drops the target image, which keeps a working agent unless mergeImages is given.
     The old webhook gives pods that target until it has gone, and their containers need a merge at each start. */}}
{{- define "trustloom.agentOutlastsImage" -}}
{{- if and .Release.IsUpgrade (kindIs "invalid" .Values.nodeAgent.mergeImages) (not (contains "image" (include "trustloom.targets" .))) }}
  {{- $liveArgs := include "trustloom.liveArgs" (dict "root" . "kind" "Deployment" "role" "webhook") | fromJsonArray }}
  {{- if regexMatch `--injection-targets=\S*image` (join " " $liveArgs) }}
    {{- if lookup "apps/v1" "DaemonSet" .Release.Namespace "trustloom-node-agent" | default dict | dig "status" "numberReady" 0 }}true{{ end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The live arguments of one of the release's workloads, as JSON. Takes root, kind and role. */}}
{{- define "trustloom.liveArgs" -}}
{{- $live := lookup "apps/v1" .kind .root.Release.Namespace (print "trustloom-" .role) | default dict }}
{{- dig "spec" "template" "spec" "containers" (list dict) $live | first | dig "args" list | toJson }}
{{- end }}

{{/* The default bundle's spec.nodes as JSON, or nothing. The upgrade that turns nodeAgent.enabled off keeps the
     live one: Helm changes the bundle before it replaces the agent, which would remove the CAs. */}}
{{- define "trustloom.bundleNodes" -}}
{{- $agent := .Values.nodeAgent }}
{{- $liveArgs := include "trustloom.liveArgs" (dict "root" . "kind" "DaemonSet" "role" "node-agent") | fromJsonArray }}
{{- if $agent.enabled }}
  {{- dict "selector" ($agent.selector | default dict) "registries" ($agent.registries | default list) "systemStore" $agent.systemStore | toJson }}
{{- else if and .Release.IsUpgrade $liveArgs (not (has "--merge-only" $liveArgs)) }}
  {{- with lookup "trustloom.dev/v1alpha1" "TrustBundle" "" "default" | default dict | dig "spec" "nodes" dict }}{{ toJson . }}{{ end }}
{{- end }}
{{- end }}

{{/* The API server's host and port for an agent as JSON, with no host for the kubernetes Service. Takes root and os. */}}
{{- define "trustloom.nodeAPIServer" -}}
{{- $server := .root.Values.nodeAgent.apiServer }}
{{- /* The host's network cannot reach a Service on Windows. */}}
{{- if and (eq .os "windows") (not $server.host) }}
  {{- $slice := lookup "discovery.k8s.io/v1" "EndpointSlice" "default" "kubernetes" }}
  {{- if and $slice $slice.endpoints }}
    {{- $server = dict "host" (first (first $slice.endpoints).addresses) "port" (first $slice.ports).port }}
  {{- end }}
{{- end }}
{{- toJson $server }}
{{- end }}

{{/* What the pods of the agent, of the check before an install and of cleanup share. Takes root and os. */}}
{{- define "trustloom.nodePod" -}}
os: {name: {{ .os }}}
nodeSelector: {kubernetes.io/os: {{ .os }}}
tolerations: [{operator: Exists}]
hostNetwork: true
dnsPolicy: Default
enableServiceLinks: false
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
securityContext:
  {{- if eq .os "windows" }}
  windowsOptions: {hostProcess: true, runAsUserName: 'NT AUTHORITY\SYSTEM'}
  {{- else }}
  runAsUser: 0
  runAsGroup: 0
  seccompProfile: {type: RuntimeDefault}
  # A confined container may not write the node's files.
  seLinuxOptions: {type: spc_t}
  {{- end }}
{{- end }}

{{/* The volumes of such a pod, and then its container, to which the caller may add args and fields.
     Takes root, os, and task: agent, probe or cleanup.

     An agent that does not merge has only the folders that its values name, and so neither the runtime's socket nor other
     pods' volumes. The others can reach all of the node through /proc. They use that in place of mounts, which would
     keep the pod from starting where a folder is missing and cannot be created. */}}
{{- define "trustloom.nodeContainer" -}}
{{- $agent := include "trustloom.nodeAgent" .root | fromJson }}
{{- $linux := eq .os "linux" }}
{{- $isCleanup := eq .task "cleanup" }}
{{- $isProbe := eq .task "probe" }}
{{- $store := or $isCleanup (and $agent.systemStore (or (not $linux) $agent.hostPaths.systemStore)) }}
{{- $mergeImages := and $linux $agent.mergeImages (not $isCleanup) }}
{{- $throughProc := or $mergeImages (and $linux $isCleanup) }}
{{- $hostRoot := ternary "/host" `C:\` $linux }}
{{- $readOnly := list "/proc" }}
{{- $writable := list }}
{{- /* The pod's own folders, which the agent fills with links. Not every node has a /lib64, and none may be given one. */}}
{{- $standIns := list }}
{{- $mountsPrograms := and $linux $store (not $throughProc) }}
{{- if not $throughProc }}
  {{- $readOnly = list "/etc" "/proc" }}
  {{- $writable = append ($agent.hostPaths.registries | default list) "/var/lib/trustloom" }}
  {{- if $mountsPrograms }}
    {{- $readOnly = concat $readOnly ($agent.hostPaths.programs | default (list "/usr" "/bin" "/sbin" "/lib")) }}
    {{- $writable = concat $writable $agent.hostPaths.systemStore }}
    {{- $standIns = list "/dev" "/lib64" }}
    {{- range concat $readOnly $writable }}{{ $standIns = without $standIns . }}{{ end }}
  {{- end }}
  {{- if $agent.kubeletTLS.enabled }}{{ $writable = append $writable $agent.kubeletTLS.configDir }}{{ end }}
  {{- with $agent.rebootSentinel }}{{ $writable = append $writable (dir .) }}{{ end }}
{{- else if $isProbe }}
  {{- /* It leaves nothing on the node. */}}
{{- else if or $agent.enabled $isCleanup }}
  {{- $hostRoot = "/host/proc/1/root" }}
{{- else }}
  {{- $writable = list "/var/lib/trustloom" }}
{{- end }}
{{- $resources := deepCopy ($agent.resources | default dict) }}
{{- if eq (dig "requests" "cpu" "unset" $resources | toString) "" }}
  {{- /* Containers wait for a merging agent, and on a busy node the request decides how much CPU it gets. */}}
  {{- $_ := set $resources.requests "cpu" (or (not $mergeImages) (dig "limits" "cpu" "" $resources) | not | ternary "100m" "5m") }}
{{- end }}
{{- /* A probe has no priority with which to make room on a full node. */}}
{{- if $isProbe }}{{ $_ := set $resources "requests" (dict "cpu" "0" "memory" "0") }}{{ end }}
{{- $folders := concat $readOnly $writable | uniq }}
{{- if $linux -}}
volumes:
  {{- range $i, $folder := $folders }}
  - {name: host-{{ $i }}, hostPath: {path: {{ quote $folder }}, type: {{ ternary "DirectoryOrCreate" "Directory" (has $folder $writable) }}}}
  {{- end }}
  {{- if $isProbe }}
  - {name: state, emptyDir: {}}
  {{- end }}
  {{- if $mountsPrograms }}
  - {name: dev-null, hostPath: {path: /dev/null, type: CharDevice}}
  - {name: tmp, emptyDir: {sizeLimit: 64Mi}}
  {{- end }}
  {{- range $standIns }}
  - {name: stand-in-{{ base . }}, emptyDir: {}}
  {{- end }}
{{- end }}
containers:
  - name: node-agent
    imagePullPolicy: {{ quote .root.Values.image.pullPolicy }}
    resources: {{ toJson $resources }}
    terminationMessagePolicy: FallbackToLogsOnError
    {{- if $linux }}
    image: {{ include "trustloom.image" .root | quote }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop: [ALL]
        # CHOWN keeps the owner of someone's hosts.toml. The node's update command runs in a chroot,
        # and on RHEL and SUSE writes to folders that have no write permission.
        # SYS_PTRACE opens containers' files, and the folder of the gate at boot, through /proc.
        # LEASE tells whether a container is still writing a store.
        add: [CHOWN{{ if or $store $throughProc }}, DAC_OVERRIDE{{ end }}{{ if $store }}, SYS_CHROOT{{ end }}{{ if $throughProc }}, SYS_PTRACE{{ end }}{{ if $mergeImages }}, LEASE{{ end }}]
      {{- if $throughProc }}
      # The runtime's default profile forbids that, where the process is the runtime's own.
      appArmorProfile: {type: Unconfined}
      {{- end }}
    volumeMounts:
      {{- range $i, $folder := $folders }}
      - {name: host-{{ $i }}, mountPath: {{ print "/host" $folder | quote }}, readOnly: {{ not (has $folder $writable) }}}
      {{- end }}
      {{- if $isProbe }}
      - {name: state, mountPath: /host/var/lib/trustloom}
      {{- end }}
      {{- if $mountsPrograms }}
      - {name: dev-null, mountPath: /host/dev/null}
      - {name: tmp, mountPath: /host/tmp}
      {{- end }}
      {{- range $standIns }}
      - {name: stand-in-{{ base . }}, mountPath: /host{{ . }}}
      {{- end }}
    {{- else }}
    image: {{ required "nodeAgent.windows.image is empty. Build the Windows image as docs/nodes.md shows, and name it there." $agent.windows.image | quote }}
    command: ['%CONTAINER_SANDBOX_MOUNT_POINT%\trustloom.exe']
    {{- end }}
    args:
      - node-agent
      - --host-root={{ $hostRoot }}
      - --system-store={{ not (not $store) }}
      {{- with $standIns }}
      - --stand-ins={{ join "," . }}
      {{- end }}
      {{- if $mergeImages }}
      - --merge-images
      - --started-file=/dev/shm/started
      {{- end }}
      {{- if and $mergeImages (not $agent.enabled) }}
      - --merge-only
      {{- end }}
      {{- if and $linux $agent.containerdConfig }}
      - {{ print "--containerd-config=" $agent.containerdConfig | quote }}
      {{- end }}
{{- end }}
