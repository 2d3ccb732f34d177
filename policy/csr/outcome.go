package csr

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/namepattern"
	"github.com/trustloom/trustloom/policy/internal/pkcs10"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// This file has the rules for a request that leaves its certificate's duration or usages to the signer,
// and the certificate that a Signer makes of a request.

// usagesLine suits a policy, a request and cert-manager's Certificate alike.
const usagesLine = `"usages: [digital signature, key encipherment, server auth]", with "client auth" for clients, and without "any"`

// signedElsewhere reports whether it is known that trustloom does not sign for a signer name. signers is nil if they are unknown.
func signedElsewhere(signerName string, signers *v1alpha1.SignerList) bool {
	if signers == nil {
		return slices.Contains(kubernetesSigners, signerName)
	}
	return !slices.ContainsFunc(signers.Items, func(signer v1alpha1.Signer) bool { return signer.Spec.SignerName == signerName })
}

// CheckDurationIsHeld refuses a maxDuration for kubelets while no Signer signs for them.
// Kubelets ask for no duration, and kube-controller-manager then gives a year.
func CheckDurationIsHeld(spec v1alpha1.CSRPolicySpec, signers *v1alpha1.SignerList) policy.Findings {
	if !IsKubeletSigner(spec.SignerName) || LongestLife(spec) >= defaultCertificateLife || !signedElsewhere(spec.SignerName, signers) {
		return nil
	}
	return policy.Findings{policy.Refusef(reason.DurationNotLimited, "nothing holds kubelets to the maxDuration of %s, since %s has no Signer", LongestLife(spec), spec.SignerName).
		WithHint("remove maxDuration and set kube-controller-manager's --cluster-signing-duration, or create the Signer first")}
}

// warnOfUnheldDuration is for a policy that was stored before its Signer was deleted, or by an earlier release.
// The request still passes, since a kubelet can do nothing about it.
func (e *evaluation) warnOfUnheldDuration() policy.Findings {
	return policy.Prefixed("CSRPolicy "+e.Policy, CheckDurationIsHeld(e.passed, e.facts.Signers).AsWarnings())
}

// checkDuration refuses a request whose certificate could outlast the policy's maxDuration.
func (e *evaluation) checkDuration(longest *metav1.Duration) policy.Findings {
	if longest == nil {
		return nil
	}
	if e.request.duration > longest.Duration {
		return policy.Findings{policy.Refusef(reason.DurationTooLong, "does not allow a life of %s", e.request.duration).WithHint("ask for %s or less", longest.Duration)}
	}
	unlimited := e.request.duration <= 0 && signedElsewhere(e.request.signerName, e.facts.Signers)
	if e.request.signerName == certificatesv1.KubeAPIServerClientSignerName {
		// kube-controller-manager gives a year, and may sign before a Signer does.
		unlimited = !e.request.hasExpiration && longest.Duration < defaultCertificateLife
	}
	if !unlimited || IsKubeletSigner(e.request.signerName) {
		return nil
	}
	return policy.Findings{policy.Refusef(reason.DurationTooLong, "does not let a request leave its life to a signer that knows nothing of maxDuration").
		WithHint("set spec.expirationSeconds to %.0f or less", longest.Seconds())}
}

// checkPurpose refuses a request whose certificate would be good for any purpose. checkKubeletUsages covers kubelets.
func (e *evaluation) checkPurpose(allow v1alpha1.CSRAllow) policy.Findings {
	usages := e.request.usages
	// A Signer fills in the policy's extended usages, and no other signer does.
	if !hasExtendedUsage(usages) && !e.request.certManager && !signedElsewhere(e.request.signerName, e.facts.Signers) {
		usages = pkcs10.Usages(allow.Usages)
	}
	if !isForAnyPurpose(usages) || IsKubeletSigner(e.request.signerName) {
		return nil
	}
	return policy.Findings{policy.Refusef(reason.AnyPurpose, "does not allow a certificate with no particular extended usage, which is good for any purpose").
		WithHint("in the spec of the request or of its Certificate, write %s", usagesLine)}
}

func hasExtendedUsage(usages []string) bool { return slices.ContainsFunc(usages, pkcs10.IsExtended) }

func isForAnyPurpose(usages []string) bool {
	return !hasExtendedUsage(usages) || slices.Contains(usages, string(certificatesv1.UsageAny))
}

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
