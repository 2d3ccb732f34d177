package inject_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/trust"
)

func withFurther(proxy string, pairs ...string) inject.Facts {
	facts := injecttest.InNamespace(pairs...)
	facts.Settings.Env = []corev1.EnvVar{{Name: "HTTPS_PROXY", Value: proxy}, {Name: "NO_PROXY", Value: ".svc"}, {Name: "PGSSLROOTCERT", Value: inject.AllFile}}
	return facts
}

func TestFurtherVariables(t *testing.T) {
	const all = "HTTPS_PROXY NO_PROXY PGSSLROOTCERT"
	for _, test := range []struct {
		namespace, container, want string
		findings                   []string
	}{
		{"targets=java", "", all, nil},
		{"targets=system", "", "HTTPS_PROXY NO_PROXY", nil},
		{"inject=false", "", "", nil},
		{"skip-containers=app", "", "", nil},
		{"skip-env=PGSSLROOTCERT", "", "HTTPS_PROXY NO_PROXY", nil},
		{"inject=true", "env: [{name: PGSSLROOTCERT, value: /own}]", "HTTPS_PROXY NO_PROXY", []string{"warning VariableKept: sets PGSSLROOTCERT"}},
		{"inject=true", "env: [{name: https_proxy, value: /own}]", "PGSSLROOTCERT", []string{"warning VariableKept: https_proxy, and gets no NO_PROXY"}},
		{"inject=true", "stdin: true", "", []string{"warning RunsNodePrograms: no variables"}},
	} {
		facts := withFurther("http://a", test.namespace)
		pod, mutation := injecttest.AdmitPod(t, "{spec: {hostPID: true, containers: [{name: app, "+test.container+"}]}}", facts)
		var got []string
		for _, further := range facts.Settings.Env {
			if slices.Contains(pod.Spec.Containers[0].Env, further) {
				got = append(got, further.Name)
			}
		}
		policytest.ExpectSame(t, test.namespace+" "+test.container, strings.Join(got, " "), test.want)
		policytest.WantFindings(t, mutation.Findings, test.findings...)
	}
}

func TestFurtherVariablesFollowTheChart(t *testing.T) {
	pod, _ := injecttest.AdmitPod(t, plainPod, withFurther("http://a"))
	stateUnder := func(facts inject.Facts) string {
		verdict, err := new(drift.Judge).Pod(trust.VolumeState{ByController: true, Created: time.Unix(1, 0)}, &pod, nil, facts, false, time.Now())
		return fmt.Sprint(verdict.State, " ", verdict.Reason, err)
	}
	policytest.ExpectSame(t, "unchanged", stateUnder(withFurther("http://a")), "current <nil>")
	policytest.ExpectSame(t, "changed", stateUnder(withFurther("http://b")), "missed VariablesChanged<nil>")
	policytest.ExpectSame(t, "removed", stateUnder(injecttest.InNamespace()), "surplus NoLongerGiven<nil>")

	// A stored template still has the old value, and its pods get the new.
	object, _ := json.Marshal(pod)
	next, mutation := injecttest.AdmitPod(t, string(object), withFurther("http://b"))
	policytest.ExpectSame(t, "proxy", variablesOf(next.Spec.Containers[0])["HTTPS_PROXY"], "http://b")
	policytest.WantFindings(t, mutation.Findings)

	set := injecttest.AdmitDaemonSet(t, injecttest.DaemonSetWith(t, "one"), nil, withFurther("http://a"))
	injecttest.ExpectSameObject(t, "a DaemonSet whose owner changed nothing", injecttest.AdmitDaemonSet(t, set, set, withFurther("http://b")), set)
	rolled := injecttest.AdmitDaemonSet(t, injecttest.Edited(t, set, "replace", "/spec/template/spec/containers/0/image", `"two"`), set, injecttest.InNamespace())
	if bytes.Contains(rolled, []byte("PROXY")) {
		t.Errorf("the owner's next change left %s", rolled)
	}
}

func TestFurtherVariablesMustBeNew(t *testing.T) {
	settings := policy.DefaultSettings()
	settings.Env = []corev1.EnvVar{{Name: "A"}, {Name: "A"}, {Name: "SSL_CERT_FILE"}, {Name: "a,b"}}
	policytest.WantFindings(t, settings.Check(), "error BadAnnotationValue: A is there twice", "error BadAnnotationValue: SSL_CERT_FILE", "error BadAnnotationValue: not the name")
}
