package restart

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy"
)

// resyncPeriod is how often the whole cluster is scanned. That finds what no event tells of, such as a new taint.
const resyncPeriod = 5 * time.Minute

// findDue returns the workloads that the restart policy covers, each with only the faults that it covers.
// It also returns the namespaces whose pods cannot be judged yet, because a change is on its way to them.
func (r *restarter) findDue(ctx context.Context, scanner *rollout.Scanner) (due []*rollout.Workload, delivering sets.Set[string], err error) {
	var faults []rollout.Verdict
	delivering = sets.New[string]()
	err = scanner.EachPod(ctx, func(pod *corev1.Pod) error {
		if scanner.Delivering(scanner.Namespaces[pod.Namespace]) {
			delivering.Insert(pod.Namespace)
			return nil
		}
		verdict, err := scanner.JudgePod(ctx, pod)
		if verdict.Automatic && verdict.Replaceable {
			faults = append(faults, verdict)
		}
		return err
	})
	templates, templatesErr := scanner.OutdatedDaemonSets(ctx)
	faults = append(faults, slices.DeleteFunc(templates, func(template rollout.Verdict) bool { return !template.Automatic })...)
	plan, planErr := rollout.NewPlan(ctx, r.ScanClient, faults)
	if err := errors.Join(err, templatesErr, planErr); err != nil {
		return nil, nil, err
	}
	// A template may have been given the policy never after its pods were created.
	return slices.DeleteFunc(plan.Workloads, func(w *rollout.Workload) bool {
		return r.Settings.RestartPolicy(scanner.Namespaces[w.Namespace].Namespace, w.Template().Annotations) == policy.RestartNever
	}), delivering, nil
}

// resyncForever runs resync soon after the start, and then periodically.
func (r *restarter) resyncForever(ctx context.Context) {
	for pause := quietPeriod; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		pause = resyncPeriod
		if err := r.resync(ctx); err != nil {
			log.FromContext(ctx).Error(err, "scanning for workloads to restart")
			pause = time.Minute
		}
	}
}

// resync scans the whole cluster with one paged list for each kind, and queues only the namespaces that need work.
// Those wait behind any namespace that has just changed.
func (r *restarter) resync(ctx context.Context) error {
	needWork := sets.New[string]()
	defer func() {
		for namespace := range needWork {
			r.queue.AddWithOpts(priorityqueue.AddOpts{Priority: new(handler.LowPriority)}, kube.RequestNamed(namespace))
		}
	}()
	r.mutex.Lock()
	err := r.resume(ctx)
	for _, record := range r.list {
		needWork.Insert(record.Namespace)
	}
	r.mutex.Unlock()
	scanner, scannerErr := r.NewScanner(ctx, metav1.NamespaceAll)
	if err := errors.Join(err, scannerErr); err != nil {
		return err
	}
	due, delivering, err := r.findDue(ctx, scanner)
	needWork = needWork.Union(delivering)
	for _, w := range due {
		needWork.Insert(w.Namespace)
	}
	return err
}
