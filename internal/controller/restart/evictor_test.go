package restart

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// outage is a cluster with an evictor, in which the test plays the owners of pods.
type outage struct {
	*testing.T
	api      client.Client
	evictor  *evictor
	settings policy.Settings
	recorder *events.FakeRecorder
	stop     func()

	mutex                   sync.Mutex
	webhookDown, budgetFull bool
	evicted                 []string
	podReads                int
}

func inOutage(t *testing.T, name string, test func(*outage)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			o := &outage{T: t, settings: policy.DefaultSettings(), recorder: events.NewFakeRecorder(1000), stop: func() {}}
			o.settings.ReleaseNamespace, o.settings.MergeImages, o.settings.Targets = "trustloom", true, []string{policy.TargetImage}
			// The fake client gives an index only a pod's metadata, so a label stands for its node.
			o.api = fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithInterceptorFuncs(o.interceptors()).
				WithIndex(&corev1.Pod{}, "spec.nodeName", func(pod client.Object) []string { return []string{pod.GetLabels()["node"]} }).Build()
			o.create(&v1alpha1.TrustBundle{ObjectMeta: metav1.ObjectMeta{Name: "default"}, Status: v1alpha1.TrustBundleStatus{
				Revision: "r1", Conditions: []metav1.Condition{{Type: "Ready", Status: metav1.ConditionTrue}},
			}})
			o.create(&admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: install.Registration}})
			o.addNamespace("shop")
			o.startController()
			time.Sleep(time.Minute)
			test(o)
		})
	})
}

func (o *outage) interceptors() interceptor.Funcs {
	return interceptor.Funcs{
		Create: func(ctx context.Context, api client.WithWatch, object client.Object, options ...client.CreateOption) error {
			o.locked(func() {
				if object.GetLabels()[install.LabelProbe] != "" && !o.webhookDown {
					object.GetLabels()[install.LabelProbe] = install.ProbeAnswered
				}
			})
			object.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
			return api.Create(ctx, object, options...)
		},
		Get: func(ctx context.Context, api client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			if _, isPod := object.(*corev1.Pod); isPod {
				o.locked(func() { o.podReads++ })
			}
			return api.Get(ctx, key, object)
		},
		List: func(ctx context.Context, api client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			if _, ofNodes := list.(*v1alpha1.NodeTrustList); ofNodes {
				o.Error("the evictor has listed every NodeTrust, though it looks at one pod")
			}
			return api.List(ctx, list, options...)
		},
		SubResourceCreate: func(ctx context.Context, api client.Client, _ string, pod, eviction client.Object, _ ...client.SubResourceCreateOption) error {
			o.mutex.Lock()
			defer o.mutex.Unlock()
			if o.budgetFull {
				return apierrors.NewTooManyRequests("the budget is full", 0)
			} else if len(eviction.(*policyv1.Eviction).DeleteOptions.DryRun) > 0 {
				return nil
			}
			o.evicted = append(o.evicted, pod.GetName())
			return api.Delete(ctx, pod)
		},
	}
}

func (o *outage) locked(change func()) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	change()
}

func (o *outage) must(err error) {
	o.Helper()
	if err != nil {
		o.Fatal(err)
	}
}

func (o *outage) create(object client.Object) {
	o.Helper()
	o.must(o.api.Create(o.Context(), object))
}

func (o *outage) addNamespace(name string, annotations ...string) {
	o.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: policytest.Prefixed(annotations...)}})
	o.deliverTo(name)
}

func (o *outage) deliverTo(namespace string) {
	files := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: v1alpha1.ConfigMapName, Annotations: map[string]string{install.AnnotationSources: "default=r1"},
	}}
	store.Stamp(files, install.ByController, "r1")
	o.create(files)
}

