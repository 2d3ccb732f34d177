package projection

import (
	"errors"
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

func TestADeletedBundleStaysInItsNamespacesAndReachesNoOthers(t *testing.T) {
	t.Parallel()
	named, selecting := testca.New("named"), testca.New("selecting")
	byName, bySelector := newBundle(t, named.CertPEM), newBundle(t, selecting.CertPEM)
	cluster.Kubectl(t, "patch", "trustbundle", bySelector, "--type=merge",
		fmt.Sprintf(`--patch={"spec":{"namespaceSelector":{"matchLabels":{%q:"yes"}}}}`, bySelector))
	newNamespace := func() string {
		namespace := cluster.NewNamespace(t, "bundles=default,"+byName)
		cluster.Kubectl(t, "label", "namespace", namespace, bySelector+"=yes")
		return namespace
	}
	busy, idle := newNamespace(), newNamespace()
	createPod(t, busy, min(byName, bySelector), max(byName, bySelector), v1alpha1.DefaultBundle, projection.PublicRoots)
	cluster.AwaitStatus(t, bySelector, `"namespaces":{"current":2,`)
	kubetest.Eventually(t, func() error {
		refusal := cluster.Try("", "kubectl", "delete", "trustbundle", bySelector, "--dry-run=server").Stderr
		return kubetest.Contains(refusal, busy, idle)
	})

	cluster.ForceDeleteBundle(t, byName)
	cluster.ForceDeleteBundle(t, bySelector)
	for _, namespace := range []string{busy, idle} {
		cluster.AwaitCAs(t, namespace, corp, named, selecting)
		createPod(t, namespace)
	}
	awaitPart(t, byName, named)
	cluster.AwaitProblem(t, cluster.Binary, busy, "TrustBundle "+byName+" is deleted", "TrustBundle "+bySelector+" is deleted")

	latecomer := newNamespace()
	createPod(t, latecomer)
	cluster.AwaitCAs(t, latecomer, corp)
}

func TestADeletedBundleReachesNoNewNamespace(t *testing.T) {
	t.Parallel()
	bundle := newBundle(t, testca.New("deleted").CertPEM)
	cluster.Kubectl(t, "delete", "trustbundle", bundle)
	namespace := cluster.NewNamespace(t, "bundles="+bundle)
	kubetest.Eventually(t, func() error {
		pod := kubetest.NewPod(namespace)
		warnings := cluster.CreateWithWarnings(t, pod, client.DryRunAll)
		if len(pod.Spec.Volumes) > 0 {
			return fmt.Errorf("the pod has the volumes %v", pod.Spec.Volumes)
		}
		return kubetest.Contains(warnings, "there is no TrustBundle")
	})
	cluster.AwaitCAs(t, cluster.NewNamespace(t, "bundles=default,"+bundle, "targets=env,java"), corp)
}

func TestPodsShowWhereABundleWasThatIsDeletedWhileTheControllerIsDown(t *testing.T) {
	ca := testca.New("deleted")
	bundle := newBundle(t, ca.CertPEM)
	namespace := cluster.NewNamespace(t, "bundles="+bundle)
	createPod(t, namespace, bundle, projection.PublicRoots)

	controller := cluster.Roles["controller"]
	kubetest.Must(t, controller.Stop())
	cluster.ForceDeleteBundle(t, bundle)
	kubetest.Must(t, errors.Join(controller.Start(), controller.AwaitReady()))
	cluster.AwaitCAs(t, namespace, ca)
}

func TestAProjectionLosesTheLastCAOfItsBundle(t *testing.T) {
	t.Parallel()
	removed := testca.New("removed")
	bundle := newBundle(t, removed.CertPEM)
	namespace := cluster.NewNamespace(t, "bundles="+bundle)
	running := createPod(t, namespace, bundle, projection.PublicRoots)

	cluster.Kubectl(t, "patch", "trustbundle", bundle, "--type=merge", `--patch={"spec":{"sources":[]}}`)
	awaitWoken(t, running, bundle)
	text := cluster.Kubectl(t, "get", "clustertrustbundle", projection.ObjectName(bundle), "-o=jsonpath={.spec.trustBundle}")
	held, err := certs.Read("the ClusterTrustBundle", []byte(text))
	if err != nil || len(held) != 1 || held[0].NotAfter.Year() != 1970 {
		t.Errorf("it should hold only the expired placeholder, and has %s: %v", text, err)
	}
	createPod(t, namespace)
	cluster.AwaitOnlyPublicRoots(t, namespace)
}
