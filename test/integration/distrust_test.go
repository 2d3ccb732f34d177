package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/controller/agents"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/inventory"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

func fingerprintOf(ca *testca.CA) string { return certs.Certificate{Raw: ca.DER}.SHA256() }

func setDistrust(t *testing.T, bundle string, entries ...v1alpha1.DistrustEntry) error {
	patch, err := json.Marshal(map[string]map[string][]v1alpha1.DistrustEntry{"spec": {"distrust": entries}})
	kubetest.Must(t, err)
	return cluster.Try("", "kubectl", "patch", "trustbundle", bundle, "--type=merge", "--patch", string(patch)).Err
}

func TestOneEditTakesACAAndItsTwinsOutOfEveryBundleAndTeam(t *testing.T) {
	withChart(t)
	stolen, teams, kept := testca.New("stolen"), testca.New("team's"), testca.New("kept")
	holder, distruster := newBundle(t, inline(stolen), inline(kept)), newBundle(t, inline(kept))
	twinOfStolen, twinOfTeams := testca.New("twin", testca.WithKey(stolen.Key)), testca.New("twin", testca.WithKey(teams.Key))
	both := "bundles=" + holder.Name + "," + distruster.Name
	withTeam, withTwins, beyondReach := cluster.NewNamespace(t, both), cluster.NewNamespace(t, "bundles="+distruster.Name), cluster.NewNamespace(t, "bundles="+holder.Name)
	newConfigMap(t, withTeam, v1alpha1.TeamConfigMapName, teams.CertPEM)
	newConfigMap(t, withTwins, v1alpha1.TeamConfigMapName, slices.Concat(twinOfStolen.CertPEM, twinOfTeams.CertPEM))
	cluster.AwaitCAs(t, withTeam, stolen, teams, kept)
	cluster.AwaitCAs(t, withTwins, twinOfStolen, twinOfTeams, kept)

	// Its namespace has no pod, and the next one would trust it.
	if found := cluster.Try("", cluster.Binary, "inventory", "--ca", fingerprintOf(teams)); found.ExitCode() != 1 {
		t.Errorf("inventory does not find the team's CA: %s%s", found.Stdout, found.Stderr)
	}

	// Only the controller can learn the keys, from another bundle and from another namespace.
	kubetest.Must(t, setDistrust(t, distruster.Name, v1alpha1.DistrustEntry{SHA256: fingerprintOf(stolen)}, v1alpha1.DistrustEntry{SHA256: strings.ToUpper(fingerprintOf(teams))}))
	cluster.AwaitCAs(t, withTeam, kept)
	cluster.AwaitCAs(t, withTwins, kept)
	cluster.AwaitCAs(t, beyondReach, stolen, kept)
	cluster.AwaitStatus(t, distruster.Name, `"reason":"Resolved"`, "CN=stolen", "CN=team's")

	kubetest.Must(t, setDistrust(t, distruster.Name))
	cluster.AwaitCAs(t, withTeam, stolen, teams, kept)
}

func TestABundleMayOnlyDistrustAndThenBeEmptied(t *testing.T) {
	withChart(t)
	stolen, kept := testca.New("stolen"), testca.New("kept")
	holder := newBundle(t, inline(stolen), inline(kept))
	namespace := cluster.NewNamespace(t, "bundles="+holder.Name)
	cluster.AwaitCAs(t, namespace, stolen, kept)
	// The other tests' namespaces must not get it.
	onlyOurs := "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: " + namespace + "}}"
	manifest := strings.Replace(kubetest.ManualBlocks(t, "inventory.md", "## Distrusting a CA", "yaml")[0], "namespaceSelector: {}", onlyOurs, 1)
	cluster.ApplyYAML(t, strings.Replace(manifest, "FINGERPRINT", fingerprintOf(stolen), 1))
	t.Cleanup(func() { cluster.ForceDeleteBundle(t, "distrusted") })
	cluster.AwaitCAs(t, namespace, kept)

	kubetest.Refused(t, setDistrust(t, "distrusted"), "distrust: []")
	kubetest.Must(t, setDistrust(t, "distrusted", []v1alpha1.DistrustEntry{}...))
	cluster.AwaitCAs(t, namespace, stolen, kept)
}

