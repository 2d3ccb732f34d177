{{/* The default bundle's spec.nodes as JSON, or nothing. The upgrade that turns the agent off keeps the
     live one: Helm changes the bundle before it deletes the agent, which would remove the CAs. */}}
{{- define "trustloom.bundleNodes" -}}
{{- $agent := .Values.nodeAgent }}
{{- if $agent.enabled }}
  {{- dict "selector" ($agent.selector | default dict) "registries" ($agent.registries | default list) "systemStore" $agent.systemStore | toJson }}
{{- else if and .Release.IsUpgrade (lookup "apps/v1" "DaemonSet" .Release.Namespace "trustloom-node-agent") }}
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

{{/* What the agent's and cleanup's pods share. Takes root and os. */}}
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
     Takes root, os, systemStore, kubelet, mergeImages and removesGate. The node's / is not mounted, and so neither
     are the runtime's socket and other pods' volumes. With mergeImages, /proc leads to them all. */}}
{{- define "trustloom.nodeContainer" -}}
{{- $agent := .root.Values.nodeAgent }}
{{- $linux := eq .os "linux" }}
{{- $store := and .systemStore (or (not $linux) $agent.hostPaths.systemStore) }}
{{- $readOnly := list "/etc" "/proc" }}
{{- $writable := append ($agent.hostPaths.registries | default list) "/var/lib/trustloom" }}
{{- /* The pod's own folders, which the agent fills with links. Not every node has a /lib64, and none may be given one. */}}
{{- $standIns := list }}
{{- if and $store $linux }}
  {{- $readOnly = concat $readOnly ($agent.hostPaths.programs | default (list "/usr" "/bin" "/sbin" "/lib")) }}
  {{- $writable = concat $writable ($agent.hostPaths.systemStore | default list) }}
  {{- range list "/dev" "/lib64" }}{{ if not (has . (concat $readOnly $writable)) }}{{ $standIns = append $standIns . }}{{ end }}{{ end }}
{{- end }}
{{- $mergeImages := and $linux .mergeImages }}
{{- $throughProc := or $mergeImages (and $linux .removesGate) }}
{{- $resources := deepCopy ($agent.resources | default dict) }}
{{- if eq (dig "requests" "cpu" "unset" $resources | toString) "" }}
  {{- /* Containers wait for a merging agent, and on a busy node the request decides how much CPU it gets. */}}
  {{- $_ := set $resources.requests "cpu" (or (not $mergeImages) (dig "limits" "cpu" "" $resources) | not | ternary "100m" "5m") }}
{{- end }}
{{- if .kubelet }}{{ $writable = append $writable $agent.kubeletTLS.configDir }}{{ end }}
{{- with $agent.rebootSentinel }}{{ $writable = append $writable (dir .) }}{{ end }}
{{- $folders := concat $readOnly $writable | uniq }}
{{- if $linux -}}
volumes:
  {{- range $i, $folder := $folders }}
  - {name: host-{{ $i }}, hostPath: {path: {{ quote $folder }}, type: {{ ternary "DirectoryOrCreate" "Directory" (has $folder $writable) }}}}
  {{- end }}
  {{- if $store }}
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
        add: [CHOWN{{ if or $store $throughProc }}, DAC_OVERRIDE{{ end }}{{ if $store }}, SYS_CHROOT{{ end }}{{ if $throughProc }}, SYS_PTRACE{{ end }}]
      {{- if $throughProc }}
      # The runtime's default profile forbids that, where the process is the runtime's own.
      appArmorProfile: {type: Unconfined}
      {{- end }}
    volumeMounts:
      {{- range $i, $folder := $folders }}
      - {name: host-{{ $i }}, mountPath: {{ print "/host" $folder | quote }}, readOnly: {{ not (has $folder $writable) }}}
      {{- end }}
      {{- if $store }}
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
      - --host-root={{ if $linux }}/host{{ else }}C:\{{ end }}
      - --system-store={{ not (not $store) }}
      {{- with $standIns }}
      - --stand-ins={{ join "," . }}
      {{- end }}
      {{- if $mergeImages }}
      - --merge-images
      - --started-file=/dev/shm/started
      {{- end }}
      {{- if and $linux $agent.containerdConfig }}
      - {{ print "--containerd-config=" $agent.containerdConfig | quote }}
      {{- end }}
{{- end }}
