package node

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// HelmArgs returns the arguments for helm install or upgrade of the chart with this checkout's image.
// The target is env unless args name another.
func HelmArgs(verb string, args ...string) []string {
	return HelmArgsFor(process.InRepo("charts", "trustloom"), verb, args...)
}

// HelmArgsFor is HelmArgs for the chart in another folder.
func HelmArgsFor(chart, verb string, args ...string) []string {
	return PlainHelmArgs(chart, verb, kubetest.WithEnvTarget(args...)...)
}

// PlainHelmArgs is HelmArgsFor with the chart's own default target.
func PlainHelmArgs(chart, verb string, args ...string) []string {
	return append([]string{
		verb, kubetest.Release, chart, "--namespace", kubetest.Release, "--create-namespace",
		"--set", "image.repository=e2e.test/trustloom,image.tag=e2e", "--wait", "--timeout", kubetest.Patience.String(),
	}, args...)
}

// Helm runs helm install or upgrade with --wait, which must succeed, and returns what it printed.
func (c *Cluster) Helm(t testing.TB, verb string, args ...string) string {
	t.Helper()
	result := c.Try("", "helm", HelmArgs(verb, args...)...)
	kubetest.Must(t, result.Err)
	return result.Stdout
}

// Uninstall runs helm uninstall, and waits for the release's pods to go.
func (c *Cluster) Uninstall(t testing.TB) {
	t.Helper()
	kubetest.Must(t, c.Try("", "helm", "uninstall", kubetest.Release, "--namespace", kubetest.Release, "--wait", "--ignore-not-found").Err)
	c.AwaitNoPods(t, kubetest.Release)
}

// AwaitNoPods waits until a namespace has no pods, or none that the options select.
func (c *Cluster) AwaitNoPods(t testing.TB, namespace string, options ...client.ListOption) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		var pods corev1.PodList
		if err := c.List(t.Context(), &pods, append(options, client.InNamespace(namespace))...); err != nil || len(pods.Items) == 0 {
			return err
		}
		return fmt.Errorf("pod %s is still there", pods.Items[0].Name)
	})
}

// NewPod returns a pod of ProbeImage that idles. It is not created yet.
func NewPod(namespace string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "probe-"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: ProbeImage}}},
	}
}

// StartPod creates a pod and waits until it runs.
func (c *Cluster) StartPod(t testing.TB, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	kubetest.Must(t, c.Create(t.Context(), pod))
	c.AwaitRunning(t, pod)
	return pod
}

// AwaitRunning waits until a pod runs, and refreshes it.
func (c *Cluster) AwaitRunning(t testing.TB, pod *corev1.Pod) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		if err := c.Get(t.Context(), client.ObjectKeyFromObject(pod), pod); err != nil || pod.Status.Phase == corev1.PodRunning {
			return err
		}
		return fmt.Errorf("pod %s is %s: %+v", pod.Name, pod.Status.Phase, pod.Status.ContainerStatuses)
	})
}

// PodOf waits until one pod has the label app=name, and it runs.
func (c *Cluster) PodOf(t testing.TB, namespace, name string) *corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	kubetest.Eventually(t, func() error {
		kubetest.Must(t, c.List(t.Context(), &pods, client.InNamespace(namespace), client.MatchingLabels{"app": name}))
		if len(pods.Items) != 1 || pods.Items[0].Status.Phase != corev1.PodRunning {
			return fmt.Errorf("%s has %d pods, and should have one that runs", name, len(pods.Items))
		}
		return nil
	})
	return &pods.Items[0]
}

// Exec runs a command in a pod's first container.
func (c *Cluster) Exec(pod *corev1.Pod, stdin string, command ...string) process.Result {
	args := []string{"exec", "--namespace", pod.Namespace, pod.Name, "--container", pod.Spec.Containers[0].Name, fmt.Sprint("--stdin=", stdin != ""), "--"}
	return c.Try(stdin, "kubectl", append(args, command...)...)
}

// ServeHTTPS answers "hello" on the node, with a certificate from ca, until the test ends. It returns the URL.
func ServeHTTPS(t testing.TB, ca *testca.CA) string {
	t.Helper()
	return ServeHandler(t, ca, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
}

// ServeHandler is ServeHTTPS with other answers.
func ServeHandler(t testing.TB, ca *testca.CA, handler http.Handler) string {
	t.Helper()
	return ServeChain(t, ca.Server(Address).TLS(), handler)
}

// ServeChain is ServeHandler with any certificates.
func ServeChain(t testing.TB, chain tls.Certificate, handler http.Handler) string {
	t.Helper()
	listener, err := net.Listen("tcp", Address+":0")
	kubetest.Must(t, err)
	server := &httptest.Server{
		Listener: listener,
		Config:   &http.Server{Handler: handler},
		TLS:      &tls.Config{Certificates: []tls.Certificate{chain}},
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}
