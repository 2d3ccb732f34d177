// Package reason holds every reason code: of findings, conditions, Events and metrics. People's
// scripts and alerts match on them, so CHANGELOG.md names every change to a released code.
//
// The comments beside the codes are written for users: trustloom reason prints them.
// The package imports only the standard library, so that every other can use it, certs and policy too.
package reason

// Certificate files and manifests.
const (
	BadSignature   = "BadSignature"   // A root or a request does not match its own signature.
	Damaged        = "Damaged"        // Part of a certificate file cannot be parsed.
	Expired        = "Expired"        // The certificate's end date has passed.
	ExpiresSoon    = "ExpiresSoon"    // The certificate expires within 30 days.
	GoCannotLoad   = "GoCannotLoad"   // Programs written in Go cannot load the certificate, or use its key. Container runtimes are among them, so it does not serve for image pulls.
	Invalid        = "Invalid"        // The file is not YAML or JSON that kubectl would read, or the API server would refuse the object for its schema.
	JavaCannotLoad = "JavaCannotLoad" // Java cannot load the certificate, so Java stores leave it out.
	Locked         = "Locked"         // A PKCS#12 store opens neither with an empty password nor with `changeit`.
	NoCertificate  = "NoCertificate"  // The file or entry holds no certificate, or only rejected ones.
	NotCA          = "NotCA"          // The certificate may not sign others.
	NotYetValid    = "NotYetValid"    // The certificate's start date is still to come.
	OtherContent   = "OtherContent"   // The file holds something besides certificates, such as a revocation list.
	PrivateKey     = "PrivateKey"     // A source of trust or a ConfigMap holds a private key, which must never reach pods.
	PythonRejects  = "PythonRejects"  // Python 3.13 rejects the certificate, since it has no keyUsage or key identifier, or its basicConstraints is not marked critical.
	Rejected       = "Rejected"       // The file marks the certificate as rejected for TLS servers, or as trusted only for other uses, so the bundle leaves it out.
	TooLarge       = "TooLarge"       // A file, a bundle or a request is past a limit of size, count or work.
	Unreadable     = "Unreadable"     // The file is missing, cannot be opened, or is larger than 16 MiB.
	WeakKey        = "WeakKey"        // The CA's key is too small for many clients.
)

