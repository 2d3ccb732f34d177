package tenants

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

func awaitAdmission(t *testing.T, namespace string, injected bool, warning string) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		pod := kubetest.NewPod(namespace)
		if warnings := cluster.CreateWithWarnings(t, pod, client.DryRunAll); kubetest.Injected(&pod.Spec) != injected || !strings.Contains(warnings, warning) {
			return fmt.Errorf("injected should be %t; the warnings are %q", injected, warnings)
		}
		return nil
	})
}

// mayStartSigning asks the guard of a Signer's switch about a CA.
func mayStartSigning(t *testing.T, ca *testca.CA) error {
	deliveries, err := store.Deliveries(t.Context(), cluster, kubetest.Release, v1alpha1.DefaultBundle)
	kubetest.Must(t, err)
	parsed, err := certs.Read("the CA", ca.CertPEM)
	kubetest.Must(t, err)
	if findings := signing.CheckChainSwitch(nil, parsed, deliveries); findings.Refused() {
		return errors.New(findings.String())
	}
	return nil
}

func TestAnAdministratorPassesOverOneNamespace(t *testing.T) {
	first, second := newTenant(t), newTenant(t)
	for _, u := range []tenant{first, second} {
		// With this key there is no room for ours, and only the team may remove it.
		kubetest.Must(t, u.patch(t.Context(), u.configMap(v1alpha1.ConfigMapName),
			`{"metadata":{"annotations":null},"data":{"ca-certificates.crt":null,"full":%q}}`, words("f", 1_000_000)))
	}
	ca := rotate(t)
	cluster.AwaitStatus(t, v1alpha1.DefaultBundle, `"pending":0,"failed":2`, first.namespace, second.namespace, v1alpha1.LabelPassOver)
	awaitAdmission(t, first.namespace, false, "cannot write ConfigMap")

	const label = `{"metadata":{"labels":{"trustloom.dev/pass-over":"true"}}}`
	kubetest.Refused(t, first.patch(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: first.namespace}}, label), "forbidden")
	cluster.Kubectl(t, "patch", "namespace", first.namespace, "--patch", label)
	cluster.AwaitStatus(t, v1alpha1.DefaultBundle, `"failed":1},"passedOver":1`, "such as "+second.namespace)
	kubetest.Refused(t, mayStartSigning(t, ca), "namespaces behind: 1")

	cluster.Kubectl(t, "patch", "namespace", second.namespace, "--patch", label)
	cluster.AwaitStatus(t, v1alpha1.DefaultBundle, `"type":"Delivered","status":"True"`, reason.PassedOver)
	kubetest.Eventually(t, func() error { return mayStartSigning(t, ca) })
	awaitAdmission(t, first.namespace, false, "cannot write ConfigMap")
}

func TestRepeatsAreNotChargedToTheWriteBudget(t *testing.T) {
	spent := func() (bytes int64) {
		record, err := kube.Find[corev1.ConfigMap](t.Context(), cluster, kubetest.Release, "trustloom-write-budget")
		if kubetest.Must(t, err); record == nil {
			return 0
		}
		for line := range strings.Lines(record.Data["writes"]) {
			var until, some int64
			_, err := fmt.Sscan(line, &until, &some)
			kubetest.Must(t, err)
			bytes += some
		}
		return bytes
	}
	before := spent()
	deleteInALoop(t)()
	// The record lags by up to a hundredth of the budget. Eleven charges would be 2 MB.
	if charged := spent() - before; charged > 1_100_000 {
		t.Errorf("one namespace was charged %d bytes for one revision", charged)
	}
}

func TestADeletedBundleSpreadsNoFurther(t *testing.T) {
	corp, deleted := rotate(t), testca.New("deleted")
	const bundle = `{"apiVersion":"trustloom.dev/v1alpha1","kind":"TrustBundle","metadata":{"name":"partner"},"spec":{"publicRoots":false,"sources":[%s]}}`
	cluster.ApplyYAML(t, fmt.Sprintf(bundle, fmt.Sprintf(`{"inline":%q}`, deleted.CertPEM)))
	holder, latecomer := newTenant(t, "bundles=default,partner"), newTenant(t)
	cluster.AwaitCAs(t, holder.namespace, corp, deleted)
	kubetest.Must(t, latecomer.Create(t.Context(), kubetest.NewPod(latecomer.namespace)))
	cluster.ForceDeleteBundle(t, "partner")

	cluster.Kubectl(t, "annotate", "namespace", latecomer.namespace, "trustloom.dev/bundles=default,partner")
	cluster.AwaitEvent(t, latecomer.namespace, v1alpha1.ConfigMapName, reason.NoBundle, "partner")
	kubetest.Must(t, latecomer.patch(t.Context(), latecomer.configMap(v1alpha1.ConfigMapName),
		`{"metadata":{"annotations":{"trustloom.dev/sources":"partner=0"}},"data":{"private.crt":""}}`))
	kubetest.Must(t, latecomer.Delete(t.Context(), cluster.AwaitCAs(t, latecomer.namespace, corp)))
	cluster.AwaitCAs(t, latecomer.namespace, corp)

	cluster.ApplyYAML(t, fmt.Sprintf(bundle, `{"configMap":{"name":"later"}}`))
	cluster.AwaitStatus(t, "partner", reason.SourceMissing, `"type":"Delivered","status":"False"`, reason.NoRevision)
	newcomer := newTenant(t, "bundles=default,partner")
	corp = rotate(t)
	cluster.AwaitCAs(t, newcomer.namespace, corp)
	cluster.AwaitCAs(t, latecomer.namespace, corp)
	cluster.AwaitCAs(t, holder.namespace, corp, deleted)

	successor := testca.New("successor")
	cluster.Kubectl(t, "create", "configmap", "later", "--namespace", kubetest.Release, "--from-literal=ca.crt="+string(successor.CertPEM))
	cluster.AwaitCAs(t, newcomer.namespace, corp, successor)
	cluster.AwaitCAs(t, holder.namespace, corp, successor)
}
