package drift

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestWhyClientsAreNotReached(t *testing.T) {
	const (
		plain      = `spec: {containers: [{name: app}]}`
		allOf      = "curl, git, Go, Python's ssl, Ruby, requests, pip, Node.js, gRPC's C core"
		byImage    = "targets=image"
		systemOnly = "wget, apt, PHP's curl, Erlang, Dart, Perl"
	)
	withEnv := func(variable string) string {
		return `spec: {containers: [{name: app, env: [` + variable + `], volumeMounts: [{name: own, mountPath: /own}]}]}`
	}
	for name, c := range map[string]struct {
		pod, annotations       string
		missed, noNRI, noAgent bool
		want                   []string
	}{
		"every target": {pod: plain, annotations: "targets=env,system,java"},
		"only env": {pod: plain, annotations: "inject=true", want: []string{
			"TargetMissing Java, " + systemOnly + ": the pod's targets do not reach them; kubectl annotate --overwrite namespace shop trustloom.dev/targets=image (it takes",
		}},
		"only env, on a node without NRI": {pod: plain, annotations: "targets=env", noNRI: true, want: []string{
			"TargetMissing Java, " + systemOnly + ": the pod's targets do not reach them; kubectl annotate --overwrite namespace shop trustloom.dev/targets=env,system,java (",
		}},
		"only env, and no agent": {pod: plain, annotations: "inject=true", noAgent: true, want: []string{
			"TargetMissing Java, " + systemOnly + ": the pod's targets do not reach them; helm upgrade trustloom CHART --reuse-values",
		}},
		"the pod narrows": {pod: `{metadata: {annotations: {trustloom.dev/targets: "env,system"}}, ` + plain + `}`, annotations: "targets=env,system,image", want: []string{
			"TargetMissing Java: the pod's targets do not reach them; set trustloom.dev/targets=image on the pod template",
		}},
		"its own variable": {pod: withEnv("{name: SSL_CERT_FILE, value: /own/ca.pem}"), annotations: "targets=env,system,java", want: []string{
			"VariableKept curl: the container's own SSL_CERT_FILE",
		}},
		"its own variable names our mount": {pod: withEnv("{name: SSL_CERT_FILE, value: /etc/ssl/certs/ca-certificates.crt}"), annotations: "targets=env,system,java"},
		"its own Java store": {pod: withEnv("{name: JAVA_TOOL_OPTIONS, value: -Djavax.net.ssl.trustStore=/own/a -Xmx1g}"), annotations: "targets=env,system,java", want: []string{
			"VariableKept Java: the container's own JAVA_TOOL_OPTIONS",
		}},
		"a skipped variable": {pod: plain, annotations: "targets=env,system,java skip-env=NODE_EXTRA_CA_CERTS", want: []string{"SkippedOnRequest Node.js: NODE_EXTRA_CA_CERTS"}},
		"missed":             {pod: plain, annotations: "targets=env,java", missed: true, want: []string{"NotInjected " + allOf + ", Java: the pod lacks", "TargetMissing wget"}},
		"opted out":          {pod: plain, annotations: "inject=false", want: []string{"NoContainers " + allOf}},

		"merged":                   {pod: withEnv("{name: SSL_CERT_FILE, value: /opt/ca.pem}"), annotations: byImage},
		"merged, but not a volume": {pod: withEnv("{name: GIT_SSL_CAINFO, value: /own/ca.pem}"), annotations: byImage, want: []string{"VariableKept git:"}},
		"not merged":               {pod: plain, annotations: byImage, noNRI: true, want: []string{"PodsUnmerged " + allOf}},
	} {
		t.Run(name, func(t *testing.T) {
			facts := injecttest.InNamespace(strings.Fields(c.annotations)...)
			facts.Settings.MergeImages = !c.noAgent
			then := facts
			if c.missed {
				then = injecttest.InNamespace("inject=false")
			}
			var node v1alpha1.NodeTrust
			node.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionMergesImages, Status: metav1.ConditionTrue}}
			if c.noNRI {
				node.Status.Conditions[0].Status = metav1.ConditionFalse
			}
			explained, err := ExplainPod(injecttest.LongDelivered, injecttest.AdmittedPod(t, c.pod, then), facts, &node, time.Now())
			if err != nil {
				t.Fatal(err)
			}
			unreached := explained[0].Unreached
			if len(unreached) != len(c.want) {
				t.Fatalf("got %q, want %q", unreached, c.want)
			}
			for i, finding := range unreached {
				if got := fmt.Sprint(finding.Reason, " ", finding); !strings.HasPrefix(got, c.want[i]) {
					t.Errorf("got %q, want %q", got, c.want[i])
				}
			}
		})
	}
}

func TestEachContainerIsExplainedByItself(t *testing.T) {
	facts := injecttest.InNamespace("targets=env,java", "skip-containers=proxy")
	pod := injecttest.AdmittedPod(t, `spec: {containers: [{name: proxy}, {name: app, env: [{name: GIT_SSL_CAINFO, value: a}, {name: JAVA_TOOL_OPTIONS, value: -Dpassword=hidden}]}]}`, facts)
	explained, err := ExplainPod(injecttest.LongDelivered, pod, facts, nil, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	proxy, app := explained[0], explained[1]
	policytest.ExpectSame(t, "proxy", fmt.Sprint(proxy.Targets, proxy.Mounts, proxy.Skipped),
		"[] [] the container is listed in the namespace's trustloom.dev/skip-containers; take it out of that list")
	policytest.ExpectSame(t, "app", fmt.Sprint(app.Targets, app.Mounts, len(app.Variables), app.Skipped[0].Reason, " ", app.TargetsFrom),
		"[env java] [/etc/trustloom] 6VariableKept the namespace's trustloom.dev/targets")
	if strings.Contains(fmt.Sprint(app), "hidden") {
		t.Errorf("the owner's Java options are shown: %v", app)
	}
}
