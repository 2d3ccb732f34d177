package policy

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const podWithEnvFrom = `spec: {containers: [{name: app, envFrom: [{configMapRef: {name: a}}, {secretRef: {name: b}}]}]}`

func TestStatusAndExplainUnderstandOverrides(t *testing.T) {
	facts := inNamespace("targets=env,java", "tls-profile=modern")
	facts.Settings.Env = []corev1.EnvVar{{Name: "AWS_CA_BUNDLE", Value: allFile}}
	pod := admittedPod(t, podWithEnvFrom, facts)
	judge := func() PodVerdict {
		verdict, err := longDelivered.JudgePod(pod, nil, facts, false, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		return verdict
	}
	expectSame(t, "verdict", judge(), PodVerdict{State: PodCurrent})
	explained, err := longDelivered.ExplainPod(pod, facts, nil, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	wantFindings(t, explained[0].Unreached, "warning TargetMissing: wget")

	c := &pod.Spec.Containers[0]
	c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == "AWS_CA_BUNDLE" && v.ValueFrom != nil })
	expectSame(t, "without an override", judge().Message, `it lacks the reference to its own AWS_CA_BUNDLE in container "app"`)
}

func TestAPodWithTooManyEnvFromKeepsItsOwnValues(t *testing.T) {
	sources := strings.Repeat("{configMapRef: {name: a}}, ", maxEnvFrom+1)
	pod, mutation := admitPod(t, "spec: {containers: [{name: app, envFrom: ["+sources+"]}]}", inNamespace())
	expectSame(t, "variables", namesOf(pod.Spec.Containers[0]), "")
	wantFindings(t, mutation.Findings, "warning TooLarge: envFrom")
}

func TestNoOverrideNamesAnImpossibleObjectOrKey(t *testing.T) {
	pod, _ := admitPod(t, "spec: {containers: [{name: app, envFrom: [{configMapRef: {name: a-}}, {prefix: SSL_CERT_FILE, secretRef: {name: b}}]}]}", inNamespace())
	expectSame(t, "variables", len(pod.Spec.Containers[0].Env), len(trustVariables))
}

func TestAManifestWithJavaOptionsByValueFromUsesTheLauncher(t *testing.T) {
	object := jsonOf(t, "spec: {containers: [{name: app, env: [{name: JAVA_TOOL_OPTIONS, valueFrom: {configMapKeyRef: {name: a, key: b}}}]}]}")
	mutation, err := MutateWorkload(schema.GroupKind{Kind: "Pod"}, object, inNamespace("targets=java"))
	if err != nil {
		t.Fatal(err)
	}
	pod := parsed[corev1.Pod](t, patched(t, object, mutation.Patch))
	expectSame(t, launcherVariable, variablesOf(pod.Spec.Containers[0])[launcherVariable], javaStoreOption)
	wantFindings(t, mutation.Findings, "warning Java8NotReached: Java 8")
}
