package drift

import (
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
	"github.com/trustloom/trustloom/policy/trust"
)

func TestAPodIsHeldToWhatAdmissionWouldGiveNow(t *testing.T) {
	const plain = `spec: {containers: [{name: app}]}`
	const byHand = `spec: {containers: [{name: app, env: [{name: NODE_EXTRA_CA_CERTS, value: /etc/trustloom/private.crt}]}]}`
	audit, noJavaStore := injecttest.InNamespace("inject=false"), injecttest.InNamespace("targets=env,java")
	audit.Settings.Audit, noJavaStore.Delivery = true, injecttest.DeliveryIn(noJavaStore, trust.VolumeState{Present: true})
	for name, c := range map[string]struct {
		pod       string
		then, now inject.Facts
		edit      func(*corev1.Pod)
		owner     string
		want      string
	}{
		"every target":                {pod: plain, then: injecttest.InNamespace("targets=env,system,java", "tls-profile=modern"), now: injecttest.InNamespace("targets=env,system,java", "tls-profile=modern"), want: "current"},
		"narrowed":                    {pod: plain, then: injecttest.InNamespace("targets=env,system"), now: injecttest.InNamespace(), want: "surplus NoLongerGiven: it has the target system"},
		"a variable is skipped now":   {pod: plain, then: injecttest.InNamespace(), now: injecttest.InNamespace("skip-env=GIT_SSL_CAINFO"), want: `surplus NoLongerGiven: it has GIT_SSL_CAINFO in container "app"`},
		"it is no longer skipped":     {pod: plain, then: injecttest.InNamespace("skip-env=GIT_SSL_CAINFO"), now: injecttest.InNamespace(), want: `missed InjectedInPart: it lacks GIT_SSL_CAINFO in container "app"`},
		"a TLS profile was named":     {pod: plain, then: injecttest.InNamespace(), now: injecttest.InNamespace("tls-profile=modern"), want: "missed InjectedInPart: it lacks TLS_MIN_VERSION"},
		"it is no longer named":       {pod: plain, then: injecttest.InNamespace("tls-profile=modern"), now: injecttest.InNamespace(), want: "surplus NoLongerGiven: it has TLS_MIN_VERSION"},
		"audit mode asks for nothing": {pod: plain, then: injecttest.InNamespace(), now: audit, want: "current"},
		"a target is only held back":  {pod: plain, then: injecttest.InNamespace("targets=env,java"), now: noJavaStore, want: "current NoBundle"},
		"a sidecar came later": {pod: plain, then: injecttest.InNamespace(), now: injecttest.InNamespace(), want: `missed InjectedInPart: it lacks the mount at /etc/trustloom in container "proxy"`,
			edit: func(pod *corev1.Pod) {
				pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "proxy"})
			}},
		"Java 8 beside envFrom": {
			pod:  `spec: {containers: [{name: app, envFrom: [{secretRef: {name: a}}], env: [{name: JAVA_TOOL_OPTIONS, value: ""}]}]}`,
			then: injecttest.InNamespace("targets=java"), now: injecttest.InNamespace("targets=java"), want: "current :",
		},
		"a bare pod's author set our variable": {pod: byHand, then: injecttest.InNamespace("targets=java"), now: injecttest.InNamespace("targets=java"), want: "current"},
		"its author set it, and it is skipped": {pod: byHand, then: injecttest.InNamespace(), now: injecttest.InNamespace("skip-env=NODE_EXTRA_CA_CERTS"), owner: `spec: {template: {` + byHand + `}}`, want: "current"},
		"its author set our variable":          {pod: byHand, then: injecttest.InNamespace("targets=java"), now: injecttest.InNamespace("targets=java"), owner: `spec: {template: {` + byHand + `}}`, want: "current"},
		"it waits for a toleration":            {pod: plain, then: injecttest.InNamespace(), now: injecttest.InNamespace("tolerations=gpu:NoSchedule"), want: "missed TolerationsMissing"},
		"it has a node without it":             {pod: `spec: {nodeName: a, containers: [{name: app}]}`, then: injecttest.InNamespace(), now: injecttest.InNamespace("tolerations=gpu:NoSchedule"), want: "current"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := injecttest.AdmittedPod(t, c.pod, c.then)
			if c.edit != nil {
				c.edit(pod)
			}
			owner := injecttest.OwnedBy(t, policytest.JSONOf(t, c.owner))
			verdict, err := new(Judge).Pod(injecttest.LongDelivered, pod, owner, c.now, false, time.Now())
			if got := fmt.Sprintf("%s %s: %s", verdict.State, verdict.Reason, verdict.Message); err != nil || !strings.HasPrefix(got, c.want) {
				t.Errorf("got %q and error %v, want %q", got, err, c.want)
			}
		})
	}
}

