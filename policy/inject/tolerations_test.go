package inject_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/nodes"
)

func taintedNode(name, pool string, taints ...string) corev1.Node {
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
		"pool": pool, corev1.LabelHostname: name, corev1.LabelOSStable: "linux",
	}}}
	for _, text := range taints {
		pair, effect, _ := strings.Cut(text, ":")
		key, value, _ := strings.Cut(pair, "=")
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
	return node
}

var pools = []corev1.Node{
	taintedNode("gpu-1", "gpu", "dedicated=gpu:NoExecute"),
	taintedNode("gpu-2", "gpu", "dedicated=gpu:NoExecute", "node.kubernetes.io/unschedulable:NoSchedule", "ToBeDeletedByClusterAutoscaler=1:NoSchedule"),
	taintedNode("system-1", "system", "CriticalAddonsOnly=true:NoSchedule"),
	taintedNode("control-1", "control", "node-role.kubernetes.io/control-plane:NoSchedule"),
	taintedNode("plain-1", "plain"),
}

func matching(snapshot ...corev1.Node) inject.Facts {
	facts := injecttest.InNamespace("tolerations=match", "inject=false")
	facts.Nodes = nodes.NewSnapshot(snapshot)
	return facts
}

func TestMatchFollowsWhatAPodSelects(t *testing.T) {
	const gpu, system = "dedicated=gpu:NoExecute", "CriticalAddonsOnly=true:NoSchedule"
	terms := func(list string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + list + "]}}}"
	}
	const named = "{matchFields: [{key: metadata.name, operator: In, values: [system-1]}]}"
	facts := matching(pools...)
	for _, test := range []struct{ spec, want string }{
		{"", ""},
		{"nodeSelector: {kubernetes.io/os: linux}", ""},
		{"nodeSelector: {pool: gpu}", gpu},
		{"nodeSelector: {pool: plain}", ""},
		{"nodeSelector: {pool: control}", ""},
		{"nodeSelector: {kubernetes.io/hostname: gpu-2}", gpu},
		{"nodeName: system-1", system},
		{"nodeName: system-1, nodeSelector: {pool: gpu}", ""},
		{terms("{matchExpressions: [{key: pool, operator: In, values: [gpu, system]}]}"), system + ", " + gpu},
		{terms("{matchExpressions: [{key: pool, operator: NotIn, values: [gpu]}]}"), ""},
		{terms("{matchExpressions: [{key: pool, operator: DoesNotExist}]}, {matchExpressions: [{key: pool, operator: Exists}]}"), ""},
		{terms("{matchExpressions: [{key: pool, operator: NotIn, values: [gpu]}, {key: pool, operator: Exists}]}"), system},
		{terms("{matchExpressions: [{key: pool, operator: Wrong}]}"), ""},
		{terms(named), system},
		{terms(named + ", {matchExpressions: [{key: pool, operator: In, values: [gpu]}]}"), system + ", " + gpu},
		{"affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{preference: " + named + "}]}}", ""},
	} {
		pod, mutation := injecttest.AdmitPod(t, "{spec: {"+test.spec+"}}", facts)
		policytest.ExpectSame(t, test.spec, podspec.Spell(pod.Spec.Tolerations), test.want)
		policytest.ExpectSaid(t, mutation.Findings, "")
	}
}

