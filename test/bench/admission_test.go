package bench

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/test/internal/controlplane"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// Each rival admits the pods of one namespace.
const (
	nobody    = "nobody"
	empty     = "empty"
	fixed     = "fixed"
	apiPolicy = "policy"
	ours      = "ours"
)

// rivalRegistration takes the rival's name, its URL and its CA.
const rivalRegistration = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: %[1]s.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: %[2]q, caBundle: %[3]q}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
`

// server is a webhook's process.
type server struct {
	url string
	pid int
}

// startWithRivals takes the file of a policy that does what trustloom does under helmArgs.
func startWithRivals(b *testing.B, policyFile string, helmArgs ...string) cluster {
	c := start(b, append(controlplane.ProjectionFlags, "feature-gates=MutatingAdmissionPolicy=true", "runtime-config=admissionregistration.k8s.io/v1beta1=true")...)
	c.install(append(helmArgs, fmt.Sprintf("--set=injection.excludeNamespaces={%s,%s,%s,%s,kube-system,openshift-*}", nobody, empty, fixed, apiPolicy))...)
	for _, name := range []string{nobody, empty, fixed, apiPolicy, ours} {
		kubetest.Must(b, c.Create(b.Context(), namespace(name)))
	}
	c.Kubectl(b, "apply", "-f", filepath.Join("testdata", policyFile))
	return c
}

// BenchmarkAdmission takes trustloom and its rivals in turns, so that a busy machine slows all alike.
func BenchmarkAdmission(b *testing.B) {
	b.Run("default", func(b *testing.B) { compareWithRivals(b, startWithRivals(b, "policy.yaml", kubetest.DefaultTargets)) })
	b.Run("env", func(b *testing.B) { compareWithRivals(b, startWithRivals(b, "policy-env.yaml")) })
}

func compareWithRivals(b *testing.B, c cluster) {
	pod := samplePod(b)
	kubetest.Eventually(b, func() error {
		byUs, _ := c.dryRun(pod, ours)
		byPolicy, _ := c.dryRun(pod, apiPolicy)
		if difference := cmp.Diff(byUs.Spec, byPolicy.Spec); difference != "" || !kubetest.Injected(&byUs.Spec) {
			return fmt.Errorf("trustloom and the policy must both inject, and alike: %s", difference)
		}
		return nil
	})
	yardstick := c.startRivalWebhooks(pod)
	for b.Loop() {
		c.compareCPU(pod, c.trustloomWebhook(), yardstick)
		c.compareCreation(pod)
	}
}

func (c cluster) trustloomWebhook() server {
	return server{fmt.Sprintf("https://127.0.0.1:%d/mutate/pods", c.WebhookPort), c.Roles["webhook"].PID()}
}

// startRivalWebhooks returns the empty one. The fixed one repeats the patch that trustloom gives this pod.
func (c cluster) startRivalWebhooks(pod *corev1.Pod) server {
	b, ca, folder := c.b, testca.New("empty webhook"), c.b.TempDir()
	var answered admissionv1.AdmissionReview
	answer, err := c.trustloomWebhook().answer(c.review(pod))
	kubetest.Must(b, errors.Join(err, json.Unmarshal(answer, &answered)))
	pair, binary := ca.Server("127.0.0.1"), filepath.Join(folder, "allow")
	kubetest.Must(b, os.WriteFile(filepath.Join(folder, "tls.crt"), pair.CertPEM, 0o600))
	kubetest.Must(b, os.WriteFile(filepath.Join(folder, "tls.key"), pair.KeyPEM, 0o600))
	kubetest.Must(b, process.Run("", "go", "build", "-o", binary, "./allow").Err)
	port, err := controlplane.FreePort()
	kubetest.Must(b, err)
	running, err := process.Start(filepath.Join(folder, "log"), binary, "-certs", folder, "-port", fmt.Sprint(port),
		"-patch", base64.StdEncoding.EncodeToString(answered.Response.Patch))
	kubetest.Must(b, err)
	b.Cleanup(running.Kill)
	started := server{fmt.Sprintf("https://127.0.0.1:%d/allow", port), running.PID()}
	kubetest.Eventually(b, func() error { return started.post([]byte("{}"), "") })
	for rival, url := range map[string]string{empty: started.url, fixed: fmt.Sprintf("https://127.0.0.1:%d/patch", port)} {
		c.ApplyYAML(b, fmt.Sprintf(rivalRegistration, rival, url, base64.StdEncoding.EncodeToString(ca.CertPEM)))
	}
	kubetest.Eventually(b, func() error {
		if stored, _ := c.dryRun(pod, fixed); !hasCAs(stored) {
			return errors.New("the fixed webhook is not called yet")
		}
		return nil
	})
	return started
}

func hasCAs(pod *corev1.Pod) bool {
	return kubetest.Injected(&pod.Spec) || projection.PartsIn(&pod.Spec) != nil
}

func (c cluster) compareCreation(pod *corev1.Pod) {
	times := map[string][]time.Duration{}
	order := []string{nobody, empty, fixed, apiPolicy, ours}
	// A request also pays for what the one before it has left to do, so no rival may always follow the same other.
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		for _, i := range random.Perm(len(order)) {
			rival := order[i]
			stored, took := c.dryRun(pod, rival)
			if hasCAs(stored) == (rival == nobody || rival == empty) {
				c.b.Fatalf("a pod in namespace %s has the volumes %v", rival, stored.Spec.Volumes)
			}
			times[rival] = append(times[rival], took)
		}
	}
	median := func(rival string) float64 { return percentile(times[rival], 50) }
	c.b.Logf("median pod creation: no webhook %.2f ms, empty webhook %.2f ms, fixed patch %.2f ms, policy %.2f ms, trustloom %.2f ms",
		median(nobody), median(empty), median(fixed), median(apiPolicy), median(ours))
	c.b.ReportMetric(median(ours)/median(apiPolicy), "creation/policy")
	c.b.ReportMetric(median(fixed)/median(apiPolicy), "fixed-patch/policy")
}

func (c cluster) compareCPU(pod *corev1.Pod, trustloom, yardstick server) {
	const rounds = 20
	small, large := c.review(pod), c.review(enlarged(pod, 10))
	turns := []struct {
		server
		body    []byte
		answer  string
		reviews int
		spent   time.Duration
	}{
		{server: yardstick, body: small, answer: `"allowed":true`, reviews: 500},
		{server: trustloom, body: small, answer: `"patch":"`, reviews: 500},
		{server: trustloom, body: large, answer: `"patch":"`, reviews: 100},
	}
	for range rounds {
		for i := range turns {
			turn := &turns[i]
			before := c.usage(turn.pid).CPU
			for range turn.reviews {
				kubetest.Must(c.b, turn.post(turn.body, turn.answer))
			}
			turn.spent += c.usage(turn.pid).CPU - before
		}
	}
	each := func(i int) float64 { return turns[i].spent.Seconds() * 1000 / float64(rounds*turns[i].reviews) }
	c.b.Logf("CPU per review of %d bytes: empty webhook %.3f ms, trustloom %.3f ms; of %d bytes: trustloom %.3f ms",
		len(small), each(0), each(1), len(large), each(2))
	c.b.ReportMetric(each(1)/each(0), "cpu/empty")
	c.b.ReportMetric(each(2)/each(1), "cpu-tenfold/cpu")
}

