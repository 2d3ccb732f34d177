package integration

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

// awaitRefusedDeletion waits until the webhook's caches have seen what keeps a bundle from being deleted.
func awaitRefusedDeletion(t *testing.T, bundle *v1alpha1.TrustBundle, parts ...string) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(fmt.Sprint(cluster.Delete(t.Context(), bundle, client.DryRunAll)), parts...)
	})
}

func TestABundleIsDeletedOnlyOnceNothingUsesIt(t *testing.T) {
	withChart(t, "--set=outputConfigMaps={partner-ca}")
	const picked = `{"matchLabels":{"kubernetes.io/metadata.name":"%s"}}`
	for name, use := range map[string]struct{ start, end, hint string }{
		"by selector":  {`{"namespaceSelector":` + picked + `}`, `{"namespaceSelector":null}`, "remove its namespaceSelector"},
		"as an output": {`{"outputs":[{"configMap":"partner-ca","namespaceSelector":` + picked + `}]}`, `{"outputs":null}`, "remove its outputs"},
	} {
		t.Run(name, func(t *testing.T) {
			bundle, namespace := newBundle(t, inline(testca.New("partner"))), cluster.NewNamespace(t)
			setSpec := func(spec string) {
				cluster.Kubectl(t, "patch", "trustbundle", bundle.Name, "--type=merge", `--patch={"spec":`+spec+`}`)
			}
			setSpec(fmt.Sprintf(use.start, namespace))
			cluster.AwaitStatus(t, bundle.Name, `"namespaces":{"current":1,`)
			awaitRefusedDeletion(t, bundle, namespace, use.hint)

			setSpec(use.end)
			kubetest.Eventually(t, func() error { return cluster.Delete(t.Context(), bundle) })
			cluster.AwaitCAs(t, namespace, corp)
		})
	}
	t.Run("as a former output that a workload names", func(t *testing.T) {
		bundle, namespace := newBundle(t, inline(testca.New("partner"))), cluster.NewNamespace(t)
		pod := kubetest.NewPod(namespace)
		pod.Spec.Volumes = []corev1.Volume{{Name: "ca", VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "partner-ca"}},
		}}}
		kubetest.Must(t, cluster.Create(t.Context(), pod))
		outputs := fmt.Sprintf(`[{"configMap":"partner-ca","namespaceSelector":`+picked+`}]`, namespace)
		cluster.Kubectl(t, "patch", "trustbundle", bundle.Name, "--type=merge", `--patch={"spec":{"outputs":`+outputs+`}}`)
		cluster.AwaitStatus(t, bundle.Name, `"outputObjects":1`)
		cluster.Kubectl(t, "patch", "trustbundle", bundle.Name, "--type=merge", `--patch={"spec":{"outputs":null}}`)
		awaitRefusedDeletion(t, bundle, "former outputs that are not yet removed (1)")

		kubetest.Must(t, cluster.Delete(t.Context(), pod))
		kubetest.Eventually(t, func() error { return cluster.Delete(t.Context(), bundle) })
		kubetest.Refused(t, cluster.Try("", "kubectl", "get", "configmap/partner-ca", "--namespace", namespace).Err, "not found")
	})
	t.Run("by name", func(t *testing.T) {
		partner := testca.New("partner")
		bundle := newBundle(t, inline(partner))
		namespace := cluster.NewNamespace(t, "bundles="+bundle.Name)
		cluster.AwaitCAs(t, namespace, partner)
		awaitRefusedDeletion(t, bundle, namespace, v1alpha1.AnnotationBundles, "trustloom.dev/override-guard=delete")
		byCollection := cluster.DeleteAllOf(t.Context(), &v1alpha1.TrustBundle{}, client.MatchingFields{"metadata.name": bundle.Name})
		kubetest.Refused(t, byCollection, namespace)

		cluster.Kubectl(t, "annotate", "namespace", namespace, v1alpha1.AnnotationBundles+"-")
		kubetest.Eventually(t, func() error { return cluster.Delete(t.Context(), bundle) })
		cluster.AwaitCAs(t, namespace, corp)
	})
	t.Run("the chart's", func(t *testing.T) {
		awaitRefusedDeletion(t, cluster.AwaitStatus(t, v1alpha1.DefaultBundle), "--set ca=none")
	})
}

