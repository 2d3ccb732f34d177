package distribution

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	conditionReady     = "Ready"
	conditionDelivered = "Delivered"
	// Helm and Flux wait while Reconciling is true, and give up when Stalled is.
	conditionReconciling = "Reconciling"
	conditionStalled     = "Stalled"

	longestList = 100
)

func (d *distributor) fillStatus(ctx context.Context, bundle *v1alpha1.TrustBundle, good *content, notProjected string, findings policy.Findings) error {
	status := &bundle.Status
	earlierBlocked := status.Blocked
	*status = v1alpha1.TrustBundleStatus{
		ObservedGeneration: bundle.Generation, Conditions: status.Conditions, DeliveredRevision: status.DeliveredRevision, NotProjected: notProjected,
		PublicRootsFrom: status.PublicRootsFrom,
	}
	var example v1alpha1.BlockedNamespace
	if good != nil {
		describeContent(status, good)
		var err error
		if example, err = d.countNamespaces(ctx, bundle, good.ofOutputs.revision, earlierBlocked); err != nil {
			return err
		}
	}
	setConditions(bundle, findings, example, d.budget.resumesAt())
	if bundle.Spec.Nodes == nil {
		return nil
	}
	snapshot, reports := kube.MetadataList("Node"), &v1alpha1.NodeTrustList{}
	err := errors.Join(d.client.List(ctx, snapshot, client.UnsafeDisableDeepCopy), d.client.List(ctx, reports, client.UnsafeDisableDeepCopy))
	status.Nodes = nodes.CountNodes(bundle, snapshot.Items, reports.Items)
	return err
}

func describeContent(status *v1alpha1.TrustBundleStatus, good *content) {
	status.Revision = good.revision
	status.Certificates, status.OwnCertificates = int32(len(good.All().Certificates())), int32(len(good.Own))
	byExpiry := slices.SortedStableFunc(slices.Values(good.Own), func(a, b certs.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	for _, ca := range byExpiry[:min(len(byExpiry), longestList)] {
		status.CAs = append(status.CAs, v1alpha1.CAStatus{Subject: ca.Subject, SHA256: ca.SHA256(), NotAfter: metav1.NewTime(ca.NotAfter)})
	}
}

// setConditions names example if any namespace is blocked.
func setConditions(bundle *v1alpha1.TrustBundle, findings policy.Findings, example v1alpha1.BlockedNamespace, resumes time.Time) {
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
	// A source, or the right to read it, may be on its way in the same release or from a vault.
	mayPass := code == reason.SourceMissing || code == reason.SecretNotAllowed || code == reason.NotStored
	set(conditionStalled, len(refusals) > 0 && !mayPass, code, message)
	set(conditionReconciling, len(refusals) == 0 && status.DeliveredRevision != status.Revision, reason.Delivering, "writing the revision to namespaces")

	switch progress := status.Namespaces; {
	case progress == nil:
		set(conditionDelivered, false, reason.NoRevision, "the bundle has never been ready")
	case progress.Failed > 0:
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
func (d *distributor) announce(bundle *v1alpha1.TrustBundle, before *v1alpha1.TrustBundleStatus) {
	if bundle.Status.Revision != before.Revision && bundle.Status.Revision != "" {
		d.events.Eventf(bundle, nil, corev1.EventTypeNormal, reason.NewRevision, "Resolve",
			"revision %s; certificates from the sources: %d", bundle.Status.Revision, bundle.Status.OwnCertificates)
	}
	ready, was := meta.FindStatusCondition(bundle.Status.Conditions, conditionReady), meta.FindStatusCondition(before.Conditions, conditionReady)
	if ready.Reason != reason.Resolved && (was == nil || was.Message != ready.Message) {
		kube.Warn(d.events, bundle, ready.Reason, "Resolve", ready.Message)
	}
}
