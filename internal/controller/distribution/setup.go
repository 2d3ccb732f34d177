// Package distribution resolves TrustBundles and keeps their certificates in every injected namespace.
//
// One controller reads a bundle's sources, stores its last good content and keeps its ClusterTrustBundle.
// Another writes that content to namespaces, as the ConfigMap that pods mount and as outputs, and a third wakes kubelets.
// None removes an object or a key that an unfinished pod or a workload's template names.
package distribution

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Options configure Setup.
type Options struct {
	Settings policy.Settings
	// SourceSecrets names the Secrets that bundles may read, as NAME in the release's namespace or as NAMESPACE/NAME.
	SourceSecrets []string
	// OutputConfigMaps and OutputSecrets are the names that outputs may have. The first may hold kube.AnyName.
	OutputConfigMaps, OutputSecrets []string
	// WakeRate is for how many pods a second the kubelet is prompted to refresh the files. Zero prompts none.
	WakeRate uint
	// WriteBudget is how many bytes rollouts may write in ten minutes. Zero sets no limit.
	WriteBudget int64
}

// distributor is the state that the controllers share.
type distributor struct {
	Options
	// client reads from the manager's cache, whose ConfigMaps are those of the release namespace.
	client client.Client
	live   client.Reader
	events events.EventRecorder
	pods   *kube.Pods
	// delivered and teams hold only the metadata of each namespace's two ConfigMaps. teams may be nil.
	delivered cache.Cache
	teams     cache.Cache
	// outputs holds the metadata of the objects with the names that outputs may have.
	outputs map[kube.Reference]cache.Cache
	sources review.Sources

	ledger ledger
	// changedFiles tells the waker of a namespace whose pods may be behind. It is nil if there is no waker.
	changedFiles chan event.TypedGenericEvent[string]

	budget         *budget
	budgetRestored sync.Once
	recording      sync.Mutex
	unrecorded     int64

	// parsed and rendered save doing for each namespace what is the same for all.
	parsed   *lru.Cache
	rendered *lru.Cache
}

// Setup adds the controllers to the manager. delivered holds each namespace's ConfigMap of CAs.
func Setup(ctx context.Context, mgr manager.Manager, options Options, delivered cache.Cache, pods *kube.Pods) (err error) {
	d := &distributor{
		Options: options, client: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorder("trustloom-controller"),
		delivered: delivered, pods: pods, ledger: newLedger(), budget: &budget{limit: options.WriteBudget},
		parsed: lru.New(64), rendered: lru.New(16),
	}
	if options.Settings.TeamCAs {
		if d.teams, err = kube.NewNamedCache(mgr, "", v1alpha1.TeamConfigMapName); err != nil {
			return err
		}
	}
	if err := errors.Join(d.openSources(ctx, mgr), d.cacheOutputs(mgr)); err != nil {
		return err
	}
	if options.Settings.Project {
		if err := d.requireProjections(ctx); err != nil {
			return err
		}
	}
	return errors.Join(
		d.watchForBundles(mgr),
		d.watchForNamespaces(mgr),
		d.watchForPods(mgr),
	)
}

func (d *distributor) openSources(ctx context.Context, mgr manager.Manager) (err error) {
	d.sources = review.Sources{Namespace: d.Settings.ReleaseNamespace, ConfigMaps: d.client, Cache: mgr.GetCache(), Secrets: map[client.ObjectKey]review.SecretReader{}}
	for _, name := range d.SourceSecrets {
		key := client.ObjectKey{Namespace: d.sources.Namespace, Name: name}
		if namespace, name, found := strings.Cut(name, "/"); found {
			key = client.ObjectKey{Namespace: namespace, Name: name}
		}
		secret := &sourceSecret{live: d.live, key: key, named: sets.New[string]()}
		d.sources.Secrets[key] = secret.read
		changed := func() {
			secret.unchanged.Store(false)
			d.ledger.changed.Send()
		}
		if err := kube.WatchOne(ctx, mgr, "Secret", key, changed); err != nil {
			return err
		}
	}
	d.sources.ClusterTrustBundles, err = kube.ServedClusterTrustBundles(mgr.GetRESTMapper())
	return err
}

func (d *distributor) cacheOutputs(mgr manager.Manager) (err error) {
	d.outputs = map[kube.Reference]cache.Cache{}
	if slices.Contains(d.OutputConfigMaps, kube.AnyName) {
		d.OutputConfigMaps = []string{kube.AnyName}
	}
	for kind, names := range map[string][]string{"ConfigMap": d.OutputConfigMaps, "Secret": d.OutputSecrets} {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			if d.outputs[kube.Reference{Kind: kind, Name: name}], err = kube.NewNamedCache(mgr, "", name); err != nil {
				return err
			}
		}
	}
	return nil
}

// CacheOptions is what the manager's cache must be made with.
func CacheOptions(namespace string) cache.Options {
	return cache.Options{
		NewInformer: kube.NewPagedInformer,
		ByObject:    map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {Namespaces: kube.Only(namespace)}},
	}
}

var targets = []string{"env", "system", "java", "image"}

// projectedBundles is empty for a pod that has no projection.
func projectedBundles(pod client.Object) []string {
	return projection.Bundles(strings.FieldsFunc(pod.GetAnnotations()[projection.AnnotationParts], func(r rune) bool { return r == ',' }))
}

// mountedTargets returns those for which a pod mounts the ConfigMap. They are only real ones, since a
// tenant can write any words in the annotation.
func mountedTargets(pod client.Object) []string {
	if pod.GetAnnotations()[projection.AnnotationParts] != "" {
		return nil
	}
	words := strings.Split(pod.GetAnnotations()[v1alpha1.AnnotationInjected], ",")
	return slices.DeleteFunc(words, func(word string) bool { return !slices.Contains(targets, word) })
}