func TestOnlyWhatIsNotToleratedIsAdded(t *testing.T) {
	for _, test := range []struct{ asked, theirs, added string }{
		{"b=1:NoSchedule,a:NoExecute,b=1:NoSchedule", "", "{key: b, operator: Equal, value: '1', effect: NoSchedule}, {key: a, operator: Exists, effect: NoExecute}"},
		{"a=1:NoSchedule", "{operator: Exists},", ""},
		{"a=1:NoSchedule", "{key: a, value: '1'},", ""},
		{"a=1:NoExecute", "{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 30},", ""},
		{"a=1:NoExecute", "{key: a, operator: Exists, effect: NoSchedule},", "{key: a, operator: Equal, value: '1', effect: NoExecute}"},
		{"a:NoSchedule", "{key: a, effect: NoSchedule},", "{key: a, operator: Exists, effect: NoSchedule}"},
	} {
		pod, _ := injecttest.AdmitPod(t, "{spec: {tolerations: ["+test.theirs+"]}}", injecttest.InNamespace("tolerations="+test.asked))
		policytest.ExpectSame(t, test.asked, pod.Spec.Tolerations, policytest.Parsed[[]corev1.Toleration](t, []byte("["+test.theirs+test.added+"]")))
	}
}

func TestTheCeiling(t *testing.T) {
	facts := matching(taintedNode("n", "gpu", "example.com/a:NoSchedule", "example.com/secret:NoSchedule", "other:NoSchedule"))
	facts.Settings.AllowTolerations, facts.Settings.DenyTolerations = []string{"example*"}, []string{"*secret"}
	pod, _ := injecttest.AdmitPod(t, "{spec: {nodeName: 'n'}}", facts)
	policytest.ExpectSame(t, "matched", podspec.Spell(pod.Spec.Tolerations), "example.com/a:NoSchedule")

	pod, mutation := injecttest.AdmitPod(t, "{metadata: {annotations: {trustloom.dev/tolerations: 'other:NoSchedule,example.com/b:NoSchedule'}}, spec: {}}", facts)
	policytest.ExpectSame(t, "listed", podspec.Spell(pod.Spec.Tolerations), "example.com/b:NoSchedule")
	policytest.ExpectSaid(t, mutation.Findings, `"other:NoSchedule" is not among the taint keys`)
}

func TestMatchLeavesVirtualNodesAlone(t *testing.T) {
	node := taintedNode("n", "virtual", "eks.amazonaws.com/compute-type=fargate:NoSchedule", "virtual-kubelet.io/provider=azure:NoSchedule", "other:NoSchedule")
	pod, _ := injecttest.AdmitPod(t, "{spec: {nodeSelector: {pool: virtual}}}", matching(node))
	policytest.ExpectSame(t, "matched", podspec.Spell(pod.Spec.Tolerations), "other:NoSchedule")
}

func TestMatchStopsAtItsLimit(t *testing.T) {
	var nodes []corev1.Node
	for i := range inject.MaxMatched + 5 {
		nodes = append(nodes, taintedNode(fmt.Sprint(i), "own", fmt.Sprintf("id=%02d:NoSchedule", i)))
	}
	pod, mutation := injecttest.AdmitPod(t, "{spec: {nodeSelector: {pool: own}}}", matching(nodes...))
	policytest.ExpectSame(t, "tolerations", len(pod.Spec.Tolerations), inject.MaxMatched)
	policytest.WantFindings(t, mutation.Findings, "warning TooManyTaints: at most 32 tolerations")

	set := injecttest.AdmitDaemonSet(t, injecttest.DaemonSetWith(t, "v1"), nil, matching(nodes...))
	missing, err := inject.MissingTolerations(injecttest.Stored(t, set), matching(nodes...))
	if missing != "" || err != nil {
		t.Errorf("a DaemonSet at the limit would be refreshed for %q, %v", missing, err)
	}
}

