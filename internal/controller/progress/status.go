// Package progress counts how far each bundle has got, and writes the bundle's status. It reads no source.
package progress

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/controller/bundle"
	"github.com/trustloom/trustloom/internal/controller/sync"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	conditionReady     = "Ready"
	conditionDelivered = "Delivered"
	// Helm and Flux wait while Reconciling is true, and give up when Stalled is.
	conditionReconciling = "Reconciling"
	conditionStalled     = "Stalled"

	longestList = 100

	// rolloutPause merges the status updates of a rollout.
	// It must stay well under the second for which the webhook waits to hear that a namespace is blocked.
	rolloutPause = 250 * time.Millisecond
	// nodePause merges the reports of nodes. It is long because each new count is sent to every agent.
	nodePause = 2 * time.Second
	// podRecount is how often a bundle's pods are counted while some are behind.
	podRecount = time.Second
)

type reporter struct {
	*controller.Cluster
	resolver *bundle.Resolver
	syncer   *sync.Syncer
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, resolver *bundle.Resolver, syncer *sync.Syncer) error {
	send := func(signal kube.Signal) handler.EventHandler {
		return handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
			signal.Send()
			return nil
		})
	}
	r, bundles, nodesChanged := reporter{resolver.Cluster, resolver, syncer}, &v1alpha1.TrustBundleList{}, kube.NewSignal()
	isForNodes := func(bundle client.Object) bool { return bundle.(*v1alpha1.TrustBundle).Spec.Nodes != nil }
	watches := kube.NewController(mgr, "progress", 1).
		// A bundle's own events wait for the pause too, or each status update would start the next count at once.
		Watches(&v1alpha1.TrustBundle{}, send(syncer.Records.Changed)).
		Watches(&v1alpha1.NodeTrust{}, send(nodesChanged)).
		Watches(kube.Metadata("Node"), send(nodesChanged), builder.WithPredicates(predicate.LabelChangedPredicate{})).
		WatchesRawSource(resolver.Resolved.EnqueueAll(r.Client, bundles, nil, 0)).
		WatchesRawSource(syncer.Records.Changed.EnqueueAll(r.Client, bundles, nil, rolloutPause)).
		WatchesRawSource(nodesChanged.EnqueueAll(r.Client, bundles, isForNodes, nodePause))
	if r.ClusterTrustBundles != nil {
		watches.Watches(r.ClusterTrustBundles.Metadata(), kube.EnqueueAll(r.Client, bundles, nil))
	}
	return watches.Complete(reconcile.AsReconciler(r.Client, r))
}

// Reconcile writes one bundle's whole status at once, so that no revision ever shows with the counts of another.
func (r reporter) Reconcile(ctx context.Context, object *v1alpha1.TrustBundle) (reconcile.Result, error) {
	result, resolved := r.resolver.Result(object)
	if !resolved {
		return reconcile.Result{}, nil
	}
	before := object.Status.DeepCopy()
	if err := r.fillStatus(ctx, object, result); err != nil {
		return reconcile.Result{}, err
	}
	if object.Status.Revision != before.Revision || object.Status.ObservedGeneration != before.ObservedGeneration {
		if err := r.resetGuards(ctx, object, before); err != nil {
			return reconcile.Result{}, err
		}
	}
	if !equality.Semantic.DeepEqual(before, &object.Status) {
		if err := r.Client.Status().Update(ctx, object); err != nil {
			return reconcile.Result{}, kube.IgnoreLostRace(err)
		}
		r.announce(object, before)
	}
	if object.Status.PendingPods > 0 {
		return reconcile.Result{RequeueAfter: podRecount}, nil
	}
	return reconcile.Result{}, nil
}

// resetGuards has a Signer's switch wait until the pods of a changed bundle have been judged, which the package podscan does.
func (r reporter) resetGuards(ctx context.Context, bundle *v1alpha1.TrustBundle, before *v1alpha1.TrustBundleStatus) error {
	meta.RemoveStatusCondition(&bundle.Status.Conditions, signing.ConditionPodsCurrent)
	var signers v1alpha1.SignerList
	if err := r.Client.List(ctx, &signers); err != nil {
		return fmt.Errorf("listing Signers: %w", err)
	}
	for _, signer := range signers.Items {
		if lost := signing.ChainInUse(signer.Status).LostAnchor(*before, bundle.Status); lost != "" {
			kube.SetCondition(&bundle.Status.Conditions, bundle.Generation, signing.ConditionAnchorReplaced, metav1.ConditionTrue, reason.PodsBehind,
				fmt.Sprintf("some pods or nodes may still trust Signer %s only through %q", signer.Name, lost))
		}
	}
	return nil
}