func TestStatusFailsWhileADeletedBundleIsLeft(t *testing.T) {
	withChart(t, "--set=outputConfigMaps={partner-ca}")
	partner, gateway := testca.New("partner"), cluster.NewNamespace(t, "inject=false")
	bundle := newBundle(t, inline(partner))
	shop := cluster.NewNamespace(t, "bundles="+bundle.Name)
	cluster.Kubectl(t, "patch", "trustbundle", bundle.Name, "--type=merge", fmt.Sprintf(
		`--patch={"spec":{"outputs":[{"configMap":"partner-ca","namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":%q}}}]}}`, gateway))
	cluster.AwaitStatus(t, bundle.Name, `"namespaces":{"current":2,`)

	start := stopRole(t, "webhook")
	kubetest.Must(t, cluster.Delete(t.Context(), bundle))
	start()
	cluster.AwaitProblem(t, cluster.Binary, shop, "TrustBundle "+bundle.Name+" is deleted", shop)
	cluster.AwaitProblem(t, cluster.Binary, gateway, "TrustBundle "+bundle.Name+" is deleted", gateway)
	cluster.AwaitProblem(t, cluster.Binary, "", "TrustBundle "+bundle.Name+" is deleted", shop, gateway)
	cluster.AwaitCAs(t, shop, partner)
}

// upgradeLive renders the chart as helm upgrade does, which looks up what the cluster has.
func upgradeLive(t *testing.T, helmArgs ...string) error {
	installed = nil
	return cluster.Deploy(t.Context(), append(helmArgs, "--is-upgrade", "--no-hooks", "--dry-run=server", "--kubeconfig="+cluster.Kubeconfig)...)
}

func TestTheChartRemovesItsLastCA(t *testing.T) {
	withChart(t)
	namespace := cluster.NewNamespace(t, "targets=env,java")
	cluster.AwaitCAs(t, namespace, corp)

	kubetest.Refused(t, upgradeLive(t, "--set=ca=none,publicRoots=false"), "would trust nothing", "publicRoots=true")
	kubetest.Must(t, upgradeLive(t, "--set=ca=none", fmt.Sprintf(`--set-json=sources=[{"inline":%q}]`, corp.CertPEM)))
	kubetest.Must(t, upgradeLive(t, "--set-json=sources=[]"))
	cluster.AwaitOnlyPublicRoots(t, namespace)
	kubetest.Must(t, errors.Join(cluster.Roles["webhook"].AwaitReady(), cluster.Roles["controller"].AwaitReady()))
	awaitAdmission(t, namespace, true)
}

// Release 0.2.0 deleted the bundle under ca=none, and left its CAs in every namespace.
func TestTheChartRemovesWhatItsDeletedBundleLeft(t *testing.T) {
	withChart(t)
	namespace := cluster.NewNamespace(t)
	cluster.AwaitCAs(t, namespace, corp)
	cluster.ForceDeleteBundle(t, v1alpha1.DefaultBundle)

	kubetest.Must(t, upgradeLive(t, "--set=ca=none"))
	cluster.AwaitOnlyPublicRoots(t, namespace)
}

func TestTheChartRemovesNoCAThatStillSigns(t *testing.T) {
	const approver = "--set=approver.signerNames={example.com/removal}"
	withChart(t, approver)
	namespace := cluster.NewNamespace(t)
	cluster.AwaitCAs(t, namespace, corp)
	secret, signer := csrtest.SigningSecret("removal", corp.CertPEM, corp.KeyPEM), csrtest.Signer("removal", "example.com/removal", "removal")
	kubetest.Eventually(t, func() error { return cluster.Create(t.Context(), secret) })
	kubetest.Must(t, cluster.Create(t.Context(), signer))
	t.Cleanup(func() {
		cluster.Kubectl(t, "delete", "--namespace", kubetest.Release, "--ignore-not-found", "signer/removal", "secret/removal")
	})
	cluster.Kubectl(t, "wait", "signer/removal", "--for=condition=Ready", "--timeout", kubetest.Patience.String())

	// This renders as Argo CD does. The webhook is down meanwhile, so the guard that holds is the controller's.
	installed = nil
	kubetest.Must(t, cluster.Deploy(t.Context(), approver, "--set=ca=none"))
	cluster.AwaitStatus(t, v1alpha1.DefaultBundle, notReady, "SigningCARemoved")
	cluster.AwaitCAs(t, namespace, corp)

	kubetest.Must(t, cluster.Delete(t.Context(), signer))
	cluster.AwaitOnlyPublicRoots(t, namespace)
}
