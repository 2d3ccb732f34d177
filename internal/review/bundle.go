package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func (r *Reviewer) trustBundle(ctx context.Context, request Request) (Verdict, error) {
	bundle, old, err := decodeBoth[v1alpha1.TrustBundle](request)
	if err != nil || old != nil && reflect.DeepEqual(old.Spec, bundle.Spec) {
		return Verdict{Reason: reason.Unchanged}, err
	}
	stored := cmp.Or(old, &v1alpha1.TrustBundle{})
	findings := trust.Check(bundle.Spec, stored.Spec, trust.ChoosePublicRoots(bundle, r.Settings), time.Now())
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

func (r *Reviewer) bundleDeletion(ctx context.Context, request Request) (Verdict, error) {
	bundle, err := kubejson.Decode[v1alpha1.TrustBundle](request.Kind.Kind, request.Old)
	if err != nil {
		return Verdict{}, err
	}
	if dropped, err := r.droppedByRelease(ctx, bundle); dropped || err != nil {
		return Verdict{}, err
	}
	catalog, err := r.readCatalog(ctx)
	namespaces := kube.MetadataList("Namespace")
	if err := errors.Join(err, r.Cache.List(ctx, namespaces, client.UnsafeDisableDeepCopy)); err != nil {
		return Verdict{}, err
	}
	outputs := trust.Outputs([]v1alpha1.TrustBundle{*bundle})
	var users []string
	for _, namespace := range namespaces.Items {
		plan, err := r.planFor(ctx, catalog, namespace.ObjectMeta)
		if err != nil {
			return Verdict{}, err
		}
		if plan.Uses(bundle.Name) || trust.HasOutputIn(outputs, namespace.ObjectMeta) {
			users = append(users, namespace.Name)
		}
	}
	return Verdict{Findings: trust.CheckDeletion(bundle, users)}, nil
}

// droppedByRelease reports whether the bundle goes because of an uninstall or a rollback, which must not fail.
//
// The webhook may still answer then, so it reads its own Service. An uninstall deletes that before the bundle.
// A rollback to a revision with no default bundle annotates it before it deletes anything.
func (r *Reviewer) droppedByRelease(ctx context.Context, bundle *v1alpha1.TrustBundle) (bool, error) {
	service, err := kube.Find[corev1.Service](ctx, r.Live, r.Settings.ReleaseNamespace, install.Service)
	if err != nil {
		return false, err
	}
	if service == nil || service.DeletionTimestamp != nil {
		return true, nil
	}
	madeByChart := bundle.Annotations[install.AnnotationFirstSource] != ""
	return madeByChart && service.Annotations[install.AnnotationNoDefaultBundle] == "true", nil
}