func (r reporter) fillStatus(ctx context.Context, bundle *v1alpha1.TrustBundle, result bundle.Result) error {
	status := &bundle.Status
	counts := &counter{syncer: r.syncer, name: bundle.Name, status: status, previous: status.Blocked}
	*status = v1alpha1.TrustBundleStatus{
		ObservedGeneration: bundle.Generation, Conditions: status.Conditions, DeliveredRevision: status.DeliveredRevision,
		NotProjected: result.NotProjected, PublicRootsFrom: result.PublicRootsFrom,
	}
	if result.Content != nil {
		describeContent(status, result.Content)
		counts.outputRevision = result.Content.ForOutputs.Revision
		if err := counts.count(ctx, bundle); err != nil {
			return err
		}
	}
	setConditions(bundle, slices.Concat(result.Findings, r.syncer.OutputWarnings(bundle)), counts.blocked, r.syncer.RolloutResumes())
	if bundle.Spec.Nodes == nil {
		return nil
	}
	all, reports := kube.MetadataList("Node"), &v1alpha1.NodeTrustList{}
	err := errors.Join(r.Client.List(ctx, all, client.UnsafeDisableDeepCopy), r.Client.List(ctx, reports, client.UnsafeDisableDeepCopy))
	status.Nodes = nodes.CountNodes(bundle, all.Items, reports.Items)
	return err
}

func describeContent(status *v1alpha1.TrustBundleStatus, stored *store.Bundle) {
	status.Revision = stored.Revision
	status.Certificates = int32(stored.Certificates)
	status.OwnCertificates = int32(len(stored.Content.Own))
	for _, ca := range stored.Content.Distrust {
		status.Distrusted = append(status.Distrusted, v1alpha1.DistrustedCA(ca))
	}
	byExpiry := slices.SortedStableFunc(slices.Values(stored.Content.Own), func(a, b certs.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	for _, ca := range byExpiry[:min(len(byExpiry), longestList)] {
		status.CAs = append(status.CAs, v1alpha1.CAStatus{Subject: ca.Subject, SHA256: ca.SHA256(), NotAfter: metav1.NewTime(ca.NotAfter)})
	}
}

func setConditions(bundle *v1alpha1.TrustBundle, findings policy.Findings, blocked []v1alpha1.BlockedNamespace, resumes time.Time) {
	status := &bundle.Status
	set := func(kind string, holds bool, code, message string) {
		switch {
		case holds:
			kube.SetCondition(&status.Conditions, bundle.Generation, kind, metav1.ConditionTrue, code, message)
		case kind == conditionReconciling || kind == conditionStalled:
			meta.RemoveStatusCondition(&status.Conditions, kind)
		default:
			kube.SetCondition(&status.Conditions, bundle.Generation, kind, metav1.ConditionFalse, code, message)
		}
	}

	code, message := reason.Resolved, fmt.Sprintf("certificates: %d, of which from the sources: %d", status.Certificates, status.OwnCertificates)
	refusals := findings.Refusals()
	switch {
	case len(refusals) > 0:
		code, message = refusals[0].Reason, refusals.String()
		if status.Revision != "" {
			message = "revision " + status.Revision + " stays in use: " + message
		}
	case len(findings) > 0:
		code, message = reason.ResolvedWithWarnings, findings.String()
	}
	set(conditionReady, len(refusals) == 0, code, message)
	// A missing source, or the right to read it, may be about to arrive with the same release or from a vault.
	isTemporary := code == reason.SourceMissing || code == reason.SecretNotAllowed || code == reason.NotStored
	set(conditionStalled, len(refusals) > 0 && !isTemporary, code, message)
	set(conditionReconciling, len(refusals) == 0 && status.DeliveredRevision != status.Revision, reason.Delivering, "writing the revision to namespaces")

	switch progress := status.Namespaces; {
	case progress == nil:
		set(conditionDelivered, false, reason.NoRevision, "the bundle has never been ready")
	case progress.Failed > 0:
		example := blocked[0]
		set(conditionDelivered, false, reason.Blocked, fmt.Sprintf("namespaces that cannot be written: %d, such as %s: %s; to go on without one, label it %s=true",
			progress.Failed, strings.TrimSpace(example.Name+" "+example.Output), example.Message, v1alpha1.LabelPassOver))
	case progress.Pending > 0 && resumes.After(time.Now()):
		set(conditionDelivered, false, reason.Paced, "the rollout has used up the chart's controller.writeBudget, which protects etcd, and goes on at "+
			resumes.UTC().Format(time.RFC3339))
	case progress.Pending > 0:
		set(conditionDelivered, false, reason.Delivering, "writing the revision to namespaces")
	case status.PassedOver > 0:
		set(conditionDelivered, true, reason.PassedOver, fmt.Sprintf("written to every namespace but %d with the label %s", status.PassedOver, v1alpha1.LabelPassOver))
	default:
		set(conditionDelivered, true, reason.Written, "written to every namespace; kubelets refresh running pods' files, and most programs read them only at start")
	}
}

// announce records an Event for what a status update has changed.
func (r reporter) announce(bundle *v1alpha1.TrustBundle, before *v1alpha1.TrustBundleStatus) {
	if bundle.Status.Revision != before.Revision && bundle.Status.Revision != "" {
		r.Events.Eventf(bundle, nil, corev1.EventTypeNormal, reason.NewRevision, "Resolve",
			"revision %s; certificates from the sources: %d", bundle.Status.Revision, bundle.Status.OwnCertificates)
	}
	ready, was := meta.FindStatusCondition(bundle.Status.Conditions, conditionReady), meta.FindStatusCondition(before.Conditions, conditionReady)
	if ready.Reason != reason.Resolved && (was == nil || was.Message != ready.Message) {
		kube.Warn(r.Events, bundle, ready.Reason, "Resolve", ready.Message)
	}
}