func TestADaemonSetFollowsOnlyWhenAsked(t *testing.T) {
	const before, spot = "theirs, CriticalAddonsOnly=true:NoSchedule, dedicated=gpu:NoExecute", "Aspot=true:NoSchedule"
	stored := injecttest.AdmitDaemonSet(t, injecttest.DaemonSetWith(t, "v1"), nil, matching(pools...))
	policytest.ExpectSame(t, "at first", tolerationsOf(t, stored), before)

	// The GPU pool has scaled to zero, a new pool has come, and trust has been turned on.
	later := matching(append(slices.Clone(pools[2:]), taintedNode("spot-1", "spot", spot))...)
	later.Namespace.Annotations = policytest.Prefixed("tolerations=match")
	missing, _ := inject.MissingTolerations(injecttest.Stored(t, stored), later)
	policytest.ExpectSame(t, "missing", missing, spot)
	injecttest.ExpectSameObject(t, "not asked", injecttest.AdmitDaemonSet(t, stored, stored, later), stored)

	asked := injecttest.Edited(t, stored, "add", "/metadata/annotations/trustloom.dev~1refresh", "'1'")
	for code, update := range map[string][]byte{"Unchanged": stored, "Refreshed": asked} {
		if mutation, err := inject.MutateDaemonSet(update, stored, later); err != nil || mutation.Reason != code {
			t.Errorf("got %s and %v, want %s", mutation.Reason, err, code)
		}
	}
	refreshed := injecttest.AdmitDaemonSet(t, asked, stored, later)
	policytest.ExpectSame(t, "refreshed", tolerationsOf(t, refreshed), before+", "+spot)
	policytest.ExpectSame(t, "a refresh adds no trust", slices.Contains(policytest.Parsed[struct {
		Spec struct{ Template corev1.PodTemplateSpec }
	}](t, refreshed).Spec.Template.Spec.Containers[0].Env, corev1.EnvVar{Name: "SSL_CERT_FILE", Value: inject.AllFile}), false)
	policytest.ExpectSame(t, "applied again", tolerationsOf(t, injecttest.AdmitDaemonSet(t, injecttest.DaemonSetWith(t, "v1"), refreshed, later)), before+", "+spot)
	policytest.ExpectSame(t, "a new image", tolerationsOf(t, injecttest.AdmitDaemonSet(t, injecttest.DaemonSetWith(t, "v2"), refreshed, later)), before+", "+spot)
}

// BenchmarkMatch reports what admission costs with 5,000 nodes in 20 pools, as a ratio to its cost with 20 nodes.
func BenchmarkMatch(b *testing.B) {
	cluster := func(size int) inject.Facts {
		var snapshot []corev1.Node
		for i := range size {
			snapshot = append(snapshot, taintedNode(fmt.Sprint("node-", i), fmt.Sprint("pool-", i%20), fmt.Sprintf("pool=pool-%d:NoSchedule", i%20)))
		}
		facts := injecttest.InNamespace("tolerations=match")
		facts.Nodes = nodes.NewSnapshot(snapshot)
		return facts
	}
	clusters := [2]inject.Facts{cluster(20), cluster(5000)}
	pod := func(spec string) func(inject.Facts) (inject.Mutation, error) {
		object := policytest.JSONOf(b, "{spec: {containers: [{name: app}], "+spec+"}}")
		return func(facts inject.Facts) (inject.Mutation, error) { return inject.MutatePod(object, facts) }
	}
	set := injecttest.DaemonSetWith(b, "v1")
	for _, workload := range []struct {
		name  string
		admit func(inject.Facts) (inject.Mutation, error)
	}{
		{"pod by pool", pod("nodeSelector: {pool: pool-7}")},
		{"pod by node name", pod("nodeName: node-7")},
		{"pod by hostname label", pod("nodeSelector: {kubernetes.io/hostname: node-7}")},
		{"DaemonSet on every node", func(facts inject.Facts) (inject.Mutation, error) { return inject.MutateDaemonSet(set, nil, facts) }},
	} {
		b.Run(workload.name, func(b *testing.B) {
			var spent [2]float64
			for b.Loop() {
				for i, facts := range clusters {
					started := b.Elapsed()
					if mutation, err := workload.admit(facts); err != nil || mutation.Patch == nil {
						b.Fatal(mutation, err)
					}
					spent[i] += (b.Elapsed() - started).Seconds()
				}
			}
			b.ReportMetric(spent[1]/spent[0], "5000/20")
		})
	}
}
