package review

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/policy/csr"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Two fake clients stand for a cache that lags, which a real one cannot be made to do at will.
func TestAVerdictNeverRestsOnAStaleCache(t *testing.T) {
	node := func(name, address string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Address: address}}}}
	}
	cluster := func(objects ...client.Object) client.Reader {
		service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "kubernetes"}}
		return fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithObjects(append(objects, service)...).Build()
	}
	narrow := &v1alpha1.CSRPolicy{ObjectMeta: metav1.ObjectMeta{Name: "narrow"}, Spec: v1alpha1.CSRPolicySpec{
		SignerName: "kubernetes.io/kubelet-serving", Allow: v1alpha1.CSRAllow{IPRanges: []string{"10.9.0.0/16"}},
	}}
	honest := cluster(node("n1", "10.0.0.1"))
	for name, c := range map[string]struct {
		cached, live client.Reader
		stale, want  csr.Verdict
	}{
		"the address is new":    {cluster(node("n1", "10.0.0.2")), honest, csr.CSRRefuse, csr.CSRPass},
		"its holder is deleted": {cluster(node("n1", "10.0.0.1"), node("old", "10.0.0.1")), honest, csr.CSRRefuse, csr.CSRPass},
		"the node is deleted":   {honest, cluster(), csr.CSRPass, csr.CSRWait},
		"a policy is new":       {honest, cluster(node("n1", "10.0.0.1"), narrow), csr.CSRPass, csr.CSRRefuse},
	} {
		csr := csr.NewRequest(testcsr.Serving("n1", "10.0.0.1").Object())
		var snapshot corev1.NodeList
		if err := c.cached.List(t.Context(), &snapshot); err != nil {
			t.Fatal(err)
		}
		reviewer := Reviewer{Cache: c.cached, Live: c.live, Nodes: kube.FixedNodes(nodes.NewSnapshot(snapshot.Items))}
		if got, err := reviewer.judgeByCache(t.Context(), csr); err != nil || got.Verdict != c.stale {
			t.Errorf("%s: the cache gives %s, %v; want %s", name, got.Verdict, err, c.stale)
		}
		if got, err := reviewer.FinalDecision(t.Context(), csr); err != nil || got.Verdict != c.want {
			t.Errorf("%s: got %s, %v; want %s", name, got.Verdict, err, c.want)
		}
	}
}
