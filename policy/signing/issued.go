package signing

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/namepattern"
	"github.com/trustloom/trustloom/policy/trust"
)

// CheckIssued verifies a certificate that the CA has just made against the CA's own chain, as its
// clients will. The top of that chain stands in for the root.
func (ca *CA) CheckIssued(issued *x509.Certificate) policy.Findings {
	if err := ca.verify(issued); err != nil {
		return policy.Findings{policy.Refusef(reason.SigningFailed, "clients would reject the certificate: %.600s", strings.TrimPrefix(err.Error(), "x509: ")).
			WithHint("ask only for what %s and the CAs above it may issue, or give the Signer another CA", trust.DescribeCA(ca.Certificate))}
	}
	return nil
}

func (ca *CA) verify(issued *x509.Certificate) error {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: issued.NotBefore}
	for i, link := range ca.Chain {
		parsed, err := x509.ParseCertificate(link.Raw)
		if err != nil {
			return err
		}
		if err := checkSubjectConstraints(issued, parsed); err != nil {
			return fmt.Errorf("%s %w", trust.DescribeCA(link), err)
		}
		// Ignore unknown critical extensions here. They are no fault of the request, and Files.Check warns of them.
		parsed.UnhandledCriticalExtensions = nil
		// Clients go by the dates of their own copy of the root.
		if i > 0 && trust.IsRoot(link) {
			parsed.NotBefore, parsed.NotAfter = issued.NotBefore, issued.NotAfter
		}
		// A certificate starts a little in the past, which may be before a new CA does.
		if parsed.NotBefore.After(options.CurrentTime) {
			options.CurrentTime = parsed.NotBefore
		}
		if i == len(ca.Chain)-1 {
			options.Roots.AddCert(parsed)
		} else {
			options.Intermediates.AddCert(parsed)
		}
	}

	leaf := withCommonNameAsHost(issued)
	options.KeyUsages = []x509.ExtKeyUsage{x509.ExtKeyUsageAny}
	if _, err := leaf.Verify(options); err != nil {
		return err
	}
	// Verify accepts a certificate that has any one of several usages, so check each on its own.
	for _, usage := range issued.ExtKeyUsage {
		options.KeyUsages = []x509.ExtKeyUsage{usage}
		if _, err := leaf.Verify(options); err != nil {
			return fmt.Errorf("a CA in its chain is limited to extended usages other than %s", usage)
		}
	}
	return nil
}

// The rest of this file has the two checks of a CA's name constraints that OpenSSL makes and crypto/x509 does not.

var (
	oidSubjectAltName  = asn1.ObjectIdentifier{2, 5, 29, 17}
	oidNameConstraints = asn1.ObjectIdentifier{2, 5, 29, 30}
)

const tagDirectoryName = 4

type subtree struct{ Base asn1.RawValue }

// checkSubjectConstraints holds a certificate's subject to the directory names that a CA permits and excludes.
// The error reads as what the CA does.
func checkSubjectConstraints(issued, ca *x509.Certificate) error {
	i := slices.IndexFunc(ca.Extensions, func(extension pkix.Extension) bool { return extension.Id.Equal(oidNameConstraints) })
	if i < 0 || len(issued.Subject.Names) == 0 {
		return nil
	}
	var constraints struct {
		Permitted []subtree `asn1:"optional,tag:0"`
		Excluded  []subtree `asn1:"optional,tag:1"`
	}
	var subject pkix.RDNSequence
	_, constraintsErr := asn1.Unmarshal(ca.Extensions[i].Value, &constraints)
	_, subjectErr := asn1.Unmarshal(issued.RawSubject, &subject)
	if err := errors.Join(constraintsErr, subjectErr); err != nil {
		return fmt.Errorf("has name constraints that cannot be applied: %w", err)
	}

	isUnder := func(base pkix.RDNSequence) bool {
		return len(base) <= len(subject) && strings.EqualFold(base.String(), subject[:len(base)].String())
	}
	if permitted := directoryNames(constraints.Permitted); len(permitted) > 0 && !slices.ContainsFunc(permitted, isUnder) {
		return fmt.Errorf("permits only subjects under %q, and this one is %q", permitted, subject)
	}
	if slices.ContainsFunc(directoryNames(constraints.Excluded), isUnder) {
		return fmt.Errorf("excludes the subject %q", subject)
	}
	return nil
}

func directoryNames(subtrees []subtree) (names []pkix.RDNSequence) {
	for _, tree := range subtrees {
		var name pkix.RDNSequence
		if _, err := asn1.Unmarshal(tree.Base.Bytes, &name); err == nil && tree.Base.Tag == tagDirectoryName {
			names = append(names, name)
		}
	}
	return names
}

// withCommonNameAsHost returns a certificate for x509's Verify to check. Where there is no DNS name,
// OpenSSL holds a common name that looks like one to the constraints on DNS names.
func withCommonNameAsHost(issued *x509.Certificate) *x509.Certificate {
	name := issued.Subject.CommonName
	if len(issued.DNSNames) > 0 || !strings.Contains(name, ".") || strings.Contains(name, "*") || !namepattern.IsDNS(name) {
		return issued
	}
	withHost := *issued
	withHost.DNSNames = []string{namepattern.NormalDNS(name)}
	// Verify looks at the names only if the extension is there.
	withHost.Extensions = append(slices.Clone(issued.Extensions), pkix.Extension{Id: oidSubjectAltName})
	return &withHost
}
