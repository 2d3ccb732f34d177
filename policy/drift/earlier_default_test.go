package drift

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
)

func underImage(annotations ...string) inject.Facts {
	facts := injecttest.InNamespace(annotations...)
	facts.Settings.Targets, facts.Settings.MergeImages = []string{policy.TargetImage}, true
	return facts
}

func asking(targets string) string {
	return fmt.Sprintf(`{metadata: {annotations: {trustloom.dev/targets: %q}}, spec: {containers: [{name: app}]}}`, targets)
}

func TestTheClustersMoveToImageRestartsNoPod(t *testing.T) {
	const plain = `spec: {containers: [{name: app}]}`
	underEnv := injecttest.InNamespace()
	for name, c := range map[string]struct {
		pod       string
		then, now inject.Facts
		want      string
	}{
		"it has env":                   {plain, underEnv, underImage(), "current"},
		"it asked for env":             {asking("env"), underEnv, underImage(), "current"},
		"it asked for both":            {asking("env,image"), underEnv, underImage(), "current"},
		"its namespace asks for image": {plain, underEnv, underImage("targets=image"), "missed TargetsChanged"},
		"it has opted out since":       {plain, underEnv, underImage("inject=false"), "surplus"},
		"it has java too":              {plain, injecttest.InNamespace("targets=env,java"), underImage(), "surplus"},
		"it was missed":                {plain, injecttest.InNamespace("inject=false"), underImage(), "missed NotInjected"},
		"the cluster went back to env": {plain, underImage(), underEnv, "missed TargetsChanged"},
	} {
		verdict, err := new(Judge).Pod(injecttest.LongDelivered, injecttest.AdmittedPod(t, c.pod, c.then), nil, c.now, false, time.Now())
		if got := fmt.Sprint(verdict.State, " ", verdict.Reason); err != nil || !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q and error %v, want %q", name, got, err, c.want)
		}
	}
}

func TestADaemonSetKeepsEnvUntilItsOwnerChangesIt(t *testing.T) {
	stored := injecttest.AdmitDaemonSet(t, injecttest.DaemonSetWith(t, "a"), nil, injecttest.InNamespace())
	set := policytest.Parsed[appsv1.DaemonSet](t, stored)
	if verdict := JudgeDaemonSet(&set, underImage()); verdict.State != PodCurrent {
		t.Errorf("the template is %+v", verdict)
	}
	template, err := json.Marshal(set.Spec.Template)
	if err != nil {
		t.Fatal(err)
	}
	pod := injecttest.AdmittedPod(t, string(template), underImage())
	policytest.ExpectSame(t, "its next pod's targets", pod.Annotations["trustloom.dev/injected"], "env,image")
	if verdict, err := new(Judge).Pod(injecttest.LongDelivered, pod, injecttest.OwnedBy(t, stored), underImage(), false, time.Now()); err != nil || verdict.State != PodCurrent {
		t.Errorf("its next pod is %+v, %v", verdict, err)
	}

	changed := policytest.Parsed[appsv1.DaemonSet](t, injecttest.AdmitDaemonSet(t, injecttest.DaemonSetWith(t, "b"), stored, underImage()))
	policytest.ExpectSame(t, "the changed template's targets", changed.Spec.Template.Annotations["trustloom.dev/injected"], "image")
}

func TestAPodMayAskForEnvWhereItsNamespaceHasImage(t *testing.T) {
	for asked, want := range map[string]string{"env": "env", "env,image": "env,image", "env,java": "env", "image": "image"} {
		policytest.ExpectSame(t, asked, injecttest.AdmittedPod(t, asking(asked), underImage()).Annotations["trustloom.dev/injected"], want)
	}
}

func TestADebugContainerGetsTheEnvOfItsPod(t *testing.T) {
	pod := injecttest.AdmittedPod(t, `spec: {containers: [{name: app}]}`, injecttest.InNamespace())
	before, _ := json.Marshal(pod)
	pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon{Name: "debug"}}}
	after, _ := json.Marshal(pod)
	mutation, err := inject.MutateEphemeralContainers(after, before, underImage())
	if err != nil || !strings.Contains(string(mutation.Patch), "SSL_CERT_FILE") {
		t.Errorf("the patch is %s, %v", mutation.Patch, err)
	}
}