func TestADaemonSetIsHeldToWhatARestartWouldGive(t *testing.T) {
	tolerating, off := injecttest.InNamespace("tolerations=gpu:NoSchedule"), injecttest.InNamespace("inject=false")
	for name, c := range map[string]struct {
		then, now inject.Facts
		want      string
	}{
		"unchanged":                  {tolerating, tolerating, "current"},
		"only its pods are injected": {off, injecttest.InNamespace(), "current"},
		"before the annotation":      {off, tolerating, "missed: its template lacks the tolerations gpu:NoSchedule"},
		"after the annotation":       {tolerating, injecttest.InNamespace(), "surplus: its template has the tolerations gpu:NoSchedule"},
		"opted out":                  {injecttest.InNamespace("targets=java"), off, "surplus: it has the target java"},
	} {
		t.Run(name, func(t *testing.T) {
			judge := func(object []byte) string {
				verdict := JudgeDaemonSet(new(policytest.Parsed[appsv1.DaemonSet](t, object)), c.now)
				return fmt.Sprintf("%s: %s", verdict.State, verdict.Message)
			}
			stored := injecttest.AdmitDaemonSet(t, injecttest.DaemonSetWith(t, "a"), nil, c.then)
			if got := judge(stored); !strings.HasPrefix(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
			restarted := injecttest.Edited(t, stored, "add", "/spec/template/metadata/labels/restarted", `"yes"`)
			policytest.ExpectSame(t, "after a restart", judge(injecttest.AdmitDaemonSet(t, restarted, stored, c.now)), "current: ")
		})
	}
}

func TestWhichPodsRestartByThemselves(t *testing.T) {
	for _, c := range []struct{ chart, namespace, onNamespace, onPod, want string }{
		{"", "shop", "stale", "stale", ""},
		{"missed", "shop", "", "", "missed"},
		{"never", "shop", "Stale", "", "missed stale surplus"},
		{"stale", "shop", "never", "", ""},
		{"stale", "shop", "never", "missed", "missed"},
		{"stale", "shop", "", "always", ""},
		{"stale", "kube-system", "", "", ""},
		{"stale", "kube-system", "missed", "", "missed"},
	} {
		annotated := func(value string) map[string]string {
			if value == "" {
				return nil
			}
			return policytest.Prefixed("restart=" + value)
		}
		facts := injecttest.InNamespace()
		facts.Settings.Restart, facts.Namespace.Name, facts.Namespace.Annotations = c.chart, c.namespace, annotated(c.onNamespace)
		var restarted []string
		for _, state := range []PodState{PodMissed, PodStale, PodSurplus} {
			if state.RestartedUnder(facts.Settings.RestartPolicy(facts.Namespace, annotated(c.onPod))) {
				restarted = append(restarted, string(state))
			}
		}
		policytest.ExpectSame(t, fmt.Sprint(c), strings.Join(restarted, " "), c.want)
	}
	for value, want := range map[string]string{"stale": "RestartsOff", "always": "BadAnnotationValue", "never": ""} {
		facts, got := injecttest.InNamespace("restart="+value), ""
		for _, finding := range policy.CheckNamespace(facts.Namespace, nil, facts.Settings) {
			got += finding.Reason
		}
		policytest.ExpectSame(t, value, got, want)
	}
}
