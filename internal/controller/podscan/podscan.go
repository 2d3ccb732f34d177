// Package podscan keeps the condition PodsCurrent on each TrustBundle that guards a Signer.
//
// A Signer may switch to another CA only once every pod trusts it. The webhook may not read pods, and could not
// read a large cluster's within its deadline. So the controller judges them, as trustloom status does.
package podscan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	// usualPause is the time between two scans, except soon after the result has changed.
	usualPause = 30 * time.Second
	// pauseFactor makes the pause after a whole scan this many times as long as the scan, if that is longer.
	pauseFactor = 20
)

type reconciler struct {
	*controller.Cluster
	// waitingFor holds, by bundle, the namespace in which the last scan found something outstanding.
	waitingFor map[string]string
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, cluster *controller.Cluster) error {
	bundleChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return !sameRollout(e.ObjectOld.(*v1alpha1.TrustBundle), e.ObjectNew.(*v1alpha1.TrustBundle))
	}}
	// A new candidate is the sign that a switch is near, so it gets a fresh scan.
	signerChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		old, next := e.ObjectOld.(*v1alpha1.Signer), e.ObjectNew.(*v1alpha1.Signer)
		return !slices.Equal(signing.GuardingBundles(old), signing.GuardingBundles(next)) || !slices.Equal(old.Status.Candidates, next.Status.Candidates)
	}}
	return kube.NewController(mgr, "podscan", 1).
		For(&v1alpha1.TrustBundle{}, builder.WithPredicates(bundleChanged)).
		Watches(&v1alpha1.Signer{}, kube.EnqueueAll(cluster.Client, &v1alpha1.TrustBundleList{}, nil), builder.WithPredicates(signerChanged)).
		Complete(reconcile.AsReconciler(cluster.Client, &reconciler{cluster, map[string]string{}}))
}

// sameRollout reports whether a scan that was made for one version of a bundle holds for the other.
func sameRollout(a, b *v1alpha1.TrustBundle) bool {
	return a.UID == b.UID && a.Status.Revision == b.Status.Revision && a.Status.ObservedGeneration == b.Status.ObservedGeneration
}

func (r *reconciler) Reconcile(ctx context.Context, bundle *v1alpha1.TrustBundle) (reconcile.Result, error) {
	var signers v1alpha1.SignerList
	if err := r.Client.List(ctx, &signers); err != nil {
		return reconcile.Result{}, err
	}
	isGuarded := func(signer v1alpha1.Signer) bool {
		return slices.Contains(signing.GuardingBundles(&signer), bundle.Name)
	}
	if !slices.ContainsFunc(signers.Items, isGuarded) {
		wasScanned := meta.RemoveStatusCondition(&bundle.Status.Conditions, signing.ConditionPodsCurrent)
		hadLostAnchor := meta.RemoveStatusCondition(&bundle.Status.Conditions, signing.ConditionAnchorReplaced)
		if !wasScanned && !hadLostAnchor {
			return reconcile.Result{}, nil
		}
		return reconcile.Result{}, r.Client.Status().Update(ctx, bundle)
	}

	started := time.Now()
	outstanding, err := r.findOutstanding(ctx, bundle.Name)
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("judging the bundle's pods: %w", err)
	}
	pause := max(usualPause, pauseFactor*time.Since(started))
	if before := meta.FindStatusCondition(bundle.Status.Conditions, signing.ConditionPodsCurrent); outstanding != "" {
		// Someone is most likely to be waiting soon after a change.
		pause = time.Second
		if before != nil && before.Status != metav1.ConditionTrue {
			pause = min(max(pause, time.Since(before.LastTransitionTime.Time)/10), usualPause)
		}
	}
	return reconcile.Result{RequeueAfter: pause}, r.report(ctx, bundle, outstanding)
}

// findOutstanding describes the first thing that the bundle's rollout waits for, or returns "".
// It looks first where it last found a pod, so a pod that stays stale costs one short list and not a whole scan.
func (r *reconciler) findOutstanding(ctx context.Context, bundle string) (string, error) {
	if namespace := r.waitingFor[bundle]; namespace != "" {
		delete(r.waitingFor, bundle)
		// The namespace may have been deleted.
		if outstanding, err := r.scan(ctx, bundle, namespace); outstanding != "" || client.IgnoreNotFound(err) != nil {
			return outstanding, err
		}
	}
	return r.scan(ctx, bundle, metav1.NamespaceAll)
}

func (r *reconciler) scan(ctx context.Context, bundle, namespace string) (outstanding string, err error) {
	scanner, err := r.NewScanner(ctx, namespace)
	if err != nil {
		return "", err
	}
	maps.DeleteFunc(scanner.Namespaces, func(_ string, n *rollout.Namespace) bool {
		return trust.PassedOver(n.Namespace) || !slices.Contains(n.Delivery.Bundles, bundle) && !n.Delivery.Uses(bundle)
	})
	// Until a namespace has the CAs, a pod that lacks them could start there at any moment.
	for _, name := range slices.Sorted(maps.Keys(scanner.Namespaces)) {
		if n := scanner.Namespaces[name]; n.Behind() {
			r.waitingFor[bundle] = name
			return fmt.Sprintf("namespace %s lacks the current CAs: %s", name, n.Why), nil
		}
	}
	pod, err := scanner.FirstOutstanding(ctx)
	if pod == nil {
		return "", err
	}
	r.waitingFor[bundle] = pod.Namespace
	return fmt.Sprintf("pod %s/%s is %s: %s", pod.Namespace, pod.Name, pod.State, pod.Message), nil
}

// report sets the condition, unless the bundle has changed since the scan began. That change queues it again.
func (r *reconciler) report(ctx context.Context, scanned *v1alpha1.TrustBundle, outstanding string) error {
	status, code, message := metav1.ConditionUnknown, reason.PodsBehind, outstanding
	if outstanding == "" {
		status, code, message = metav1.ConditionTrue, reason.PodsCurrent, "no pod is known to lack the revision"
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		bundle, err := kube.Find[v1alpha1.TrustBundle](ctx, r.Live, "", scanned.Name)
		if bundle == nil || !sameRollout(bundle, scanned) {
			return err
		}
		before := slices.Clone(bundle.Status.Conditions)
		kube.SetCondition(&bundle.Status.Conditions, bundle.Status.ObservedGeneration, signing.ConditionPodsCurrent, status, code, message)
		if nodes := bundle.Status.Nodes; outstanding == "" && (nodes == nil || nodes.Pending+nodes.Failed == 0) {
			meta.RemoveStatusCondition(&bundle.Status.Conditions, signing.ConditionAnchorReplaced)
		}
		if equality.Semantic.DeepEqual(before, bundle.Status.Conditions) {
			return nil
		}
		return r.Client.Status().Update(ctx, bundle)
	})
}
