// Package sync writes the objects in each namespace: trustloom-ca, the bundles' outputs and trustloom-tls.
//
// It removes no object or key that an unfinished pod or a workload's template names.
package sync

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trustloom/trustloom/internal/clustertls"
	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/controller/bundle"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const workers = 4

// Options configure a Syncer.
type Options struct {
	// OutputConfigMaps and OutputSecrets are the names that outputs may have. The first may hold kube.AnyName.
	OutputConfigMaps, OutputSecrets []string
	// WriteBudget is how many bytes rollouts may write in ten minutes. Zero sets no limit.
	WriteBudget int64
}

// Syncer is the controller. Each of its requests names a namespace, and several are reconciled at once.
type Syncer struct {
	*controller.Cluster
	Records *Records
	// VolumeChanged, unless it is nil, is sent the name of each namespace whose trustloom-ca has new certificates.
	VolumeChanged chan event.TypedGenericEvent[string]

	options  Options
	resolver *bundle.Resolver
	profiles *clustertls.Source
	// These caches hold only metadata. teamCache is nil if teams may add no CAs.
	teamCache, tlsCache cache.Cache
	outputCaches        map[kube.Reference]cache.Cache
	// rendered holds files that many namespaces share.
	rendered     *lru.Cache
	budget       budget
	savingBudget sync.Mutex
}

// NewSyncer returns a Syncer that Watch has yet to add to a manager.
// tlsCache holds each namespace's trustloom-tls.
func NewSyncer(resolver *bundle.Resolver, tlsCache cache.Cache, options Options) *Syncer {
	return &Syncer{
		Cluster: resolver.Cluster, Records: &Records{Changed: kube.NewSignal(), byNamespace: map[string]map[Key]Record{}},
		options: options, resolver: resolver, tlsCache: tlsCache, rendered: lru.New(32),
		budget: budget{limit: options.WriteBudget, charges: store.Charges{}},
	}
}

// Watch adds the controller to the manager.
func (s *Syncer) Watch(mgr manager.Manager, profiles *clustertls.Source) (err error) {
	// The counts in a bundle's status come from these caches, so they may change even if nothing is written.
	recount := predicate.NewPredicateFuncs(func(client.Object) bool {
		s.Records.Changed.Send()
		return true
	})
	itsNamespace := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		s.Records.Changed.Send()
		return []reconcile.Request{kube.RequestNamed(object.GetNamespace())}
	})
	onNewPod := s.Pods.Created(func(pod client.Object, q kube.Queue) {
		if len(mountedTargets(pod))+len(tlsConfigMapOf(pod)) > 0 {
			q.Add(kube.RequestNamed(pod.GetNamespace()))
		}
	})
	isStoredBundle := predicate.NewPredicateFuncs(func(configMap client.Object) bool {
		return strings.HasPrefix(configMap.GetName(), install.StoredBundlePrefix)
	})
	everyNamespace := handler.Funcs{
		CreateFunc: func(ctx context.Context, _ event.CreateEvent, q kube.Queue) { s.enqueueAll(ctx, q) },
		UpdateFunc: func(ctx context.Context, _ event.UpdateEvent, q kube.Queue) { s.enqueueAll(ctx, q) },
		DeleteFunc: func(ctx context.Context, _ event.DeleteEvent, q kube.Queue) { s.enqueueAll(ctx, q) },
	}
	watches := kube.NewController(mgr, "namespace", workers).
		For(kube.Metadata("Namespace"), builder.WithPredicates(recount)).
		WatchesRawSource(onNewPod).
		Watches(&v1alpha1.TrustBundle{}, everyNamespace, builder.WithPredicates(predicate.Funcs{UpdateFunc: affectsNamespaces})).
		Watches(&corev1.ConfigMap{}, everyNamespace, builder.WithPredicates(isStoredBundle)).
		Watches(&v1alpha1.TLSProfile{}, everyNamespace).
		WatchesRawSource(profiles.APIServerChanged.EnqueueAll(s.Client, kube.MetadataList("Namespace"), nil, 0))

	s.profiles = profiles
	if s.Settings.TeamCAs {
		if s.teamCache, err = kube.NewNamedCache(mgr, "", v1alpha1.TeamConfigMapName); err != nil {
			return err
		}
	}
	for _, configMaps := range []cache.Cache{s.CAConfigMaps, s.tlsCache, s.teamCache} {
		if configMaps != nil {
			watches.WatchesRawSource(source.Kind[client.Object](configMaps, kube.Metadata("ConfigMap"), itsNamespace))
		}
	}
	if err := s.watchOutputs(mgr, watches, itsNamespace); err != nil {
		return err
	}
	return watches.Complete(s)
}

// affectsNamespaces is false for an update that only changes the counts in a bundle's status.
func affectsNamespaces(e event.UpdateEvent) bool {
	old, now := e.ObjectOld.(*v1alpha1.TrustBundle), e.ObjectNew.(*v1alpha1.TrustBundle)
	specChanged := old.UID != now.UID || old.Generation != now.Generation
	foundEmpty := now.Status.Revision == "" && old.Status.ObservedGeneration != now.Status.ObservedGeneration
	readinessChanged := (old.Status.Revision == "") != (now.Status.Revision == "") || isSettled(old) != isSettled(now)
	return specChanged || foundEmpty || readinessChanged || old.Status.NotProjected != now.Status.NotProjected
}

