package reason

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
