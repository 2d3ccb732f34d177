package bench

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/test/internal/controlplane"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

// BenchmarkIdle counts the list calls of a controller with automatic restarts, among 10,000 namespaces that have a pod each.
// It counts from the controller's start to the end of its first scan, which is the same as those of every five minutes.
// One missed pod shows that the scan has run, since nothing else would have its workload restarted.
func BenchmarkIdle(b *testing.B) {
	const count = 10_000
	for b.Loop() {
		c := start(b, controlplane.ProjectionFlags...)
		kubetest.Must(b, c.Create(b.Context(), namespace(teamName(0))))
		c.install(byProjection, controlplane.ServesProjections, "--set=restart.enabled=true")
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}}}
		pod.Namespace, pod.Name = teamName(0), "web"
		template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}}, Spec: *pod.Spec.DeepCopy()}
		set := &appsv1.StatefulSet{
			ObjectMeta: pod.ObjectMeta, Spec: appsv1.StatefulSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
		}
		kubetest.Must(b, c.Create(b.Context(), set))
		kubetest.Must(b, c.Create(b.Context(), pod))

		controller := c.Roles["controller"]
		kubetest.Must(b, controller.Stop())
		c.fillWithNamespaces(count, pod)
		missed := &corev1.Pod{ObjectMeta: *pod.ObjectMeta.DeepCopy(), Spec: template.Spec}
		missed.Name, missed.UID, missed.Annotations = "web-0", uuid.NewUUID(), nil
		missed.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}
		c.putMany(1, func(int) (string, []byte, error) { return c.encode("Pod", missed) })
		kubetest.Eventually(b, func() error {
			return c.Get(b.Context(), client.ObjectKeyFromObject(missed), &corev1.Pod{}, &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: "0"}})
		})

		before := c.listCalls()
		kubetest.Must(b, controller.Start())
		kubetest.Eventually(b, func() error {
			kubetest.Must(b, c.Get(b.Context(), client.ObjectKeyFromObject(set), set))
			return kubetest.Contains(fmt.Sprint(set.Spec.Template.Annotations), "restartedAt")
		})
		c.awaitIdle(controller.PID())
		lists := c.listCalls() - before
		b.ReportMetric(lists, "lists")
		if lists == 0 || lists > count/20 {
			b.Errorf("%.0f list calls for %d namespaces", lists, count)
		}
	}
}

// fillWithNamespaces writes namespaces straight to etcd, each with a copy of the pod.
func (c cluster) fillWithNamespaces(count int, pod *corev1.Pod) {
	c.putMany(count, func(i int) (string, []byte, error) {
		team := namespace(fmt.Sprint("idle-", i))
		team.UID = uuid.NewUUID()
		return c.encode("Namespace", team)
	})
	c.putMany(count, func(i int) (string, []byte, error) {
		twin := pod.DeepCopy()
		twin.UID, twin.Namespace, twin.ManagedFields = uuid.NewUUID(), fmt.Sprint("idle-", i), nil
		return c.encode("Pod", twin)
	})
}

// encode gives the key and the bytes under which the API server would store an object of a core kind.
func (c cluster) encode(kind string, object client.Object) (string, []byte, error) {
	object.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
	object.SetResourceVersion("")
	stored, err := runtime.Encode(protobuf.NewSerializer(c.Scheme(), c.Scheme()), object)
	return strings.ToLower(kind) + "s/" + strings.TrimPrefix(client.ObjectKeyFromObject(object).String(), "/"), stored, err
}

// listCalls is how many list calls the API server has answered, of any kind and for any client.
func (c cluster) listCalls() (total float64) {
	for line := range strings.Lines(c.Kubectl(c.b, "get", "--raw", "/metrics")) {
		if strings.HasPrefix(line, "apiserver_request_total{") && strings.Contains(line, `verb="LIST"`) {
			_, value, _ := strings.Cut(line, "} ")
			calls, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
			kubetest.Must(c.b, err)
			total += calls
		}
	}
	return total
}
