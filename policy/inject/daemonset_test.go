package inject_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/internal/podspec"
)

func tolerationsOf(t testing.TB, object []byte) string {
	return podspec.Spell(policytest.Parsed[appsv1.DaemonSet](t, object).Spec.Template.Spec.Tolerations)
}

const (
	imagePointer       = "/spec/template/spec/containers/0/image"
	tolerationsPointer = "/spec/template/spec/tolerations"
)

var everything = injecttest.InNamespace("targets=env,system,java", "tolerations=ours:NoSchedule")

func TestAnUnchangedTemplateStaysAsStored(t *testing.T) {
	original := injecttest.DaemonSetWith(t, "v1")
	stored := injecttest.AdmitDaemonSet(t, original, nil, everything)
	policytest.ExpectSame(t, "tolerations", tolerationsOf(t, stored), "theirs, ours:NoSchedule")
	for name, update := range map[string][]byte{
		"untouched":          stored,
		"replaced":           original,
		"tolerations erased": injecttest.Edited(t, stored, "replace", tolerationsPointer, "[{key: theirs, operator: Exists}]"),
		"Java options reset": injecttest.Edited(t, stored, "replace", "/spec/template/spec/containers/0/env/0/value", "-Xmx1g"),
	} {
		for _, facts := range []inject.Facts{everything, injecttest.InNamespace(), injecttest.InNamespace("inject=false")} {
			injecttest.ExpectSameObject(t, name, injecttest.AdmitDaemonSet(t, update, stored, facts), stored)
		}
	}
	injecttest.ExpectSameObject(t, "one from before the install", injecttest.AdmitDaemonSet(t, original, original, everything), original)
}

func TestAChangedTemplateGetsTodaysAdditions(t *testing.T) {
	stored := injecttest.AdmitDaemonSet(t, injecttest.DaemonSetWith(t, "v1"), nil, everything)
	for _, facts := range []inject.Facts{everything, injecttest.InNamespace(), injecttest.InNamespace("inject=false")} {
		fresh := injecttest.AdmitDaemonSet(t, injecttest.DaemonSetWith(t, "v2"), nil, facts)
		injecttest.ExpectSameObject(t, "edited", injecttest.AdmitDaemonSet(t, injecttest.Edited(t, stored, "replace", imagePointer, "v2"), stored, facts), fresh)
		injecttest.ExpectSameObject(t, "replaced", injecttest.AdmitDaemonSet(t, injecttest.DaemonSetWith(t, "v2"), stored, facts), fresh)
	}
	injecttest.ExpectSameObject(t, "opted out", injecttest.AdmitDaemonSet(t, injecttest.DaemonSetWith(t, "v2"), stored, injecttest.InNamespace("inject=false")), injecttest.DaemonSetWith(t, "v2"))
}

func TestOptingOutKeepsWhatTheUserMadeTheirOwn(t *testing.T) {
	stored := injecttest.AdmitDaemonSet(t, injecttest.DaemonSetWith(t, "v1"), nil, injecttest.InNamespace("tolerations=a:NoSchedule,b:NoSchedule"))
	const container = "/spec/template/spec/containers/0"
	update := injecttest.Edited(t, stored, "replace", container+"/env/1/value", "/mine.pem")
	update = injecttest.Edited(t, update, "add", container+"/env/2/valueFrom", "{secretKeyRef: {name: a, key: b}}")
	update = injecttest.Edited(t, update, "add", container+"/volumeMounts/-", "{name: trustloom-ca, mountPath: /certs}")
	update = injecttest.Edited(t, update, "replace", tolerationsPointer, "[{key: a, operator: Exists, effect: NoSchedule}]")
	injecttest.ExpectSameObject(t, "template", injecttest.AdmitDaemonSet(t, update, stored, injecttest.InNamespace("inject=false")), policytest.JSONOf(t, `
metadata: {name: agent}
spec:
  template:
    metadata: {labels: {app: agent}}
    spec:
      tolerations: [{key: a, operator: Exists, effect: NoSchedule}]
      volumes: [{name: trustloom-ca, configMap: {name: trustloom-ca, defaultMode: 420}}]
      containers:
      - name: app
        image: v1
        volumeMounts: [{name: trustloom-ca, mountPath: /certs}]
        env:
        - {name: JAVA_TOOL_OPTIONS, value: -Xmx1g}
        - {name: SSL_CERT_FILE, value: /mine.pem}
        - {name: REQUESTS_CA_BUNDLE, valueFrom: {secretKeyRef: {name: a, key: b}}}`))
}

func TestExcludedNamespacesGetTolerationsOnly(t *testing.T) {
	facts := everything
	facts.Namespace.Name = "kube-system"
	stored := injecttest.AdmitDaemonSet(t, injecttest.DaemonSetWith(t, "v1"), nil, facts)
	policytest.ExpectSame(t, "tolerations", tolerationsOf(t, stored), "theirs, ours:NoSchedule")
	policytest.ExpectSame(t, "volumes", len(policytest.Parsed[appsv1.DaemonSet](t, stored).Spec.Template.Spec.Volumes), 0)
}

// The record below is in the released format, which every later release must be able to undo.
func TestRevertReadsAStoredRecord(t *testing.T) {
	stored := policytest.JSONOf(t, `
metadata:
  name: agent
  annotations:
    trustloom.dev/refresh: "7"
    trustloom.dev/added: '{"volumes":["trustloom-ca"],"tolerations":[{"key":"ours","operator":"Exists","effect":"NoSchedule"}],"annotations":["trustloom.dev/injected"],"containers":{"app":{"env":[{"name":"A","value":"b"}],"suffixes":[{"name":"JAVA_TOOL_OPTIONS","value":" -Dx"}],"mounts":[{"name":"trustloom-ca","readOnly":true,"mountPath":"/etc/trustloom"}]}}}'
spec:
  template:
    metadata: {labels: {app: agent}, annotations: {trustloom.dev/injected: env}}
    spec:
      tolerations: [{key: theirs, operator: Exists}, {key: ours, operator: Exists, effect: NoSchedule}]
      volumes: [{name: trustloom-ca, configMap: {name: trustloom-ca}}]
      containers:
      - name: app
        image: v1
        env: [{name: JAVA_TOOL_OPTIONS, value: -Xmx1g -Dx}, {name: A, value: b}]
        volumeMounts: [{name: trustloom-ca, mountPath: /etc/trustloom, readOnly: true}]`)
	patch, err := inject.RevertDaemonSet(injecttest.Stored(t, stored))
	if err != nil {
		t.Fatal(err)
	}
	injecttest.ExpectSameObject(t, "reverted", policytest.Patched(t, stored, patch), injecttest.DaemonSetWith(t, "v1"))

	damaged := injecttest.Edited(t, stored, "replace", "/metadata/annotations/trustloom.dev~1added", "garbage")
	patch, _ = inject.RevertDaemonSet(injecttest.Stored(t, damaged))
	policytest.ExpectSame(t, "tolerations under a damaged record", tolerationsOf(t, policytest.Patched(t, damaged, patch)), "theirs, ours:NoSchedule")
}