// Pods, DaemonSets and annotations.
const (
	AnnotationsFull      = "AnnotationsFull"      // Nothing was added: the annotations leave no room for trustloom's own.
	Audit                = "Audit"                // Audit mode is on, so nothing was changed. The warning says what would have been added.
	BadAnnotationValue   = "BadAnnotationValue"   // An annotation or a setting has a value that trustloom cannot use.
	CannotBeMerged       = "CannotBeMerged"       // The pod has only the target `image`, and is sandboxed or on a virtual node, so its programs do not trust the CAs.
	ConfigMapBlocked     = "ConfigMapBlocked"     // No CAs, or only the `env` target: the controller cannot write the namespace's ConfigMap.
	ControllerDown       = "ControllerDown"       // No CAs, or only the `env` target: the namespace's ConfigMap or its Java store is missing, and the controller is not running.
	Error                = "Error"                // Admission itself failed, and let the object in unchanged.
	ForgedRecord         = "ForgedRecord"         // The controller's account tried to change a DaemonSet's `trustloom.dev/added`, which only admission writes.
	Injected             = "Injected"             // The pod or template has the CAs.
	Java8NotReached      = "Java8NotReached"      // The trust store is in `JDK_JAVA_OPTIONS`, which only Java 9 and later read.
	MayHideCAs           = "MayHideCAs"           // In audit mode: `env`, `system` or `java` would hide any CA that the pod's images have of their own.
	MirrorPod            = "MirrorPod"            // No CAs: the pod mirrors a static pod, which cannot mount a ConfigMap.
	MisplacedAnnotation  = "MisplacedAnnotation"  // An annotation is on an object where it has no effect, or was set as a label.
	MissedPodEvicted     = "MissedPodEvicted"     // The controller has evicted a young pod that trustloom missed, so that its owner makes another.
	MissedPodKept        = "MissedPodKept"        // trustloom missed the pod, and does not evict it. The Event says why.
	MountPathTaken       = "MountPathTaken"       // The container has a mount of its own at, above or below one of trustloom's paths.
	NamespaceExcluded    = "NamespaceExcluded"    // The namespace is the release's own, or is in `injection.excludeNamespaces`.
	NoBundle             = "NoBundle"             // The namespace asks for a TrustBundle that does not exist.
	NoContainers         = "NoContainers"         // No CAs: every container is skipped, or an ephemeral container joins a pod that has none.
	NodesUnknown         = "NodesUnknown"         // `match` needs the nodes, and the command line was given none.
	None                 = "None"                 // There was nothing to say. Seen only in metrics and traces.
	OptedOut             = "OptedOut"             // No CAs: injection is off for the pod or its namespace, or no target is left.
	QuotaFull            = "QuotaFull"            // No CAs: a ResourceQuota leaves no room for the ConfigMap.
	Refreshed            = "Refreshed"            // A DaemonSet was looked at again for the taints of new nodes.
	RunsNodePrograms     = "RunsNodePrograms"     // The container may run the node's own programs, so it gets the mount and no variables.
	TargetNotOffered     = "TargetNotOffered"     // The pod asks for a target that its namespace does not have, or `image` is asked for while `nodeAgent.mergeImages` is off.
	TolerationNotAllowed = "TolerationNotAllowed" // `tolerations.allow` and `tolerations.deny` do not permit that taint key.
	TolerationsAdded     = "TolerationsAdded"     // A DaemonSet that asks for `match` gained tolerations for new taints.
	TolerationsNotAdded  = "TolerationsNotAdded"  // The controller could not give a DaemonSet the tolerations for new taints.
	TooManyTaints        = "TooManyTaints"        // `match` found more than 32 taints, and left the rest out.
	Unchanged            = "Unchanged"            // An update changed nothing that trustloom judges, so the object is left as it is. Seen only in metrics and traces.
	UnknownAnnotation    = "UnknownAnnotation"    // A key looks like one of trustloom's, but is misspelt.
	VariableKept         = "VariableKept"         // The container sets a variable itself, or may get it from `envFrom`, so trustloom leaves it alone.
	VolumeNameTaken      = "VolumeNameTaken"      // The pod has a volume of its own under one of trustloom's names.
	Windows              = "Windows"              // No CAs: the pod may run on Windows.
)

