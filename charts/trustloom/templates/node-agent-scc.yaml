{{/* What the agent's pod asks for, and no more, for a role's account. The other roles fit OpenShift's restricted-v2.
     Takes root and role. */}}
{{- define "trustloom.nodeSCC" -}}
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: trustloom-{{ .role }}
  labels: {{- include "trustloom.labels" .root | nindent 4 }}
users: [{{ printf "system:serviceaccount:%s:trustloom-%s" .root.Release.Namespace .role | quote }}]
allowHostDirVolumePlugin: true
allowHostNetwork: true
allowHostPorts: false
allowHostIPC: false
allowHostPID: false
allowPrivilegedContainer: false
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
allowedCapabilities: [CHOWN, DAC_OVERRIDE, SYS_CHROOT{{ if (include "trustloom.nodeAgent" .root | fromJson).mergeImages }}, SYS_PTRACE, LEASE{{ end }}]
defaultAddCapabilities: []
requiredDropCapabilities: [ALL]
runAsUser: {type: MustRunAs, uid: 0}
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seccompProfiles: [runtime/default]
volumes: [emptyDir, hostPath, projected]
priority: 0
{{- end }}
{{- if and (include "trustloom.nodeAgent" . | fromJson).runs (include "trustloom.onOpenShift" .) }}
{{ include "trustloom.nodeSCC" (dict "root" . "role" "node-agent") }}
{{- end }}
