package certs

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"strings"
	"time"

	"github.com/trustloom/trustloom/certs/internal/lenient"
	"github.com/trustloom/trustloom/internal/reason"
)

const expiryNotice = 30 * 24 * time.Hour

// Warning is a reason why a certificate may not do what its user expects.
type Warning struct {
	// Reason is a stable CamelCase code.
	Reason string
	// Message names the certificate and the cause, and Hint the fix.
	Message, Hint string
}

// Warnings says what is wrong with the certificate as a trust anchor at the given time.
func (c Certificate) Warnings(now time.Time) []Warning {
	var warnings []Warning
	warn := func(code, message, hint string) {
		warnings = append(warnings, Warning{Reason: code, Message: c.name() + " " + message, Hint: hint})
	}
	if c.Rejected {
		warn(reason.Rejected, "is marked as rejected for TLS servers, so it is left out of the bundle", "to trust it after all, convert it with 'openssl x509 -in FILE'")
		return warnings
	}

	switch {
	case now.After(c.NotAfter):
		warn(reason.Expired, "expired on "+c.NotAfter.Format(time.DateOnly), "remove it, and add its successor if there is one")
	case now.Before(c.NotBefore):
		warn(reason.NotYetValid, "is not valid until "+c.NotBefore.Format(time.RFC3339), "clients will ignore it until then")
	case c.NotAfter.Sub(now) <= expiryNotice:
		warn(reason.ExpiresSoon, "expires on "+c.NotAfter.Format(time.DateOnly), "add its successor before then")
	}

	parsed, err := lenient.Parse(c.Raw)
	if err != nil {
		return warnings // Not a Certificate that this package made.
	}
	switch {
	case !c.IsCA:
		warn(reason.NotCA, "is not a CA", "use the certificate of the CA that issued it")
	case parsed.HasKeyUsage && !parsed.MaySignOthers:
		warn(reason.NotCA, "has a keyUsage that forbids signing certificates", "have the CA reissued with keyCertSign")
	case parsed.MarkedCA && !parsed.HasKeyUsage:
		warn(reason.PythonRejects, "is a CA without keyUsage, which Python 3.13 and later reject", "have the CA reissued with keyUsage keyCertSign")
	}
	if parsed.MarkedCA && !parsed.MarkIsCritical {
		warn(reason.PythonRejects, "has basicConstraints not marked critical, which Python 3.13 and later reject", "have the CA reissued with critical basicConstraints")
	}
	if parsed.MarkedCA && !parsed.HasKeyID {
		warn(reason.PythonRejects, "is a CA without a subject key identifier, which Python 3.13 and later reject", "have the CA reissued with one")
	}
	if parsed.Key.IsWeak {
		warn(reason.WeakKey, fmt.Sprintf("has a weak key (%s), which many clients reject", c.Key), "replace the CA with one that has RSA 2048, ECDSA P-256 or better")
	}
	if strict, err := x509.ParseCertificate(c.Raw); err != nil {
		warn(reason.GoCannotLoad, fmt.Sprintf("is ignored by programs written in Go (%s)", printable(err)), "have the CA reissued if they need it")
	} else if algorithm := strict.PublicKeyAlgorithm; algorithm == x509.UnknownPublicKeyAlgorithm || algorithm == x509.DSA {
		warn(reason.GoCannotLoad, "has a kind of key that programs written in Go cannot use, such as RSA-PSS", "have the CA replaced by one with a plain RSA or an ECDSA key if they need it")
	} else if failsOwnSignature(strict) {
		warn(reason.BadSignature, "does not match its own signature, so it was probably changed in copying", "get a fresh copy from its source")
	}
	if parsed.JavaObjection != "" {
		warn(reason.JavaCannotLoad, "is left out of Java stores, because "+parsed.JavaObjection, "have the CA reissued if Java programs need it")
	}
	return warnings
}

// failsOwnSignature reports whether a root's self-signature is wrong.
// That reveals a mistyped character in its base64, which parsing alone would not notice.
func failsOwnSignature(c *x509.Certificate) bool {
	// Skip huge keys, whose signatures take very long to verify.
	const largestKeyInfo = 2100
	byOwnKey := len(c.AuthorityKeyId) == 0 || bytes.Equal(c.AuthorityKeyId, c.SubjectKeyId)
	if !bytes.Equal(c.RawSubject, c.RawIssuer) || !byOwnKey || len(c.RawSubjectPublicKeyInfo) > largestKeyInfo {
		return false
	}
	// Other errors say that Go does not check this algorithm or key size. They have no common type.
	err := c.CheckSignature(c.SignatureAlgorithm, c.RawTBSCertificate, c.Signature)
	return err != nil && strings.Contains(err.Error(), "verification")
}

// name returns the subject and the start of the fingerprint, since two certificates may share a subject.
func (c Certificate) name() string {
	return fmt.Sprintf(`"%s" (%.8s)`, c.Subject, c.SHA256())
}

// printable makes an error of crypto/x509, which may quote the certificate, short and safe.
func printable(err error) string {
	return strings.Trim(fmt.Sprintf("%.120q", strings.TrimPrefix(err.Error(), "x509: ")), `"`)
}
