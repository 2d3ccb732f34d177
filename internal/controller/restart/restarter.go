package restart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy/drift"
)

const (
	// These limit the rollouts in progress, in the cluster and in one namespace.
	maxRolling, maxRollingInNamespace = 4, 2
	// slotTime is for how long a rollout counts against maxRolling. After that it holds up only its own namespace.
	slotTime = time.Minute
	// patience is how long a rollout may go without progress.
	patience = 5 * time.Minute
	// syncTimeout keeps one namespace with very many pods from holding up the others.
	syncTimeout = time.Minute
	// These limit the share of the records' ConfigMap that one namespace and one workload can take.
	maxRecordsInNamespace, maxCauses = 16, 8
)

// restarter reconciles namespaces. A request's Name is the namespace.
type restarter struct {
	*controller.Cluster
	queue   priorityqueue.PriorityQueue[reconcile.Request]
	changes changes

	// mutex guards records and followers. Reconcile holds it while it scans, so that no phase changes meanwhile.
	mutex sync.Mutex
	records
	// followers can cancel the goroutine that waits for each rollout in progress.
	followers map[types.UID]context.CancelFunc
}

func newRestarter(cluster *controller.Cluster, byPhase metric.Int64Gauge) *restarter {
	return &restarter{
		Cluster: cluster, changes: changes{bursts: map[string]burst{}}, followers: map[types.UID]context.CancelFunc{},
		records: records{client: cluster.ScanClient, releaseNamespace: cluster.Settings.ReleaseNamespace, byPhase: byPhase},
	}
}

// run is the controller's source of periodic work.
func (r *restarter) run(ctx context.Context, q kube.Queue) error {
	r.queue = q.(priorityqueue.PriorityQueue[reconcile.Request])
	go r.resyncForever(ctx)
	return nil
}

// changed queues a namespace in which something has happened.
func (r *restarter) changed(namespace string, q kube.Queue) {
	r.changes.add(namespace)
	q.AddAfter(kube.RequestNamed(namespace), quietPeriod)
}

func (r *restarter) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if err := r.resume(ctx); err != nil {
		return reconcile.Result{}, err
	}
	// Block the only worker until another rollout may start, so that the waiting namespaces keep their order.
	for r.atLimit() && ctx.Err() == nil {
		r.mutex.Unlock()
		time.Sleep(time.Second)
		r.mutex.Lock()
	}
	if delay := r.changes.delay(request.Name); delay > 0 {
		return reconcile.Result{RequeueAfter: delay}, nil
	}
	err := r.syncNamespace(ctx, request.Name)
	return reconcile.Result{}, errors.Join(err, r.resume(ctx))
}

func (r *restarter) atLimit() bool {
	return maxRolling <= r.count(func(record rollout.Record) bool {
		return record.Phase == rollout.Rolling && time.Since(record.Started.Time) < slotTime
	})
}

// resume loads the records if needed, gives each rollout in progress a follower, and saves any change.
func (r *restarter) resume(ctx context.Context) error {
	if err := r.load(ctx); err != nil {
		return err
	}
	for _, record := range r.list {
		if inProgress := record.Phase == rollout.Rolling || record.Phase == rollout.Stuck; inProgress && r.followers[record.UID] == nil {
			following, cancel := context.WithCancel(ctx)
			r.followers[record.UID] = cancel
			go r.follow(following, record.Reference)
		}
	}
	return r.save(ctx)
}

// follow waits for one rollout, and keeps the phase in its record up to date.
func (r *restarter) follow(ctx context.Context, workload rollout.Reference) {
	// Await fails only if ctx is cancelled, and setPhase then does nothing.
	_ = workload.Await(ctx, r.ScanClient, patience, func(stuck error) error {
		r.setPhase(ctx, workload, rollout.Stuck, stuck)
		return nil
	})
	r.setPhase(ctx, workload, rollout.Rolled, nil)
}

func (r *restarter) setPhase(ctx context.Context, workload rollout.Reference, phase rollout.Phase, stuck error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if ctx.Err() != nil {
		return
	}
	if record := r.find(workload.UID); record != nil {
		if stuck != nil && record.Phase != rollout.Stuck {
			kube.Warn(r.Events, referenceTo(record), reason.RestartStuck, "Restart", "no other workload of this namespace is restarted until this one is back: "+stuck.Error())
		}
		if record.Phase = phase; stuck != nil {
			record.Message = kube.Shorten(stuck.Error(), 300)
		}
	}
	// Reconcile retries a failed save, and checks the new pods.
	if err := r.save(ctx); err != nil || phase == rollout.Rolled {
		r.queue.Add(kube.RequestNamed(workload.Namespace))
	}
	if phase == rollout.Rolled {
		r.stopFollowing(workload.UID)
	}
}

func (r *restarter) stopFollowing(uid types.UID) {
	if cancel := r.followers[uid]; cancel != nil {
		cancel()
		delete(r.followers, uid)
	}
}

// recoverStarts finds out what became of each restart that was recorded before a crash or a lost response.
func (r *restarter) recoverStarts(ctx context.Context, namespace string) error {
	for i := range r.list {
		if record := &r.list[i]; record.Namespace == namespace && record.Phase == rollout.Starting {
			switch started, err := record.WasStarted(ctx, r.ScanClient, record.Started.Time); {
			case err != nil:
				return err
			case started:
				markStarted(record)
			default:
				markRefused(record, "the restart did not reach the API server")
			}
		}
	}
	return nil
}

