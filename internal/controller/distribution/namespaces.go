package distribution

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const writers = 4

func (d *distributor) watchForNamespaces(mgr manager.Manager) error {
	// The counts in status go by a namespace's labels and annotations, even where no ConfigMap changes.
	recount := predicate.NewPredicateFuncs(func(client.Object) bool {
		d.ledger.changed.Send()
		return true
	})
	onObject := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		// The counts in status come from this cache, so they are due again only now.
		d.ledger.changed.Send()
		return []reconcile.Request{kube.RequestForNamespace(object)}
	})
	onNewPod := d.pods.Created(func(pod client.Object, q kube.Queue) {
		if len(mountedTargets(pod)) > 0 {
			q.Add(kube.RequestForNamespace(pod))
		}
	})
	onStoredBundle := func(ctx context.Context, configMap client.Object, q kube.Queue) {
		if strings.HasPrefix(configMap.GetName(), install.StoredBundlePrefix) {
			d.rollOut(ctx, q)
		}
	}
	watches := kube.NewController(mgr, "namespace", writers).
		For(kube.Metadata("Namespace"), builder.WithPredicates(recount)).
		WatchesRawSource(onNewPod).
		Watches(&v1alpha1.TrustBundle{}, handler.Funcs{
			CreateFunc: func(ctx context.Context, _ event.CreateEvent, q kube.Queue) { d.rollOut(ctx, q) },
			DeleteFunc: func(ctx context.Context, _ event.DeleteEvent, q kube.Queue) { d.rollOut(ctx, q) },
			UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q kube.Queue) {
				if affectsNamespaces(e.ObjectOld.(*v1alpha1.TrustBundle), e.ObjectNew.(*v1alpha1.TrustBundle)) {
					d.rollOut(ctx, q)
				}
			},
		}).
		Watches(&corev1.ConfigMap{}, handler.Funcs{
			CreateFunc: func(ctx context.Context, e event.CreateEvent, q kube.Queue) { onStoredBundle(ctx, e.Object, q) },
			UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q kube.Queue) { onStoredBundle(ctx, e.ObjectNew, q) },
		}).
		WatchesRawSource(source.Kind[client.Object](d.delivered, kube.Metadata("ConfigMap"), onObject))
	if d.teams != nil {
		watches.WatchesRawSource(source.Kind[client.Object](d.teams, kube.Metadata("ConfigMap"), onObject))
	}
	d.watchOutputs(watches, onObject)
	return watches.Complete(reconcile.Func(d.reconcileNamespace))
}

// affectsNamespaces is false for the updates of a bundle's status that only count.
func affectsNamespaces(old, now *v1alpha1.TrustBundle) bool {
	foundUnready := now.Status.Revision == "" && old.Status.ObservedGeneration != now.Status.ObservedGeneration
	return foundUnready || old.UID != now.UID || old.Generation != now.Generation || (old.Status.Revision == "") != (now.Status.Revision == "") || isSettled(old) != isSettled(now) ||
		old.Status.NotProjected != now.Status.NotProjected
}

// rollOut visits every namespace, behind any that is new or damaged.
func (d *distributor) rollOut(ctx context.Context, q kube.Queue) {
	namespaces := kube.Requests(ctx, d.client, kube.MetadataList("Namespace"), nil)
	q.(priorityqueue.PriorityQueue[reconcile.Request]).AddWithOpts(priorityqueue.AddOpts{Priority: new(handler.LowPriority)}, namespaces...)
}

// plan is what a namespace's ConfigMap must hold, if it is Wanted.
type plan struct {
	trust.Needs
	namespace string
	// existing is the ConfigMap's metadata, and empty if there is none.
	existing metav1.ObjectMeta
	held     trust.Delivered
	inUse    bool
	// team is the metadata of the team's ConfigMap, and empty if none counts.
	team metav1.ObjectMeta
	// projected names the bundles that the namespace's new pods get by a projection.
	projected []string
	// known is held as the controller remembers it, with the deleted bundles that the ConfigMap is to take over.
	known trust.Delivered
}

