// Package agents tidies up after the node agents.
//
// It sweeps their inventory, and marks the NodeTrust of a node whose agent is turned off or dead,
// since that agent cannot say so itself.
package agents

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// The agents' pods are listed and not cached, which would take much memory. A large cluster is asked less often.
const shortestPause, pausePerNode = 10 * time.Second, 20 * time.Millisecond

type marker struct {
	*controller.Cluster
	// absent holds the nodes that had no ready agent in the last round.
	absent sets.Set[string]
}

// Setup has the leader look for absent agents, and sweep.
func Setup(mgr manager.Manager, cluster *controller.Cluster) error {
	m, sweeper := &marker{Cluster: cluster}, &Sweeper{Client: cluster.Client, Live: cluster.Live}
	return errors.Join(
		mgr.Add(repeat("looking for absent node agents", 0, m.look)),
		mgr.Add(repeat("sweeping the inventory", sweepPause, func(ctx context.Context) (time.Duration, error) {
			return sweepPause, sweeper.Sweep(ctx)
		})))
}

// repeat calls work after a pause, and again after each pause that work returns.
func repeat(doing string, pause time.Duration, work func(context.Context) (time.Duration, error)) manager.RunnableFunc {
	return func(ctx context.Context) (err error) {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(pause):
			}
			if pause, err = work(ctx); err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, doing)
			}
		}
	}
}

func (m *marker) look(ctx context.Context) (pause time.Duration, err error) {
	var reports v1alpha1.NodeTrustList
	err = m.Client.List(ctx, &reports, client.UnsafeDisableDeepCopy)
	pause = max(shortestPause, time.Duration(len(reports.Items))*pausePerNode)
	return pause, errors.Join(err, m.markAbsent(ctx, reports.Items))
}

// markAbsent marks each node that has had no ready agent for two rounds. An agent that comes back overwrites the mark.
func (m *marker) markAbsent(ctx context.Context, reports []v1alpha1.NodeTrust) (err error) {
	if len(reports) == 0 {
		return nil
	}
	present := sets.New[string]()
	agents := client.MatchingLabels{"app.kubernetes.io/component": "node-agent"}
	if err := kube.Each(ctx, m.Live, &corev1.PodList{}, func(pod *corev1.Pod) error {
		if kube.IsReady(pod) {
			present.Insert(pod.Spec.NodeName)
		}
		return nil
	}, client.InNamespace(m.Settings.ReleaseNamespace), agents); err != nil {
		return err
	}
	wasAbsent := m.absent
	m.absent = sets.New[string]()
	for _, cached := range reports {
		ready := meta.FindStatusCondition(cached.Status.Conditions, "Ready")
		if present.Has(cached.Name) || ready == nil || ready.Status == metav1.ConditionUnknown {
			continue
		}
		if m.absent.Insert(cached.Name); wasAbsent.Has(cached.Name) {
			err = errors.Join(err, m.mark(ctx, &cached))
		}
	}
	return err
}

func (m *marker) mark(ctx context.Context, cached *v1alpha1.NodeTrust) error {
	const message = "the node has no ready agent; it keeps what this status lists, and gets no change"
	marked := cached.DeepCopy()
	for kind, code := range map[string]string{"Ready": reason.AgentAway, v1alpha1.ConditionMergesImages: reason.NoNodeAgent} {
		if meta.FindStatusCondition(marked.Status.Conditions, kind) != nil {
			kube.SetCondition(&marked.Status.Conditions, 0, kind, metav1.ConditionUnknown, code, message)
		}
	}
	return kube.IgnoreLostRace(m.Client.Patch(ctx, marked, client.MergeFromWithOptions(cached, client.MergeFromWithOptimisticLock{})))
}
