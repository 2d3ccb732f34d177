// Package signing checks the CAs that sign certificates, and guards a Signer's switch from one to the next.
package signing

import (
	"crypto"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/csr"
	"github.com/trustloom/trustloom/policy/internal/keypem"
	"github.com/trustloom/trustloom/policy/trust"
)

// Files is a signing certificate and its key, as files or as entries of an object.
type Files struct {
	// CertName and KeyName are for messages. Without a KeyName, only a key within Cert is compared.
	CertName, KeyName string
	Cert, Key         []byte
}

// CA is a certificate that may sign.
type CA struct {
	certs.Certificate
	Parsed *x509.Certificate
	// PrivateKey is nil if none was given.
	PrivateKey crypto.Signer
	// Chain starts with this CA.
	Chain Chain
}

// Check requires exactly one certificate in plain PEM: a CA that may sign, is valid now, and matches the key.
// The CA is nil if the findings refuse it.
func (f Files) Check(now time.Time) (*CA, policy.Findings) {
	found, key, findings := f.read()
	switch {
	case len(found) == 0:
		return nil, findings
	case len(found) > 1:
		return nil, append(findings, f.tooMany(found, key))
	case keypem.CountCertificates(f.Cert) != 1:
		findings = append(findings, policy.Refusef(reason.NotPEM, "%s is not plain PEM, which is all that a signer reads", f.CertName).
			WithHint("convert it with 'trustloom split FILE --key KEY --out DIR'"))
	}
	ca, problems := f.checkCA(found[0], key, now)
	if findings = append(findings, problems...); findings.Refused() {
		return nil, findings
	}
	return ca, findings
}

// Split picks the certificate to sign with, and returns a bundle of all the certificates.
// If several match the key, as after a renewal, it picks the usable one that expires last.
// The CA's Chain has its issuers among the others.
func (f Files) Split(now time.Time) (*CA, certs.Bundle, policy.Findings) {
	found, key, findings := f.read()
	if findings.Refused() {
		return nil, certs.Bundle{}, findings
	}
	matching := slices.DeleteFunc(slices.Clone(found), func(c certs.Certificate) bool { return !keypem.Matches(c.Raw, key) })
	slices.SortStableFunc(matching, byLatestExpiry)
	if len(matching) == 0 {
		return nil, certs.Bundle{}, policy.Findings{policy.Refusef(reason.BadKey, "no certificate in %s matches %s: %s", f.CertName, f.KeyName, listSigningCerts(found, nil)).
			WithHint("give the key of the CA that is to sign")}
	}
	for _, certificate := range matching {
		ca, problems := f.checkCA(certificate, key, now)
		if !problems.Refused() {
			ca.Chain = findChain(certificate, found, now)
			return ca, certs.NewBundle(found), append(problems, checkIssuers(f.CertName, ca.Chain, now).AsWarnings()...)
		}
		findings = append(findings, problems...)
	}
	return nil, certs.Bundle{}, findings
}

func (f Files) read() ([]certs.Certificate, crypto.Signer, policy.Findings) {
	text, hasKey := keypem.WithoutKeys(f.Cert)
	found, findings := trust.ReadCertificates(f.CertName, text)
	if f.KeyName == "" {
		if !hasKey {
			return found, nil, findings
		}
		f.KeyName, f.Key = "the key in "+f.CertName, f.Cert
	}
	key, err := keypem.Key(f.Key)
	if err != nil {
		findings = append(findings, policy.Refusef(reason.BadKey, "%s %v", f.KeyName, err).WithHint("give the CA's key as 'openssl pkey -in KEY' writes it"))
	}
	return found, key, findings
}

func (f Files) tooMany(found []certs.Certificate, key crypto.Signer) policy.Finding {
	list := listSigningCerts(found, key)
	if key != nil && !slices.ContainsFunc(found, func(c certs.Certificate) bool { return keypem.Matches(c.Raw, key) }) {
		list += "; none matches the key"
	}
	tooMany := policy.Refusef(reason.NotExactlyOne, "%s holds %d certificates, and a signing certificate must be exactly one: %s", f.CertName, len(found), list)
	subjects := map[string]bool{}
	for _, certificate := range found {
		subjects[certificate.Subject] = true
	}
	if isChain := slices.ContainsFunc(found, func(c certs.Certificate) bool { return c.Issuer != c.Subject && subjects[c.Issuer] }); isChain {
		return tooMany.WithHint("keep the one that matches the key and put the CAs above it in the Secret's %s; "+
			"'trustloom split FILE --key KEY --out DIR' writes them as signing.crt and chain.crt", chainEntry)
	}
	return tooMany.WithHint("keep the one that matches the key and put the others in a trust bundle, as 'trustloom split FILE --key KEY --out DIR' does")
}

