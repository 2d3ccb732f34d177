package projection

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	certificatesv1beta1 "k8s.io/api/certificates/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/controlplane"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

func TestAChangeWritesOneObjectAndWakesItsPods(t *testing.T) {
	t.Parallel()
	bundle, next := newBundle(t, testca.New("first").CertPEM), testca.New("next")
	namespace := cluster.NewNamespace(t, "bundles="+bundle)
	pod := createPod(t, namespace, bundle, projection.PublicRoots)
	cluster.AwaitStatus(t, bundle, `"namespaces":{"current":1,"pending":0`)

	setSource(t, bundle, next.CertPEM)
	awaitPart(t, bundle, next)
	awaitWoken(t, pod, bundle)
	expectNoConfigMap(t, namespace)
	roots := cluster.Kubectl(t, "get", "clustertrustbundle", projection.ObjectName(projection.PublicRoots), "-o=jsonpath={.spec.trustBundle}")
	if got := strings.Count(roots, "BEGIN CERTIFICATE"); got != len(certs.PublicRoots()) {
		t.Errorf("the API server has %d public roots, want %d", got, len(certs.PublicRoots()))
	}
}

func TestWhatAProjectionCannotGiveComesByConfigMap(t *testing.T) {
	t.Parallel()
	java := cluster.NewNamespace(t, "targets=env,java")
	createPod(t, java)
	cluster.AwaitCAs(t, java, corp)

	team, theirs := cluster.NewNamespace(t), testca.New("team")
	createPod(t, team, v1alpha1.DefaultBundle, projection.PublicRoots)
	cluster.Kubectl(t, "create", "configmap", "-n", team, v1alpha1.TeamConfigMapName, "--from-literal=ca.crt="+string(theirs.CertPEM))
	createPod(t, team)
	cluster.AwaitCAs(t, team, corp, theirs)
}

func TestABundleWithACertificateThatTheAPIRefuses(t *testing.T) {
	t.Parallel()
	next, leaf := testca.New("next"), testca.New("issuer").Server("pinned.example.com").CertPEM
	bundle := newBundle(t, testca.New("first").CertPEM)
	namespace := cluster.NewNamespace(t, "bundles="+bundle)
	earlier := createPod(t, namespace, bundle, projection.PublicRoots)

	setSource(t, bundle, next.CertPEM, leaf)
	cluster.AwaitStatus(t, bundle, "pinned.example.com", "not marked as a CA", delivered)
	// The earlier pod gets as much as can be given.
	awaitPart(t, bundle, next)
	awaitWoken(t, earlier, bundle)
	createPod(t, namespace)

	onlyLeaf := newBundle(t, leaf)
	createPod(t, cluster.NewNamespace(t, "bundles="+onlyLeaf))
}

func TestEveryCorpusFileIsProjectedOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(kubetest.Corpus(t, "certs", "*"))
	kubetest.Must(t, err)
	var projected, not int
	for _, file := range files {
		content, _ := os.ReadFile(file)
		found, err := certs.Read(file, content)
		if err != nil || len(found) > 10 {
			continue
		}
		// Delivered shows that the API server took what the controller wrote.
		bundle := newBundle(t, certs.NewBundle(found).PEM())
		if status := cluster.AwaitStatus(t, bundle, `"type":"Ready","status":"True"`).Status; status.NotProjected == "" {
			projected++
		} else {
			not++
		}
	}
	if projected == 0 || not == 0 {
		t.Errorf("the corpus has both kinds, and %d were projected and %d not", projected, not)
	}
}

func TestWhatAPodNamesStays(t *testing.T) {
	t.Parallel()
	ca := testca.New("kept")
	bundle := newBundle(t, ca.CertPEM)
	namespace := cluster.NewNamespace(t, "bundles="+bundle)
	createPod(t, namespace, bundle, projection.PublicRoots)

	cluster.Kubectl(t, "delete", "clustertrustbundle", projection.ObjectName(bundle))
	awaitPart(t, bundle, ca)
	expectNoConfigMap(t, namespace)
	cluster.ForceDeleteBundle(t, bundle)
	cluster.AwaitCAs(t, namespace, ca)
	cluster.Kubectl(t, "delete", "clustertrustbundle", projection.ObjectName(bundle))
	awaitPart(t, bundle, ca)
}

