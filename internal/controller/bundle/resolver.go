// Package bundle resolves each TrustBundle's sources, stores its last good content and keeps its ClusterTrustBundle.
package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	// expiryCheck is how often a bundle is resolved again, to notice that a certificate is about to expire.
	expiryCheck = time.Hour
	// recheck is how often a forbidden Secret or an unmatched fingerprint is looked for again. Neither sends an event.
	recheck = 30 * time.Second
)

// Resolver is the controller. It does not write a bundle's status, but hands a Result to whoever does.
type Resolver struct {
	*controller.Cluster
	// Resolved is sent whenever there is a new Result.
	Resolved kube.Signal

	sources review.Sources
	// results holds a Result by the bundle's name, and parsed a *store.Bundle by its ConfigMap's version.
	results sync.Map
	parsed  *lru.Cache
}

// Result is the outcome of resolving one bundle.
type Result struct {
	version version
	// Content is the last good content, and nil if there has never been any.
	Content         *store.Bundle
	PublicRootsFrom v1alpha1.PublicRootsFrom
	NotProjected    string
	Findings        policy.Findings
}

// version changes whenever the TrustBundle object changes in a way that makes its Result obsolete.
type version struct {
	uid        types.UID
	generation int64
	roots      trust.PublicRoots
}

// NewResolver returns a Resolver that Watch has yet to add to a manager.
func NewResolver(cluster *controller.Cluster) *Resolver {
	return &Resolver{Cluster: cluster, Resolved: kube.NewSignal(), parsed: lru.New(64), sources: review.Sources{
		Namespace: cluster.Settings.ReleaseNamespace, ConfigMaps: cluster.Client,
		ClusterTrustBundles: cluster.ClusterTrustBundles, Secrets: map[client.ObjectKey]review.SecretReader{},
	}}
}

// Watch adds the controller to the manager. secrets names those that bundles may read, as NAME or NAMESPACE/NAME.
func (r *Resolver) Watch(ctx context.Context, mgr manager.Manager, secrets []string) error {
	r.sources.Cache = mgr.GetCache()
	secretChanged := kube.NewSignal()
	if err := errors.Join(r.watchSecrets(ctx, mgr, secrets, secretChanged), r.requireProjections(ctx)); err != nil {
		return err
	}
	// A rollout updates the status and the write budget many times, and neither changes what the sources hold.
	needsResolving := predicate.Or[client.Object](predicate.AnnotationChangedPredicate{}, predicate.Funcs{
		UpdateFunc: func(e event.UpdateEvent) bool {
			return r.versionOf(e.ObjectOld.(*v1alpha1.TrustBundle)) != r.versionOf(e.ObjectNew.(*v1alpha1.TrustBundle))
		},
	})
	notTheBudget := predicate.NewPredicateFuncs(func(o client.Object) bool { return o.GetName() != store.WriteBudget })
	everyBundle := kube.EnqueueAll(r.Client, &v1alpha1.TrustBundleList{}, nil)
	watches := kube.NewController(mgr, "bundle", 1).
		For(&v1alpha1.TrustBundle{}, builder.WithPredicates(needsResolving)).
		Watches(&corev1.ConfigMap{}, everyBundle, builder.WithPredicates(notTheBudget)).
		Watches(&v1alpha1.Signer{}, everyBundle).
		WatchesRawSource(secretChanged.EnqueueAll(r.Client, &v1alpha1.TrustBundleList{}, nil, 0))
	if served := r.ClusterTrustBundles; served != nil {
		// A ClusterTrustBundle may have outlived its bundle, so everyBundle would miss it.
		itsBundle := handler.EnqueueRequestsFromMapFunc(requestForPart)
		watches.Watches(served.New(), everyBundle).Watches(served.New(), itsBundle).Watches(served.Metadata(), itsBundle)
	}
	return watches.Complete(r)
}

func (r *Resolver) versionOf(bundle *v1alpha1.TrustBundle) version {
	return version{bundle.UID, bundle.Generation, trust.ChoosePublicRoots(bundle, r.Settings)}
}

// Result returns false until the bundle has been resolved as it is now.
func (r *Resolver) Result(bundle *v1alpha1.TrustBundle) (Result, bool) {
	stored, _ := r.results.Load(bundle.Name)
	result, found := stored.(Result)
	return result, found && result.version == r.versionOf(bundle)
}

