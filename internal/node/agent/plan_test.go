package agent

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/node/machine/installer"
	"github.com/trustloom/trustloom/internal/testkit/nodetest"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

var (
	held = installer.Grant{Bundle: "corp", Revision: "r1", Generation: 1, CAs: nodetest.PEM(nodetest.CA("old")), Registries: []string{"*"}}
	next = installer.Grant{Bundle: "corp", Revision: "r2", Generation: 2, CAs: nodetest.PEM(nodetest.CA("new")), Registries: []string{"r"}, SystemStore: true}
)

// edited is a cluster whose bundle has gone from held to next.
func edited() *view {
	pool := map[string]string{"pool": "a"}
	return &view{
		node: corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: pool}},
		bundles: []v1alpha1.TrustBundle{{
			ObjectMeta: metav1.ObjectMeta{Name: "corp", Generation: 2},
			Spec: v1alpha1.TrustBundleSpec{Nodes: &v1alpha1.BundleNodes{
				Selector: &metav1.LabelSelector{MatchLabels: pool}, Registries: []string{"r"}, SystemStore: true,
			}},
			Status: v1alpha1.TrustBundleStatus{ObservedGeneration: 2, Revision: "r2", OwnCertificates: 1},
		}},
		stored: []corev1.ConfigMap{{
			ObjectMeta: metav1.ObjectMeta{Name: "trustloom-bundle-corp", Annotations: map[string]string{v1alpha1.AnnotationRevision: "r2"}},
			Data:       map[string]string{v1alpha1.KeyPrivate: next.CAs},
		}},
	}
}

func TestOnlyAnEditRemovesACA(t *testing.T) {
	emptied := next
	emptied.CAs = ""
	for name, test := range map[string]struct {
		change func(*view)
		want   *installer.Grant
		state  v1alpha1.NodeBundleState
	}{
		"another CA":             {func(*view) {}, &next, "Current"},
		"only public roots left": {func(v *view) { v.stored[0].Data, v.bundles[0].Status.OwnCertificates = nil, 0 }, &emptied, "Current"},
		"the node's label gone":  {func(v *view) { v.node.Labels = nil }, nil, ""},
		"spec.nodes gone":        {func(v *view) { v.bundles[0].Spec.Nodes = nil }, nil, ""},

		"the bundle deleted":      {func(v *view) { v.bundles = nil }, &held, "Retained"},
		"the controller is down":  {func(v *view) { v.bundles[0].Status.ObservedGeneration = 1 }, &held, "Pending"},
		"never ready":             {func(v *view) { v.bundles[0].Status.Revision = "" }, &held, "Pending"},
		"stored content deleted":  {func(v *view) { v.stored = nil }, &held, "Pending"},
		"stored content emptied":  {func(v *view) { v.stored[0].Data = nil }, &held, "Pending"},
		"stored content damaged":  {func(v *view) { v.stored[0].Data[v1alpha1.KeyPrivate] = next.CAs[:200] }, &held, "Pending"},
		"another revision stored": {func(v *view) { v.bundles[0].Status.Revision = "r3" }, &held, "Pending"},
		"a bad registry":          {func(v *view) { v.bundles[0].Spec.Nodes.Registries = []string{"../../etc"} }, &held, "Pending"},
		"a bad selector":          {func(v *view) { v.bundles[0].Spec.Nodes.Selector.MatchLabels = map[string]string{"a b": "c"} }, &held, "Pending"},
	} {
		t.Run(name, func(t *testing.T) {
			v := edited()
			test.change(v)
			p := makePlan(v, installer.Wish{Grants: []installer.Grant{held}}, "")
			var want []installer.Grant
			if test.want != nil {
				want = append(want, *test.want)
			}
			if diff := cmp.Diff(want, p.wish.Grants); diff != "" {
				t.Fatal(diff)
			}
			status, verified := describe(p, installer.Outcome{}, nil)
			if test.want != nil && (status.Bundles[0].State != test.state || status.Revision != test.want.Revision) || verified == (test.state == "Pending") {
				t.Errorf("verified is %t, and the status %+v", verified, status)
			}
			warning := map[v1alpha1.NodeBundleState]string{"Retained": "BundleDeleted", "Pending": "BundleNotReady"}[test.state]
			if nodetest.Reasons(p.findings) != warning || p.findings.Refused() {
				t.Errorf("the findings are %+q, want the warning %q", p.findings, warning)
			}
		})
	}
}

func TestANewNodeIsNotVerifiedWhileItsBundleHasNoContent(t *testing.T) {
	v := edited()
	v.bundles[0].Status.Revision = ""
	p := makePlan(v, installer.Wish{}, "")
	if _, verified := describe(p, installer.Outcome{}, nil); verified || p.awaitsController {
		t.Errorf("verified: %t; holding up the agent's readiness: %t", verified, p.awaitsController)
	}
}

func TestStatusSaysWhatIsInEffect(t *testing.T) {
	failure, restart := host.Failure("Broken", "cause", "fix"), host.Warning("RuntimeRestartNeeded", "cause", "fix")
	for name, test := range map[string]struct {
		outcome       installer.Outcome
		state, reason string
	}{
		"all is well":              {installer.Outcome{}, "Current", "Verified"},
		"a warning":                {installer.Outcome{Other: host.Warning("Odd", "cause", "fix")}, "Current", "Verified"},
		"pulls fail":               {installer.Outcome{Registries: failure}, "Failed", "Broken"},
		"the store fails":          {installer.Outcome{Registries: host.Warning("Odd", "cause", "fix"), SystemStore: failure}, "Failed", "Broken"},
		"only the kubelet fails":   {installer.Outcome{Other: failure}, "Current", "Broken"},
		"pulls wait for a restart": {installer.Outcome{Restarts: restart, PullsWait: true}, "Pending", "RestartNeeded"},
		"a removal waits for one":  {installer.Outcome{Restarts: restart}, "Current", "Verified"},
	} {
		t.Run(name, func(t *testing.T) {
			status, verified := describe(makePlan(edited(), installer.Wish{}, ""), test.outcome, nil)
			ready := meta.FindStatusCondition(status.Conditions, conditionReady)
			if string(status.Bundles[0].State) != test.state || verified != (test.state == "Current") ||
				ready.Reason != test.reason || (ready.Status == metav1.ConditionTrue) != (test.reason == "Verified") ||
				meta.IsStatusConditionTrue(status.Conditions, conditionRestart) != (test.outcome.Restarts != nil) {
				t.Errorf("verified is %t, and the status %+v", verified, status)
			}
		})
	}
}

func TestARuntimeThatIsRestartingKeepsItsVersion(t *testing.T) {
	const last, newer = "containerd://2.1.9", "containerd://2.2.0"
	for reported, want := range map[string]string{"": last, "Unknown": last, "containerd://Unknown": last, newer: newer} {
		v := edited()
		v.node.Status.NodeInfo.ContainerRuntimeVersion = reported
		if got := makePlan(v, installer.Wish{Runtime: last}, "").wish.Runtime; got != want {
			t.Errorf("with %q it is %q", reported, got)
		}
	}
}

func TestGKEIsKnownByItsNodePoolLabel(t *testing.T) {
	elsewhere, onGKE := edited(), edited()
	onGKE.node.Labels = map[string]string{"cloud.google.com/gke-nodepool": "default-pool"}
	for cluster, want := range map[*view]bool{elsewhere: false, onGKE: true} {
		if got := makePlan(cluster, installer.Wish{}, "").wish.OnGKE; got != want {
			t.Errorf("with the labels %v, OnGKE is %t", cluster.node.Labels, got)
		}
	}
}
