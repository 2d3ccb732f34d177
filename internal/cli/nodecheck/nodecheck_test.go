package nodecheck

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/trustloom/trustloom/internal/testkit/policytest"
)

// kubelets holds what becomes of the probe on the node of each name.
var kubelets = map[string]corev1.PodStatus{
	"able": {Phase: corev1.PodSucceeded},
	"full": {Phase: corev1.PodFailed, Reason: "OutOfpods"},
	"unable": {Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{
		{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: "no NRI\n"}}},
	}},
}

// node is Ready if it has a kubelet. more is a taint's key, or a label as KEY=VALUE.
func node(name, runtime string, more ...string) client.Object {
	made := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}
	made.Status.NodeInfo.ContainerRuntimeVersion = runtime
	if _, ready := kubelets[name]; ready {
		made.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	for _, text := range more {
		if key, value, isLabel := strings.Cut(text, "="); isLabel {
			made.Labels[key] = value
		} else {
			made.Spec.Taints = append(made.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
		}
	}
	return made
}

func installed(targets string) client.Object {
	webhook := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "trustloom", Name: "trustloom-webhook"}}
	webhook.Spec.Template.Spec.Containers = []corev1.Container{{Args: []string{"--injection-targets=" + targets}}}
	return webhook
}

func podOn(node string, annotations ...string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "app", Annotations: policytest.Prefixed(annotations...)},
		Spec:       corev1.PodSpec{NodeName: node},
	}
}

func TestWhatStopsAnInstall(t *testing.T) {
	const old, current, fargate = "containerd://1.7.27", "containerd://2.1.4-k3s1", "eks.amazonaws.com/compute-type=fargate"
	const noNRI = "unable cannot merge: no NRI (" + old + ")"
	pinned := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Annotations: policytest.Prefixed("targets=env")}}
	sandbox, sandboxed := &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: "safe"}, Handler: "runsc"}, podOn("able", "injected=env")
	sandboxed.Spec.RuntimeClassName = &sandbox.Name
	type objects = []client.Object
	for name, test := range map[string]struct {
		cluster objects
		refusal error
		want    string
	}{
		"an old runtime with NRI on":  {cluster: objects{node("able", old)}},
		"a new runtime with NRI off":  {cluster: objects{node("unable", current)}, want: "unable cannot merge"},
		"one of two":                  {cluster: objects{node("able", old), node("unable", old)}, want: noNRI},
		"a cordoned node":             {cluster: objects{node("unable", old, "node.kubernetes.io/unschedulable")}, want: noNRI},
		"nodes for other pods":        {cluster: objects{node("unable", old, "gpu"), node("a", old, fargate), node("b", old, "kubernetes.io/os=windows")}},
		"new nodes that run no probe": {cluster: objects{node("full", current), node("down", "cri-o://1.30.0")}},
		"old nodes that run no probe": {cluster: objects{node("full", old), node("down", old)}, want: "down, full cannot merge: no pod could be tried"},
		"the pod is refused":          {refusal: errors.New("no hostPath"), want: "the agent's pod would be refused: no hostPath"},

		"the cluster has image already":    {cluster: objects{installed("image"), node("unable", old)}},
		"it would lose env":                {cluster: objects{installed("env,image"), node("unable", old)}, want: noNRI},
		"a tainted node's pod would":       {cluster: objects{installed("env"), node("unable", old, "gpu"), podOn("unable", "injected=env")}, want: noNRI},
		"a virtual node's pod would":       {cluster: objects{installed("env"), node("a", current, fargate), podOn("a", "injected=env")}, want: "a virtual node"},
		"a sandboxed pod would":            {cluster: objects{installed("env"), node("able", current), sandbox, sandboxed}, want: "in these namespaces: shop"},
		"that pod has no CAs":              {cluster: objects{installed("env"), node("a", current, fargate), podOn("a")}},
		"that pod asks for env":            {cluster: objects{installed("env"), node("a", current, fargate), podOn("a", "injected=env", "targets=env")}},
		"that pod's namespace asks for it": {cluster: objects{installed("env"), node("a", current, fargate), podOn("a", "injected=env"), pinned}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := fake.NewClientBuilder().WithObjects(test.cluster...).WithInterceptorFuncs(interceptor.Funcs{
				Create: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
					pod := object.(*corev1.Pod)
					pod.Status = kubelets[pod.Spec.NodeName]
					return errors.Join(test.refusal, c.Create(ctx, pod, options...))
				},
			}).Build()
			obstacles, err := Run(t.Context(), c, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "trustloom", GenerateName: "probe-"}})
			if got := strings.Join(obstacles, "\n"); err != nil || !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
				t.Errorf("got %q and error %v, want %q", got, err, test.want)
			}
			var left corev1.PodList
			if err := c.List(t.Context(), &left, client.InNamespace("trustloom")); err != nil || len(left.Items) > 0 {
				t.Errorf("%d probes are left, and the error is %v", len(left.Items), err)
			}
		})
	}
}

func TestNodesWhoseTurnComesLateAreJudgedByTheirRuntime(t *testing.T) {
	slowPulls := fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		Create: func(ctx context.Context, _ client.WithWatch, object client.Object, _ ...client.CreateOption) error {
			time.Sleep(50 * time.Second)
			object.(*corev1.Pod).Status = kubelets["able"]
			return ctx.Err()
		},
	}).Build()
	all := slices.Repeat([]*corev1.Node{node("able", "containerd://2.1.4").(*corev1.Node)}, 4*nodesAtOnce)
	all = append(all, node("unable", "containerd://1.7.27").(*corev1.Node))
	synctest.Test(t, func(t *testing.T) {
		unable := probeAll(t.Context(), slowPulls, &corev1.Pod{}, all)
		if len(unable) != 1 {
			t.Errorf("there are %d causes, and should be one", len(unable))
		}
		for cause, names := range unable {
			if !strings.Contains(cause, "does not have NRI by default") || !slices.Equal(names, []string{"unable"}) {
				t.Errorf("%s: %s", firstFew(names), cause)
			}
		}
	})
}