// Reconcile resolves one bundle.
func (r *Resolver) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	bundle, err := kube.Find[v1alpha1.TrustBundle](ctx, r.Client, "", request.Name)
	if err != nil {
		return reconcile.Result{}, err
	} else if bundle == nil {
		r.results.Delete(request.Name)
		return reconcile.Result{}, r.projectDeleted(ctx, request.Name)
	}
	result := Result{version: r.versionOf(bundle)}
	roots := result.version.roots
	result.PublicRootsFrom = roots.From
	if result.Content, result.Findings, err = r.resolve(ctx, bundle, roots); err != nil {
		return reconcile.Result{}, err
	}

	var saveErr, loadErr, projectErr error
	if result.Content != nil {
		saveErr = r.save(ctx, bundle.Name, result.Content)
	}
	if result.Content == nil || saveErr != nil {
		// The last good content stays in use.
		if result.Content, loadErr = r.Load(ctx, bundle.Name); !result.Content.BelongsTo(bundle) {
			result.Content = nil
		}
	}
	result.NotProjected, projectErr = r.project(ctx, bundle.Name, bundle.Spec.NamespaceSelector, result.Content)
	if kube.CacheBehind(saveErr) || kube.CacheBehind(projectErr) {
		return reconcile.Result{RequeueAfter: kube.CacheLag}, nil
	}
	for _, err := range []error{saveErr, loadErr, projectErr} {
		if err != nil {
			result.Findings = append(result.Findings, policy.Refusef(reason.NotStored, "%v", err))
		}
	}
	r.results.Store(bundle.Name, result)
	r.Resolved.Send()

	if err := errors.Join(saveErr, projectErr); err != nil {
		return reconcile.Result{}, err
	}
	if slices.ContainsFunc(result.Findings, func(f policy.Finding) bool {
		return f.Reason == reason.SecretNotAllowed || f.Reason == reason.DistrustUnmatched
	}) {
		return reconcile.Result{RequeueAfter: recheck}, nil
	}
	return reconcile.Result{RequeueAfter: expiryCheck}, nil
}

// resolve returns the content to store, or nil if the last good one must stay. It refuses content that drops a CA
// which a Signer uses. Admission has the same guard, but it sees no edit to a ConfigMap or a Secret, and it may be down.
func (r *Resolver) resolve(ctx context.Context, bundle *v1alpha1.TrustBundle, roots trust.PublicRoots) (*store.Bundle, policy.Findings, error) {
	content, findings, err := r.sources.Resolve(ctx, bundle.Spec, roots)
	if err != nil {
		return nil, nil, err
	}
	// A damaged copy has no CA to keep, and must not prevent its own repair.
	last, _ := r.Load(ctx, bundle.Name)
	if findings.Refused() {
		if len(content.Distrust) == 0 || !last.BelongsTo(bundle) {
			return nil, findings, nil
		}
		content, roots.ForOutputs = last.Content.Without(content.Distrust), last.ForOutputs.Content.PublicRoots
	}
	distrust, warnings := r.identify(ctx, content.Distrust)
	content, findings = content.Without(distrust), append(findings, warnings...)
	if last == nil {
		last = &store.Bundle{}
	}
	var signers v1alpha1.SignerList
	err = r.Client.List(ctx, &signers)
	guard := signing.CheckCARemoval(bundle, last.Content, content, signers.Items)
	if findings = append(findings, guard...); guard.Refused() {
		return nil, findings, err
	}
	return store.NewBundle(content, roots.ForOutputs, bundle.UID), findings, err
}

func (r *Resolver) save(ctx context.Context, name string, content *store.Bundle) error {
	stored := &corev1.ConfigMap{}
	stored.Namespace, stored.Name = r.Settings.ReleaseNamespace, install.StoredBundlePrefix+name
	_, err := controllerutil.CreateOrUpdate(ctx, r.Client, stored, func() error {
		content.Fill(stored, name)
		return nil
	})
	return err
}

// Load returns the last good content that was stored under a bundle's name, or nil if there is none.
func (r *Resolver) Load(ctx context.Context, name string) (*store.Bundle, error) {
	stored, err := kube.Find[corev1.ConfigMap](ctx, r.Client, r.Settings.ReleaseNamespace, install.StoredBundlePrefix+name)
	if stored == nil {
		return nil, err
	}
	key := name + "@" + stored.ResourceVersion
	if known, found := r.parsed.Get(key); found {
		return known.(*store.Bundle), nil
	}
	content, err := store.ParseBundle(stored)
	if err != nil {
		return nil, fmt.Errorf("ConfigMap %s is damaged, and is written again once the bundle's sources are good: %w", stored.Name, err)
	}
	r.parsed.Add(key, content)
	return content, nil
}
