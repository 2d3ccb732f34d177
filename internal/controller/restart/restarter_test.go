package restart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"go.opentelemetry.io/otel/metric"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/internal/store"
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
	stop        func()
	mutex       sync.Mutex
	podLists    int
	counted     gauge
}

func newWorld(t *testing.T, workloads ...string) *world {
	w := &world{T: t, recorder: events.NewFakeRecorder(100), stop: func() {}}
	w.Client = fake.NewClientBuilder().WithScheme(kube.NewScheme()).
		WithObjects(&v1alpha1.TrustBundle{ObjectMeta: metav1.ObjectMeta{Name: "default"}, Status: v1alpha1.TrustBundleStatus{
			Revision: "r1", Conditions: []metav1.Condition{{Type: "Ready", Status: metav1.ConditionTrue}},
		}}).
		WithIndex(&corev1.ConfigMap{}, "metadata.name", func(object client.Object) []string { return []string{object.GetName()} }).
		WithInterceptorFuncs(interceptor.Funcs{
			Create: func(ctx context.Context, api client.WithWatch, object client.Object, options ...client.CreateOption) error {
				w.mutex.Lock()
				defer w.mutex.Unlock()
				if object.GetLabels()[install.LabelProbe] != "" && !w.webhookDown {
					object.GetLabels()[install.LabelProbe] = install.ProbeAnswered
				}
				return api.Create(ctx, object, options...)
			},
			List: func(ctx context.Context, api client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
				if _, ofPods := list.(*corev1.PodList); ofPods {
					w.locked(func() { w.podLists++ })
				}
				return api.List(ctx, list, options...)
			},
			Patch: func(ctx context.Context, api client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
				w.mutex.Lock()
				defer w.mutex.Unlock()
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

// instantCache is a cache that never lags. It serves only List.
type instantCache struct {
	cache.Cache
	api client.Reader
}

func (c instantCache) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return c.api.List(ctx, list, options...)
}

func clusterOf(api client.Client, recorder events.EventRecorder, settings policy.Settings) *controller.Cluster {
	return &controller.Cluster{
		Settings: settings, Client: api, ScanClient: api, Live: api, Events: recorder,
		Nodes: kube.FixedNodes(nil), CAConfigMaps: instantCache{api: api},
	}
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

// locked is for the fields that the controller's calls use too.
func (w *world) locked(change func()) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	change()
}

// startController replaces the controller that is running, if there is one.
func (w *world) startController() {
	w.stop()
	settings := policy.DefaultSettings()
	settings.ReleaseNamespace, settings.Restart = "trustloom", "stale"
	w.restarter = newRestarter(clusterOf(w.Client, w.recorder, settings), &w.counted)
	options := controllerOptions()
	options.Reconciler, options.SkipNameValidation = w.restarter, new(true)
	options.Logger = funcr.New(func(_, line string) { w.Log(line) }, funcr.Options{})
	running, err := ctrlcontroller.NewUnmanaged("restart", options)
	w.must(err)
	w.must(running.Watch(source.Func(w.run)))
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- running.Start(ctx) }()
	w.stop = sync.OnceFunc(func() { cancel(); w.must(<-stopped); synctest.Wait() })
	w.Cleanup(w.stop)
	synctest.Wait()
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
	w.locked(func() { w.restarted = nil })
	time.Sleep(duration)
	synctest.Wait()
	w.restarter.mutex.Lock()
	defer w.restarter.mutex.Unlock()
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
		w.locked(func() { w.webhookDown = true })
		w.after(time.Minute, "", "")
		w.locked(func() { w.webhookDown = false })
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
		w.must(w.resync(t.Context()))
		w.after(15*time.Second, "", "")
		w.missPodOf("shop/web")
		w.changed("shop", w.queue)
		w.after(quietPeriod-time.Second, "", "")
		w.after(1500*time.Millisecond, "shop/web", "shop/web rolling")
	})
}

func TestAStuckWorkloadHoldsUpOnlyItsNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "a/1", "a/2", "a/3", "b/1", "b/2", "c/1")
		for _, namespace := range []string{"a", "b", "c"} {
			w.changed(namespace, w.queue)
			time.Sleep(time.Second)
		}
		w.after(20*time.Second, "a/1, a/2, b/1, b/2", "a/1 rolling, a/2 rolling, b/1 rolling, b/2 rolling")
		w.after(slotTime, "c/1", "a/1 rolling, a/2 rolling, b/1 rolling, b/2 rolling, c/1 rolling")
		for _, workload := range []string{"b/1", "b/2", "c/1"} {
			w.comeBack(workload, true)
		}
		w.after(patience, "", "a/1 stuck, a/2 stuck")
		w.restarter.mutex.Lock()
		got := w.counted.byPhase["stuck"]
		w.restarter.mutex.Unlock()
		if got != 2 {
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
	metric.Int64Gauge
	byPhase map[string]int64
}

