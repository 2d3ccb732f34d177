package restart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/internal/survey"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/drift"
)

const (
	mostAtOnce, mostInANamespace = 4, 2
	// slotTime is for how long a rollout counts against mostAtOnce. After that it holds up only its own namespace.
	slotTime = time.Minute
	// patience is how long a rollout may go without progress.
	patience = 5 * time.Minute
	// roundPause is how often every namespace is looked at. That finds what no event tells of, such as a new taint.
	roundPause = 5 * time.Minute
	// stuckPause is how often a workload that is stuck is looked at.
	stuckPause = 10 * time.Second
	// longestLook keeps one namespace with very many pods from taking all of the loop's time.
	longestLook = time.Minute
	// mostRecords bounds a namespace's share of the ConfigMap, and mostCauses a workload's.
	mostRecords, mostCauses = 16, 8
)

type restarter struct {
	client   client.Client
	events   events.EventRecorder
	settings policy.Settings
	nodes    *kube.NodeSnapshots
	queue    queue
	records
	watches   map[types.UID]*watch
	nextRound time.Time
}

type watch struct {
	rollout.Watch
	next time.Time
}

func newRestarter(c client.Client, recorder events.EventRecorder, settings policy.Settings, nodes *kube.NodeSnapshots) *restarter {
	return &restarter{
		client: c, events: recorder, settings: settings, nodes: nodes, queue: queue{waiting: map[string]turnTime{}},
		records: records{store: c, home: settings.ReleaseNamespace}, watches: map[types.UID]*watch{},
	}
}

// turn follows the rollouts that are under way, and then looks at namespaces for a second or while there is room for another.
func (r *restarter) turn(ctx context.Context) (err error) {
	if err := r.load(ctx); err != nil {
		return err
	}
	if !time.Now().Before(r.nextRound) {
		r.lookAtEveryNamespace(ctx)
	}
	r.follow(ctx)
	for end := time.Now().Add(time.Second); r.room() > 0 && time.Now().Before(end); {
		namespace := r.queue.next(time.Now())
		if namespace == "" {
			break
		}
		if failure := r.look(ctx, namespace); failure != nil {
			r.queue.add(namespace, time.Now().Add(quiet), false)
			err = errors.Join(err, fmt.Errorf("namespace %s: %w", namespace, failure))
		}
	}
	return errors.Join(err, r.save(ctx))
}

// lookAtEveryNamespace includes those on record, which may have been deleted.
func (r *restarter) lookAtEveryNamespace(ctx context.Context) {
	r.nextRound = time.Now().Add(roundPause)
	for _, namespace := range kube.Requests(ctx, r.client, kube.MetadataList("Namespace"), nil) {
		r.queue.add(namespace.Name, time.Now().Add(quiet), true)
	}
	for _, record := range r.list {
		r.queue.add(record.Namespace, time.Now().Add(quiet), true)
	}
}

func (r *restarter) room() int {
	return mostAtOnce - r.count(func(record survey.Restart) bool {
		return record.Phase == survey.Rolling && time.Since(record.Started.Time) < slotTime
	})
}

func (r *restarter) follow(ctx context.Context) {
	for i := range r.list {
		record := &r.list[i]
		if record.Phase == survey.Starting {
			r.findOutIfStarted(ctx, record)
		}
		if record.Phase != survey.Rolling && record.Phase != survey.Stuck {
			continue
		}
		w := r.watches[record.UID]
		if w == nil {
			w = &watch{Watch: rollout.Watch{Kind: record.Kind, Key: keyOf(record), Patience: patience}}
			r.watches[record.UID] = w
		}
		if time.Now().Before(w.next) {
			continue
		}
		switch done, stuck := w.Look(ctx, r.client); {
		case done:
			record.Phase = survey.Rolled
			delete(r.watches, record.UID)
			r.queue.add(record.Namespace, time.Now(), false)
		case stuck != nil:
			if record.Phase != survey.Stuck {
				kube.Warn(r.events, referenceTo(record), reason.RestartStuck, "Restart", "no other workload of this namespace is restarted until this one is back: "+stuck.Error())
			}
			record.Phase, record.Message, w.next = survey.Stuck, kube.Shorten(stuck.Error(), 300), time.Now().Add(stuckPause)
		}
	}
}

// findOutIfStarted follows a crash or a lost answer between the record and the restart.
func (r *restarter) findOutIfStarted(ctx context.Context, record *survey.Restart) {
	started, err := rollout.WasStarted(ctx, r.client, record.Kind, keyOf(record), record.Started.Time)
	if started {
		markStarted(record)
	} else if err == nil {
		markRefused(record, "the restart did not reach the API server")
		r.queue.add(record.Namespace, time.Now().Add(quiet), false)
	}
}

func markStarted(record *survey.Restart) {
	record.Causes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(record.Causes, record.NewCauses))))
	record.Phase, record.NewCauses = survey.Rolling, nil
}

// markRefused uses up no cause, so the restart is tried again at the next look.
func markRefused(record *survey.Restart, why string) {
	record.Phase, record.NewCauses, record.Message = survey.Refused, nil, kube.Shorten(why, 300)
}

func keyOf(record *survey.Restart) client.ObjectKey {
	return client.ObjectKey{Namespace: record.Namespace, Name: record.Name}
}

func referenceTo(record *survey.Restart) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "apps/v1", Kind: record.Kind, Namespace: record.Namespace, Name: record.Name, UID: record.UID}
}

