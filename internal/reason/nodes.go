package reason

// Nodes.
const (
	BundleDeleted        = "BundleDeleted"        // The TrustBundle is gone, and the node keeps its CAs.
	ConfigPathUnusable   = "ConfigPathUnusable"   // containerd's `config_path` is missing, relative, or a list that its transfer service takes for one path. Pulls then ignore `certs.d`.
	ConfigUnreadable     = "ConfigUnreadable"     // The agent cannot read containerd's configuration.
	DropInNotRead        = "DropInNotRead"        // The kubelet may not read the agent's drop-in: its process was not found, or its `--config-dir` is missing or another folder.
	HostsFileNotEditable = "HostsFileNotEditable" // Someone's `hosts.toml` cannot be parsed, or the agent cannot add its CAs to it without harming it.
	IssuerNotInStore     = "IssuerNotInStore"     // A Windows machine lacks an intermediate CA's issuer, so that CA is in its Root store too.
	KubeletRestartNeeded = "KubeletRestartNeeded" // The kubelet started before its TLS profile changed.
	NeedsSystemStore     = "NeedsSystemStore"     // This runtime can trust the CAs for those registries only through the system store.
	NoStoreAccess        = "NoStoreAccess"        // A bundle asks for the system store, and the agent was installed without access to it.
	NothingMissed        = "NothingMissed"        // No program on the node needs a restart.
	NotInAnyBundle       = "NotInAnyBundle"       // A CA from `trustloom bootstrap`, or from before the agent lost its state, is in no bundle for this node. The node keeps it.
	ReadOnly             = "ReadOnly"             // A folder that the agent must write is read-only.
	Repaired             = "Repaired"             // The agent wrote files although no bundle had changed, as when someone has altered them.
	RestartNeeded        = "RestartNeeded"        // The CAs are written, and image pulls get them once the container runtime restarts.
	RuntimeRestartNeeded = "RuntimeRestartNeeded" // The container runtime started before the system store or its `config_path` changed.
	StillTrusted         = "StillTrusted"         // A removed CA is still in the system store, since someone else installs it too.
	StoreUnsupported     = "StoreUnsupported"     // The agent cannot change this operating system's store: it is unknown, read-only, or owned by OpenShift's Machine Config Operator.
	TaintLifted          = "TaintLifted"          // The node's trust is verified, and the startup taint was removed.
	Updated              = "Updated"              // The agent wrote a new revision or profile.
	UpdateFailed         = "UpdateFailed"         // The operating system's update command is missing, failed, left a CA out, or would drop one whose link the agent cannot follow.
	UpdateTimedOut       = "UpdateTimedOut"       // The operating system's update command did not end in two minutes, and was stopped.
	Verified             = "Verified"             // Every bundle for the node is in effect.
	WriteFailed          = "WriteFailed"          // The agent could not write a file or a store.
)

// The target `image`.
const (
	BundleUnreadable = "BundleUnreadable" // The agent cannot read CAs from what the container has at `/etc/trustloom`.
	Connected        = "Connected"        // The agent is connected to the container runtime, and merges containers as they start.
	ImageTooSlow     = "ImageTooSlow"     // The container started before its merge was done, as the last one of its image did.
	MergedLate       = "MergedLate"       // The container got the CAs only after it had started. A restart fixes that.
	MergePending     = "MergePending"     // The agent has not finished with a container, or has not reported it yet.
	NeverMerged      = "NeverMerged"      // The container ran and ended while the agent was away.
	NoBootGate       = "NoBootGate"       // The agent cannot install its gate, so after a reboot containers may start before it.
	NoNodeAgent      = "NoNodeAgent"      // No agent on the pod's node has reported the container.
	NoNRI            = "NoNRI"            // The agent cannot reach the container runtime through NRI, so it merges nothing on that node.
	OtherTargetsOnly = "OtherTargetsOnly" // The pod cannot be merged where it runs, and has what its other targets give.
	OutOfReach       = "OutOfReach"       // The agent cannot reach the container's files, as under gVisor or Kata, or can merge no container on its node.
	PodsUnmerged     = "PodsUnmerged"     // Some pods lack what `image` should give them, and a restart would not fix that.
	SearchCutShort   = "SearchCutShort"   // The image is past a limit of the search, so a store may have been missed.
	StoreInVolume    = "StoreInVolume"    // One of the container's stores lacks a CA and is mounted from a volume, so the agent does not write it.
	StoreNotMerged   = "StoreNotMerged"   // One of the container's stores is damaged, locked, too large or no regular file, or could not be written.
)