func (d *distributor) plan(ctx context.Context, namespace metav1.ObjectMeta, bundles []v1alpha1.TrustBundle, projections trust.Projections) (*plan, error) {
	existing, err := kube.FindMetadata(ctx, d.delivered, "ConfigMap", namespace.Name, v1alpha1.ConfigMapName)
	if err != nil {
		return nil, err
	}
	var team metav1.ObjectMeta
	if d.teams != nil {
		if team, err = kube.FindMetadata(ctx, d.teams, "ConfigMap", namespace.Name, v1alpha1.TeamConfigMapName); err != nil {
			return nil, err
		}
	}
	podTargets := slices.Sorted(maps.Keys(d.pods.Values(namespace.Name, mountedTargets)))
	held := store.Delivered(&existing)
	known := held
	last, visited := d.ledger.get(configMapOf(namespace.Name))
	if visited {
		known = last.held
	}
	if len(projections) > 0 {
		// The ledger is empty after a restart, and then only pods show which bundles the namespace had.
		had := slices.AppendSeq(slices.Clone(last.projected), maps.Keys(d.pods.Values(namespace.Name, projectedBundles)))
		known = projections.KeepDeleted(namespace, had, bundles, known)
	}
	needs := held.Needs(namespace, podTargets, d.Settings).WithSelecting(namespace, bundles, known)
	p := &plan{Needs: needs, namespace: namespace.Name, existing: existing, held: held, known: known, inUse: len(podTargets) > 0, team: team}
	if route := projections.Route(namespace, bundles, known, team.Name != "", d.Settings); route.Projected && needs.Wanted {
		// A ConfigMap that is there stays current, since templates may name it.
		p.Wanted, p.projected = held.ByController || p.inUse, route.Bundles
	}
	return p, nil
}

// heldAtFirstSight says which bundles a namespace has when the controller starts. After that the ledger
// knows, since a tenant can write both of the signs that are read here.
func (p *plan) heldAtFirstSight() map[string]string {
	held := maps.Clone(p.held.Bundles)
	// Pods have lost their ConfigMap, and with it the record of what they had.
	if len(held) == 0 && p.inUse {
		for _, name := range p.Bundles {
			held[name] = ""
		}
	}
	return held
}

// remember records in the namespace's entry which bundles it has, and may therefore keep if they are deleted.
func (p *plan) remember(last *entry, bundles []v1alpha1.TrustBundle) {
	if last.held.Bundles == nil {
		last.held.Bundles = p.heldAtFirstSight()
	}
	last.held.Bundles, last.held.SelectedBy = kube.Merged(last.held.Bundles, p.known.Bundles), p.known.SelectedBy

	// A bundle that is made again under the same name has no revision for a moment, and must not be forgotten then.
	last.projected = slices.DeleteFunc(slices.Clone(last.projected), func(name string) bool { return last.held.Bundles[name] != "" })
	for _, bundle := range bundles {
		if bundle.Status.Revision == "" {
			continue
		}
		last.projected = slices.DeleteFunc(last.projected, func(name string) bool { return name == bundle.Name })
		if slices.Contains(p.projected, bundle.Name) {
			last.projected = append(last.projected, bundle.Name)
		}
	}
}

// noContentError is a bundle with nothing to deliver. Only a change to the bundle fixes that, not a retry.
type noContentError struct{ bundle string }

func (e *noContentError) Error() string {
	return fmt.Sprintf("TrustBundle %q does not exist or has never been ready", e.bundle)
}

func (d *distributor) reconcileNamespace(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	namespace, err := kube.FindMetadata(ctx, d.client, "Namespace", "", request.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	if namespace.Name == "" {
		d.ledger.keepOnly(request.Name, nil)
		return reconcile.Result{}, nil
	}
	var bundles v1alpha1.TrustBundleList
	if err := d.client.List(ctx, &bundles, client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, err
	}
	projections, err := d.projections(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	plan, err := d.plan(ctx, namespace, bundles.Items, projections)
	if err != nil {
		return reconcile.Result{}, err
	}
	var visits round
	before, _ := d.ledger.get(configMapOf(namespace.Name))
	d.visit(&visits, configMapOf(namespace.Name), plan.existing.UID, func(last *entry) error {
		plan.remember(last, bundles.Items)
		return d.deliver(ctx, plan, last)
	})
	d.wakePods(ctx, namespace.Name, before)
	if err := d.visitOutputs(ctx, &visits, namespace, bundles.Items); err != nil {
		return reconcile.Result{}, err
	}
	d.ledger.keepOnly(namespace.Name, visits.places)
	return visits.result()
}
