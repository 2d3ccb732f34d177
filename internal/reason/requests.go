package reason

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
