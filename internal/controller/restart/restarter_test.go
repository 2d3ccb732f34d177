package restart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/metric"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/internal/survey"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// world is a cluster whose pods are all missed, and in which nothing rolls unless the test says so.
type world struct {
	*testing.T
	client.Client
	*restarter
	recorder    *events.FakeRecorder
	webhookDown bool
	refusal     error
	restarted   []string
}

func newWorld(t *testing.T, workloads ...string) *world {
	w := &world{T: t, recorder: events.NewFakeRecorder(100)}
	w.Client = fake.NewClientBuilder().WithScheme(kube.NewScheme()).
		WithObjects(&v1alpha1.TrustBundle{ObjectMeta: metav1.ObjectMeta{Name: "default"}, Status: v1alpha1.TrustBundleStatus{
			Revision: "r1", Conditions: []metav1.Condition{{Type: "Ready", Status: metav1.ConditionTrue}},
		}}).
		WithIndex(&corev1.ConfigMap{}, "metadata.name", func(object client.Object) []string { return []string{object.GetName()} }).
		WithInterceptorFuncs(interceptor.Funcs{
			Create: func(ctx context.Context, api client.WithWatch, object client.Object, options ...client.CreateOption) error {
				if object.GetLabels()[install.LabelProbe] != "" && !w.webhookDown {
					object.GetLabels()[install.LabelProbe] = install.ProbeAnswered
				}
				return api.Create(ctx, object, options...)
			},
			Patch: func(ctx context.Context, api client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
				if w.refusal != nil {
					return w.refusal
				}
				w.restarted = append(w.restarted, client.ObjectKeyFromObject(object).String())
				return api.Patch(ctx, object, patch)
			},
		}).Build()
	for _, workload := range workloads {
		meta := metaOf(workload)
		files := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: meta.Namespace, Name: v1alpha1.ConfigMapName, Annotations: map[string]string{install.AnnotationSources: "default=r1"},
		}}
		store.Stamp(files, install.ByController, "r1")
		w.must(client.IgnoreAlreadyExists(w.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: meta.Namespace}})))
		w.must(client.IgnoreAlreadyExists(w.Create(t.Context(), files)))
		w.must(w.Create(t.Context(), &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: new(int32(1))}}))
		w.missPodOf(workload)
	}
	w.startController()
	return w
}

func metaOf(workload string) metav1.ObjectMeta {
	namespace, name, _ := strings.Cut(workload, "/")
	return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(workload)}
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) missPodOf(workload string) {
	pod := &corev1.Pod{ObjectMeta: metaOf(workload), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}}}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: pod.Name, UID: pod.UID, Controller: new(true)}}
	w.must(w.Create(w.Context(), pod))
}

func (w *world) startController() {
	settings := policy.DefaultSettings()
	settings.ReleaseNamespace, settings.Restart = "trustloom", "stale"
	w.restarter = newRestarter(w.Client, w.recorder, settings, kube.FixedNodes(nil))
}

// comeBack ends a rollout. Unless it mended the workload, the new pod is missed too.
func (w *world) comeBack(workload string, mended bool) {
	set, err := kube.Find[appsv1.StatefulSet](w.Context(), w.Client, metaOf(workload).Namespace, metaOf(workload).Name)
	w.must(err)
	set.Status = appsv1.StatefulSetStatus{ObservedGeneration: 100, Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1}
	w.must(w.Status().Update(w.Context(), set))
	if mended {
		w.must(w.Delete(w.Context(), &corev1.Pod{ObjectMeta: metaOf(workload)}))
	}
}

// after lets time pass, and checks which workloads were restarted in it and which are on record.
func (w *world) after(duration time.Duration, wantRestarted, wantRecords string) {
	w.Helper()
	w.restarted = nil
	for end := time.Now().Add(duration); time.Now().Before(end); time.Sleep(time.Second) {
		if err := w.turn(w.Context()); !w.webhookDown && w.refusal == nil {
			w.must(err)
		}
	}
	var records []string
	for _, record := range w.list {
		records = append(records, fmt.Sprint(record.UID, " ", record.Phase))
	}
	slices.Sort(records)
	slices.Sort(w.restarted)
	if restarted, recorded := strings.Join(w.restarted, ", "), strings.Join(records, ", "); restarted != wantRestarted || recorded != wantRecords {
		w.Fatalf("restarted %q, want %q; recorded %q, want %q", restarted, wantRestarted, recorded, wantRecords)
	}
}

func (w *world) expectEvents(reasons ...string) {
	w.Helper()
	var got []string
	for len(w.recorder.Events) > 0 {
		got = append(got, strings.Fields(<-w.recorder.Events)[1])
	}
	if !slices.Equal(got, reasons) {
		w.Errorf("the Events are %q, want %q", got, reasons)
	}
}

func TestOneCauseGivesOneRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "shop/web")
		w.webhookDown = true
		w.after(time.Minute, "", "")
		w.webhookDown = false
		w.after(15*time.Second, "shop/web", "shop/web rolling")
		w.startController()
		w.after(15*time.Second, "", "shop/web rolling")
		w.comeBack("shop/web", false)
		w.after(15*time.Second, "", "shop/web in vain")
		w.startController()
		w.after(15*time.Second, "", "shop/web in vain")
		w.expectEvents("Restarting", "RestartInVain")

		t.Log("once it has been well, another outage is another cause")
		w.comeBack("shop/web", true)
		w.lookAtEveryNamespace(t.Context())
		w.after(15*time.Second, "", "")
		w.missPodOf("shop/web")
		w.queue.changed("shop", time.Now())
		w.after(quiet-time.Second, "", "")
		w.after(2*time.Second, "shop/web", "shop/web rolling")
	})
}

func TestAStuckWorkloadHoldsUpOnlyItsNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "a/1", "a/2", "a/3", "b/1", "b/2", "c/1")
		for i, namespace := range []string{"a", "b", "c"} {
			w.queue.changed(namespace, time.Now().Add(time.Duration(i)*time.Second))
		}
		w.after(20*time.Second, "a/1, a/2, b/1, b/2", "a/1 rolling, a/2 rolling, b/1 rolling, b/2 rolling")
		w.after(slotTime, "c/1", "a/1 rolling, a/2 rolling, b/1 rolling, b/2 rolling, c/1 rolling")
		for _, workload := range []string{"b/1", "b/2", "c/1"} {
			w.comeBack(workload, true)
		}
		w.after(patience, "", "a/1 stuck, a/2 stuck")
		var counted gauge
		w.must(w.observe(t.Context(), &counted))
		if got := counted.byPhase["stuck"]; got != 2 {
			t.Errorf("the metric counts %d as stuck", got)
		}
		w.comeBack("a/1", true)
		w.after(time.Minute, "", "a/2 stuck")
		w.comeBack("a/2", true)
		w.after(time.Minute, "a/3", "a/3 rolling")
		w.expectEvents("Restarting", "Restarting", "Restarting", "Restarting", "Restarting", "RestartStuck", "RestartStuck", "Restarting")
	})
}

type gauge struct {
	metric.Int64Observer
	byPhase map[string]int64
}

func (g *gauge) Observe(value int64, options ...metric.ObserveOption) {
	labels := metric.NewObserveConfig(options).Attributes()
	phase, _ := labels.Value("phase")
	g.byPhase = kube.Merged(g.byPhase, map[string]int64{phase.AsString(): value})
}

func TestARestartThatGotNoAnswerIsMadeOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "shop/web")
		w.refusal = errors.New("connection refused")
		w.after(quiet+time.Second, "", "shop/web starting")
		w.refusal = nil
		w.startController()
		w.after(15*time.Second, "shop/web", "shop/web rolling")

		t.Log("this time the restart happened, and only the record of that was lost")
		w.list[0].Phase, w.list[0].Causes, w.list[0].NewCauses = "starting", nil, w.list[0].Causes
		w.must(w.save(t.Context()))
		w.startController()
		w.after(15*time.Second, "", "shop/web rolling")

		w.comeBack("shop/web", false)
		w.after(15*time.Second, "", "shop/web in vain")
		w.must(w.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}))
		w.after(roundPause+time.Minute, "", "")
	})
}

func TestEachRevisionIsACauseOfItsOwn(t *testing.T) {
	record := &survey.Restart{Phase: survey.Stuck, Causes: []string{"revision r1"}}
	for revision, want := range map[string]bool{"r1": false, "r2": true} {
		for _, state := range []drift.PodState{drift.PodBehind, drift.PodStale} {
			w := &rollout.Workload{Faults: []survey.Judged{{PodVerdict: drift.PodVerdict{State: state}, Revision: revision}}}
			if got := mayRestart(record, w); got != want {
				t.Errorf("a pod that is %s under %s gives %t", state, revision, got)
			}
		}
	}
}

func TestARefusedRestartIsTriedAgainLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "shop/web")
		w.refusal = apierrors.NewForbidden(appsv1.Resource("statefulsets"), "web", errors.New("a change freeze"))
		w.after(time.Minute, "", "shop/web refused")
		w.expectEvents("RestartFailed")
		w.refusal = nil
		w.lookAtEveryNamespace(t.Context())
		w.after(15*time.Second, "shop/web", "shop/web rolling")
	})
}

func TestSteadyChangesDelayANamespaceByAMinuteAtMost(t *testing.T) {
	q, start := queue{waiting: map[string]turnTime{}}, time.Now()
	for now := start; now.Before(start.Add(longestWait)); now = now.Add(time.Second) {
		q.changed("shop", now)
		if q.next(now) != "" {
			t.Fatalf("it is due after %s", now.Sub(start))
		}
	}
	q.add("routine", start, true)
	if due := q.next(start.Add(longestWait)); due != "shop" {
		t.Errorf("%q is due first", due)
	}
}