// startController replaces the evictor that is running, and tells the new one of every pod.
func (o *outage) startController() {
	o.stop()
	cluster := clusterOf(o.api, o.recorder, o.settings)
	o.evictor = &evictor{Cluster: cluster, policy: policy.RestartMissed, lastLook: lru.New(4096)}
	running, err := controller.NewUnmanaged("evict", controller.Options{
		Reconciler: o.evictor, SkipNameValidation: new(true), UsePriorityQueue: new(true),
		Logger: funcr.New(func(_, line string) { o.Log(line) }, funcr.Options{}),
	})
	o.must(err)
	o.must(running.Watch(source.Func(func(_ context.Context, q kube.Queue) error {
		o.evictor.start(q)
		return nil
	})))
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- running.Start(ctx) }()
	o.stop = sync.OnceFunc(func() { cancel(); o.must(<-stopped); synctest.Wait() })
	o.Cleanup(o.stop)
	synctest.Wait()
	var pods corev1.PodList
	o.must(o.api.List(ctx, &pods))
	for _, pod := range pods.Items {
		o.evictor.addIfUninjected(ctx, &pod)
	}
}

// replicaSet has all the pods that it wants, and so many of them are ready.
func (o *outage) replicaSet(key string, wanted, ready int32) *appsv1.ReplicaSet {
	set := &appsv1.ReplicaSet{
		ObjectMeta: metaOf(key), Spec: appsv1.ReplicaSetSpec{Replicas: &wanted},
		Status: appsv1.ReplicaSetStatus{Replicas: wanted, ReadyReplicas: ready},
	}
	o.create(set)
	return set
}

func ownedBy(owner client.Object, name string, pod *corev1.Pod) *corev1.Pod {
	_, kind, _ := strings.Cut(fmt.Sprintf("%T", owner), ".")
	pod.Namespace, pod.Name, pod.UID = owner.GetNamespace(), name, types.UID(name)
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
	return pod
}

// miss creates a pod that the webhook has not seen.
func (o *outage) miss(owner client.Object, name string, edits ...func(*corev1.Pod)) {
	pod := ownedBy(owner, name, &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}}})
	for _, edit := range edits {
		edit(pod)
	}
	o.create(pod)
	o.evictor.addIfUninjected(o.Context(), pod)
}

// startLate creates an injected pod, and has its node report that it was merged late.
func (o *outage) startLate(owner client.Object, name, nodeName string, agentAway bool) {
	facts := injecttest.InNamespace()
	facts.Settings = o.settings
	pod := ownedBy(owner, name, injecttest.AdmittedPod(o.T, "spec: {nodeName: "+nodeName+", containers: [{name: app}]}", facts))
	pod.Labels = map[string]string{"node": nodeName}
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{
		{Name: "app", ContainerID: "containerd://" + name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
	}}
	o.create(pod)
	o.report(nodeName, metav1.ConditionTrue, v1alpha1.NodeContainer{ID: name, Reason: "MergedLate", AgentAway: agentAway})
}

func (o *outage) report(nodeName string, merges metav1.ConditionStatus, containers ...v1alpha1.NodeContainer) {
	node := &v1alpha1.NodeTrust{ObjectMeta: metav1.ObjectMeta{Name: nodeName}, Status: v1alpha1.NodeTrustStatus{
		Containers: containers, Conditions: []metav1.Condition{{Type: v1alpha1.ConditionMergesImages, Status: merges}},
	}}
	o.must(client.IgnoreNotFound(o.api.Delete(o.Context(), node)))
	o.create(node)
	addNode(node, nil, o.evictor.queue)
}

// after lets time pass, and checks which pods were evicted in it, and that an Event holds each part.
func (o *outage) after(duration time.Duration, want string, told ...string) {
	o.Helper()
	time.Sleep(duration)
	synctest.Wait()
	o.locked(func() {
		slices.Sort(o.evicted)
		policytest.ExpectSame(o, "evicted", strings.Join(o.evicted, " "), want)
		o.evicted = nil
	})
	var events string
	for len(o.recorder.Events) > 0 {
		events += <-o.recorder.Events + "\n"
	}
	for _, part := range told {
		if !strings.Contains(events, part) {
			o.Errorf("no Event says %q: %s", part, events)
		}
	}
}

func ready(pod *corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
}

