package signer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/csr"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// recordStep is what expiries are rounded up to, so that a busy Signer's status is written once
// a minute and not for every certificate.
const recordStep = time.Minute

var errSignerChanged = errors.New("the Signer has changed since it was read")

// record stores in the Signer's status that a certificate from ca is valid until expiry. It must succeed
// before that certificate is handed out. Each write names the version that it read, so replicas
// cannot undo one another's.
func (s *signer) record(ctx context.Context, cached *v1alpha1.Signer, ca *signing.CA, expiry, now time.Time) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, err := kube.Find[v1alpha1.Signer](ctx, s.Live, "", cached.Name)
		if err != nil {
			return err
		}
		if object == nil || object.UID != cached.UID || object.Generation != cached.Generation {
			return errSignerChanged
		}
		record := withExpiry(stillValid(object.Status.SignedWith, now), ca.Chain, expiry)
		if equality.Semantic.DeepEqual(record, object.Status.SignedWith) {
			return nil
		}
		object.Status.SignedWith = record
		return s.client.Status().Update(ctx, object)
	})
}

// stillValid returns a copy of a record without the CAs whose certificates have all expired.
func stillValid(record []v1alpha1.UsedCA, now time.Time) []v1alpha1.UsedCA {
	return slices.DeleteFunc(slices.Clone(record), func(used v1alpha1.UsedCA) bool { return !used.LastExpiry.After(now) })
}

// withExpiry never moves a CA's time back.
func withExpiry(record []v1alpha1.UsedCA, chain signing.Chain, expiry time.Time) []v1alpha1.UsedCA {
	roundedUp := earlier(expiry.Add(recordStep-1).Truncate(recordStep), firstExpiry(chain))
	entry := v1alpha1.UsedCA{Subject: chain[0].Subject, SHA256: chain[0].SHA256(), LastExpiry: metav1.NewTime(roundedUp), ChainPEM: string(chain.PEM())}
	i := slices.IndexFunc(record, chain.IsRecordedAs)
	if i < 0 {
		return append(record, entry)
	}
	if record[i].LastExpiry.After(roundedUp) {
		entry.LastExpiry = record[i].LastExpiry
	}
	record[i] = entry
	return record
}

// recordEarlierRelease covers what a release that kept no record may have issued, by assuming that it has just
// given a certificate the longest life that the policies allow. Such a release wrote no chainPEM either.
func (s *signer) recordEarlierRelease(ctx context.Context, object *v1alpha1.Signer, now time.Time) error {
	status := &object.Status
	inUse := signing.ChainInUse(*status)
	if status.ChainPEM != "" || len(inUse) == 0 {
		return nil
	}
	var policies v1alpha1.CSRPolicyList
	if err := s.client.List(ctx, &policies); err != nil {
		return fmt.Errorf("listing CSRPolicies: %w", err)
	}
	var longest time.Duration
	for _, p := range policies.Items {
		if p.Spec.Mode != v1alpha1.CSRPolicyAudit && csr.CoversSigner([]string{p.Spec.SignerName}, object.Spec.SignerName) {
			longest = max(longest, csr.LongestLife(p.Spec))
		}
	}
	longest = cmp.Or(longest, csr.LongestLife(v1alpha1.CSRPolicySpec{}))
	status.SignedWith = withExpiry(status.SignedWith, inUse, now.Add(longest))
	status.ChainPEM = string(inUse.PEM())
	return nil
}