func TestAnOlderClusterTrustBundleRollsNoConfigMapBack(t *testing.T) {
	t.Parallel()
	current, neighbour := testca.New("current"), testca.New("neighbour")
	bundle, other := newBundle(t, testca.New("stolen").CertPEM), newBundle(t, neighbour.CertPEM)
	older := &certificatesv1beta1.ClusterTrustBundle{}
	kubetest.Must(t, cluster.Get(t.Context(), client.ObjectKey{Name: projection.ObjectName(bundle)}, older))
	setSource(t, bundle, current.CertPEM)
	awaitPart(t, bundle, current)
	namespace := cluster.NewNamespace(t, "bundles="+bundle+","+other, "targets=env,java")
	cluster.AwaitCAs(t, namespace, current, neighbour)

	cluster.ForceDeleteBundle(t, bundle)
	cluster.Kubectl(t, "delete", "configmap", "-n", kubetest.Release, "trustloom-bundle-"+bundle)
	older.ResourceVersion = cluster.Kubectl(t, "get", "clustertrustbundle", older.Name, "-o=jsonpath={.metadata.resourceVersion}")
	kubetest.Must(t, cluster.Update(t.Context(), older))
	setSource(t, other, testca.New("next").CertPEM)
	cluster.AwaitStatus(t, other, namespace)
	_, err := cluster.Holds(t, namespace, current, neighbour)
	kubetest.Must(t, err)
}

func TestTheControllerWritesNoOneElsesClusterTrustBundle(t *testing.T) {
	t.Parallel()
	controller, err := cluster.As(t.Context(), "trustloom-controller")
	kubetest.Must(t, err)
	theirs := &certificatesv1beta1.ClusterTrustBundle{ObjectMeta: metav1.ObjectMeta{Name: "theirs"}}
	theirs.Spec.TrustBundle = string(corp.CertPEM)
	const refusal = "only the ClusterTrustBundles of its own signer"
	// A new policy takes a moment to come into force.
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(fmt.Sprint(controller.Create(t.Context(), theirs.DeepCopy(), client.DryRunAll)), refusal)
	})
	kubetest.Must(t, cluster.Create(t.Context(), theirs))
	theirs.Spec.TrustBundle = string(testca.New("other").CertPEM)
	kubetest.Refused(t, controller.Update(t.Context(), theirs), refusal)
	template := &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: kubetest.Release, Name: "kept"}, Template: corev1.PodTemplateSpec{Spec: kubetest.NewPod("").Spec}}
	kubetest.Refused(t, controller.Create(t.Context(), template), "only as a dry run")
}

func TestANamespacesFirstPodNeedsNoController(t *testing.T) {
	controller := cluster.Roles["controller"]
	kubetest.Must(t, controller.Stop())
	namespace := cluster.NewNamespace(t)
	createPod(t, namespace, v1alpha1.DefaultBundle, projection.PublicRoots)
	kubetest.Must(t, errors.Join(controller.Start(), controller.AwaitReady()))
}

func TestTheControllerStartsWhileAnotherWebhookIsDown(t *testing.T) {
	unused, err := controlplane.FreePort()
	kubetest.Must(t, err)
	cluster.ApplyYAML(t, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: down}
webhooks:
  - name: down.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: "https://127.0.0.1:%d"}
    matchConditions: [{name: probe, expression: "request.name == 'trustloom-probe'"}]
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [podtemplates], operations: [CREATE]}]
`, unused))
	t.Cleanup(func() { cluster.Kubectl(t, "delete", "mutatingwebhookconfiguration", "down") })
	kubetest.Eventually(t, func() error {
		probe := &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: kubetest.Release, Name: "trustloom-probe"}}
		return kubetest.Contains(fmt.Sprint(cluster.Create(t.Context(), probe, client.DryRunAll)), "failed calling webhook")
	})

	controller := cluster.Roles["controller"]
	kubetest.Must(t, errors.Join(controller.Stop(), controller.Start(), controller.AwaitReady()))
	ca := testca.New("after the start")
	awaitPart(t, newBundle(t, ca.CertPEM), ca)
}

func TestTheControllerEndsWhereOnlyTheKindIsServed(t *testing.T) {
	t.Parallel()
	plane, err := controlplane.Start("integration-no-projection", "feature-gates=ClusterTrustBundle=true", "runtime-config=certificates.k8s.io/v1beta1=true")
	kubetest.Must(t, err)
	t.Cleanup(func() { kubetest.Must(t, plane.Stop()) })
	ended := plane.Try("", plane.Binary, "controller", "--namespace=default", "--injection-delivery=clusterTrustBundle", "--health-address=0", "--metrics-address=0")
	kubetest.Refused(t, ended.Err, "would drop the projection", "ClusterTrustBundleProjection")
}

func TestTheChartRefusesAClusterThatServesNoSuchKind(t *testing.T) {
	t.Parallel()
	rendered := process.Run("", "helm", "template", kubetest.Release, process.InRepo("charts", "trustloom"), byProjection)
	kubetest.Refused(t, rendered.Err, "does not serve", "ClusterTrustBundleProjection")
}
