package review

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func (r *Reviewer) trustBundle(ctx context.Context, request Request) (Verdict, error) {
	bundle, old, err := decodeBoth[v1alpha1.TrustBundle](request)
	if err != nil || old != nil && reflect.DeepEqual(old.Spec, bundle.Spec) {
		return Verdict{Reason: reason.Unchanged}, err
	}
	findings := trust.Check(bundle.Spec, trust.ChoosePublicRoots(bundle, r.Settings), time.Now())
	if old != nil {
		findings = append(findings, trust.CheckReplacement(bundle.Spec, old.Spec)...)
	}
	if !findings.Refused() && len(bundle.Spec.Outputs) > 0 {
		// Ask the API server, since a cache would miss another bundle from the same manifest.
		var others v1alpha1.TrustBundleList
		if err := r.Live.List(ctx, &others); err != nil {
			return Verdict{}, fmt.Errorf("listing TrustBundles: %w", err)
		}
		findings = append(findings, trust.CheckOutputs(bundle, old, others.Items)...)
	}
	if findings.Refused() {
		return Verdict{Findings: findings}, nil
	}
	guard, err := r.guardBundle(ctx, bundle)
	return Verdict{Findings: append(findings, guard...)}, err
}