// TrustBundles and their delivery.
const (
	BadSource            = "BadSource"            // A source, a team's ConfigMap or a signing certificate is not a readable certificate file. A bundle keeps its last good CAs.
	Blocked              = "Blocked"              // Some namespaces' ConfigMaps or outputs cannot be written. `status.blocked` names up to 100 of them.
	BundleInUse          = "BundleInUse"          // Namespaces or nodes use the TrustBundle, and deleting it would leave its CAs there.
	BundleNotReady       = "BundleNotReady"       // The TrustBundle's sources or its `nodes` are bad, or the controller has not read them yet.
	ChangedTooOften      = "ChangedTooOften"      // A namespace has had the controller read or write one object too often, so the next time waits for up to 30 seconds.
	Delivering           = "Delivering"           // The revision is being written to namespaces.
	DistrustUnmatched    = "DistrustUnmatched"    // A fingerprint in `distrust` matches no certificate that has been seen in the cluster, so it may be mistyped. Or it matches a stranger's copy of another CA's key.
	Empty                = "Empty"                // The bundle would hold no certificate at all.
	InvalidSpec          = "InvalidSpec"          // A field of a TrustBundle, a CSRPolicy, a Signer or a TLS profile is missing, or has a value that cannot be used.
	NewRevision          = "NewRevision"          // The bundle's set of certificates has changed.
	NoHashedNames        = "NoHashedNames"        // The CAs are too many to fit in the ConfigMap under their hashed names too.
	NoRevision           = "NoRevision"           // The bundle has nothing to deliver: it has never been ready, or the controller's copy of it is lost.
	NotStored            = "NotStored"            // The controller cannot save or read its copy of the bundle in the release's namespace.
	NotWritten           = "NotWritten"           // The controller could not write a namespace's ConfigMap or an output.
	OutputClaimed        = "OutputClaimed"        // Two outputs would write the same object.
	OutputHandedBack     = "OutputHandedBack"     // An object that was handed over is no longer an output here. It is its owner's again, with the keys that it has.
	OutputInUse          = "OutputInUse"          // An object is no longer an output here, and stays as it is while a pod or a workload's template names it.
	OutputNotAllowed     = "OutputNotAllowed"     // An output has a name that `outputConfigMaps` or `outputSecrets` does not list.
	OutputRemoved        = "OutputRemoved"        // An object is no longer an output here, and the controller has deleted it or taken its keys out.
	OutputsBehind        = "OutputsBehind"        // Some of a bundle's outputs do not have its current CAs.
	Paced                = "Paced"                // The rollout has used up `controller.writeBudget`, and waits.
	PassedOver           = "PassedOver"           // Every namespace has the revision, except some that have the label `trustloom.dev/pass-over=true`.
	PublicRootsInOutput  = "PublicRootsInOutput"  // A bundle with `publicRoots: true` gets its first output, which holds the public roots beside its own CAs.
	PublicRootsKept      = "PublicRootsKept"      // A bundle from before release 0.3.0 no longer sets `publicRoots`, and keeps the public roots that it had.
	Resolved             = "Resolved"             // The TrustBundle or TLSProfile is valid.
	ResolvedWithWarnings = "ResolvedWithWarnings" // It is valid, and the message has warnings.
	SecretNotAllowed     = "SecretNotAllowed"     // A source names a Secret that `sourceSecrets` does not list.
	SourceMissing        = "SourceMissing"        // A source names an object or a key that does not exist.
	TakenOver            = "TakenOver"            // A ConfigMap had trustloom's name but not the controller's label, and the controller now keeps it.
	Written              = "Written"              // Every namespace that uses the bundle has the revision. Running pods may not have it yet.
)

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
	NoBootGate       = "NoBootGate"       // The agent's gate does not work, so after a reboot containers may start before it.
	NoNodeAgent      = "NoNodeAgent"      // No agent on the pod's node has reported the container.
	NoNRI            = "NoNRI"            // The agent cannot reach the container runtime through NRI, so it merges nothing on that node.
	OtherTargetsOnly = "OtherTargetsOnly" // The pod cannot be merged where it runs, and has what its other targets give.
	OutOfReach       = "OutOfReach"       // The agent cannot reach the container's files, as under gVisor or Kata, or can merge no container on its node.
	PodsUnmerged     = "PodsUnmerged"     // Some pods lack what `image` should give them, and a restart would not fix that.
	SearchCutShort   = "SearchCutShort"   // The image is past a limit of the search, so a store may have been missed.
	StoreInVolume    = "StoreInVolume"    // One of the container's stores lacks a CA and is mounted from a volume, so the agent does not write it.
	StoreNotMerged   = "StoreNotMerged"   // One of the container's stores is damaged, locked, too large or no regular file, or could not be written.
)

