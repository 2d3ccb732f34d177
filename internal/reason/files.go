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
