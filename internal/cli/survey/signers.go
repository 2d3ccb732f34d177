package survey

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/csr"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Signer is a Signer and the CA that it uses, or last used.
type Signer struct {
	Name         string             `json:"name"`
	SignerName   string             `json:"signerName"`
	Ready        bool               `json:"ready"`
	CA           *v1alpha1.CAStatus `json:"ca,omitempty"`
	TrustBundles []string           `json:"trustBundles,omitempty"`
	// SignedWith lists the CAs from which some certificate is still valid.
	SignedWith []UsedCA `json:"signedWith,omitempty"`
}

// UsedCA is a CA that a Signer has signed with, and when the last of those certificates expires.
type UsedCA struct {
	Subject    string      `json:"subject"`
	SHA256     string      `json:"sha256"`
	LastExpiry metav1.Time `json:"lastExpiry"`
}

func (s *survey) readSigners(ctx context.Context) error {
	if s.view != nil {
		return nil
	}
	var signers v1alpha1.SignerList
	if err := s.client.List(ctx, &signers); err != nil {
		return s.IgnoreForbidden(err, "Signers")
	}
	for _, signer := range signers.Items {
		status, describe := signer.Status, "see kubectl describe signer "+signer.Name
		entry := Signer{Name: signer.Name, SignerName: signer.Spec.SignerName, CA: status.Certificate, TrustBundles: signing.GuardingBundles(&signer)}
		for _, ca := range status.SignedWith {
			entry.SignedWith = append(entry.SignedWith, UsedCA{ca.Subject, ca.SHA256, ca.LastExpiry})
		}
		switch ready := meta.FindStatusCondition(status.Conditions, "Ready"); {
		case csr.CheckSignerListed(entry.SignerName, s.signerNames).Refused():
			s.problem(reason.SignerStopped, "add it to the chart's approver.signerNames", "Signer %s may not sign for %s", signer.Name, entry.SignerName)
		case ready == nil || status.ObservedGeneration != signer.Generation:
			s.problem(reason.SignerNotRead, justWait, "the approver has not yet read Signer %s", signer.Name)
		case ready.Status != metav1.ConditionTrue:
			s.problem(reason.SignerStopped, describe, "Signer %s is not signing: %s", signer.Name, ready.Message)
		default:
			entry.Ready = true
			if _, warnings, found := strings.Cut(ready.Message, " | "); found {
				s.warn(reason.ResolvedWithWarnings, "Signer %s: %s", signer.Name, warnings)
			}
		}
		if trusted := meta.FindStatusCondition(status.Conditions, "Trusted"); trusted != nil && trusted.Status == metav1.ConditionFalse {
			s.problem(reason.CANotInBundle, "put the CA in the bundle, or switch the Signer to one that is there", "Signer %s is not trusted: %s", signer.Name, trusted.Message)
		}
		s.report.Signers = append(s.report.Signers, entry)
		s.awaitGuards(&signer)
	}
	return nil
}

// awaitGuards waits for the controller to find the pods current too, so that a switch right after status --wait is admitted.
// Any other problem says more, so this one is reported only by itself.
func (s *survey) awaitGuards(signer *v1alpha1.Signer) {
	if s.Namespace != "" || s.report.Findings.Refused() {
		return
	}
	for _, bundle := range s.scan.Bundles {
		// An install that does not fill in the Signer's list does not judge pods either.
		if outstanding := signing.PodsOutstanding(&bundle); outstanding != "" && slices.Contains(signer.Status.TrustBundles, bundle.Name) {
			s.problem(reason.CANotDelivered, justWait, "a switch of Signer %s still waits for the pods of TrustBundle %s: %s", signer.Name, bundle.Name, outstanding)
		}
	}
}