// Certificate requests and CSRPolicies.
const (
	AddressHeld        = "AddressHeld"        // Another node has that address, and is a control-plane node or at least as old.
	AnyPurpose         = "AnyPurpose"         // A policy or a request has no extended usage, or has any, so the certificate is good for servers and clients alike.
	APIServerAddress   = "APIServerAddress"   // A node asks for a name or an address by which pods reach the API server.
	Approved           = "Approved"           // The approver approved the request.
	AuditPass          = "AuditPass"          // A policy in audit mode would pass the request.
	AuditRefuse        = "AuditRefuse"        // A policy in audit mode would refuse the request.
	BadKey             = "BadKey"             // The key is too weak, of an unsupported type or unreadable, or does not belong to the certificate.
	BadName            = "BadName"            // The request has no name to certify, or one that is malformed, hidden from Go's parser, or of a type that its signer does not allow.
	BadRequest         = "BadRequest"         // The request is damaged, or is not one PKCS#10 block in PEM.
	BadSubject         = "BadSubject"         // The subject has an organization, a value or an attribute that is not allowed.
	BuiltInRules       = "BuiltInRules"       // A request passed the built-in rules and needed no policy: a kubelet's, or one for trustloom's own webhook.
	CARequested        = "CARequested"        // The request asks for the powers of a CA.
	Denied             = "Denied"             // The approver denied the request.
	DurationNotLimited = "DurationNotLimited" // A policy for kubelets has a `maxDuration`, and no Signer holds their certificates to it.
	DurationTooLong    = "DurationTooLong"    // The request asks for more than the policy's `maxDuration`, or leaves its life to a signer other than trustloom.
	ForeignAddress     = "ForeignAddress"     // A node asks for an address that its Node does not list.
	NameNotAllowed     = "NameNotAllowed"     // The policy does not allow that name or address, or a DNS name is not tied to the node that asks.
	NamespaceNotSeen   = "NamespaceNotSeen"   // The request waits until its namespace is known.
	NodeCanChoosePool  = "NodeCanChoosePool"  // A policy selects nodes by a label that a node can set for itself.
	NodeIsReady        = "NodeIsReady"        // A joining machine asks for the name of a Ready node.
	NodeNotInitialized = "NodeNotInitialized" // The request waits until the kubelet or the cloud provider has set the Node's addresses and labels.
	NodeNotSeen        = "NodeNotSeen"        // The request waits until its Node exists.
	NodesLeftOut       = "NodesLeftOut"       // A policy for a kubelet signer selects none of the nodes, or some nodes are selected by no policy.
	NoEffect           = "NoEffect"           // A field of the policy does nothing for its signer.
	NoMatchingPolicy   = "NoMatchingPolicy"   // The signer has policies, but none is for this requester, namespace or node.
	NoPolicy           = "NoPolicy"           // The request waits, since its signer has no CSRPolicy.
	NotAuthorized      = "NotAuthorized"      // RBAC does not let the requester have a node's client certificate, so a person must approve it.
	PolicyPassed       = "PolicyPassed"       // The request passed a CSRPolicy.
	RequesterAssumed   = "RequesterAssumed"   // `check` was not told who asks, and tried the requesters that the policies list.
	ReservedAddress    = "ReservedAddress"    // A node asks for a loopback address or a Service's name or cluster IP, which no policy lists in full.
	ServiceNotSeen     = "ServiceNotSeen"     // The request waits until the API server's own Service is known.
	SignerNotListed    = "SignerNotListed"    // The signer name is not in `approver.signerNames`.
	UnknownSigner      = "UnknownSigner"      // `check` cannot tell which signer a request in PEM is for.
	UsageNotAllowed    = "UsageNotAllowed"    // The request's usages are not those that the policy or the kubelet's signer allows.
	WrongRequester     = "WrongRequester"     // A node asks for another node's certificate, or someone other than a node asks for its serving certificate.
)

// Signing certificates and Signers.
const (
	BadChain              = "BadChain"              // A signing Secret's `ca.crt` is unreadable, lacks the signing CA's issuer, or breaks a CA's limit on path length.
	BadSigningFlags       = "BadSigningFlags"       // kube-controller-manager would not start with these `--cluster-signing` flags.
	CANotDelivered        = "CANotDelivered"        // The new CA is in the bundle, but some namespace, node or running pod does not trust it yet.
	CANotInBundle         = "CANotInBundle"         // One of the Signer's bundles does not exist, or holds neither the CA nor its issuer.
	CAStillNeeded         = "CAStillNeeded"         // The change would take an earlier CA of a Signer out of a bundle, while its certificates are still valid.
	CAUnknown             = "CAUnknown"             // A Signer is pointed at a Secret in which the approver has found no CA.
	DuplicateSigner       = "DuplicateSigner"       // An older Signer has the same signer name.
	Failed                = "Failed"                // The signer marked an approved request as failed.
	InBundles             = "InBundles"             // Every bundle of the Signer holds its CA or that CA's issuer.
	NoKey                 = "NoKey"                 // The signing Secret has no private key.
	NoRoot                = "NoRoot"                // A CA in a bundle has no path to a self-signed root in that bundle, so OpenSSL and Python reject it.
	NotExactlyOne         = "NotExactlyOne"         // A signing file holds more than one certificate.
	NotFollowed           = "NotFollowed"           // `check` needs `--root` to read the files that a pod's signing flags name.
	NotPEM                = "NotPEM"                // A signing certificate is in a format other than plain PEM.
	PodsCurrent           = "PodsCurrent"           // No pod of a bundle that guards a Signer is known to lack the bundle's revision.
	SecretMissing         = "SecretMissing"         // The Signer's Secret does not exist, or lacks the label `trustloom.dev/signing-cert=true`.
	SharedWithTrustBundle = "SharedWithTrustBundle" // One file is both a signing certificate and a trust bundle, so a second CA in it would stop signing.
	Signed                = "Signed"                // The signer issued the certificate.
	SignerStopped         = "SignerStopped"         // The Signer is not signing. The message says why.
	Signing               = "Signing"               // The Signer has a usable CA.
	SigningCARemoved      = "SigningCARemoved"      // The change would take a CA that a Signer uses out of its bundle.
	SigningFailed         = "SigningFailed"         // The CA could not issue the certificate, or may not under its name constraints or extended usages. The request is marked as failed.
	SigningPostponed      = "SigningPostponed"      // The request is approved, but no rule has passed it yet.
)

