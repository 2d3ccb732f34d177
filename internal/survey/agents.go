package survey

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// agentPatience is a little more than the pause between two reports of a node agent.
const agentPatience = 7 * time.Second

// readAgents reads what the node agents say of containers with the target image.
func (s *survey) readAgents(ctx context.Context) error {
	s.agents = map[string]*v1alpha1.NodeTrust{}
	if !s.settings.MergeImages {
		return nil
	}
	if s.inController {
		// The controller has them in its cache, which knows no pages.
		var cached v1alpha1.NodeTrustList
		err := s.client.List(ctx, &cached, client.UnsafeDisableDeepCopy)
		for i, node := range cached.Items {
			s.agents[node.Name] = &cached.Items[i]
		}
		return err
	}
	err := kube.Each(ctx, s.client, &v1alpha1.NodeTrustList{}, func(node *v1alpha1.NodeTrust) error {
		s.agents[node.Name] = node.DeepCopy()
		return nil
	})
	if apierrors.IsForbidden(err) {
		s.agents = nil
		s.warn(reason.NotLookedAt, "it is not known which containers the target image has reached, since you may not list NodeTrusts")
	} else if err != nil {
		return fmt.Errorf("reading the NodeTrusts: %w", err)
	}
	return nil
}

// awaitAgents gives the agents time to report pods that have just started. Otherwise a cluster in
// which some pod has always just started would never be found safe.
func (s *survey) awaitAgents(ctx context.Context, unreported []*corev1.Pod) error {
	for giveUp := time.Now().Add(agentPatience); len(unreported) > 0; {
		time.Sleep(time.Second)
		if err := s.readAgents(ctx); err != nil {
			return err
		}
		mayWait, pods := time.Now().Before(giveUp), unreported
		unreported = nil
		for _, pod := range pods {
			judged, err := s.judge(ctx, pod)
			if err != nil {
				return err
			}
			if judged.Reason == reason.MergePending && mayWait {
				unreported = append(unreported, pod)
			} else {
				s.report.Pods.add(judged)
			}
		}
	}
	return nil
}