// review returns what the API server would send for a pod: with its defaults and managed fields.
func (c cluster) review(pod *corev1.Pod) []byte {
	pod, _ = c.dryRun(pod, nobody)
	pod.Namespace, pod.TypeMeta = ours, metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	kind, resource := metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, metav1.GroupVersionResource{Version: "v1", Resource: "pods"}
	body, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: pod.UID, Kind: kind, RequestKind: &kind, Resource: resource, RequestResource: &resource,
			Namespace: ours, Operation: admissionv1.Create, DryRun: new(false), Object: runtime.RawExtension{Object: pod},
			UserInfo: authenticationv1.UserInfo{Username: "system:serviceaccount:kube-system:replicaset-controller", Groups: []string{"system:authenticated"}},
		},
	})
	kubetest.Must(c.b, err)
	return body
}

// enlarged has each container of a pod so many times.
func enlarged(pod *corev1.Pod, times int) *corev1.Pod {
	pod = pod.DeepCopy()
	for _, containers := range []*[]corev1.Container{&pod.Spec.InitContainers, &pod.Spec.Containers} {
		for _, container := range *containers {
			for i := 1; i < times; i++ {
				twin := container
				twin.Name = fmt.Sprint(container.Name, i)
				*containers = append(*containers, twin)
			}
		}
	}
	return pod
}

// caller keeps its connection, and speaks HTTP/1.1 as API servers do. Both servers are this benchmark's own.
var caller = http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

func (s server) answer(body []byte) ([]byte, error) {
	response, err := caller.Post(s.url, "application/json", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

func (s server) post(body []byte, wanted string) error {
	answer, err := s.answer(body)
	if err != nil {
		return err
	}
	return kubetest.Contains(string(answer), wanted)
}
