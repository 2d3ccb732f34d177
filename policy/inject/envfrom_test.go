package inject_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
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
		verdict, err := new(drift.Judge).Pod(injecttest.LongDelivered, pod, nil, facts, false, time.Now())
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
}

// The pods and the template below are as 0.2.0 injected them.
func TestAnUpgradeAsksForNoRestart(t *testing.T) {
	facts := injecttest.InNamespace("targets=env,java")
	facts.Settings.Env = []corev1.EnvVar{{Name: "AWS_CA_BUNDLE", Value: inject.AllFile}}
	withEnvFrom := func(c *corev1.Container) {
		c.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "a"}}}}
		c.Env[len(c.Env)-1].Name = policy.LauncherVariable
	}
	withOwnStore := func(c *corev1.Container) {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "own", MountPath: inject.CertsFolder})
	}
	for name, edit := range map[string]func(*corev1.Container){"envFrom": withEnvFrom, "its own store": withOwnStore} {
		pod := injecttest.AdmittedPod(t, "spec: {containers: [{name: app}]}", facts)
		edit(&pod.Spec.Containers[0])
		verdict, err := new(drift.Judge).Pod(injecttest.LongDelivered, pod, nil, facts, false, time.Now())
		if err != nil || verdict.State != drift.PodCurrent {
			t.Errorf("a pod with %s is %+v, %v", name, verdict, err)
		}

		manifest := policytest.JSONOf(t, "spec: {template: {spec: {containers: [{name: app}]}}}")
		set := policytest.Parsed[appsv1.DaemonSet](t, injecttest.AdmitDaemonSet(t, manifest, nil, facts))
		edit(&set.Spec.Template.Spec.Containers[0])
		if verdict = drift.JudgeDaemonSet(&set, facts); verdict.State != drift.PodCurrent {
			t.Errorf("a DaemonSet with %s is %+v", name, verdict)
		}
	}
}

func TestOnlyTrustVariablesHaveOverrides(t *testing.T) {
	facts := injecttest.InNamespace("tls-profile=modern")
	facts.Settings.Env = []corev1.EnvVar{{Name: "HTTPS_PROXY", Value: "http://proxy.example"}}
	pod, _ := injecttest.AdmitPod(t, "spec: {containers: [{name: app, envFrom: [{configMapRef: {name: a}}]}]}", facts)
	var got []string
	for _, variable := range pod.Spec.Containers[0].Env {
		if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef.Name == "a" {
			variable.Name = "<" + from.ConfigMapKeyRef.Key
		}
		got = append(got, variable.Name)
	}
	policytest.ExpectSame(t, "variables", got, strings.Fields(`HTTPS_PROXY
		SSL_CERT_FILE <SSL_CERT_FILE
		REQUESTS_CA_BUNDLE <CURL_CA_BUNDLE <REQUESTS_CA_BUNDLE
		CURL_CA_BUNDLE <SSL_CERT_FILE <CURL_CA_BUNDLE
		GIT_SSL_CAINFO <GIT_SSL_CAINFO
		GRPC_DEFAULT_SSL_ROOTS_FILE_PATH <GRPC_DEFAULT_SSL_ROOTS_FILE_PATH
		NODE_EXTRA_CA_CERTS <NODE_EXTRA_CA_CERTS
		TLS_MIN_VERSION TLS_CIPHER_SUITES`))
}

func TestASecondCallTakesOverridesOutWithTheirVariable(t *testing.T) {
	pod := injecttest.AdmittedPod(t, podWithEnvFrom, injecttest.InNamespace())
	c := &pod.Spec.Containers[0]
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "own", MountPath: inject.CertsFolder})
	object, _ := json.Marshal(pod)
	again, _ := injecttest.AdmitPod(t, string(object), injecttest.InNamespace())
	policytest.ExpectSame(t, "variables", namesOf(again.Spec.Containers[0]), policy.NodeVariable)
}

func TestAPodWithTooManyEnvFromGetsNoOverrides(t *testing.T) {
	sources := strings.Repeat("{configMapRef: {name: a}}, ", inject.MaxEnvFrom+1)
	pod, mutation := injecttest.AdmitPod(t, "spec: {containers: [{name: app, envFrom: ["+sources+"]}]}", injecttest.InNamespace())
	policytest.ExpectSame(t, "variables", len(pod.Spec.Containers[0].Env), len(inject.TrustVariables))
	policytest.WantFindings(t, mutation.Findings, "warning TooLarge: envFrom")
}

func TestNoOverrideNamesAnImpossibleObjectOrKey(t *testing.T) {
	pod, _ := injecttest.AdmitPod(t, "spec: {containers: [{name: app, envFrom: [{configMapRef: {name: a-}}, {prefix: SSL_CERT_FILE, secretRef: {name: b}}]}]}", injecttest.InNamespace())
	policytest.ExpectSame(t, "variables", len(pod.Spec.Containers[0].Env), len(inject.TrustVariables))
}

func TestAManifestWithJavaOptionsFromElsewhereUsesTheLauncher(t *testing.T) {
	facts := injecttest.InNamespace("targets=java")
	for _, manifest := range []string{
		podWithEnvFrom,
		"spec: {containers: [{name: app, env: [{name: JAVA_TOOL_OPTIONS, valueFrom: {configMapKeyRef: {name: a, key: b}}}]}]}",
	} {
		object := policytest.JSONOf(t, manifest)
		mutation, err := inject.MutateWorkload(schema.GroupKind{Kind: "Pod"}, object, facts)
		if err != nil {
			t.Fatal(err)
		}
		policytest.WantFindings(t, mutation.Findings, "warning Java8NotReached: Java 8")
		pod, admitted := injecttest.AdmitPod(t, string(policytest.Patched(t, object, mutation.Patch)), facts)
		policytest.ExpectSame(t, policy.LauncherVariable, variablesOf(pod.Spec.Containers[0])[policy.LauncherVariable], inject.JavaStoreOption)
		policytest.ExpectSame(t, "the webhook's patch", string(admitted.Patch), "")
	}
}