// TLS profiles.
const (
	BadGroups             = "BadGroups"             // `custom.groups` is empty, is not a list, or has a name that is unknown or repeated.
	CipherDropped         = "CipherDropped"         // The profile lists ciphers that its server will not use, or ciphers for TLS 1.3, where Go does not let them be chosen.
	ExcludesPeers         = "ExcludesPeers"         // The ciphers suit only RSA or only ECDSA keys, or every group is post-quantum, so some peers cannot connect.
	Inherited             = "Inherited"             // A KubeletConfig or an IngressController has no profile of its own and follows the APIServer's, which is taken to be Intermediate.
	NoTLSProfile          = "NoTLSProfile"          // The namespace names a TLSProfile that does not exist or is invalid.
	NotReady              = "NotReady"              // The profile is invalid, so it is not compared with the limits.
	NoUsableCipher        = "NoUsableCipher"        // None of the ciphers works at the profile's minimum version, or the list lacks those that HTTP/2 requires.
	OutsideLimits         = "OutsideLimits"         // The profile's minimum is below `tlsProfiles.minVersion` or above `tlsProfiles.maxVersion`.
	ProfileOverridden     = "ProfileOverridden"     // A kubelet's flag, a later drop-in or `spec.kubeletConfig` takes precedence over the profile, or OpenShift's router raises TLS 1.0 to 1.1.
	TLSConfigMapMissing   = "TLSConfigMapMissing"   // The namespace has no `trustloom-tls` yet, so the variables hold today's values.
	TLSVersionConflict    = "TLSVersionConflict"    // The profile's minimum is above a namespace's `max-tls-version`.
	TLSVersionUnsupported = "TLSVersionUnsupported" // This OpenShift release cannot take TLS 1.3 as the minimum, or the release is not known.
	UnknownCipher         = "UnknownCipher"         // A cipher's name is misspelt, or the server lacks that cipher.
	UnknownField          = "UnknownField"          // A profile has a field that would be ignored, since it is unknown, misspelt or in the wrong place.
	UnknownTLSVersion     = "UnknownTLSVersion"     // A version is not one of `VersionTLS10` to `VersionTLS13`.
	WeakTLS               = "WeakTLS"               // The profile allows versions below 1.2, or weak ciphers.
	WithinLimits          = "WithinLimits"          // The profile is within the limits of the cluster and of its namespaces.
)

