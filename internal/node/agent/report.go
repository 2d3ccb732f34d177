package agent

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// mostWarnings bounds the Events of one pass, since every node may have the same to say.
const mostWarnings = 5

// report writes the NodeTrust if it has changed, with Events for what is new. The Node owns it, so that it goes with the Node.
func (a *Agent) report(ctx context.Context, v *view, status v1alpha1.NodeTrustStatus) (err error) {
	owner := []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: v.node.Name, UID: v.node.UID}}
	var before v1alpha1.NodeTrustStatus
	if v.report == nil {
		v.report = &v1alpha1.NodeTrust{ObjectMeta: metav1.ObjectMeta{Name: a.Node, OwnerReferences: owner}, Status: status}
		err = a.cluster.live.Create(ctx, v.report)
	} else if before = v.report.Status; !equality.Semantic.DeepEqual(before, status) || !reflect.DeepEqual(v.report.OwnerReferences, owner) {
		v.report.Status, v.report.OwnerReferences = status, owner
		err = a.cluster.live.Update(ctx, v.report)
	}
	if err != nil {
		return err
	}

	if len(a.changed) > 0 {
		code := reason.Updated
		if slices.Equal(before.Bundles, status.Bundles) && !a.newProfile {
			code = reason.Repaired
		}
		a.event(ctx, v, corev1.EventTypeNormal, code, fmt.Sprintf("revision %q; changed %s", status.Revision, strings.Join(a.changed, ", ")))
	}
	a.changed, a.newProfile = nil, false
	news := slices.DeleteFunc(slices.Clone(status.Problems), func(problem v1alpha1.NodeProblem) bool {
		// Every edit leaves a bundle not ready for a moment, and one that stays so has Events of its own.
		return problem.Reason == reason.BundleNotReady || slices.Contains(before.Problems, problem)
	})
	for _, problem := range news[:min(len(news), mostWarnings)] {
		a.event(ctx, v, corev1.EventTypeWarning, problem.Reason, policy.Finding{Message: problem.Message, Hint: problem.Hint}.String())
	}
	return nil
}

// event logs, and records an Event where kubectl describe looks for those of a cluster-scoped object.
func (a *Agent) event(ctx context.Context, v *view, kind, code, message string) {
	event := a.newEvent(corev1.ObjectReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: "NodeTrust", Name: a.Node, UID: v.report.UID}, kind, code, message)
	event.Namespace, event.GenerateName = metav1.NamespaceDefault, "trustloom-node-agent-"
	log.Log.Info(event.Message, "reason", code)
	if err := a.cluster.live.Create(ctx, event); err != nil {
		log.Log.Error(err, "recording an Event")
	}
}

func (a *Agent) newEvent(about corev1.ObjectReference, kind, code, message string) *corev1.Event {
	now := metav1.Now()
	return &corev1.Event{
		InvolvedObject: about, Source: corev1.EventSource{Component: "trustloom-node-agent", Host: a.Node},
		Type: kind, Reason: code, Message: kube.Shorten(message, longestMessage), Count: 1, FirstTimestamp: now, LastTimestamp: now,
	}
}

func (a *Agent) liftTaint(ctx context.Context, v *view) error {
	lifted := v.node.DeepCopy()
	lifted.Spec.Taints = slices.DeleteFunc(lifted.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == a.StartupTaint })
	if len(lifted.Spec.Taints) == len(v.node.Spec.Taints) {
		return nil
	}
	// The patch replaces the whole list, so it must fail if another taint has come or gone.
	if err := a.cluster.live.Patch(ctx, lifted, client.MergeFromWithOptions(&v.node, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("lifting the taint %s: %w", a.StartupTaint, err)
	}
	a.event(ctx, v, corev1.EventTypeNormal, reason.TaintLifted, "trust is verified, so the taint "+a.StartupTaint+" was lifted")
	return nil
}
