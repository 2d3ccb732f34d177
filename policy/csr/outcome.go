package csr

import (
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/pkcs10"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// These rules are about the certificate that a request will come to, where the request leaves its
// life or its purpose to the signer.

// signedElsewhere reports whether the request is known to be for a signer other than a Signer.
func (t *csrTrial) signedElsewhere() bool {
	if t.facts.Signers == nil {
		return slices.Contains(kubernetesSigners, t.csr.signerName)
	}
	return !slices.ContainsFunc(t.facts.Signers.Items, func(signer v1alpha1.Signer) bool { return signer.Spec.SignerName == t.csr.signerName })
}

// lifeBeyond lets kubelets ask for no particular life, since they have no way to ask for one.
func (t *csrTrial) lifeBeyond(longest *metav1.Duration) policy.Findings {
	if longest == nil {
		return nil
	}
	if t.csr.duration > longest.Duration {
		return policy.Findings{policy.Refusef(reason.DurationTooLong, "does not allow a life of %s", t.csr.duration).WithHint("ask for %s or less", longest.Duration)}
	}
	// A Signer of this name is no help, since kube-controller-manager may be running too and sign first.
	getsAYear := t.csr.signerName == certificatesv1.KubeAPIServerClientSignerName && !t.csr.hasExpiration
	if getsAYear && longest.Duration < defaultCertificateLife {
		return policy.Findings{policy.Refusef(reason.DurationTooLong, "does not allow the year that kube-controller-manager gives a request with no expirationSeconds").
			WithHint("set spec.expirationSeconds to %.0f or less", longest.Seconds())}
	}
	return nil
}

// warnOfLooseCertificate is for a request that has passed, and may get more than its policy seems to allow.
func (t *csrTrial) warnOfLooseCertificate() (warnings policy.Findings) {
	if IsKubeletSigner(t.csr.signerName) {
		return nil
	}
	// A Signer fills in the policy's extended usages, and no other signer does.
	getsPolicyUsages := !t.csr.certManager && !t.signedElsewhere()
	usages := t.askedUsages()
	if !hasExtendedUsage(usages) && getsPolicyUsages {
		usages = pkcs10.Usages(t.passed.Allow.Usages)
	}
	if isForAnyPurpose(usages) {
		warnings = append(warnings, policy.Warnf(reason.AnyPurpose, "the request names no particular extended usage, so its certificate is good for any purpose").
			WithHint(`ask for "server auth" or "client auth", which CSRPolicy %s must allow`, t.Policy))
	}
	customSigner := !t.csr.certManager && !slices.Contains(kubernetesSigners, t.csr.signerName)
	if longest := t.passed.MaxDuration; longest != nil && customSigner && t.csr.duration <= 0 && t.signedElsewhere() {
		warnings = append(warnings, policy.Warnf(reason.DurationNotLimited, "the request has no expirationSeconds and %s has no Signer, so nothing holds it to CSRPolicy %s's %s",
			t.csr.signerName, t.Policy, longest.Duration).WithHint("set spec.expirationSeconds to %.0f or less", longest.Seconds()))
	}
	return warnings
}

func hasExtendedUsage(usages []string) bool { return slices.ContainsFunc(usages, pkcs10.IsExtended) }

func isForAnyPurpose(usages []string) bool {
	return !hasExtendedUsage(usages) || slices.Contains(usages, string(certificatesv1.UsageAny))
}