func (g *gauge) Record(_ context.Context, value int64, options ...metric.RecordOption) {
	labels := metric.NewRecordConfig(options).Attributes()
	phase, _ := labels.Value("phase")
	g.byPhase = kube.Merged(g.byPhase, map[string]int64{phase.AsString(): value})
}

func TestARestartThatGotNoAnswerIsMadeOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "shop/web")
		w.locked(func() { w.refusal = errors.New("connection refused") })
		w.after(quietPeriod+time.Second, "", "shop/web starting")
		w.locked(func() { w.refusal = nil })
		w.startController()
		w.after(15*time.Second, "shop/web", "shop/web rolling")

		t.Log("this time the restart happened, and only the record of that was lost")
		w.stop()
		w.list[0].Phase, w.list[0].Causes, w.list[0].NewCauses = "starting", nil, w.list[0].Causes
		w.must(w.save(t.Context()))
		w.startController()
		w.after(15*time.Second, "", "shop/web rolling")

		w.comeBack("shop/web", false)
		w.after(15*time.Second, "", "shop/web in vain")
		w.must(w.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}))
		w.after(resyncPeriod+time.Minute, "", "")
	})
}

func TestEachRevisionIsACauseOfItsOwn(t *testing.T) {
	record := &rollout.Record{Phase: rollout.Stuck, Causes: []string{"revision r1"}}
	for revision, want := range map[string]bool{"r1": false, "r2": true} {
		for _, state := range []drift.PodState{drift.PodBehind, drift.PodStale} {
			w := &rollout.Workload{Faults: []rollout.Verdict{{PodVerdict: drift.PodVerdict{State: state}, Revision: revision}}}
			if got := mayRestart(record, w); got != want {
				t.Errorf("a pod that is %s under %s gives %t", state, revision, got)
			}
		}
	}
}

func TestARefusedRestartIsTriedAgainLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "shop/web")
		w.locked(func() {
			w.refusal = apierrors.NewForbidden(appsv1.Resource("statefulsets"), "web", errors.New("a change freeze"))
		})
		w.after(time.Minute, "", "shop/web refused")
		w.expectEvents("RestartFailed")
		w.locked(func() { w.refusal = nil })
		w.must(w.resync(t.Context()))
		w.after(15*time.Second, "shop/web", "shop/web rolling")
	})
}

func TestSteadyChangesDelayANamespaceByAMinuteAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "shop/web")
		for range longestDelay/time.Second - 1 {
			w.changed("shop", w.queue)
			w.after(time.Second, "", "")
		}
		w.changed("shop", w.queue)
		w.after(1500*time.Millisecond, "shop/web", "shop/web rolling")
	})
}

func TestAChangedNamespaceComesBeforeThoseOfAResync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "routine/web")
		w.stop()
		w.queue = priorityqueue.New[reconcile.Request]("test")
		defer w.queue.ShutDown()
		w.must(w.resync(t.Context()))
		w.changed("shop", w.queue)
		time.Sleep(longestDelay)
		first, _ := w.queue.Get()
		if second, _ := w.queue.Get(); first.Name != "shop" || second.Name != "routine" {
			t.Errorf("the order is %s, %s", first.Name, second.Name)
		}
	})
}

func TestAnIdleControllerListsPodsOnceInEachPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// These pods are missed, and no restart can replace them, since their workloads are gone.
		workloads := []string{"a/1", "b/1", "c/1", "d/1"}
		w := newWorld(t, workloads...)
		for _, workload := range workloads {
			w.must(w.Delete(t.Context(), &appsv1.StatefulSet{ObjectMeta: metaOf(workload)}))
		}
		w.after(3*resyncPeriod, "", "")
		if w.podLists != 3 {
			t.Errorf("it listed pods %d times in three periods", w.podLists)
		}
	})
}

func TestTheRecordsOfEarlierReleasesOpen(t *testing.T) {
	const stored = `[{"kind":"StatefulSet","namespace":"shop","name":"web","uid":"shop/web","causes":["NotInjected"],` +
		`"newCauses":["revision r2"],"started":"2026-01-02T03:04:05Z","phase":"in vain","message":"why"}]`
	cluster := fake.NewClientBuilder().WithObjects(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "trustloom", Name: "trustloom-restarts"}, Data: map[string]string{"restarts.json": stored},
	}).Build()
	r := records{client: cluster, releaseNamespace: "trustloom"}
	if err := r.load(t.Context()); err != nil || r.saved != stored {
		t.Errorf("they would be written back as %s, with the error %v", r.saved, err)
	}
}
