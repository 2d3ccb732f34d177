package distribution

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	// progressPause merges the status updates of a rollout. It must stay well under the second for
	// which the webhook waits to hear that a namespace is blocked.
	progressPause = 250 * time.Millisecond
	// expiryCheck is how often a bundle is read again to notice that a certificate is about to expire.
	expiryCheck = time.Hour
	// rightsCheck is how often a Secret that was refused is asked for again, since a new Role sends no event.
	rightsCheck = 30 * time.Second
	// nodePause merges the reports of nodes. It is long because every agent is sent each new count.
	nodePause = 2 * time.Second
)

func (d *distributor) watchForBundles(mgr manager.Manager) error {
	everyBundle := kube.EnqueueAll(d.client, &v1alpha1.TrustBundleList{}, nil)
	isForNodes := func(bundle client.Object) bool { return bundle.(*v1alpha1.TrustBundle).Spec.Nodes != nil }
	nodesChanged := kube.NewSignal()
	onNode := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		nodesChanged.Send()
		return nil
	})
	watches := kube.NewController(mgr, "bundle", 1).
		For(&v1alpha1.TrustBundle{}).
		Watches(&corev1.ConfigMap{}, everyBundle).
		Watches(&v1alpha1.Signer{}, everyBundle).
		Watches(&v1alpha1.NodeTrust{}, onNode).
		Watches(kube.Metadata("Node"), onNode, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		WatchesRawSource(nodesChanged.EnqueueAll(d.client, &v1alpha1.TrustBundleList{}, isForNodes, nodePause)).
		WatchesRawSource(d.ledger.changed.EnqueueAll(d.client, &v1alpha1.TrustBundleList{}, nil, progressPause))
	if served := d.sources.ClusterTrustBundles; served != nil {
		// A part may have outlived its bundle.
		onPart := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
			if part := object.GetLabels()[projection.LabelPart]; object.GetName() == projection.ObjectName(part) {
				return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: part}}}
			}
			return nil
		})
		watches.Watches(served.New(), everyBundle).Watches(served.New(), onPart).Watches(served.Metadata(), onPart)
	}
	return watches.Complete(reconcile.Func(d.reconcileBundle))
}

func (d *distributor) reconcileBundle(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var bundle v1alpha1.TrustBundle
	if err := d.client.Get(ctx, request.NamespacedName, &bundle); apierrors.IsNotFound(err) {
		return reconcile.Result{}, d.projectDeleted(ctx, request.Name)
	} else if err != nil {
		return reconcile.Result{}, err
	}
	roots := trust.ChoosePublicRoots(&bundle, d.Settings)
	trust, findings, err := d.sources.Resolve(ctx, bundle.Spec, roots)
	if err != nil {
		return reconcile.Result{}, err
	}
	if !findings.Refused() {
		kept, err := d.keepSigningCAs(ctx, &bundle, trust)
		if err != nil {
			return reconcile.Result{}, err
		}
		findings = append(findings, kept...)
	}
	findings = slices.Concat(findings, d.checkOutputNames(bundle.Spec.Outputs), d.warnOfFormerOutputs(bundle.Name))
	var good *content
	var storeErr error
	if !findings.Refused() {
		good = newContent(trust, roots.ForOutputs, bundle.UID)
		storeErr = d.store(ctx, bundle.Name, good)
		if apierrors.IsConflict(storeErr) || apierrors.IsAlreadyExists(storeErr) {
			return reconcile.Result{RequeueAfter: progressPause}, nil
		} else if storeErr != nil {
			findings = slices.Insert(findings, 0, policy.Finding{Severity: policy.Refusal, Reason: reason.NotStored, Message: storeErr.Error()})
		}
	}
	if findings.Refused() {
		if good, err = d.load(ctx, bundle.Name); err != nil {
			findings = append(findings, policy.Finding{Severity: policy.Refusal, Reason: reason.NotStored, Message: err.Error()})
		} else if !good.isOf(&bundle) {
			good = nil
		}
	}

	notProjected, err := d.project(ctx, bundle.Name, bundle.Spec.NamespaceSelector, good)
	if kube.CacheBehind(err) {
		return reconcile.Result{RequeueAfter: kube.CacheLag}, nil
	} else if err != nil {
		findings, storeErr = append(findings, policy.Finding{Severity: policy.Refusal, Reason: reason.NotStored, Message: err.Error()}), err
	}

	before := bundle.Status.DeepCopy()
	bundle.Status.PublicRootsFrom = roots.From
	if err := d.fillStatus(ctx, &bundle, good, notProjected, findings); err != nil {
		return reconcile.Result{}, err
	}
	if !equality.Semantic.DeepEqual(before, &bundle.Status) {
		if err := d.client.Status().Update(ctx, &bundle); err != nil {
			return reconcile.Result{}, errors.Join(storeErr, kube.IgnoreLostRace(err))
		}
		d.announce(&bundle, before)
	}
	if storeErr != nil {
		return reconcile.Result{}, storeErr
	}
	if bundle.Status.PendingPods > 0 {
		return reconcile.Result{RequeueAfter: podRecount}, nil
	}
	if slices.ContainsFunc(findings, func(f policy.Finding) bool { return f.Reason == reason.SecretNotAllowed }) {
		return reconcile.Result{RequeueAfter: rightsCheck}, nil
	}
	return reconcile.Result{RequeueAfter: expiryCheck}, nil
}

// keepSigningCAs repeats admission's guard, which sees no edit to a ConfigMap or a Secret and may be down.
func (d *distributor) keepSigningCAs(ctx context.Context, bundle *v1alpha1.TrustBundle, next trust.Content) (policy.Findings, error) {
	var signers v1alpha1.SignerList
	if err := d.client.List(ctx, &signers); err != nil {
		return nil, err
	}
	// A damaged copy has nothing to keep, and must not stop its own repair.
	if last, _ := d.load(ctx, bundle.Name); last != nil {
		return signing.CheckCARemoval(bundle, last.Content, next, signers.Items), nil
	}
	return nil, nil
}