func TestAMissedPodIsEvictedOnceTheCauseIsGone(t *testing.T) {
	inOutage(t, "the webhook comes back, and the controller restarts meanwhile", func(o *outage) {
		o.locked(func() { o.webhookDown = true })
		o.miss(o.replicaSet("shop/web", 1, 1), "web-1", ready)
		o.after(time.Minute, "")
		o.startController()
		o.locked(func() { o.webhookDown = false })
		o.after(time.Minute, "web-1", "Normal MissedPodEvicted evicted pod web-1")
	})
	inOutage(t, "the webhook comes back too late", func(o *outage) {
		o.locked(func() { o.webhookDown = true })
		set := o.replicaSet("shop/web", 500, 0)
		for i := range 500 {
			o.miss(set, fmt.Sprint("web-", i))
		}
		o.after(evictionWindow-lookDelay, "")
		o.locked(func() {
			if o.podReads > int(evictionWindow/lookDelay) {
				o.Errorf("%d pods were read during the outage", o.podReads)
			}
		})
		o.after(lookDelay, "")
		o.locked(func() { o.webhookDown = false })
		o.after(time.Hour, "")
	})
	inOutage(t, "a new namespace gets its ConfigMap", func(o *outage) {
		o.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "new"}})
		o.miss(o.replicaSet("new/web", 1, 0), "web-1")
		o.after(time.Minute, "")
		o.deliverTo("new")
		o.after(time.Minute, "web-1")
	})
	inOutage(t, "its node's agent comes", func(o *outage) {
		o.miss(o.replicaSet("shop/web", 1, 0), "web-1", func(pod *corev1.Pod) { pod.Spec.NodeName = "a" })
		o.after(time.Minute, "")
		o.report("a", metav1.ConditionTrue)
		o.after(time.Minute, "web-1")
	})
	inOutage(t, "its disruption budget allows it", func(o *outage) {
		o.locked(func() { o.budgetFull = true })
		o.miss(o.replicaSet("shop/web", 1, 1), "web-1", ready)
		o.after(time.Minute, "", "Warning MissedPodKept", "the budget is full")
		o.locked(func() { o.budgetFull = false })
		o.after(time.Minute, "web-1")
	})
	inOutage(t, "its owner can spare it", func(o *outage) {
		set := o.replicaSet("shop/web", 2, 1)
		o.miss(set, "serves", ready)
		o.miss(set, "fails")
		o.after(time.Minute, "fails")
		set.Status.ReadyReplicas = 2
		o.must(o.api.Status().Update(o.Context(), set))
		o.after(time.Minute, "serves")
	})
}

