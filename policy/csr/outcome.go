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
