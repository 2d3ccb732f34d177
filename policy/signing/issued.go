package signing

import (
	"crypto/x509"
	"fmt"
	"strings"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/nameconstraints"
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
		if err := nameconstraints.CheckSubject(issued, parsed); err != nil {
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

	leaf := nameconstraints.WithCommonNameAsHost(issued)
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
