package bench

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

const (
	nodes    = 5000
	requests = 500
)

// BenchmarkLargeCluster starts each role in a cluster that is large already, which is when it takes the most memory.
func BenchmarkLargeCluster(b *testing.B) {
	pods := podCount(b)
	for b.Loop() {
		c := startWithTeams(b)
		c.createMany(nodes, func(i int) client.Object { return cloudNode(i) })
		c.install()
		c.fillWithPods(pods)

		c.install("--set=approver.signerNames={" + certificatesv1.KubeletServingSignerName + "}")
		c.timeStart()
		c.logMemory("after a start", "webhook", "controller")
		c.timeRequests()
		c.logMemory("after the requests", "webhook", "approver")
	}
}

func podCount(b *testing.B) int {
	pods, err := strconv.Atoi(cmp.Or(os.Getenv("BENCH_PODS"), "10000"))
	kubetest.Must(b, err)
	return pods
}

// timeStart starts the controller again, on an API server that has nothing else to do.
func (c cluster) timeStart() {
	controller := c.Roles["controller"]
	c.awaitIdle(controller.PID())
	kubetest.Must(c.b, controller.Stop())
	started := time.Now()
	kubetest.Must(c.b, controller.Start())
	c.peaks["controller"] = process.WatchPeaks(controller.PID())
	kubetest.Must(c.b, controller.AwaitReady())
	c.b.ReportMetric(time.Since(started).Seconds(), "s/ready")
	c.awaitIdle(controller.PID())
	c.b.ReportMetric(time.Since(started).Seconds(), "s/idle")
}

func nodeName(i int) string    { return fmt.Sprintf("pool%d-31415926-vmss%06d", i%20, i) }
func nodeAddress(i int) string { return fmt.Sprintf("10.224.%d.%d", i/250, i%250+1) }

// cloudNode has as many labels, images and conditions as a cloud's nodes do. Half of the 20 pools are tainted.
func cloudNode(i int) *corev1.Node {
	name, pool := nodeName(i), fmt.Sprint("pool", i%20)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
		corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		corev1.LabelTopologyRegion: "north", corev1.LabelTopologyZone: fmt.Sprint("north-", i%3), "example.com/pool": pool,
	}}}
	for label := range 14 {
		node.Labels[fmt.Sprint("cloud.example.com/property-", label)] = "a-value-of-" + pool
	}
	if i%2 == 0 {
		node.Spec.Taints = []corev1.Taint{{Key: "dedicated", Value: pool, Effect: corev1.TaintEffectNoSchedule}}
	}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeAddress(i)}, {Type: corev1.NodeHostName, Address: name}}
	for _, kind := range []corev1.NodeConditionType{corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: kind, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()})
	}
	for image := range 30 {
		repository := fmt.Sprint("registry.example/platform/image-", image)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{repository + ":1.0.0", fmt.Sprintf("%s@sha256:%x", repository, sha256.Sum256([]byte(repository)))},
		})
	}
	return node
}

// timeRequests counts from before the first request is sent until the last is approved.
func (c cluster) timeRequests() {
	b := c.b
	c.ApplyYAML(b, csrtest.Access)
	var submissions []func() error
	for i := range requests {
		request := testcsr.Serving(nodeName(i), nodeName(i), nodeAddress(i))
		csr, kubelet := request.Object(), csrtest.As(b, c.API, request.User, request.Groups...)
		submissions = append(submissions, func() error { return kubelet.Create(b.Context(), csr) })
	}
	started := time.Now()
	var group errgroup.Group
	for _, submit := range submissions {
		group.Go(submit)
	}
	kubetest.Must(b, group.Wait())
	kubetest.Eventually(b, func() error {
		var list certificatesv1.CertificateSigningRequestList
		kubetest.Must(b, c.List(b.Context(), &list))
		if waiting := slices.DeleteFunc(list.Items, func(csr csrtest.CSR) bool { return kube.HasCondition(&csr, certificatesv1.CertificateApproved) }); len(waiting) > 0 {
			time.Sleep(400 * time.Millisecond)
			return fmt.Errorf("%d are not approved, such as %s: %v", len(waiting), waiting[0].Name, waiting[0].Status.Conditions)
		}
		return nil
	})
	b.ReportMetric(time.Since(started).Seconds(), "s/requests")
}