// listSigningCerts describes the certificates for a message. It shortens a long list, but keeps the first that matches the key.
func listSigningCerts(found []certs.Certificate, key crypto.Signer) string {
	const most = 5
	var items []string
	matched := false
	for i, certificate := range found {
		matches := keypem.Matches(certificate.Raw, key)
		if i >= most && (matched || !matches) {
			continue
		}
		item := fmt.Sprintf(`#%d "%s" (%.8s, expires %s`, i+1, certificate.Subject, certificate.SHA256(), certificate.NotAfter.Format(time.DateOnly))
		if matches {
			item, matched = item+", matches the key", true
		}
		items = append(items, item+")")
	}
	if more := len(found) - len(items); more > 0 {
		items = append(items, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(items, ", ")
}

func (f Files) checkCA(certificate certs.Certificate, key crypto.Signer, now time.Time) (*CA, policy.Findings) {
	name := f.CertName + ": " + trust.DescribeCA(certificate)
	parsed, err := x509.ParseCertificate(certificate.Raw)
	if err != nil {
		return nil, policy.Findings{policy.Refusef(reason.GoCannotLoad, "%s cannot be loaded by a signer written in Go (%.120q)", name, err).WithHint("have the CA reissued")}
	}
	var findings policy.Findings
	switch {
	case !parsed.IsCA:
		findings = append(findings, policy.Refusef(reason.NotCA, "%s is not a CA", name).WithHint("use a certificate with basicConstraints CA:TRUE"))
	case parsed.KeyUsage != 0 && parsed.KeyUsage&x509.KeyUsageCertSign == 0:
		findings = append(findings, policy.Refusef(reason.NotCA, "%s has a keyUsage that forbids signing certificates", name).WithHint("have the CA reissued with keyCertSign"))
	}
	findings = append(findings, checkDates(name, certificate, now)...)
	if key != nil && !keypem.Matches(certificate.Raw, key) {
		findings = append(findings, policy.Refusef(reason.BadKey, "%s does not match the key", name).WithHint("replace the certificate and its key together"))
	}
	if !findings.Refused() {
		findings = append(findings, warnOfSigningCA(f.CertName, certificate, now)...)
	}
	return &CA{Certificate: certificate, Parsed: parsed, PrivateKey: key, Chain: Chain{certificate}}, findings
}

func checkDates(name string, ca certs.Certificate, now time.Time) policy.Findings {
	switch {
	case !now.Before(ca.NotAfter):
		return policy.Findings{policy.Refusef(reason.Expired, "%s expired at %s", name, ca.NotAfter.Format(time.RFC3339)).WithHint("renew or replace the CA")}
	case now.Add(csr.ClockSkew).Before(ca.NotBefore):
		return policy.Findings{policy.Refusef(reason.NotYetValid, "%s is not valid until %s", name, ca.NotBefore.Format(time.RFC3339)).WithHint("use it after that")}
	}
	return nil
}

// warnOfSigningCA returns the warnings for a signing CA, or for one of its issuers.
func warnOfSigningCA(file string, ca certs.Certificate, now time.Time) (warnings policy.Findings) {
	for _, w := range ca.Warnings(now) {
		if w.Reason == reason.ExpiresSoon || w.Reason == reason.WeakKey {
			warnings = append(warnings, policy.Warnf(w.Reason, "%s: %s", file, w.Message).WithHint("%s", w.Hint))
		}
	}
	if parsed, err := x509.ParseCertificate(ca.Raw); err == nil && len(parsed.UnhandledCriticalExtensions) > 0 {
		warnings = append(warnings, policy.Warnf(reason.GoCannotLoad, "%s: %s has the critical extension %.60s in a form that makes programs written in Go reject what it issues",
			file, trust.DescribeCA(ca), parsed.UnhandledCriticalExtensions[0]).WithHint("have the CA reissued if they need it"))
	}
	return warnings
}
