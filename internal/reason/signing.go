package reason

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
