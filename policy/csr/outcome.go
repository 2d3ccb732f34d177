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

// This file has the rules for a request that leaves its certificate's duration or usages to the signer.

// signedElsewhere reports whether it is known that trustloom does not sign this request itself.
func (e *evaluation) signedElsewhere() bool {
	if e.facts.Signers == nil {
		return slices.Contains(kubernetesSigners, e.request.signerName)
	}
	return !slices.ContainsFunc(e.facts.Signers.Items, func(signer v1alpha1.Signer) bool { return signer.Spec.SignerName == e.request.signerName })
}

// checkDuration refuses a request whose certificate would outlast the policy's maxDuration.
// A kubelet cannot ask for a duration, so its request passes without one.
func (e *evaluation) checkDuration(longest *metav1.Duration) policy.Findings {
	if longest == nil {
		return nil
	}
	if e.request.duration > longest.Duration {
		return policy.Findings{policy.Refusef(reason.DurationTooLong, "does not allow a life of %s", e.request.duration).WithHint("ask for %s or less", longest.Duration)}
	}
	// This holds even if a Signer has this signer name, since kube-controller-manager may sign first.
	getsAYear := e.request.signerName == certificatesv1.KubeAPIServerClientSignerName && !e.request.hasExpiration
	if getsAYear && longest.Duration < defaultCertificateLife {
		return policy.Findings{policy.Refusef(reason.DurationTooLong, "does not allow the year that kube-controller-manager gives a request with no expirationSeconds").
			WithHint("set spec.expirationSeconds to %.0f or less", longest.Seconds())}
	}
	return nil
}

// warnOfLooseCertificate warns if a request that passed may get more usages or time than its policy allows.
func (e *evaluation) warnOfLooseCertificate() (warnings policy.Findings) {
	if IsKubeletSigner(e.request.signerName) {
		return nil
	}
	// A Signer fills in the policy's extended usages, and no other signer does.
	getsPolicyUsages := !e.request.certManager && !e.signedElsewhere()
	usages := e.askedUsages()
	if !hasExtendedUsage(usages) && getsPolicyUsages {
		usages = pkcs10.Usages(e.passed.Allow.Usages)
	}
	if isForAnyPurpose(usages) {
		warnings = append(warnings, policy.Warnf(reason.AnyPurpose, "the request names no particular extended usage, so its certificate is good for any purpose").
			WithHint(`ask for "server auth" or "client auth", which CSRPolicy %s must allow`, e.Policy))
	}
	customSigner := !e.request.certManager && !slices.Contains(kubernetesSigners, e.request.signerName)
	if longest := e.passed.MaxDuration; longest != nil && customSigner && e.request.duration <= 0 && e.signedElsewhere() {
		warnings = append(warnings, policy.Warnf(reason.DurationNotLimited, "the request has no expirationSeconds and %s has no Signer, so nothing holds it to CSRPolicy %s's %s",
			e.request.signerName, e.Policy, longest.Duration).WithHint("set spec.expirationSeconds to %.0f or less", longest.Seconds()))
	}
	return warnings
}

func hasExtendedUsage(usages []string) bool { return slices.ContainsFunc(usages, pkcs10.IsExtended) }

func isForAnyPurpose(usages []string) bool {
	return !hasExtendedUsage(usages) || slices.Contains(usages, string(certificatesv1.UsageAny))
}
