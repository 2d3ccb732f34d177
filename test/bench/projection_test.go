package bench

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/controlplane"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

const byProjection = "--set=injection.delivery=clusterTrustBundle"

// BenchmarkProjection changes a bundle that is delivered by ClusterTrustBundle. The pod has no kubelet,
// so the time runs until the bundle is Delivered and the pod's kubelet has been prompted.
func BenchmarkProjection(b *testing.B) {
	for b.Loop() {
		c, made := start(b, controlplane.ProjectionFlags...), 0
		c.install(byProjection, controlplane.ServesProjections)
		for _, count := range []int{1000, 10_000} {
			c.createMany(count-made, func(i int) client.Object { return namespace(fmt.Sprint("team-", made+i)) })
			made = count
			c.timeProjectedChanges(count)
		}
	}
}

func (c cluster) timeProjectedChanges(namespaces int) {
	const changes = 5
	pod := samplePod(c.b)
	pod.Namespace, pod.Name, pod.GenerateName = "team-0", "", "sample-"
	kubetest.Must(c.b, c.Create(c.b.Context(), pod))
	if projection.PartsIn(&pod.Spec) == nil {
		c.b.Fatalf("the pod has no projection: %v", pod.Spec.Volumes)
	}
	var times []time.Duration
	before := c.etcdWritten()
	for range changes {
		c.awaitIdle(c.Roles["controller"].PID())
		prompted, started := pod.Annotations[v1alpha1.AnnotationRevision], time.Now()
		c.changeBundle()
		kubetest.Eventually(c.b, func() error {
			kubetest.Must(c.b, c.Get(c.b.Context(), client.ObjectKeyFromObject(pod), pod))
			if !c.delivered() || pod.Annotations[v1alpha1.AnnotationRevision] == prompted {
				return fmt.Errorf("not there after %s", time.Since(started))
			}
			return nil
		})
		times = append(times, time.Since(started))
	}
	c.b.ReportMetric(percentile(times, 50)/1000, fmt.Sprint("s/change-", namespaces))
	c.b.ReportMetric((c.etcdWritten()-before)/changes/1e6, fmt.Sprint("etcd-MB/change-", namespaces))
	c.b.Logf("with %d namespaces the changes took %v", namespaces, times)
	c.logMemory(fmt.Sprint("with ", namespaces, " namespaces"), "controller")
}

// etcdWritten is the size of all that etcd has been given to store. Its database grows in steps too large to show so little.
func (c cluster) etcdWritten() (bytes float64) {
	response, err := http.Get(c.EtcdURL() + "/metrics")
	kubetest.Must(c.b, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	kubetest.Must(c.b, err)
	_, value, _ := strings.Cut(string(metrics), "\netcd_debugging_mvcc_total_put_size_in_bytes ")
	_, err = fmt.Sscan(value, &bytes)
	kubetest.Must(c.b, err)
	return bytes
}

// BenchmarkProjectedCreation is the creation of BenchmarkAdmission, with the other delivery.
func BenchmarkProjectedCreation(b *testing.B) {
	c := startWithRivals(b, "policy-env.yaml", byProjection, controlplane.ServesProjections)
	pod := samplePod(b)
	kubetest.Eventually(b, func() error {
		byUs, _ := c.dryRun(pod, ours)
		if byPolicy, _ := c.dryRun(pod, apiPolicy); projection.PartsIn(&byUs.Spec) == nil || !kubetest.Injected(&byPolicy.Spec) {
			return errors.New("trustloom must give a projection, and the policy its ConfigMap")
		}
		return nil
	})
	c.startRivalWebhooks(pod)
	for b.Loop() {
		c.compareCreation(pod)
	}
}
