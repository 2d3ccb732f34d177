# Bind this to people who may see everything that trustloom status, explain and inventory can show. It can change nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trustloom-viewer
  labels: {{- include "trustloom.labels" . | nindent 4 }}
rules:
  - {apiGroups: [trustloom.dev], resources: [trustbundles, nodetrusts, cainventories, cacertificates, signers, csrpolicies, tlsprofiles], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces, nodes, pods, events, resourcequotas], verbs: [get, list]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [trustloom-ca, trustloom-extra-cas, trustloom-restarts], verbs: [get, list]}
  {{- with without (.Values.outputConfigMaps | default list) "*" }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: {{ toJson . }}, verbs: [list]}
  {{- end }}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get, list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests, clustertrustbundles], verbs: [get, list]}
  - {apiGroups: [cert-manager.io], resources: [certificaterequests], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [trustloom-controller], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [trustloom]
    verbs: [get]
