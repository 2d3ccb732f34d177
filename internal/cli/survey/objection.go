package survey

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Objection says why trustloom restart should leave a workload alone, and what does work.
// It returns the zero value if there is no objection.
func (r *Report) Objection(ctx context.Context, w *rollout.Workload) (policy.Finding, error) {
	s, name := r.survey, strings.ToLower(w.Kind)+"/"+w.Name
	// The chart's policy is for the controller, so only an annotation counts here.
	byAnnotation := policy.Settings{Restart: policy.RestartStale}
	if byAnnotation.RestartPolicy(s.scan.Namespaces[w.Namespace].Namespace, w.Template().Annotations) == policy.RestartNever {
		return policy.Warnf(reason.RestartNever, "its %s is never", v1alpha1.AnnotationRestart).
			WithHint("when its owners agree, run kubectl -n %s rollout restart %s", w.Namespace, name), nil
	}
	if s.undone.Has(w.UID) {
		return Undone(w), nil
	}
	why, err := s.whyDown(ctx, w)
	if why == "" {
		return policy.Finding{}, err
	}
	return policy.Warnf(reason.WouldBeDown, "a restart may take it down, since %s", why).
		WithHint("at a good time, run trustloom restart %s -n %s", name, w.Namespace), nil
}

// Undone describes a workload whose restart annotation was taken out again.
func Undone(w *rollout.Workload) policy.Finding {
	by := "whatever manages it"
	if owner := metav1.GetControllerOf(w.Object); owner != nil {
		by = fmt.Sprintf("its %.63s %.253s", owner.Kind, owner.Name)
	}
	return policy.Warnf(reason.RestartUndone, "its restart was undone by %s", by).
		WithHint("restart it by that owner's means, or delete its pods one at a time, as with kubectl -n %s delete pod %s", w.Namespace, w.Faults[0].Name)
}

// whyDown is empty if a restart keeps the workload serving, or if it serves nothing now.
func (s *survey) whyDown(ctx context.Context, w *rollout.Workload) (string, error) {
	var ready int32
	var why string
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		ready, why = o.Status.ReadyReplicas, whyDeploymentDown(o)
	case *appsv1.StatefulSet:
		rolling := ptr.Deref(o.Spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
		ready, why = o.Status.ReadyReplicas, whyAllAtOnce(o.Spec.Replicas, rolling.MaxUnavailable, 1)
	case *appsv1.DaemonSet:
		ready, why = o.Status.NumberReady, whyDaemonSetDown(o)
	}
	if ready == 0 {
		return "", nil
	} else if why != "" {
		return why, nil
	}
	return s.whyNoDisruption(ctx, w)
}

func whyDeploymentDown(d *appsv1.Deployment) string {
	if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return "its strategy is Recreate"
	}
	rolling := ptr.Deref(d.Spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
	// With no room for a further pod, an old one must go first.
	leastUnavailable := 0
	if surge, err := intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, 100, true); err == nil && surge == 0 {
		leastUnavailable = 1
	}
	return whyAllAtOnce(d.Spec.Replicas, rolling.MaxUnavailable, leastUnavailable)
}

// whyDaemonSetDown is empty for a DaemonSet with one pod, since any rollout leaves each node without its pod for a moment.
func whyDaemonSetDown(d *appsv1.DaemonSet) string {
	strategy, wanted := d.Spec.UpdateStrategy, d.Status.DesiredNumberScheduled
	if wanted < 2 || strategy.Type == appsv1.OnDeleteDaemonSetStrategyType || strategy.RollingUpdate == nil {
		return ""
	}
	// Unlike the other kinds, a DaemonSet rounds a percentage up.
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxUnavailable, int(wanted), true)
	return whyAllAtOnce(&wanted, nil, unavailable)
}

// whyAllAtOnce is empty unless a rolling update may stop every pod at the same time.
func whyAllAtOnce(wanted *int32, maxUnavailable *intstr.IntOrString, leastUnavailable int) string {
	replicas := int(ptr.Deref(wanted, 1))
	// An error means that it is not set.
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(maxUnavailable, replicas, false)
	switch {
	case max(unavailable, leastUnavailable) < replicas:
		return ""
	case replicas == 1:
		return "it has one replica, which stops before the next is ready"
	}
	return "its maxUnavailable lets all its pods stop at once"
}

// whyNoDisruption names a disruption budget that allows nothing. A rollout itself would not heed it.
func (s *survey) whyNoDisruption(ctx context.Context, w *rollout.Workload) (string, error) {
	budgets := s.budgets[w.Namespace]
	if budgets == nil {
		budgets = &policyv1.PodDisruptionBudgetList{}
		if err := s.client.List(ctx, budgets, client.InNamespace(w.Namespace)); apierrors.IsForbidden(err) {
			return "you may not list the PodDisruptionBudgets that would tell", nil
		} else if err != nil {
			return "", fmt.Errorf("listing PodDisruptionBudgets: %w", err)
		}
		s.budgets[w.Namespace] = budgets
	}
	for _, budget := range budgets.Items {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err == nil && selector.Matches(labels.Set(w.Template().Labels)) && budget.Status.DisruptionsAllowed == 0 {
			return "PodDisruptionBudget " + budget.Name + " allows no disruption", nil
		}
	}
	return "", nil
}
