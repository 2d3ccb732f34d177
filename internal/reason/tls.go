package reason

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