// look restarts what it may in one namespace. Whatever is left has its turn when a rollout there ends.
func (r *restarter) look(ctx context.Context, namespace string) error {
	ctx, cancel := context.WithTimeout(ctx, longestLook)
	defer cancel()
	report, err := survey.GatherInController(ctx, r.client, namespace, r.settings, r.nodes.Current())
	if apierrors.IsNotFound(err) {
		r.forget(func(record survey.Restart) bool { return record.Namespace == namespace })
		return nil
	} else if err != nil {
		return err
	}
	if report.Delivering {
		r.queue.add(namespace, time.Now().Add(quiet), false)
		return nil
	}
	due, err := r.due(ctx, namespace, report)
	if err != nil {
		return err
	}
	// Pods cannot be told from their state to be well while their namespace lacks the CAs.
	if len(report.Namespaces.Behind) == 0 {
		r.settle(namespace, due)
	}
	return r.startSome(ctx, namespace, due)
}

// due returns the workloads that the restart policy covers, each with only the faults that it covers.
func (r *restarter) due(ctx context.Context, namespace string, report *survey.Report) ([]*rollout.Workload, error) {
	report.Pods.Items = slices.DeleteFunc(report.Pods.Items, func(pod survey.Pod) bool { return !pod.Automatic })
	report.DaemonSets = slices.DeleteFunc(report.DaemonSets, func(set survey.Judged) bool { return !set.Automatic })
	plan, err := rollout.NewPlan(ctx, r.client, report, labels.Everything())
	if err != nil {
		return nil, err
	}
	place, err := kube.FindMetadata(ctx, r.client, "Namespace", "", namespace)
	// Its old pods do not have an annotation that the template has been given since.
	return slices.DeleteFunc(plan.Workloads, func(w *rollout.Workload) bool {
		return r.settings.RestartPolicy(place, w.Template().Annotations) == policy.RestartNever
	}), err
}

// settle drops the records of workloads that are well, so that a later outage counts as a new cause.
func (r *restarter) settle(namespace string, due []*rollout.Workload) {
	r.forget(func(record survey.Restart) bool {
		isDue := slices.ContainsFunc(due, func(w *rollout.Workload) bool { return w.GetUID() == record.UID })
		return record.Namespace == namespace && !slices.Contains([]survey.Phase{survey.Starting, survey.Rolling, survey.Stuck}, record.Phase) && !isDue
	})
	for _, w := range due {
		if record := r.find(w.GetUID()); record != nil && record.Phase == survey.Rolled && !mayRestart(record, w) {
			record.Phase, record.Message = survey.InVain, kube.Shorten(w.Faults[0].Message, 300)
			kube.Warn(r.events, w.Object, reason.RestartInVain, "Restart", "it is not restarted again, though its new pods have the same fault: "+record.Message)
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

func mayRestart(record *survey.Restart, w *rollout.Workload) bool {
	if record == nil {
		return true
	}
	isNew := func(cause string) bool { return !slices.Contains(record.Causes, cause) }
	return record.Phase != survey.Starting && record.Phase != survey.Rolling && len(record.Causes) < mostCauses && slices.ContainsFunc(causesOf(w), isNew)
}

func (r *restarter) startSome(ctx context.Context, namespace string, due []*rollout.Workload) error {
	here := func(phases ...survey.Phase) int {
		return r.count(func(record survey.Restart) bool {
			return record.Namespace == namespace && (len(phases) == 0 || slices.Contains(phases, record.Phase))
		})
	}
	for _, w := range due {
		record := r.find(w.GetUID())
		switch {
		case here(survey.Starting, survey.Rolling) >= mostInANamespace:
			return nil
		// A new cause may be the very fix that a stuck workload waits for.
		case here(survey.Stuck) > 0 && (record == nil || record.Phase != survey.Stuck):
			continue
		case !mayRestart(record, w) || record == nil && (here() >= mostRecords || !r.makeRoom()):
			continue
		case r.room() <= 0:
			r.queue.add(namespace, time.Now(), false)
			return nil
		}
		if err := kube.ProbeWebhook(ctx, r.client, r.settings.ReleaseNamespace); err != nil {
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
	planned := survey.Restart{
		Kind: w.Kind, Namespace: w.GetNamespace(), Name: w.GetName(), UID: w.GetUID(), Causes: []string{},
		NewCauses: causesOf(w), Started: metav1.NewTime(now), Phase: survey.Starting, Message: kube.Shorten(fault.Message, 300),
	}
	if earlier := r.find(planned.UID); earlier != nil {
		planned.Causes = earlier.Causes
	}
	r.put(planned)
	delete(r.watches, planned.UID)
	if err := r.save(ctx); err != nil {
		return err
	}
	switch err := w.Start(ctx, r.client, now); {
	case err == nil:
		markStarted(r.find(planned.UID))
		kube.Record(r.events, w.Object, corev1.EventTypeNormal, reason.Restarting, "Restart", fmt.Sprintf("restarted, since %s is %s: %s", fault.Name, fault.State, fault.Message))
	case wasRefused(err):
		markRefused(r.find(planned.UID), err.Error())
		kube.Warn(r.events, w.Object, reason.RestartFailed, "Restart", err.Error())
	default:
		return err
	}
	return nil
}

// wasRefused is false for what may soon pass, such as a lost connection or a webhook that is down.
func wasRefused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}
