package cleanup

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// runPods plays the kubelets: a pod ends at once, and fails on the node named read-only.
func runPods(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
	pod := object.(*corev1.Pod)
	pod.Status.Phase = corev1.PodSucceeded
	if pod.Spec.NodeName == "read-only" {
		ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: "/etc/ssl is read-only\n"}}
		pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{{State: ended}}}
	}
	return c.Create(ctx, pod, options...)
}

func TestOnlyACleanNodeLosesItsNodeTrust(t *testing.T) {
	objects := []client.Object{&corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{Namespace: "trustloom", Name: "cleaner", Labels: component("node-cleanup")},
		Template:   corev1.PodTemplateSpec{Spec: corev1.PodSpec{OS: &corev1.PodOS{Name: corev1.Linux}}},
	}}
	for _, name := range []string{"fine", "gone", "read-only", "silent", "windows"} {
		report := &v1alpha1.NodeTrust{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1alpha1.NodeTrustStatus{OperatingSystem: "linux"}}
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		switch name {
		case "gone":
			node.Name = "never had an agent"
		case "silent":
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
		case "windows":
			report.Status.OperatingSystem = name
		}
		objects = append(objects, report, node)
	}
	var out strings.Builder
	cl := &cleaner{out: &out, client: fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithObjects(objects...).
		WithIndex(&corev1.Pod{}, "spec.nodeName", func(pod client.Object) []string { return []string{pod.(*corev1.Pod).Spec.NodeName} }).
		WithInterceptorFuncs(interceptor.Funcs{Create: runPods}).Build()}
	if err := cl.cleanNodes(t.Context()); err != nil {
		t.Fatal(err)
	}

	const stays = ": its node may still have trustloom's files: "
	for _, line := range []string{
		"cleaned Node fine\nremoved NodeTrust fine\n",
		"nothing was run there\nremoved NodeTrust gone\n",
		"kept NodeTrust read-only" + stays + "its cleanup pod failed: /etc/ssl is read-only\n",
		"kept NodeTrust silent" + stays + "its kubelet does not answer\n",
		"kept NodeTrust windows" + stays + "the chart's PodTemplate",
		"kept PodTemplate trustloom/cleaner",
	} {
		if !strings.Contains(out.String(), line) {
			t.Errorf("%q is missing from:\n%s", line, &out)
		}
	}
	var reports v1alpha1.NodeTrustList
	var pods corev1.PodList
	if cl.client.List(t.Context(), &reports) != nil || cl.client.List(t.Context(), &pods) != nil || len(reports.Items) != 3 || len(pods.Items) > 0 {
		t.Errorf("%d NodeTrusts and %d pods are left", len(reports.Items), len(pods.Items))
	}
}
