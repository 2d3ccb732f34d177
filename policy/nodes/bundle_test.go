package nodes_test

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestRegistryNames(t *testing.T) {
	const general = "write HOST or HOST:PORT"
	for registry, hint := range map[string]string{
		"*": "", "docker.io": "", "Registry.Corp:5000": "", "localhost": "", "192.0.2.1:5000": "", "[fd00::1]:5000": "", "[fd00::1]": "",
		"https://registry.corp/v2/": `write "registry.corp"`, "registry.corp:5000/team": `write "registry.corp:5000"`, " docker.io": `write "docker.io"`,
		"*.azurecr.io": "match no patterns",
		"":             general, "..": general, "../etc": general, "_default": general, "r:": general, "r:0": general, "r:70000": general,
		"fd00::1": general, "[fd00::1": general, "[fd00::1%'x]": general, "a'b": general,
	} {
		spec := v1alpha1.TrustBundleSpec{Nodes: &v1alpha1.BundleNodes{Selector: &metav1.LabelSelector{}, Registries: []string{registry}}}
		if findings := trust.Check(spec, v1alpha1.TrustBundleSpec{}, trust.PublicRoots{ForPods: true}, time.Time{}); findings.Refused() != (hint != "") || !strings.Contains(findings.String(), hint) {
			t.Errorf("%q: %v", registry, findings)
		}
	}
}

func TestBundleNodesNeedASelectorAndAPlace(t *testing.T) {
	wrong := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "pool", Operator: "Is"}}}
	for _, selector := range []*metav1.LabelSelector{nil, wrong} {
		snapshot := &v1alpha1.BundleNodes{Selector: selector, SystemStore: true}
		if findings := nodes.CheckBundle(snapshot); !findings.Refused() || findings[0].Reason != "InvalidSpec" || nodes.SelectsNode(snapshot, nil) {
			t.Errorf("%v: %v", selector, findings)
		}
	}
	if findings := nodes.CheckBundle(&v1alpha1.BundleNodes{Selector: &metav1.LabelSelector{}}); len(findings) != 1 || findings.Refused() {
		t.Errorf("with no place: %v", findings)
	}
}

func TestCountNodes(t *testing.T) {
	pool := map[string]string{"pool": "a"}
	bundle := &v1alpha1.TrustBundle{ObjectMeta: metav1.ObjectMeta{Name: "corp", Generation: 2}, Status: v1alpha1.TrustBundleStatus{Revision: "r2"}}
	if got := nodes.CountNodes(bundle, nil, nil); got != nil {
		t.Errorf("a bundle that is not for nodes has %v", got)
	}
	bundle.Spec.Nodes = &v1alpha1.BundleNodes{Selector: &metav1.LabelSelector{MatchLabels: pool}}

	snapshot := []metav1.PartialObjectMetadata{{ObjectMeta: metav1.ObjectMeta{Name: "no agent", Labels: pool}}, {ObjectMeta: metav1.ObjectMeta{Name: "not selected"}}}
	for key, value := range map[string]string{"eks.amazonaws.com/compute-type": "fargate", "type": "virtual-kubelet"} {
		snapshot = append(snapshot, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: value, Labels: map[string]string{"pool": "a", key: value}}})
	}
	var reports []v1alpha1.NodeTrust
	for name, held := range map[string]v1alpha1.NodeBundle{
		"current":        {Name: "corp", Revision: "r2", Generation: 2, State: "Current"},
		"failed":         {Name: "corp", Revision: "r2", Generation: 2, State: "Failed"},
		"restart needed": {Name: "corp", Revision: "r2", Generation: 2, State: "Pending"},
		"old content":    {Name: "corp", Revision: "r1", Generation: 2, State: "Current"},
		"old registries": {Name: "corp", Revision: "r2", Generation: 1, State: "Current"},
		"another bundle": {Name: "lab", Revision: "r2", Generation: 2, State: "Current"},
	} {
		snapshot = append(snapshot, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: pool}})
		reports = append(reports, v1alpha1.NodeTrust{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1alpha1.NodeTrustStatus{Bundles: []v1alpha1.NodeBundle{held}}})
	}
	if got := *nodes.CountNodes(bundle, snapshot, reports); got != (v1alpha1.Progress{Current: 1, Pending: 5, Failed: 1}) {
		t.Errorf("got %+v", got)
	}
}