func TestWhichPodsAreLeftAlone(t *testing.T) {
	annotated := func(pair string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.Annotations = policytest.Prefixed(pair) }
	}
	inOutage(t, "never", func(o *outage) {
		o.addNamespace("bank", "restart=never")
		set := o.replicaSet("bank/web", 2, 0)
		o.miss(set, "by-namespace")
		o.miss(set, "overrides", annotated("restart=missed"))
		o.miss(o.replicaSet("shop/web", 1, 0), "by-pod", annotated("restart=never"))
		o.after(time.Minute, "overrides", "its restart policy is never")
	})
	inOutage(t, "no other would be made", func(o *outage) {
		db := &appsv1.StatefulSet{ObjectMeta: metaOf("shop/db")}
		tainted := &appsv1.DaemonSet{ObjectMeta: metaOf("shop/logs"), Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 3, NumberMisscheduled: 1}}
		o.create(db)
		o.create(tainted)
		o.miss(db, "db-0")
		o.miss(tainted, "logs-1")
		o.miss(db, "bare", func(pod *corev1.Pod) { pod.OwnerReferences = nil })
		o.miss(&appsv1.ReplicaSet{ObjectMeta: metaOf("shop/gone")}, "orphan")
		o.miss(o.replicaSet("shop/none", 0, 0), "scaled-down")
		o.after(time.Minute, "", "no ReplicaSet or DaemonSet would make another")
	})
	inOutage(t, "not meant to be injected", func(o *outage) {
		o.addNamespace("off", "inject=false")
		o.addNamespace("kube-system")
		set := o.replicaSet("shop/web", 2, 0)
		o.miss(set, "opted-out", annotated("inject=false"))
		o.miss(o.replicaSet("off/web", 1, 0), "namespace-off")
		o.miss(o.replicaSet("kube-system/dns", 1, 0), "excluded")
		o.after(time.Minute, "")
		policytest.ExpectSame(o, "pods read", o.podReads, 0)
		o.miss(set, "windows", func(pod *corev1.Pod) { pod.Spec.OS = &corev1.PodOS{Name: corev1.Windows} })
		o.miss(o.replicaSet("off/api", 1, 0), "opted-in", annotated("inject=true"))
		o.after(time.Minute, "opted-in")
	})
	inOutage(t, "from before the install", func(o *outage) {
		o.stop()
		o.miss(o.replicaSet("shop/web", 1, 0), "web-1")
		time.Sleep(time.Minute)
		registration := &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: install.Registration}}
		o.must(o.api.Delete(o.Context(), registration))
		o.create(registration)
		o.startController()
		o.after(time.Minute, "")
	})
	inOutage(t, "from audit mode", func(o *outage) {
		o.settings.Audit = true
		o.startController()
		o.miss(o.replicaSet("shop/web", 1, 0), "web-1")
		o.after(time.Minute, "")
		o.settings.Audit = false
		o.startController()
		o.after(time.Minute, "")
	})
	inOutage(t, "from before its namespace opted in", func(o *outage) {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "late", Annotations: policytest.Prefixed("inject=false")}}
		o.create(namespace)
		o.miss(o.replicaSet("late/web", 1, 0), "web-1")
		time.Sleep(time.Minute)
		namespace.Annotations = nil
		o.must(o.api.Update(o.Context(), namespace))
		o.deliverTo("late")
		o.after(time.Minute, "")
		o.startController()
		o.after(time.Minute, "")
	})
	inOutage(t, "its workload is restarted instead", func(o *outage) {
		o.settings.Restart = policy.RestartMissed
		o.startController()
		deployment, set := &appsv1.Deployment{ObjectMeta: metaOf("shop/app")}, o.replicaSet("shop/web", 1, 0)
		o.create(deployment)
		set.OwnerReferences = ownedBy(deployment, "", &corev1.Pod{}).OwnerReferences
		o.must(o.api.Update(o.Context(), set))
		o.miss(set, "web-1")
		o.miss(o.replicaSet("shop/bare", 1, 0), "bare-1")
		o.after(time.Minute, "bare-1")
	})
	inOutage(t, "late although the agent was there", func(o *outage) {
		set := o.replicaSet("shop/web", 2, 0)
		o.startLate(set, "slow", "a", false)
		o.report("a", metav1.ConditionTrue, v1alpha1.NodeContainer{ID: "slow", Reason: "MergedLate"}, v1alpha1.NodeContainer{ID: "other", AgentAway: true})
		o.after(time.Minute, "")
	})
}

func TestEvictionsNeverLoop(t *testing.T) {
	inOutage(t, "the replacement is missed too, and the controller restarts", func(o *outage) {
		set := o.replicaSet("shop/web", 10, 0)
		o.miss(set, "first")
		o.after(lookDelay, "first")
		o.miss(set, "second")
		o.after(time.Minute, "", "it may be a replacement")
		o.startController()
		o.after(historyLength, "")
		o.miss(set, "next-outage")
		o.after(time.Minute, "next-outage")
	})
	inOutage(t, "each replacement is missed on another new node", func(o *outage) {
		set := o.replicaSet("shop/web", 1, 0)
		o.startLate(set, "first", "a", true)
		o.after(time.Minute, "first", "since it started while its node's agent was away")
		o.startLate(set, "second", "b", true)
		o.after(time.Minute, "", "it may be a replacement")
	})
	inOutage(t, "a DaemonSet's pod is evicted once on each new node", func(o *outage) {
		set := &appsv1.DaemonSet{ObjectMeta: metaOf("shop/logs"), Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 2}}
		o.create(set)
		for _, node := range []string{"a", "b", "c"} {
			o.startLate(set, "first-"+node, node, true)
			o.after(time.Minute, "first-"+node)
			o.startLate(set, "second-"+node, node, true)
			o.after(time.Minute, "")
		}
	})
}

func TestEvictionsKeepAPaceThatNamespacesShare(t *testing.T) {
	inOutage(t, "one with many pods and one with a single pod", func(o *outage) {
		o.addNamespace("small")
		set := o.replicaSet("shop/web", 100, 0)
		for i := range 100 {
			o.miss(set, fmt.Sprint("web-", i))
		}
		o.miss(o.replicaSet("small/api", 1, 0), "api-1")
		o.after(lookDelay+2*evictionPause+time.Millisecond, "api-1 web-0 web-1")
		time.Sleep(2 * time.Minute)
		o.locked(func() { policytest.ExpectSame(o, "the rest", len(o.evicted), 98) })
	})
}
