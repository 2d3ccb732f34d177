package distribution

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// standing is how far a revision has got with an object. A namespace has the worst of its objects'.
type standing int

const (
	unconcerned standing = iota
	upToDate
	pending
	failed
)

func (s standing) addTo(progress *v1alpha1.Progress) {
	switch s {
	case upToDate:
		progress.Current++
	case pending:
		progress.Pending++
	case failed:
		progress.Failed++
	}
}

// tally fills in the counts of one bundle's status.
type tally struct {
	*distributor
	bundle *v1alpha1.TrustBundle
	// outputRevision differs from the status's if only pods get the public roots.
	outputRevision string
	// earlier is what the status listed as blocked, which holds for an object until its first visit.
	earlier []v1alpha1.BlockedNamespace
	// blocked lists those that hold the rollout up, and waived those that are passed over.
	blocked, waived []v1alpha1.BlockedNamespace
	projections     trust.Projections
	// underway is true if any object is pending, even in a namespace that counts as failed.
	underway bool
}

// countNamespaces goes by the objects' own annotations, so that a restart changes no count. It returns
// an example of what holds the rollout up.
func (d *distributor) countNamespaces(ctx context.Context, bundle *v1alpha1.TrustBundle, outputRevision string, earlier []v1alpha1.BlockedNamespace) (example v1alpha1.BlockedNamespace, err error) {
	namespaces, list := kube.MetadataList("Namespace"), &v1alpha1.TrustBundleList{}
	if err := errors.Join(d.client.List(ctx, namespaces, client.UnsafeDisableDeepCopy), d.client.List(ctx, list, client.UnsafeDisableDeepCopy)); err != nil {
		return example, err
	}
	// The bundle counts with the status that it is about to have.
	bundles := append(slices.DeleteFunc(list.Items, func(b v1alpha1.TrustBundle) bool { return b.Name == bundle.Name }), *bundle)
	status, t := &bundle.Status, &tally{distributor: d, bundle: bundle, outputRevision: outputRevision, earlier: earlier}
	if t.projections, err = d.projections(ctx); err != nil {
		return example, err
	}
	status.Namespaces = &v1alpha1.Progress{}
	status.PendingPods = int32(len(d.projectedPodsBehind(bundle.Name, t.projections)))
	var claims []trust.Output
	if len(bundle.Spec.Outputs) > 0 {
		status.Outputs, claims = &v1alpha1.Progress{}, trust.Outputs(bundles)
	}
	slices.SortFunc(namespaces.Items, func(a, b metav1.PartialObjectMetadata) int { return cmp.Compare(a.Name, b.Name) })
	for _, namespace := range namespaces.Items {
		plan, planErr := d.plan(ctx, namespace.ObjectMeta, bundles, t.projections)
		outputs, outputsErr := d.outputsIn(ctx, namespace.ObjectMeta, claims)
		if err := errors.Join(planErr, outputsErr); err != nil {
			return example, err
		}
		t.addNamespace(plan, outputs, trust.PassedOver(namespace.ObjectMeta))
	}
	if !t.underway {
		status.DeliveredRevision = status.Revision
	}
	if len(t.blocked) > 0 {
		example = t.blocked[0]
	}
	// Admission looks for its namespace's ConfigMap on this list, so outputs are the first to be cut off.
	all := slices.Concat(t.blocked, t.waived)
	slices.SortStableFunc(all, func(a, b v1alpha1.BlockedNamespace) int { return cmp.Compare(a.Output, b.Output) })
	status.Blocked = all[:min(len(all), longestList)]
	return example, nil
}

func (t *tally) addNamespace(plan *plan, outputs []output, passedOver bool) {
	status, worst := &t.bundle.Status, unconcerned
	if plan.WantsConfigMap && slices.Contains(plan.Bundles, t.bundle.Name) {
		worst = t.judge(configMapOf(plan.namespace), "", plan.ConfigMap.Bundles[t.bundle.Name] == status.Revision, passedOver)
	}
	if worst == upToDate && !passedOver {
		// A tenant can keep its pods behind by changing its own CAs, which says nothing about the bundle.
		if last, visited := t.ledger.get(configMapOf(plan.namespace)); !visited || trust.Refreshing(last.revised, time.Now()) {
			status.PendingPods += int32(len(t.podsBehind(plan.namespace, plan.ConfigMap)))
		}
	}
	worst = max(worst, t.judgeProjection(plan))
	for _, o := range outputs {
		if o.Bundle.Name != t.bundle.Name {
			continue
		}
		// The cache may show a write before the ledger has the pods that wait for it.
		last, _ := t.ledger.get(o.at)
		isRecorded := last.revisions == nil || last.wrote(t.bundle.Name, t.outputRevision)
		one := t.judge(o.at, o.obstacle, o.holds(t.outputRevision) && isRecorded, passedOver)
		// Such pods need not be injected, so the controller may not prompt their kubelets.
		if one == upToDate && !passedOver && trust.Refreshing(last.readersSince, time.Now()) {
			status.PendingPods += t.readersBehind(last)
		}
		if worst = max(worst, one); one == upToDate || !passedOver {
			one.addTo(status.Outputs)
		}
	}
	if worst > upToDate && passedOver {
		status.PassedOver++
	} else {
		worst.addTo(status.Namespaces)
	}
}

// judgeProjection goes by the bundle's ClusterTrustBundle, where a namespace's pods have that or will.
func (t *tally) judgeProjection(plan *plan) standing {
	state := standing(plan.ProjectionState(t.bundle.Name))
	t.underway = t.underway || state == pending
	return state
}

// judge also lists an object that is blocked, be it by the given obstacle or by how its last visit ended.
func (t *tally) judge(at place, obstacle string, hasRevision, passedOver bool) standing {
	listed := v1alpha1.BlockedNamespace{Name: at.namespace}
	if at != configMapOf(at.namespace) {
		listed.Output = at.kind + "/" + at.name
	}
	last, visited := t.ledger.get(at)
	if i := slices.IndexFunc(t.earlier, func(b v1alpha1.BlockedNamespace) bool { return b.Name == listed.Name && b.Output == listed.Output }); i >= 0 && !visited {
		last.failure = t.earlier[i].Message
	}
	// A visit that came before this bundle had content is about to be repeated.
	if obstacle == "" && last.lacking != t.bundle.Name {
		obstacle = last.failure
	}
	listed.Message = kube.Shorten(obstacle, 512)
	switch {
	case obstacle == "" && hasRevision:
		return upToDate
	case obstacle == "":
		t.underway = t.underway || !passedOver
		return pending
	case passedOver:
		t.waived = append(t.waived, listed)
	default:
		t.blocked = append(t.blocked, listed)
	}
	return failed
}
