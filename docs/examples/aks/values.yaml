# AKS behind a firewall. docs/nodes.md says how the nodes can pull trustloom's own image.
injection:
  # Ubuntu 22.04 pools have no NRI. Without such pools, leave this out: the default reaches every client.
  targets: [env, java]
nodeAgent:
  enabled: true
  # Give the pools this taint with --node-init-taints. The agent lifts it once the node trusts the CA.
  startupTaint: trustloom.dev/not-ready
restart:
  enabled: true
