package reason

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
