image:
  # No image is published: build one with `make image` and push it to your registry. The name has no tag here.
  repository: trustloom
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:... Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# As in a pod: [{name: my-registry}]
imagePullSecrets: []

# A certificate file in any supported format, for the TrustBundle "default": --set-file ca=FILE.
# An upgrade that leaves it out keeps the live one. To remove it: --set ca=none.
ca: null
# Further sources of that bundle, of any kind in docs/bundles.md. A Secret of another namespace also needs sourceSecrets.
#   - configMap: {name: corp, key: root.cer}
#   - secret: {name: from-vault, key: roots.pem}
#   - inline: "-----BEGIN CERTIFICATE-----..."
# An upgrade that leaves it out keeps the live ones. To remove them: --set-json 'sources=[]'.
sources: null
# Secrets that TrustBundles may read, besides those in `sources`: NAME in the release namespace, or NAMESPACE/NAME.
# Each such namespace must exist.
sourceSecrets: []
# The names that a TrustBundle's `outputs` may write, in any namespace: see docs/bundles.md. The controller can then
# read every object of such a name. For ConfigMaps, * is any name.
outputConfigMaps: []
outputSecrets: []
# Give pods the public roots with that bundle, and with each other one that does not set publicRoots.
# Without them, injected pods no longer trust public sites.
publicRoots: true

injection:
  # What a namespace with no annotation gets.
  enabled: true
  # A list of image, env, system and java: see docs/pods.md. Unset means image, which runs an agent as root on each node,
  # once the install has checked that the nodes can serve it. Any list is obeyed with no check, and [env] needs no agent.
  targets: null
  # Further variables for every injected container: see docs/pods.md. For example:
  #   # A proxy. NO_PROXY must spare the API server, Services, and your pod and node networks.
  #   - {name: HTTPS_PROXY, value: "http://proxy.corp.example:3128"}
  #   - {name: NO_PROXY, value: "$(KUBERNETES_SERVICE_HOST),localhost,127.0.0.1,.svc,.cluster.local,10.0.0.0/8"}
  #   # Clients that read none of the usual variables.
  #   - {name: MAMBA_SSL_VERIFY, value: /etc/trustloom/ca-certificates.crt}
  #   - {name: HTTPLIB2_CA_CERTS, value: /etc/trustloom/ca-certificates.crt}
  #   # With this one libpq always verifies. A self-signed server then fails under sslmode=require, and under
  #   # prefer, the default, the client silently goes on without TLS.
  #   - {name: PGSSLROOTCERT, value: /etc/trustloom/ca-certificates.crt}
  env: []
  # configMap copies the CAs to each namespace. clusterTrustBundle keeps one object for all of them,
  # and needs Kubernetes 1.37 on every node: see docs/bundles.md.
  delivery: configMap
  # audit changes no workload, and says in warnings and Events what enforce would add.
  mode: enforce
  # Let a namespace add CAs of its own with a ConfigMap named trustloom-extra-cas.
  teamCAs: true
  # Pods here never reach the webhook, nor do the release's own. DaemonSets here get tolerations only.
  # Add the namespace of your network plugin if it is missing. * matches anything, and slows pod creation
  # a little. Off OpenShift and under failurePolicy Ignore, pods in openshift-* are therefore left alone
  # by the webhook itself.
  excludeNamespaces:
    - kube-system
    - kube-node-lease
    - openshift
    - openshift-*
    - calico-system
    - calico-apiserver
    - tigera-operator
    - cilium
    - cilium-system
    - kube-flannel
    - kube-ovn
    - ovn-kubernetes

wake:
  # After a bundle changes, annotate each injected pod, which has its kubelet refresh the files at once
  # and not within 90 seconds. Without it the controller may write nothing on pods.
  enabled: true
  podsPerSecond: 50

restart:
  # Evict a pod that trustloom missed because its webhook or node agent was away, so that its ReplicaSet or
  # DaemonSet makes another. Only in its first ten minutes, and never under the policy never: see docs/operating.md.
  evictMissed: true
  # Have the controller do what trustloom restart does. It gets the right to set one annotation on
  # the template of any Deployment, StatefulSet or DaemonSet.
  enabled: false
  # For namespaces with no trustloom.dev/restart: never; missed, for pods that lack what admission
  # would give them; or stale, also for those that started before a change of CAs or have too much.
  policy: missed

