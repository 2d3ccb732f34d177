package inject_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/inject"
)

const podWithEnvFrom = `spec: {containers: [{name: app, envFrom: [{configMapRef: {name: a}}, {secretRef: {name: b}}]}]}`

func TestStatusAndExplainUnderstandOverrides(t *testing.T) {
	facts := injecttest.InNamespace("targets=env,java", "tls-profile=modern")
	facts.Settings.Env = []corev1.EnvVar{{Name: "AWS_CA_BUNDLE", Value: inject.AllFile}}
	pod := injecttest.AdmittedPod(t, podWithEnvFrom, facts)
	judge := func() drift.PodVerdict {
		verdict, err := drift.JudgePod(injecttest.LongDelivered, pod, nil, facts, false, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		return verdict
	}
	policytest.ExpectSame(t, "verdict", judge(), drift.PodVerdict{State: drift.PodCurrent})
	explained, err := drift.ExplainPod(injecttest.LongDelivered, pod, facts, nil, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	policytest.WantFindings(t, explained[0].Unreached, "warning TargetMissing: wget")

	c := &pod.Spec.Containers[0]
	c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == "AWS_CA_BUNDLE" && v.ValueFrom != nil })
	policytest.ExpectSame(t, "without an override", judge().Message, `it lacks the reference to its own AWS_CA_BUNDLE in container "app"`)
}

func TestAPodWithTooManyEnvFromKeepsItsOwnValues(t *testing.T) {
	sources := strings.Repeat("{configMapRef: {name: a}}, ", inject.MaxEnvFrom+1)
	pod, mutation := injecttest.AdmitPod(t, "spec: {containers: [{name: app, envFrom: ["+sources+"]}]}", injecttest.InNamespace())
	policytest.ExpectSame(t, "variables", namesOf(pod.Spec.Containers[0]), "")
	policytest.WantFindings(t, mutation.Findings, "warning TooLarge: envFrom")
}

func TestNoOverrideNamesAnImpossibleObjectOrKey(t *testing.T) {
	pod, _ := injecttest.AdmitPod(t, "spec: {containers: [{name: app, envFrom: [{configMapRef: {name: a-}}, {prefix: SSL_CERT_FILE, secretRef: {name: b}}]}]}", injecttest.InNamespace())
	policytest.ExpectSame(t, "variables", len(pod.Spec.Containers[0].Env), len(inject.TrustVariables))
}

func TestAManifestWithJavaOptionsByValueFromUsesTheLauncher(t *testing.T) {
	object := policytest.JsonOf(t, "spec: {containers: [{name: app, env: [{name: JAVA_TOOL_OPTIONS, valueFrom: {configMapKeyRef: {name: a, key: b}}}]}]}")
	mutation, err := inject.MutateWorkload(schema.GroupKind{Kind: "Pod"}, object, injecttest.InNamespace("targets=java"))
	if err != nil {
		t.Fatal(err)
	}
	pod := policytest.Parsed[corev1.Pod](t, policytest.Patched(t, object, mutation.Patch))
	policytest.ExpectSame(t, policy.LauncherVariable, variablesOf(pod.Spec.Containers[0])[policy.LauncherVariable], inject.JavaStoreOption)
	policytest.WantFindings(t, mutation.Findings, "warning Java8NotReached: Java 8")
}
