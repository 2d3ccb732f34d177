package inject_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// tlsOnlyFacts gives no CAs, so that a patch holds the TLS variables alone.
func tlsOnlyFacts(supply *inject.TLSSupply) inject.Facts {
	facts := inject.Facts{Settings: policy.DefaultSettings(), Namespace: injecttest.InNamespace("tls-profile=edge").Namespace, TLS: supply}
	facts.Settings.Inject = false
	return facts
}

func tlsFixture(t *testing.T, text string) []byte {
	t.Helper()
	object, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func afterTLSPatch(t *testing.T, object []byte, mutation inject.Mutation, err error) []byte {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	if mutation.Patch == nil {
		return object
	}
	patch, err := jsonpatch.DecodePatch(mutation.Patch)
	if err == nil {
		object, err = patch.Apply(object)
	}
	if err != nil {
		t.Fatal(err)
	}
	return object
}

// spellVariables writes NAME=value, NAME<map/key for a reference, and ? after an optional one.
func spellVariables(t *testing.T, object []byte) string {
	t.Helper()
	var pod corev1.Pod
	if err := json.Unmarshal(object, &pod); err != nil {
		t.Fatal(err)
	}
	containers := append(pod.Spec.InitContainers, pod.Spec.Containers...)
	for _, c := range pod.Spec.EphemeralContainers {
		containers = append(containers, corev1.Container(c.EphemeralContainerCommon))
	}
	var words []string
	for _, c := range containers {
		words = append(words, c.Name+":")
		for _, variable := range c.Env {
			word := variable.Name + "=" + variable.Value
			if variable.ValueFrom != nil {
				ref := variable.ValueFrom.ConfigMapKeyRef
				if word = fmt.Sprintf("%s<%s/%s", variable.Name, ref.Name, ref.Key); ref.Optional != nil && *ref.Optional {
					word += "?"
				}
			}
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

const (
	minVersionRef = "TLS_MIN_VERSION<trustloom-tls/TLS_MIN_VERSION"
	suitesRef     = "TLS_CIPHER_SUITES<trustloom-tls/TLS_CIPHER_SUITES"
	bothRefs      = minVersionRef + " " + suitesRef
)

func TestContainersGetTheTLSVariables(t *testing.T) {
	const plain = "spec: {containers: [{name: app}]}"
	missing := &inject.TLSSupply{Settings: v1alpha1.TLSSettings{MinTLSVersion: policy.VersionTLS12, CipherSuites: []string{"A", "B"}}}
	for _, test := range []struct {
		name, pod string
		change    func(*inject.Facts)
		want      string
		findings  []string
	}{
		{name: "every container", pod: "spec: {initContainers: [{name: init}], containers: [{name: app, env: [{name: A, value: b}]}]}",
			want: "init: " + bothRefs + " app: A=b " + bothRefs},
		{name: "on Windows too", pod: "spec: {os: {name: windows}, containers: [{name: app}]}", want: "app: " + bothRefs},
		{name: "with no cluster", pod: plain, change: func(f *inject.Facts) { f.TLS = nil }, want: "app: " + bothRefs},
		{name: "its own value stays", pod: "spec: {containers: [{name: app, env: [{name: TLS_MIN_VERSION, value: x}]}]}",
			want: "app: TLS_MIN_VERSION=x " + suitesRef, findings: []string{"warning VariableKept: sets TLS_MIN_VERSION itself"}},
		{name: "skips", pod: "{metadata: {annotations: {trustloom.dev/skip-containers: proxy}}, spec: {containers: [{name: app}, {name: proxy}]}}",
			change: func(f *inject.Facts) { f.Namespace.Annotations[v1alpha1.AnnotationSkipEnv] = "TLS_CIPHER_SUITES" }, want: "app: " + minVersionRef + " proxy:"},
		{name: "no annotation", pod: plain, change: func(f *inject.Facts) { f.Namespace.Annotations = nil }, want: "app:"},
		{name: "excluded", pod: plain, change: func(f *inject.Facts) { f.Namespace.Name = "kube-system" }, want: "app:"},
		{name: "audit", pod: plain, change: func(f *inject.Facts) { f.Settings.Audit, f.TLS = true, missing }, want: "app:", findings: []string{"warning Audit: app"}},
		{name: "a missing ConfigMap leaves both defined and nothing to hang on", pod: plain, change: func(f *inject.Facts) { f.TLS = missing },
			want:     "app: TLS_MIN_VERSION=VersionTLS12 " + minVersionRef + "? TLS_CIPHER_SUITES=A,B " + suitesRef + "?",
			findings: []string{"warning TLSConfigMapMissing: "}},
	} {
		t.Run(test.name, func(t *testing.T) {
			facts, pod := tlsOnlyFacts(&inject.TLSSupply{Present: true}), tlsFixture(t, test.pod)
			if test.change != nil {
				test.change(&facts)
			}
			mutation, err := inject.MutatePod(pod, facts)
			pod = afterTLSPatch(t, pod, mutation, err)
			if got := spellVariables(t, pod); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
			policytest.WantFindings(t, mutation.Findings, test.findings...)
			if again, err := inject.MutatePod(pod, facts); err != nil || again.Patch != nil {
				t.Errorf("a second pass gives %s, %v", again.Patch, err)
			}
		})
	}
}

func TestTheTLSConfigMapIsAwaitedOnlyIfItCanCome(t *testing.T) {
	full := corev1.ResourceQuota{Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"configmaps": resource.MustParse("0")}}}
	for supply, want := range map[*inject.Delivery]bool{
		{ControllerAlive: true}: true,
		{}:                      false,
		{ControllerAlive: true, Quotas: []corev1.ResourceQuota{full}}: false,
	} {
		facts := tlsOnlyFacts(&inject.TLSSupply{})
		facts.Delivery = supply
		if mutation, err := inject.MutatePod(tlsFixture(t, "spec: {containers: [{name: app}]}"), facts); err != nil || mutation.Awaited != want {
			t.Errorf("%+v: awaited is %t, %v", supply, mutation.Awaited, err)
		}
	}
}

func TestADaemonSetNamesTheTLSConfigMapOnlyIfItIsThere(t *testing.T) {
	set := tlsFixture(t, "{metadata: {name: agent}, spec: {template: {metadata: {}, spec: {containers: [{name: app}]}}}}")
	if mutation, err := inject.MutateDaemonSet(set, nil, tlsOnlyFacts(&inject.TLSSupply{})); err != nil || mutation.Patch != nil {
		t.Errorf("without the ConfigMap: %s, %v", mutation.Patch, err)
	}
	mutation, err := inject.MutateDaemonSet(set, nil, tlsOnlyFacts(&inject.TLSSupply{Present: true}))
	admitted := afterTLSPatch(t, set, mutation, err)
	if !strings.Contains(string(admitted), `"configMapKeyRef":{"name":"trustloom-tls","key":"TLS_MIN_VERSION"}`) {
		t.Errorf("with the ConfigMap: %s", admitted)
	}
	patch, err := inject.RevertDaemonSet(injecttest.Stored(t, admitted))
	if reverted := afterTLSPatch(t, admitted, inject.Mutation{Patch: patch}, err); !jsonpatch.Equal(reverted, set) {
		t.Errorf("reverted to %s", reverted)
	}
}

func TestANewEphemeralContainerGetsTheTLSVariablesIfItsPodHasThem(t *testing.T) {
	for annotations, want := range map[string]string{"trustloom.dev/tls-source: trustloom-tls": "old: new: " + bothRefs, "": "old: new:"} {
		pod := tlsFixture(t, "{metadata: {annotations: {"+annotations+"}}, spec: {ephemeralContainers: [{name: old}, {name: new}]}}")
		mutation, err := inject.MutateEphemeralContainers(pod, tlsFixture(t, "spec: {ephemeralContainers: [{name: old}]}"), tlsOnlyFacts(&inject.TLSSupply{Present: true}))
		if got := spellVariables(t, afterTLSPatch(t, pod, mutation, err)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