tolerations:
  # Keep DaemonSets that ask for `match` up with new taints. Each gain starts a rollout.
  follow: false
  # The taint keys that trustloom may tolerate. * matches anything, and deny wins.
  allow: ["*"]
  deny:
    - node-role.kubernetes.io/control-plane
    - node-role.kubernetes.io/controlplane
    - node-role.kubernetes.io/master
    - node-role.kubernetes.io/etcd
    - node.kubernetes.io/not-ready
    - node.kubernetes.io/unreachable
    - node.kubernetes.io/unschedulable
    - node.kubernetes.io/*-pressure
    - node.kubernetes.io/network-unavailable
    - node.kubernetes.io/out-of-service
    - node.cloudprovider.kubernetes.io/*
    - node.cluster.x-k8s.io/*
    - ToBeDeletedByClusterAutoscaler
    - DeletionCandidateOfClusterAutoscaler
    - "*.cluster-autoscaler.kubernetes.io/*"
    - karpenter.sh/disrupted
    - karpenter.sh/disruption
    - karpenter.sh/unregistered
    - aws-node-termination-handler/*
    - cloud.google.com/impending-node-termination
    - remediator.kubernetes.azure.com/*
    - weave.works/kured-node-reboot
    - UpdateInProgress
    - eks.amazonaws.com/compute-type
    - virtual-kubelet.io/*
    - "*/agent-not-ready"
    - trustloom.dev/*

tlsProfiles:
  # The range that a profile's minimum version must lie in, each end from VersionTLS10 to VersionTLS13.
  minVersion: ""
  maxVersion: ""
  # The OpenShift release, in quotes, which decides where Modern is supported. Empty reads it from the cluster.
  openshiftVersion: ""

webhook:
  replicas: 2
  # For pods, DaemonSets and namespaces. With Fail, none is written while the webhook is down.
  failurePolicy: Ignore
  # The control plane must be able to reach the pods on this port.
  port: 9443
  # A CA in PEM: --set-file webhook.clientCA=FILE. Only callers with a certificate from it are served, so
  # give your API servers one first: see docs/operating.md.
  clientCA: ""
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 256Mi}
  servingCert:
    # The certificate and its CA are replaced two thirds into this time.
    lifetime: 8760h
    # Have cert-manager, which must be installed, issue it in place of the controller.
    certManager: false

controller:
  # One works at a time. A second shortens the gap when a node fails.
  replicas: 1
  # What rollouts may write to namespaces in ten minutes, so that they cannot fill etcd. 0 sets no limit.
  writeBudget: 800M
  # It grows with the cluster's pods and nodes: see docs/contributing/benchmarks.md.
  resources:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 1Gi}
  # As in a pod. A key vault's CSI driver syncs a Secret only while a pod mounts it: see docs/operating.md.
  extraVolumes: []
  extraVolumeMounts: []
  # For a cloud identity with which that driver reads the vault.
  serviceAccountAnnotations: {}

approver:
  # The signers whose certificate requests trustloom guards and approves, such as
  # kubernetes.io/kubelet-serving or clusterissuers.cert-manager.io/NAME. With none, no approver runs.
  signerNames: []
  # All work at once. A second keeps nodes joining when one's node fails.
  replicas: 1
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 256Mi}

# The agent runs on each node if either of its first two values is on.
nodeAgent:
  # Install bundles' own CAs on nodes, for image pulls and the node's programs: see docs/nodes.md.
  enabled: false
  # Serve the target image: add a pod's CAs to the stores in its containers' own file systems. Unset means on if the
  # targets have image, and in the upgrade that drops it. It gives the agent SYS_PTRACE, and so all files and sockets
  # of its node: see docs/reference.md.
  mergeImages: null
  # These three are spec.nodes of the default bundle. The selector does not change where the agent runs.
  selector: {}
  # HOST or HOST:PORT, or * for all.
  registries: ["*"]
  # With false the agent also loses its access to the system store, for every bundle.
  systemStore: true
  # The key of a taint to lift once a node's trust is verified, such as trustloom.dev/not-ready.
  startupTaint: ""
  # A file to create while a restart is needed, for kured: /run/trustloom/reboot-required.
  rebootSentinel: ""
  # Write each node's TLSProfile to a drop-in in the kubelet's --config-dir.
  kubeletTLS:
    enabled: false
    configDir: /etc/kubernetes/kubelet.conf.d
  # Empty means the file on containerd's command line, or else /etc/containerd/config.toml.
  containerdConfig: ""
  # What an agent without mergeImages mounts. One with it reaches these through /proc, and reports those that it cannot write.
  hostPaths:
    # What the node's update command needs to read. Every node must have them. Add /lib64 where it is no link, as on SLES 15.
    programs: [/usr, /bin, /sbin, /lib]
    # These two list the node's folders that the agent may write, besides /var/lib/trustloom. Missing ones are created.
    registries: [/etc/containerd/certs.d, /etc/containers/certs.d]
    # Debian needs only /usr/local/share/ca-certificates, but a read-only /usr cannot be given that folder.
    systemStore: [/etc/ssl, /etc/pki, /usr/local, /var/lib/ca-certificates]
  # For networks where the kubernetes Service works only once a node is Ready. On Windows it never does:
  # there an empty host means the API server's address when Helm runs, which helm template cannot look up.
  apiServer: {host: "", port: 443}
  # Probes are served on this port of the node's loopback address.
  healthPort: 9479
  # Where the agent runs. Empty means every node but those of Fargate and virtual-kubelet.
  affinity: {}
  priorityClassName: system-node-critical
  # An empty CPU request means 5m, or 100m with mergeImages and no CPU limit.
  resources:
    requests: {cpu: "", memory: 32Mi}
    limits: {memory: 256Mi}
  # A HostProcess DaemonSet for Windows nodes. It has never been run on Windows.
  windows:
    enabled: false
    image: ""

# For the pods of every Deployment.
pods:
  nodeSelector: {kubernetes.io/os: linux}
  # System pools, and nodes that are still starting: those may be waiting for the approver or for CAs.
  tolerations:
    - {key: CriticalAddonsOnly, operator: Exists}
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
    - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule}
  affinity: {}
  priorityClassName: system-cluster-critical
  annotations: {}
  labels: {}
  # Such as OTEL_EXPORTER_OTLP_ENDPOINT, which turns traces on.
  env: []

# One for each Deployment. Each list is as in a NetworkPolicy, and an empty one allows all.
networkPolicy:
  enabled: true
  # Who may call the webhook: the API servers, or the pods through which they reach the cluster.
  webhookFrom: []
  # Who may scrape metrics.
  metricsFrom: []
  # The pods need the API server. For traces they also need DNS and the collector.
  egress: []

monitoring:
  # These two need the Prometheus Operator's CRDs. Give them the labels that your Prometheus selects.
  serviceMonitor:
    enabled: false
    labels: {}
    # Empty means Prometheus's own.
    interval: ""
  alerts:
    enabled: false
    labels: {}
    # The names of alerts to leave out.
    disabled: []
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

crds:
  # When the cluster's CRDs differ from the chart's, have a Job apply them before the upgrade.
  upgrade: true
