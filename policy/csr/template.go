package csr

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/trustloom/trustloom/policy/internal/namepattern"
	"github.com/trustloom/trustloom/policy/internal/pkcs10"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// These durations are the same as kube-controller-manager's.
const (
	defaultCertificateLife = 365 * 24 * time.Hour
	shortCertificateLife   = 8 * time.Hour
	ClockSkew              = 5 * time.Minute
)

// Template returns the certificate to sign for a request that passed, and the usages to give it.
// It holds only fields that the rules have judged, and none of the request's extensions.
func (d Decision) Template(ca *x509.Certificate, now time.Time) (*x509.Certificate, []certificatesv1.KeyUsage, error) {
	if d.Verdict != CSRPass || d.content == nil {
		return nil, nil, fmt.Errorf("the verdict is %s", d.Verdict)
	}
	if !now.Before(ca.NotAfter) {
		return nil, nil, fmt.Errorf("the CA expired at %s", ca.NotAfter.Format(time.RFC3339))
	}
	life := LongestLife(d.passed)
	if d.request.duration > 0 {
		life = min(life, d.request.duration)
	}
	if life >= shortCertificateLife {
		life -= ClockSkew
	}
	r := d.content
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: r.Parsed.Subject.CommonName, Organization: r.Organizations},
		PublicKey:             r.Parsed.PublicKey,
		IPAddresses:           r.Parsed.IPAddresses,
		URIs:                  r.Parsed.URIs,
		NotBefore:             now.Add(-ClockSkew),
		NotAfter:              now.Add(min(life, ca.NotAfter.Sub(now))),
		BasicConstraintsValid: true,
	}
	// Servers compare such subjects as a whole, so the parts keep their order. The policy has passed each one.
	if len(r.PlacesAndUnits()) > 0 {
		template.Subject.ExtraNames = r.Parsed.Subject.Names
	}
	for _, name := range r.DNSNames {
		template.DNSNames = append(template.DNSNames, namepattern.NormalDNS(name))
	}
	return template, d.grantedUsages(), nil
}

// grantedUsages returns the request's usages. If none is an extended usage, it adds the policy's,
// because a certificate without one is valid for every purpose.
func (d Decision) grantedUsages() (granted []certificatesv1.KeyUsage) {
	for _, usage := range d.request.usages {
		granted = append(granted, certificatesv1.KeyUsage(usage))
	}
	if !hasExtendedUsage(d.request.usages) {
		for _, usage := range pkcs10.Usages(d.passed.Allow.Usages) {
			if pkcs10.IsExtended(usage) {
				granted = append(granted, certificatesv1.KeyUsage(usage))
			}
		}
	}
	return granted
}

// LongestLife is the most that a policy gives a certificate.
func LongestLife(spec v1alpha1.CSRPolicySpec) time.Duration {
	if spec.MaxDuration == nil {
		return defaultCertificateLife
	}
	return spec.MaxDuration.Duration
}