func markStarted(record *rollout.Record) {
	record.Causes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(record.Causes, record.NewCauses))))
	record.Phase, record.NewCauses = rollout.Rolling, nil
}

// markRefused uses up no cause, so the restart is tried again at the next sync.
func markRefused(record *rollout.Record, why string) {
	record.Phase, record.NewCauses, record.Message = rollout.Refused, nil, kube.Shorten(why, 300)
}

func referenceTo(record *rollout.Record) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "apps/v1", Kind: record.Kind, Namespace: record.Namespace, Name: record.Name, UID: record.UID}
}

// syncNamespace starts as many restarts in one namespace as the limits allow. The rest follow when a rollout there ends.
func (r *restarter) syncNamespace(ctx context.Context, namespace string) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	scanner, err := r.NewScanner(ctx, namespace)
	if apierrors.IsNotFound(err) {
		r.forget(func(record rollout.Record) bool { return record.Namespace == namespace })
		return nil
	} else if err := errors.Join(err, r.recoverStarts(ctx, namespace)); err != nil {
		return err
	}
	if scanner.Delivering(scanner.Namespaces[namespace]) {
		r.queue.AddAfter(kube.RequestNamed(namespace), quietPeriod)
		return nil
	}
	due, _, err := r.findDue(ctx, scanner)
	if err != nil {
		return err
	}
	// While the namespace lacks the CAs, its pods are not due even if they have a fault.
	if !scanner.Namespaces[namespace].Behind() {
		r.closeRecords(namespace, due)
	}
	return r.startSome(ctx, namespace, due)
}

// closeRecords drops the records of workloads that are healthy again, so that a later outage counts as a new cause.
// It marks a restart as in vain if the new pods have the same fault.
func (r *restarter) closeRecords(namespace string, due []*rollout.Workload) {
	r.forget(func(record rollout.Record) bool {
		isDue := slices.ContainsFunc(due, func(w *rollout.Workload) bool { return w.UID == record.UID })
		return record.Namespace == namespace && !slices.Contains([]rollout.Phase{rollout.Starting, rollout.Rolling, rollout.Stuck}, record.Phase) && !isDue
	})
	for _, w := range due {
		if record := r.find(w.UID); record != nil && record.Phase == rollout.Rolled && !mayRestart(record, w) {
			record.Phase, record.Message = rollout.InVain, kube.Shorten(w.Faults[0].Message, 300)
			kube.Warn(r.Events, w.Object, reason.RestartInVain, "Restart", "it is not restarted again, though its new pods have the same fault: "+record.Message)
		}
	}
}

// causesOf names what a restart now would be for.
func causesOf(w *rollout.Workload) (causes []string) {
	for _, fault := range w.Faults {
		if fault.State == drift.PodStale || fault.State == drift.PodBehind {
			causes = append(causes, "revision "+fault.Revision)
		} else {
			causes = append(causes, fault.Reason)
		}
	}
	return causes
}

func mayRestart(record *rollout.Record, w *rollout.Workload) bool {
	if record == nil {
		return true
	}
	isNew := func(cause string) bool { return !slices.Contains(record.Causes, cause) }
	return record.Phase != rollout.Starting && record.Phase != rollout.Rolling && len(record.Causes) < maxCauses && slices.ContainsFunc(causesOf(w), isNew)
}

func (r *restarter) startSome(ctx context.Context, namespace string, due []*rollout.Workload) error {
	here := func(phases ...rollout.Phase) int {
		return r.count(func(record rollout.Record) bool {
			return record.Namespace == namespace && (len(phases) == 0 || slices.Contains(phases, record.Phase))
		})
	}
	for _, w := range due {
		record := r.find(w.UID)
		switch {
		case here(rollout.Starting, rollout.Rolling) >= maxRollingInNamespace:
			return nil
		// A stuck workload blocks all others here. It may itself restart for a new cause, which could be what it needs.
		case here(rollout.Stuck) > 0 && (record == nil || record.Phase != rollout.Stuck):
			continue
		case !mayRestart(record, w) || record == nil && (here() >= maxRecordsInNamespace || !r.makeRoom()):
			continue
		case r.atLimit():
			r.queue.Add(kube.RequestNamed(namespace))
			return nil
		}
		if err := kube.ProbeWebhook(ctx, r.ScanClient, r.Settings.ReleaseNamespace); err != nil {
			return err
		}
		if err := r.start(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

func (r *restarter) start(ctx context.Context, w *rollout.Workload) error {
	fault, now := w.Faults[0], time.Now()
	record := r.find(w.UID)
	if record == nil {
		r.list = append(r.list, rollout.Record{Reference: w.Reference, Causes: []string{}})
		record = &r.list[len(r.list)-1]
	}
	record.Phase, record.Started = rollout.Starting, metav1.NewTime(now)
	record.NewCauses, record.Message = causesOf(w), kube.Shorten(fault.Message, 300)
	r.stopFollowing(w.UID)
	if err := r.save(ctx); err != nil {
		return err
	}
	switch err := w.Start(ctx, r.ScanClient, now); {
	case err == nil:
		markStarted(record)
		kube.Record(r.Events, w.Object, corev1.EventTypeNormal, reason.Restarting, "Restart", fmt.Sprintf("restarted, since %s is %s: %s", fault.Name, fault.State, fault.Message))
	case wasRefused(err):
		markRefused(record, err.Error())
		kube.Warn(r.Events, w.Object, reason.RestartFailed, "Restart", err.Error())
	default:
		return err
	}
	return nil
}

// wasRefused is false for a transient error, such as a lost connection or a webhook that is down.
func wasRefused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}