func TestADistrustGoesThroughWhileASourceIsBroken(t *testing.T) {
	withChart(t)
	stolen, kept := testca.New("stolen"), testca.New("kept")
	source := newConfigMap(t, kubetest.Release, "about-to-break", slices.Concat(stolen.CertPEM, kept.CertPEM))
	bundle := newBundle(t, v1alpha1.Source{ConfigMap: &v1alpha1.ConfigMapSource{Name: source.Name}})
	namespace := cluster.NewNamespace(t, "bundles="+bundle.Name)
	cluster.AwaitCAs(t, namespace, stolen, kept)
	setFile(t, source, []byte("no certificate"))
	cluster.AwaitStatus(t, bundle.Name, "BadSource")

	listed := newConfigMap(t, kubetest.Release, "stolen-cas", stolen.DER)
	kubetest.Must(t, setDistrust(t, bundle.Name, v1alpha1.DistrustEntry{ConfigMap: &v1alpha1.ConfigMapSource{Name: listed.Name}}))
	cluster.AwaitCAs(t, namespace, kept)
}

func TestAWrongFingerprintIsPointedOut(t *testing.T) {
	withChart(t)
	bundle, unknown := newBundle(t, inline(testca.New("own"))), fingerprintOf(testca.New("unknown"))
	kubetest.Refused(t, setDistrust(t, bundle.Name, v1alpha1.DistrustEntry{SHA256: unknown[1:]}), "distrust[0].sha256", "63 digits")
	kubetest.Refused(t, setDistrust(t, bundle.Name, v1alpha1.DistrustEntry{SHA256: unknown, Inline: "x"}), "exactly one of sha256")
	kubetest.Must(t, setDistrust(t, bundle.Name, v1alpha1.DistrustEntry{SHA256: unknown}))
	cluster.AwaitStatus(t, bundle.Name, "ResolvedWithWarnings", unknown+", which matches no CA")
}

func TestASweepRemovesWhatNoNodeNamesAndWhatIsFalse(t *testing.T) {
	withChart(t)
	store := func(name string) (*v1alpha1.CAInventory, *v1alpha1.CACertificate) {
		ca := testca.New(name)
		survey := inventory.Survey{Stores: []inventory.Store{{Path: "/ca.crt", Holds: []inventory.ID{inventory.IDOf(fingerprintOf(ca))}}}}
		certificate := &v1alpha1.CACertificate{ObjectMeta: metav1.ObjectMeta{Name: fingerprintOf(ca)[:16]}, Spec: v1alpha1.CACertificateSpec{DER: ca.DER}}
		return survey.Encode().Object, certificate
	}
	used, usedCA := store("used")
	unused, unusedCA := store("unused")
	forged, forgedCA := store("forged")
	forged.Spec.Stores, forgedCA.Spec = nil, usedCA.Spec
	objects := []client.Object{used, usedCA, unused, unusedCA, forged, forgedCA}
	for _, object := range objects {
		kubetest.Must(t, cluster.Create(t.Context(), object))
	}
	report := &v1alpha1.NodeTrust{ObjectMeta: metav1.ObjectMeta{Name: "swept"}}
	report.Status.Containers = []v1alpha1.NodeContainer{{ID: "a", Inventory: used.Name}, {ID: "b", Inventory: forged.Name}}
	kubetest.Must(t, cluster.Create(t.Context(), report))
	t.Cleanup(func() { kubetest.Must(t, cluster.Delete(context.Background(), report)) })

	controller := csrtest.As(t, cluster.API, "system:serviceaccount:trustloom:trustloom-controller")
	sweeper := agents.Sweeper{Client: controller, Live: controller}
	for round, left := range []int{4, 2, 2} {
		kubetest.Must(t, sweeper.Sweep(t.Context()))
		for i, object := range objects {
			if err := cluster.Get(t.Context(), client.ObjectKeyFromObject(object), object); (err == nil) != (i < left) {
				t.Errorf("after sweep %d, reading object %d gives %v", round+1, i, err)
			}
		}
	}
}

