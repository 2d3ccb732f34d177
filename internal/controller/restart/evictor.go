package restart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	// evictionWindow is the age up to which a missed pod is evicted.
	evictionWindow = 10 * time.Minute
	// evictionPause is the least time between two evictions in the cluster.
	evictionPause = time.Second
	// podTimeout limits the work on one pod. The client would go on retrying while a disruption budget is not ready.
	podTimeout = 10 * time.Second
	// labelEvicts marks an eviction for the chart's ValidatingAdmissionPolicy.
	labelEvicts = "trustloom.dev/evicts"
)

// evictor evicts the young pods that the webhook or their node's agent missed, so that their owners make new ones.
// It never scans the cluster: it reads only the pods that suspects.go puts in its queue.
type evictor struct {
	*controller.Cluster
	queue kube.Queue
	// policy is the restart policy of pods and namespaces that name none. Only whether it is never matters.
	policy string
	// started is a little before this replica became the leader.
	started time.Time
	history *history

	mutex sync.Mutex
	// lastLook holds, by namespace, the time of the last look that is planned.
	lastLook *lru.Cache
}

// errLater says that a pod may be evicted later, but not now.
var errLater = errors.New("not yet")

// Reconcile takes a pod, or a node if the request has no namespace. An empty request only loads the history.
func (e *evictor) Reconcile(ctx context.Context, request reconcile.Request) (result reconcile.Result, err error) {
	if e.history == nil {
		loaded, err := loadHistory(ctx, e.Client, e.ScanClient, e.Settings)
		if err != nil {
			return result, err
		}
		e.history = loaded
	}
	if request.Name == "" {
		return result, nil
	} else if request.Namespace == "" {
		return result, e.addPodsOn(ctx, request.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, podTimeout)
	defer cancel()
	pod, err := kube.Find[corev1.Pod](ctx, e.ScanClient, request.Namespace, request.Name)
	if pod == nil || !isYoung(pod) || kube.HasFinished(pod) {
		return result, err
	}
	if err := e.syncPod(ctx, pod); client.IgnoreNotFound(err) != nil {
		if !errors.Is(err, errLater) {
			log.FromContext(ctx).Error(err, "evicting a missed pod")
		}
		e.add(pod)
	}
	return result, nil
}

// miss is a pod that trustloom itself has missed.
type miss struct {
	eviction
	pod *corev1.Pod
	// cause starts the message of each Event.
	cause string
	// causeRemains is true while a replacement would lack the CAs too. It says nothing of the webhook.
	causeRemains bool
}

func (e *evictor) syncPod(ctx context.Context, pod *corev1.Pod) error {
	scanner, err := e.NewScannerWithoutNodeTrusts(ctx, pod.Namespace)
	if err != nil {
		return err
	}
	missed, err := e.findMiss(ctx, scanner, pod)
	if missed == nil {
		return err
	}
	// Without the registration, trustloom was turned off on purpose. A pod that is older is from before the install.
	registration, err := kube.Find[admissionregistrationv1.MutatingWebhookConfiguration](ctx, e.Live, "", install.Registration)
	if registration == nil || pod.CreationTimestamp.Before(&registration.CreationTimestamp) {
		return err
	}
	owner, err := rollout.FindReplacer(ctx, e.ScanClient, pod, e.Nodes.Current().Named(pod.Spec.NodeName))
	settings := e.Settings
	settings.Restart = e.policy
	switch {
	case err != nil:
		return err
	case settings.RestartPolicy(scanner.Namespaces[pod.Namespace].Namespace, pod.Annotations) == policy.RestartNever:
		e.reportKept(missed, "its restart policy is never")
	case owner == nil:
		e.reportKept(missed, "no ReplicaSet or DaemonSet would make another")
	case missed.causeRemains || !owner.CanSpare(pod):
		return errLater
	case e.history.wouldLoop(missed.eviction, pod.CreationTimestamp.Time, owner):
		e.reportKept(missed, "pods of its owner were evicted for that in the last half hour, and it may be a replacement")
	default:
		return e.evict(ctx, missed, owner)
	}
	return nil
}

// findMiss returns nil if trustloom has not missed the pod, or if the restarter will mend it.
func (e *evictor) findMiss(ctx context.Context, scanner *rollout.Scanner, pod *corev1.Pod) (_ *miss, err error) {
	namespace := scanner.Namespaces[pod.Namespace]
	targets := e.targetsOf(namespace.Namespace, pod)
	if len(targets) == 0 {
		return nil, nil
	}
	var node *v1alpha1.NodeTrust
	if e.Settings.MergeImages && pod.Spec.NodeName != "" {
		if node, err = kube.Find[v1alpha1.NodeTrust](ctx, e.Client, "", pod.Spec.NodeName); err != nil {
			return nil, err
		}
	}
	merges := node != nil && meta.IsStatusConditionTrue(node.Status.Conditions, v1alpha1.ConditionMergesImages)
	m := &miss{pod: pod, causeRemains: namespace.Behind() || scanner.Delivering(namespace)}
	m.Pod = pod.UID
	if owner := metav1.GetControllerOf(pod); owner != nil {
		m.Owner = owner.UID
	}
	switch {
	case drift.StartedWithoutAgent(pod, node):
		m.cause, m.Node = "it started while its node's agent was away", node.Name
		m.causeRemains = m.causeRemains || !merges
		return m, nil
	case isInjected(pod) && pod.Status.Phase == corev1.PodPending:
		// Its status may lag behind the agent's report.
		return nil, errLater
	case isInjected(pod) || pod.CreationTimestamp.Time.Before(e.injectedSince(scanner, namespace)):
		return nil, nil
	}
	verdict, err := scanner.JudgePod(ctx, pod)
	if err != nil || verdict.Reason != reason.NotInjected {
		return nil, err
	}
	if verdict.Automatic {
		if m.causeRemains {
			return nil, errLater
		}
		if plan, err := rollout.NewPlan(ctx, e.ScanClient, []rollout.Verdict{verdict}); err != nil || len(plan.Workloads) > 0 {
			return nil, err
		}
	}
	needsAgent := pod.Spec.NodeName != "" && slices.Equal(targets, []string{policy.TargetImage})
	m.cause, m.causeRemains = "it was created while trustloom could not inject it", m.causeRemains || needsAgent && !merges
	return m, nil
}

// injectedSince returns the time from which a namespace's pods were meant to get the CAs. An older pod was not missed.
func (e *evictor) injectedSince(scanner *rollout.Scanner, namespace *rollout.Namespace) time.Time {
	times := []time.Time{e.history.Since.Time}
	for _, bundle := range scanner.Bundles {
		if slices.Contains(namespace.Delivery.Bundles, bundle.Name) {
			times = append(times, bundle.CreationTimestamp.Time)
		}
	}
	// An earlier controller wrote the ConfigMap when the namespace opted in. This one may have found it overdue.
	if written := namespace.ConfigMap.Created; written.Before(e.started) {
		times = append(times, written)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

func (e *evictor) reportKept(m *miss, why string) {
	kube.Warn(e.Events, m.pod, reason.MissedPodKept, "Evict", fmt.Sprintf("%s, and it is not evicted, since %s; see trustloom status", m.cause, why))
}

// evict stores the eviction before it makes it, so that a crash cannot lead to a loop.
func (e *evictor) evict(ctx context.Context, m *miss, owner *rollout.Replacer) error {
	if err := kube.ProbeWebhook(ctx, e.ScanClient, e.Settings.ReleaseNamespace); err != nil {
		// Block the only worker. Otherwise a long outage would have all its pods read again and again.
		time.Sleep(lookDelay)
		return errLater
	}
	request := func(dryRun ...string) error {
		return e.ScanClient.SubResource("eviction").Create(ctx, m.pod, &policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: m.pod.Namespace, Name: m.pod.Name, Labels: map[string]string{labelEvicts: "missed"}},
			DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(m.Pod)), DryRun: dryRun},
		})
	}
	// The dry run keeps a pod under a full disruption budget out of the history.
	if err := request(metav1.DryRunAll); apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		e.reportKept(m, "the API server refuses that for now: "+err.Error())
		return errLater
	}
	m.Time = metav1.Now().Rfc3339Copy()
	e.history.Evictions = append(e.history.others(m.Pod), m.eviction)
	defer time.Sleep(evictionPause)
	if err := e.history.save(ctx, e.ScanClient, e.Settings.ReleaseNamespace); err != nil {
		return err
	}
	if err := request(); err != nil {
		return err
	}
	// The recorder folds Events with one reason and action into the first.
	kube.Record(e.Events, owner.Object, corev1.EventTypeNormal, reason.MissedPodEvicted, "Evict "+string(m.Pod),
		fmt.Sprintf("evicted pod %s, since %s", m.pod.Name, m.cause))
	return nil
}