// `trustloom status`.
const (
	AgentAway           = "AgentAway"           // A node's agent is turned off or dead, so nothing keeps its trust up to date, and its NodeTrust says what it last had.
	BundlesChanged      = "BundlesChanged"      // The pod's projection selects other bundles than its namespace has today, or differs in the public roots.
	ComponentDegraded   = "ComponentDegraded"   // One of trustloom's own workloads has fewer ready pods than it should.
	ComponentDown       = "ComponentDown"       // One of trustloom's own workloads is missing or has no ready pod.
	DaemonSetsOutdated  = "DaemonSetsOutdated"  // The templates of some DaemonSets are not what admission would make of them now.
	DeletedBundleInUse  = "DeletedBundleInUse"  // A TrustBundle was deleted, and namespaces still have its CAs.
	DistrustedCAInUse   = "DistrustedCAInUse"   // A container, an output or a node is known to trust a CA that one of its bundles distrusts.
	InjectedInPart      = "InjectedInPart"      // A container lacks a mount or a variable, as when it was added while the webhook was down.
	NamespaceBehind     = "NamespaceBehind"     // The pod's namespace does not have the current CAs.
	NamespacesBehind    = "NamespacesBehind"    // Some namespaces do not have the current CAs.
	NeedsConfigMap      = "NeedsConfigMap"      // The pod has a projection, which cannot hold all that its namespace now has.
	NodesBehind         = "NodesBehind"         // Some nodes do not have the current CAs, or still use removed ones until a program there restarts.
	NoLongerGiven       = "NoLongerGiven"       // The pod or template has something that admission would no longer give it.
	NotInjected         = "NotInjected"         // The pod was created while the webhook was down, or before it was to be injected.
	NotLookedAt         = "NotLookedAt"         // You lack the permission to look at something, so the report says nothing of it.
	NotManaged          = "NotManaged"          // The pod mounts a ConfigMap that the controller does not keep, as from `trustloom inject`.
	NotRefreshed        = "NotRefreshed"        // The pod's kubelet may not have refreshed its files yet.
	PodsBehind          = "PodsBehind"          // Some pods do not have the new files yet.
	PodsMissed          = "PodsMissed"          // Some pods lack what admission would give them now.
	PodsStale           = "PodsStale"           // Some pods started before the CAs changed.
	PodsSurplus         = "PodsSurplus"         // Some pods have more than admission would give them now.
	RequestDenied       = "RequestDenied"       // A kubelet's request, or a CertificateRequest of a listed issuer, was denied or has failed for good.
	RequestsPending     = "RequestsPending"     // A certificate request has had no outcome for over 30 seconds.
	SignerNotRead       = "SignerNotRead"       // The approver has not yet read the Signer's latest spec.
	StartedBeforeChange = "StartedBeforeChange" // The pod has the new files, but a container started before they came.
	TargetsChanged      = "TargetsChanged"      // The pod was created before its namespace had all of today's targets.
	Terminating         = "Terminating"         // The pod is about to go, so it needs no restart.
	TolerationsMissing  = "TolerationsMissing"  // A DaemonSet, or a pod that has no node, lacks tolerations that admission would give it now.
	VariablesChanged    = "VariablesChanged"    // The pod was created before `injection.env` was what it is today.
	WebhookNotReached   = "WebhookNotReached"   // The API server cannot reach the webhook, or one of trustloom's two webhook configurations has been deleted.
)

// `trustloom explain`.
const (
	OwnStoreOnly            = "OwnStoreOnly"            // The client reads neither the system's store nor trustloom's variables, so no target reaches it.
	ServerCAUnknown         = "ServerCAUnknown"         // The pod's bundle lacks the issuer of the last certificate that the server sends.
	ServerCertificateBad    = "ServerCertificateBad"    // A certificate of the server has expired, is for another name, or may not be used this way.
	ServerOmitsIntermediate = "ServerOmitsIntermediate" // The pod's bundle has the server's root, but the server does not send the CA below it.
	SkippedOnRequest        = "SkippedOnRequest"        // The container or the variable is listed in `skip-containers` or `skip-env`.
	TargetMissing           = "TargetMissing"           // Some clients are reached only by a target that the pod does not have.
)

// Restarts.
const (
	RestartFailed = "RestartFailed" // The API server refused the controller's restart of a workload.
	Restarting    = "Restarting"    // The controller has restarted a workload.
	RestartInVain = "RestartInVain" // A workload was restarted, and its new pods have the same fault. It is not restarted for that again.
	RestartNever  = "RestartNever"  // `trustloom restart` leaves the workload alone, since it or its namespace has `trustloom.dev/restart=never`.
	RestartUndone = "RestartUndone" // Something that manages the workload, such as an operator, took the restart annotation out again.
	WouldBeDown   = "WouldBeDown"   // `trustloom restart` leaves the workload alone unless it is named or `--allow-downtime` is given, since it would be down for a moment.
	RestartsOff   = "RestartsOff"   // A namespace asks for restarts, and `restart.enabled` is off.
	RestartStuck  = "RestartStuck"  // A restarted workload has not come back. No other in its namespace is restarted until it does.
)
