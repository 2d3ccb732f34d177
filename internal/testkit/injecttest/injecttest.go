// Package injecttest runs pods and DaemonSets through the rules of admission, for tests.
package injecttest

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// InNamespace returns the default facts for a namespace annotated with KEY=VALUE pairs.
func InNamespace(pairs ...string) inject.Facts {
	return inject.Facts{Settings: policy.DefaultSettings(), Namespace: metav1.ObjectMeta{Name: "shop", Annotations: policytest.Prefixed(pairs...)}}
}

// DeliveryIn describes the namespace of facts with this ConfigMap, in a cluster with these bundles.
func DeliveryIn(facts inject.Facts, configMap trust.VolumeState, bundles ...v1alpha1.TrustBundle) *inject.Delivery {
	catalog := trust.NewCatalog(bundles, nil, facts.Settings)
	return &inject.Delivery{Plan: catalog.Plan(trust.Namespace{Meta: facts.Namespace, ConfigMap: configMap})}
}

// AdmitPod returns the pod as it would be stored, and checks that a second pass adds nothing.
func AdmitPod(t testing.TB, text string, facts inject.Facts) (corev1.Pod, inject.Mutation) {
	t.Helper()
	object := policytest.JSONOf(t, text)
	mutation, err := inject.MutatePod(object, facts)
	if err != nil {
		t.Fatal(err)
	}
	if mutation.Findings.Refused() {
		t.Errorf("a pod was refused: %s", mutation.Findings)
	}
	object = policytest.Patched(t, object, mutation.Patch)
	if again, err := inject.MutatePod(object, facts); err != nil || again.Patch != nil {
		t.Errorf("a second pass gives %s, %v", again.Patch, err)
	}
	return policytest.Parsed[corev1.Pod](t, object), mutation
}

// AdmittedPod returns the pod of a manifest with what admission adds to it.
func AdmittedPod(t *testing.T, manifest string, facts inject.Facts) *corev1.Pod {
	t.Helper()
	object := policytest.JSONOf(t, manifest)
	mutation, err := inject.MutatePod(object, facts)
	if err != nil {
		t.Fatal(err)
	}
	return new(policytest.Parsed[corev1.Pod](t, policytest.Patched(t, object, mutation.Patch)))
}

// LongDelivered is a namespace's ConfigMap that was written long before any pod started.
var LongDelivered = trust.VolumeState{ByController: true, Created: time.Unix(1, 0)}

// DaemonSetWith returns the JSON of a DaemonSet with a toleration and Java options of its own.
func DaemonSetWith(t testing.TB, image string) []byte {
	return policytest.JSONOf(t, `
metadata: {name: agent}
spec:
  template:
    metadata: {labels: {app: agent}}
    spec:
      tolerations: [{key: theirs, operator: Exists}]
      containers: [{name: app, image: `+image+`, env: [{name: JAVA_TOOL_OPTIONS, value: -Xmx1g}]}]`)
}

// AdmitDaemonSet returns the DaemonSet as it would be stored, and checks that a second pass changes nothing.
func AdmitDaemonSet(t testing.TB, object, old []byte, facts inject.Facts) []byte {
	t.Helper()
	var passes [2][]byte
	for i := range passes {
		mutation, err := inject.MutateDaemonSet(object, old, facts)
		if err != nil {
			t.Fatal(err)
		}
		if i == 1 && old == nil && mutation.Patch != nil {
			t.Errorf("a second pass gives %s", mutation.Patch)
		}
		object = policytest.Patched(t, object, mutation.Patch)
		passes[i] = object
	}
	ExpectSameObject(t, "after a second pass", passes[1], passes[0])
	return object
}

// Edited applies one operation of a JSON patch. The value is YAML.
func Edited(t testing.TB, object []byte, op, path, value string) []byte {
	return policytest.Patched(t, object, fmt.Appendf(nil, `[{"op":%q,"path":%q,"value":%s}]`, op, path, policytest.JSONOf(t, value)))
}

// ExpectSameObject compares two objects that are given as JSON.
func ExpectSameObject(t testing.TB, what string, got, want []byte) {
	t.Helper()
	policytest.ExpectSame(t, what, policytest.Parsed[map[string]any](t, got), policytest.Parsed[map[string]any](t, want))
}

// TrustIn returns a bundle of these CAs, without the public roots.
func TrustIn(t *testing.T, cas ...*testca.CA) (trust trust.Content) {
	t.Helper()
	for _, ca := range cas {
		found, err := certs.Read("ca.crt", ca.CertPEM)
		if err != nil {
			t.Fatal(err)
		}
		trust.Own = append(trust.Own, found...)
	}
	return trust
}

// Stored decodes JSON as a client would, and keeps every field.
func Stored(t testing.TB, object []byte) *unstructured.Unstructured {
	t.Helper()
	return &unstructured.Unstructured{Object: policytest.Parsed[map[string]any](t, object)}
}

// OwnedBy gives the JSON of a workload as a pod's owner.
func OwnedBy(t testing.TB, workload []byte) inject.ReadOwner {
	return func() (metav1.Object, error) { return Stored(t, workload), nil }
}
