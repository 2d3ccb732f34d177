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
	trust.Plan
	namespace string
	// existing is the ConfigMap's metadata, and empty if there is none.
	existing metav1.ObjectMeta
	// team is the metadata of the team's ConfigMap, and empty if none counts.
	team metav1.ObjectMeta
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
	last, _ := d.ledger.get(configMapOf(namespace.Name))
	return &plan{namespace: namespace.Name, existing: existing, team: team, Plan: trust.NewCatalog(bundles, projections, d.Settings).Plan(trust.Namespace{
		Meta: namespace, ConfigMap: store.VolumeState(&existing), HasTeamCAs: team.Name != "", History: last.history,
		PodTargets: slices.Sorted(maps.Keys(d.pods.Values(namespace.Name, mountedTargets))),
		PodBundles: slices.Sorted(maps.Keys(d.pods.Values(namespace.Name, projectedBundles))),
	})}, nil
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
		last.history = plan.NextHistory()
		return d.deliver(ctx, plan, last)
	})
	d.wakePods(ctx, namespace.Name, before)
	if err := d.visitOutputs(ctx, &visits, namespace, bundles.Items); err != nil {
		return reconcile.Result{}, err
	}
	d.ledger.keepOnly(namespace.Name, visits.places)
	return visits.result()
}
