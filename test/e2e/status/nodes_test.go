//go:build e2e

package status

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

func applyBundle(t *testing.T, name string, ca *testca.CA, more string) {
	cluster.ApplyYAML(t, fmt.Sprintf(`{apiVersion: trustloom.dev/v1alpha1, kind: TrustBundle, metadata: {name: %s}, spec: {sources: [{inline: %q}], %s}}`, name, ca.CertPEM, more))
}

func expiredBundle(t *testing.T) {
	applyBundle(t, "expired", testca.New("old root", testca.Valid(time.Now().Add(-time.Hour), time.Now().Add(-time.Minute))), "")
	awaitFinding(t, "", "every CA of TrustBundle expired has expired [Expired]", "Next: add a CA that is valid")
	cluster.Kubectl(t, "delete", "trustbundle", "expired")
}

// nodeFallsBehind leaves the node behind, since nothing here restarts containerd.
func nodeFallsBehind(t *testing.T) {
	ca := testca.New("registry root")
	applyBundle(t, "registry", ca, "nodes: {selector: {}, systemStore: true}")
	cluster.AwaitStatus(t, "registry", `"nodes":{"current":1`)

	cluster.ScheduleAgent(t, false)
	awaitFinding(t, "", "unknown "+node.Name+": its agent is off or dead, and left", "1 CA of TrustBundle default", "1 CA of TrustBundle registry", "[AgentAway]")
	conditions := `-o=jsonpath={.status.conditions[?(@.type=="Ready")].status} {.status.conditions[?(@.type=="MergesImages")].status}`
	if got := cluster.Kubectl(t, "get", "nodetrust", node.Name, conditions); got != "Unknown Unknown" {
		t.Errorf("Ready and MergesImages are %s", got)
	}
	controller := csrtest.As(t, cluster.API, "system:serviceaccount:trustloom:trustloom-controller")
	for _, change := range []string{`{"op":"replace","path":"/status/conditions/0/status","value":"True"}`, `{"op":"remove","path":"/status/bundles"}`} {
		report := &v1alpha1.NodeTrust{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
		err := controller.Patch(t.Context(), report, client.RawPatch(types.JSONPatchType, []byte("["+change+"]")))
		kubetest.Refused(t, err, "only set a NodeTrust's conditions to Unknown")
	}

	cluster.ScheduleAgent(t, true)
	applyBundle(t, "registry", ca, "")
	awaitFinding(t, "", "behind  "+node.Name+": containerd may still trust CAs that were removed", "[NodesBehind]")
}
