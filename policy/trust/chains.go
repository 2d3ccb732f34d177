package trust

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// warnOfMissingRoots warns of the CAs that have no path to a self-signed root. Go, Java and curl end a
// chain at any certificate that they trust, but OpenSSL and Python go on to a root. It stays silent
// if the source objects have not been read, since the root may be in one of those.
func warnOfMissingRoots(content Content, spec v1alpha1.TrustBundleSpec, objects *SourceObjects) (warnings policy.Findings) {
	const most = 3
	if objects == nil && slices.ContainsFunc(spec.Sources, namesObject) {
		return nil
	}
	intermediates := slices.DeleteFunc(slices.Clone(content.Own), func(ca certs.Certificate) bool { return !ca.IsCA || IsRoot(ca) })
	if len(intermediates) == 0 {
		return nil
	}
	rooted := RootedCAs(content.All().Certificates())
	for _, ca := range intermediates {
		if !rooted[ca.SHA256()] {
			warnings = append(warnings, policy.Warnf(reason.NoRoot, "%s has no path to a self-signed root in the bundle, so OpenSSL and Python will reject what it issues", DescribeCA(ca)).
				WithHint(`add its issuer "%s", and any CA above that`, ca.Issuer))
		}
	}
	if more := len(warnings) - most; more > 0 {
		warnings = append(warnings[:most], policy.Warnf(reason.NoRoot, "%d more have no path to a self-signed root", more))
	}
	return warnings
}

// RootedCAs returns the SHA-256 of each certificate that is a root, or chains to one through the others.
func RootedCAs(all []certs.Certificate) map[string]bool {
	rooted := map[string]bool{}
	var reached, waiting []certs.Certificate
	for _, ca := range all {
		if IsRoot(ca) {
			reached = append(reached, ca)
		} else {
			waiting = append(waiting, ca)
		}
	}
	for i := 0; i < len(reached); i++ {
		issuer := reached[i]
		rooted[issuer.SHA256()] = true
		waiting = slices.DeleteFunc(waiting, func(ca certs.Certificate) bool {
			// A root's cross-signed copy needs no more than that root.
			follows := MayHaveIssued(issuer, ca) || IsRoot(issuer) && IsSameCA(issuer, ca)
			if follows {
				reached = append(reached, ca)
			}
			return follows
		})
	}
	return rooted
}

// MayHaveIssued checks the signature. If Go cannot do that, a matching name is enough, since OpenSSL may succeed.
func MayHaveIssued(issuer, ca certs.Certificate) bool {
	if issuer.Subject != ca.Issuer {
		return false
	}
	parent, child, ok := ParseBoth(issuer, ca)
	if !ok || len(parent.RawSubjectPublicKeyInfo) > LargestKeyInfo {
		return true
	}
	err := parent.CheckSignature(child.SignatureAlgorithm, child.RawTBSCertificate, child.Signature)
	return err == nil || errors.Is(err, x509.ErrUnsupportedAlgorithm)
}

// LargestKeyInfo fits RSA of 16384 bits. Checking a signature takes time that grows faster than the key.
const LargestKeyInfo = 2100

// IsRoot reports whether a certificate is self-signed. One that a root's old key issued for its new key is not.
func IsRoot(ca certs.Certificate) bool {
	if ca.Subject != ca.Issuer {
		return false
	}
	parsed, err := x509.ParseCertificate(ca.Raw)
	return err != nil || len(parsed.AuthorityKeyId) == 0 || len(parsed.SubjectKeyId) == 0 || bytes.Equal(parsed.AuthorityKeyId, parsed.SubjectKeyId)
}

// IsSameCA is true for a renewal with the same name and key.
func IsSameCA(a, b certs.Certificate) bool {
	if a.Subject != b.Subject {
		return false
	}
	first, second, ok := ParseBoth(a, b)
	return ok && bytes.Equal(first.RawSubject, second.RawSubject) && bytes.Equal(first.RawSubjectPublicKeyInfo, second.RawSubjectPublicKeyInfo)
}

// ParseBoth parses two certificates. ok is false if Go cannot load either of them.
func ParseBoth(a, b certs.Certificate) (first, second *x509.Certificate, ok bool) {
	first, firstErr := x509.ParseCertificate(a.Raw)
	second, secondErr := x509.ParseCertificate(b.Raw)
	return first, second, firstErr == nil && secondErr == nil
}

// DescribeCA names a certificate in a message.
func DescribeCA(ca certs.Certificate) string {
	return fmt.Sprintf(`"%s" (%.8s)`, ca.Subject, ca.SHA256())
}