// enqueueAll queues every namespace with a low priority, so that one which is new or damaged goes first.
func (s *Syncer) enqueueAll(ctx context.Context, q kube.Queue) {
	namespaces := kube.Requests(ctx, s.Client, kube.MetadataList("Namespace"), nil)
	q.(priorityqueue.PriorityQueue[reconcile.Request]).AddWithOpts(priorityqueue.AddOpts{Priority: new(handler.LowPriority)}, namespaces...)
}

// mountedTargets returns the targets for which a pod mounts trustloom-ca. It drops any other word that a tenant wrote.
func mountedTargets(pod client.Object) []string {
	if pod.GetAnnotations()[projection.AnnotationParts] != "" {
		return nil
	}
	return policy.InjectedTargets(pod.GetAnnotations())
}

// Snapshot is the cluster's bundles at one moment.
type Snapshot struct {
	Catalog trust.Catalog
	Outputs []trust.Output
	bundles map[string]*v1alpha1.TrustBundle
}

// Snapshot reads the bundles. If newer is not nil, it takes the place of the cached bundle with its name.
func (s *Syncer) Snapshot(ctx context.Context, newer *v1alpha1.TrustBundle) (Snapshot, error) {
	var list v1alpha1.TrustBundleList
	projections, err := s.Projections(ctx)
	err = errors.Join(err, s.Client.List(ctx, &list, client.UnsafeDisableDeepCopy))
	byName := map[string]*v1alpha1.TrustBundle{}
	for i, cached := range list.Items {
		if newer != nil && newer.Name == cached.Name {
			list.Items[i] = *newer
		}
		byName[cached.Name] = &list.Items[i]
	}
	return Snapshot{trust.NewCatalog(list.Items, projections, s.Settings), trust.Outputs(list.Items), byName}, err
}

// Namespace is what one namespace should have, together with what it has.
type Namespace struct {
	trust.Plan
	// CAs is its trustloom-ca.
	CAs     Object
	Outputs []Output
	// team is the metadata of the team's ConfigMap, and empty if there is none.
	team metav1.ObjectMeta
}

// Inspect reads only caches and records.
func (s *Syncer) Inspect(ctx context.Context, snapshot Snapshot, meta metav1.ObjectMeta) (n *Namespace, err error) {
	n = &Namespace{}
	if n.CAs, err = s.lookUp(ctx, s.CAConfigMaps, CAKey(meta.Name)); err != nil {
		return nil, err
	}
	if s.teamCache != nil {
		if n.team, err = kube.FindMetadata(ctx, s.teamCache, "ConfigMap", meta.Name, v1alpha1.TeamConfigMapName); err != nil {
			return nil, err
		}
	}
	n.Plan = snapshot.Catalog.Plan(trust.Namespace{
		Meta: meta, ConfigMap: store.VolumeState(&n.CAs.Cached), HasTeamCAs: n.team.Name != "", History: n.CAs.History,
		PodTargets: s.Pods.Values(meta.Name, mountedTargets).UnsortedList(),
		PodBundles: s.Pods.Values(meta.Name, controller.ProjectedBundles).UnsortedList(),
	})
	n.Outputs, err = s.outputsIn(ctx, &n.Plan, snapshot.Outputs)
	return n, err
}

// Reconcile syncs all of one namespace's objects.
func (s *Syncer) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	meta, err := kube.FindMetadata(ctx, s.Client, "Namespace", "", request.Name)
	if err != nil {
		return reconcile.Result{}, err
	} else if meta.Name == "" {
		s.Records.keepOnly(request.Name, nil)
		return reconcile.Result{}, nil
	}
	snapshot, err := s.Snapshot(ctx, nil)
	if err != nil {
		return reconcile.Result{}, err
	}
	n, err := s.Inspect(ctx, snapshot, meta)
	if err != nil {
		return reconcile.Result{}, err
	}

	var all outcomes
	before := n.CAs.Volume
	s.record(&all, &n.CAs, s.syncCAs(ctx, snapshot, n))
	if after := n.CAs.Volume; s.VolumeChanged != nil && (after.Revision != before.Revision || !after.Changed.Equal(before.Changed)) {
		select {
		case s.VolumeChanged <- event.TypedGenericEvent[string]{Object: meta.Name}:
		case <-ctx.Done():
		}
	}
	if meta.DeletionTimestamp == nil {
		if err := errors.Join(s.syncOutputs(ctx, &all, snapshot, n), s.syncTLS(ctx, &all, meta)); err != nil {
			return reconcile.Result{}, err
		}
	}
	s.Records.keepOnly(meta.Name, all.keys)
	if all.err != nil || len(all.waits) == 0 {
		return reconcile.Result{}, all.err
	}
	return reconcile.Result{RequeueAfter: slices.Min(all.waits)}, nil
}
