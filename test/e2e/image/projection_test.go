//go:build e2e

package image

import (
	"errors"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

func testProjection(t *testing.T) {
	if node.ProjectionFlags() == nil {
		t.Skip("this kubelet cannot project ClusterTrustBundles")
	}
	namespace, setCAs := newTeam(t)
	cluster.Helm(t, "upgrade", "--reuse-values", "--set=injection.delivery=clusterTrustBundle")
	cluster.ReadyAgent(t)
	kubetest.Eventually(t, func() error {
		// The earlier replica still serves for a moment.
		if cluster.Kubectl(t, "get", "pods", "-n", kubetest.Release, "-o=jsonpath={.items[*].metadata.deletionTimestamp}") != "" {
			return errors.New("a replica is still ending")
		}
		trial := podOf(namespace, "plain")
		if err := cluster.Create(t.Context(), trial, client.DryRunAll); err != nil || projection.PartsIn(&trial.Spec) != nil {
			return err
		}
		return errors.New("pods get no projection")
	})
	pod := start(t, podOf(namespace, "plain"))
	if projection.PartsIn(&pod.Spec) == nil {
		t.Fatalf("the pod has the volumes %v", pod.Spec.Volumes)
	}
	awaitFile(t, pod, "plain", systemBundle, pemOf(vendor, corp))
	awaitStatus(t, pod, drift.PodCurrent, "")

	next := testca.New("next")
	setCAs(next)
	awaitFile(t, pod, "plain", systemBundle, pemOf(vendor, next))
}