func TestAnIntermediateKeepsItsDistrustedRootFromPassingAsGone(t *testing.T) {
	withChart(t)
	root, kept := testca.New("stolen root"), testca.New("kept")
	issuing := testca.New("issuing", testca.IssuedBy(root))
	bundle := newBundle(t, inline(root), inline(issuing), inline(kept))
	namespace := cluster.NewNamespace(t, "bundles="+bundle.Name)
	kubetest.Must(t, setDistrust(t, bundle.Name, v1alpha1.DistrustEntry{SHA256: fingerprintOf(root)}))
	cluster.AwaitCAs(t, namespace, issuing, kept)
	cluster.AwaitStatus(t, bundle.Name, "CN=stolen root")
	pod := kubetest.NewPod(namespace)
	kubetest.Must(t, cluster.Create(t.Context(), pod))

	namesake := kubetest.WriteFile(t, "namesake.pem", testca.New("stolen root").CertPEM)
	if found := cluster.Try("", cluster.Binary, "inventory", "--namespace", namespace, "--ca", namesake); strings.Contains(found.Stdout, "It has issued") {
		t.Errorf("a CA with the same name passes for the issuer: %s", found.Stdout)
	}
	found := cluster.Try("", cluster.Binary, "inventory", "--namespace", namespace, "--ca", fingerprintOf(root))
	if found.ExitCode() != 1 {
		t.Errorf("inventory exits with %d: %s", found.ExitCode(), found.Stderr)
	}
	kubetest.Must(t, kubetest.Contains(found.Stdout, "It has issued CN=issuing ("+fingerprintOf(issuing), "distrust it too"))
	status := func() string {
		return cluster.Try("", cluster.Binary, "status", "--namespace", namespace, "--output=json").Stdout
	}
	kubetest.Must(t, kubetest.Contains(status(), fingerprintOf(issuing)+"), which that CA has issued", "distrust it too"))

	pending := pod.DeepCopy()
	started := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(time.Now().Add(-time.Minute))}}
	pod.Status.Phase, pod.Status.ContainerStatuses = corev1.PodRunning, []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: started}}
	kubetest.Must(t, cluster.Status().Patch(t.Context(), pod, client.MergeFrom(pending)))
	kubetest.Must(t, setDistrust(t, bundle.Name, v1alpha1.DistrustEntry{SHA256: fingerprintOf(root)}, v1alpha1.DistrustEntry{SHA256: fingerprintOf(issuing)}))
	cluster.AwaitCAs(t, namespace, kept)
	if report := status(); strings.Contains(report, "which that CA has issued") {
		t.Errorf("status still tells of the intermediate: %s", report)
	}
	// The pod has not restarted since the intermediate left.
	found = cluster.Try("", cluster.Binary, "inventory", "--namespace", namespace, "--ca", fingerprintOf(root), "--output=csv")
	kubetest.Must(t, kubetest.Contains(found.Stdout, "untilRestart,"+fingerprintOf(issuing)))
	kubetest.Must(t, kubetest.Contains(status(), "trustloom restart"))
}

func TestAServersCertificateCannotReplaceABundlesCAs(t *testing.T) {
	withChart(t)
	ca := testca.New("corp")
	bundle := newBundle(t, inline(ca))
	setSource := func(content []byte) error {
		return cluster.Try("", "kubectl", "patch", "trustbundle", bundle.Name, "--type=merge", "--patch", fmt.Sprintf(`{"spec":{"sources":[{"inline":%q}]}}`, content)).Err
	}
	kubetest.Refused(t, setSource(ca.Server("web").CertPEM), "is not a CA", `its issuer "CN=corp"`)
	issuing := testca.New("issuing", testca.IssuedBy(ca))
	fullChain := slices.Concat(issuing.Server("web").CertPEM, issuing.CertPEM)
	kubetest.Refused(t, setSource(fullChain), "is not a CA")
	// An intermediate may take the root's place, and a server's certificate may then be added to it.
	kubetest.Must(t, setSource(issuing.CertPEM))
	kubetest.Must(t, setSource(fullChain))
	next := testca.New("next", testca.IssuedBy(ca))
	kubetest.Must(t, setSource(slices.Concat(next.Server("web").CertPEM, next.CertPEM)))
}
