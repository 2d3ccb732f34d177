package inject_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy/nodes"
)

func TestAPodThatCannotBeMergedIsWarned(t *testing.T) {
	const (
		sandboxed = "warning CannotBeMerged: cannot reach into RuntimeClass"
		virtual   = "warning CannotBeMerged: where no node agent runs; annotate its pod template with trustloom.dev/targets=env"
		fargate   = "{matchExpressions: [{key: eks.amazonaws.com/compute-type, operator: In, values: [fargate]}]}"
	)
	requiring := func(terms string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}"
	}
	for name, test := range map[string]struct{ targets, metadata, spec, want string }{
		"an ordinary pod":            {},
		"gVisor, by its handler":     {spec: "runtimeClassName: untrusted", want: sandboxed},
		"Kata, by its name":          {spec: "runtimeClassName: kata-vm-isolation", want: sandboxed},
		"a name that only resembles": {spec: "runtimeClassName: katana"},
		"the handler wins":           {spec: "runtimeClassName: no-kata"},
		"it has a fallback":          {targets: "env,image", spec: "runtimeClassName: untrusted"},
		"its container is skipped":   {metadata: "annotations: {trustloom.dev/skip-containers: app}", spec: "runtimeClassName: untrusted"},
		"a Fargate profile":          {metadata: "labels: {eks.amazonaws.com/fargate-profile: all}", want: virtual},
		"a selector":                 {spec: "nodeSelector: {type: virtual-kubelet}", want: virtual},
		"a virtual node's name":      {spec: "nodeName: aci", want: virtual},
		"a real node's name":         {spec: "nodeName: node1"},
		"an affinity":                {spec: requiring(fargate), want: virtual},
		"one term of two":            {spec: requiring(fargate + ", {matchExpressions: [{key: pool, operator: Exists}]}")},
		"an affinity that avoids":    {spec: requiring("{matchExpressions: [{key: type, operator: NotIn, values: [virtual-kubelet]}]}")},
		"only a toleration":          {spec: "tolerations: [{key: virtual-kubelet.io/provider, operator: Exists}]"},
	} {
		t.Run(name, func(t *testing.T) {
			facts := injecttest.InNamespace("targets=image")
			if facts.Settings.MergeImages = true; test.targets != "" {
				facts.Namespace.Annotations = policytest.Prefixed("targets=" + test.targets)
			}
			facts.RuntimeHandler = func(class string) string { return map[string]string{"untrusted": "runsc", "no-kata": "runc"}[class] }
			facts.Nodes = nodes.NewSnapshot([]corev1.Node{
				{ObjectMeta: metav1.ObjectMeta{Name: "node1"}},
				{ObjectMeta: metav1.ObjectMeta{Name: "aci", Labels: map[string]string{"type": "virtual-kubelet"}}},
			})
			_, mutation := injecttest.AdmitPod(t, "{metadata: {"+test.metadata+"}, spec: {containers: [{name: app}], "+test.spec+"}}", facts)
			if test.want == "" {
				policytest.WantFindings(t, mutation.Findings)
			} else {
				policytest.WantFindings(t, mutation.Findings, test.want)
			}
		})
	}
}

func TestAuditNamesTheTargetsThatHideAnImagesCAs(t *testing.T) {
	for targets, want := range map[string][]string{
		"image":             {"warning Audit: "},
		"env,image":         {"warning Audit: ", "warning MayHideCAs: mode: env would hide"},
		"system,java,image": {"warning Audit: ", "warning MayHideCAs: mode: system,java would hide"},
	} {
		facts := injecttest.InNamespace("targets=" + targets)
		facts.Settings.Audit, facts.Settings.MergeImages = true, true
		_, mutation := injecttest.AdmitPod(t, plainPod, facts)
		policytest.WantFindings(t, mutation.Findings, want...)
	}
}
