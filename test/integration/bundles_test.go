package integration

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

const (
	ready    = `"type":"Ready","status":"True"`
	notReady = `"type":"Ready","status":"False"`
)

func newConfigMap(t *testing.T, namespace, name string, file []byte) *corev1.ConfigMap {
	t.Helper()
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, BinaryData: map[string][]byte{"root.cer": file}}
	kubetest.Must(t, cluster.Create(t.Context(), configMap))
	return configMap
}

func setFile(t *testing.T, configMap *corev1.ConfigMap, file []byte) {
	t.Helper()
	kubetest.Must(t, edit(t, configMap, func(c *corev1.ConfigMap) { c.BinaryData["root.cer"] = file }))
}

func TestEverySourceTypeIsFollowed(t *testing.T) {
	withChart(t, "--set=sourceSecrets={vault}")
	a, b, c, d := testca.New("a"), testca.New("b"), testca.New("c"), testca.New("d")
	newConfigMap(t, kubetest.Release, "followed", b.DER)
	bundle := newBundle(t, inline(a),
		v1alpha1.Source{ConfigMap: &v1alpha1.ConfigMapSource{Name: "followed"}},
		v1alpha1.Source{Secret: &v1alpha1.SecretSource{Name: "vault", Key: "roots.pem"}})
	namespace := cluster.NewNamespace(t, "bundles=default,"+bundle.Name)
	cluster.AwaitStatus(t, bundle.Name, notReady, "SourceMissing")
	awaitAdmission(t, namespace, true, "is not ready, so its CAs are left out")
	awaitAdmission(t, cluster.NewNamespace(t, "bundles="+bundle.Name, "inject=true"), false, "is not ready")

	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: kubetest.Release, Name: "vault"}, Data: map[string][]byte{"roots.pem": c.CertPEM, "key": c.KeyPEM}}
	kubetest.Must(t, cluster.Create(t.Context(), secret))
	cluster.AwaitCAs(t, namespace, corp, a, b, c)
	cluster.AwaitStatus(t, bundle.Name, ready, `"ownCertificates":3`, `"subject":"CN=c"`, `"namespaces":{"current":2,"pending":0,"failed":0}`)
	cluster.AwaitEvent(t, "default", bundle.Name, "NewRevision")
	awaitAdmission(t, namespace, true)

	kubetest.Must(t, edit(t, secret, func(s *corev1.Secret) { s.Data["roots.pem"] = d.CertPEM }))
	cluster.AwaitCAs(t, namespace, corp, a, b, d)

	other := newBundle(t, v1alpha1.Source{Secret: &v1alpha1.SecretSource{Name: "trustloom-webhook-tls", Key: "tls.crt"}})
	cluster.AwaitStatus(t, other.Name, notReady, "SecretNotAllowed")
}

func TestTheLastGoodBundleStays(t *testing.T) {
	withChart(t)
	good, next := testca.New("good"), testca.New("next")
	source := newConfigMap(t, kubetest.Release, "spoiled", good.CertPEM)
	bundle := newBundle(t, v1alpha1.Source{ConfigMap: &v1alpha1.ConfigMapSource{Name: source.Name}})
	namespace := cluster.NewNamespace(t, "bundles="+bundle.Name)
	cluster.AwaitCAs(t, namespace, good)

	for _, bad := range []struct {
		file   []byte
		reason string
	}{
		{slices.Concat(next.CertPEM, good.CertPEM[:300]), "BadSource"},
		{slices.Concat(next.CertPEM, next.KeyPEM), "PrivateKey"},
		// Earlier releases read PEM with typographic dashes, so a stored source may have them.
		{[]byte(strings.ReplaceAll(string(next.CertPEM), "-----", "\u2014\u2013")), "BadSource"},
	} {
		setFile(t, source, bad.file)
		cluster.AwaitStatus(t, bundle.Name, notReady, bad.reason, "stays in use", "key root.cer")
		cluster.AwaitEvent(t, "default", bundle.Name, bad.reason)
	}
	stopRole(t, "controller")()
	cluster.AwaitCAs(t, cluster.NewNamespace(t, "bundles="+bundle.Name), good)
}

func TestADeletedBundleStaysWhereItIs(t *testing.T) {
	withChart(t)
	ca := testca.New("deleted")
	bundle := newBundle(t, inline(ca))
	namespace := cluster.NewNamespace(t, "bundles="+bundle.Name)
	held := cluster.AwaitCAs(t, namespace, ca)
	kubetest.Must(t, cluster.Create(t.Context(), kubetest.NewPod(namespace)))
	cluster.ForceDeleteBundle(t, bundle.Name)
	stopRole(t, "controller")()

	awaitAdmission(t, cluster.NewNamespace(t, "bundles="+bundle.Name), false, "there is no TrustBundle")
	kubetest.Must(t, cluster.Delete(t.Context(), held))
	cluster.AwaitCAs(t, namespace, ca)
}

func TestAdmissionRefusesABadBundle(t *testing.T) {
	withChart(t)
	bundle := newBundle(t, inline(corp))
	for text, cause := range map[string]string{
		string(corp.CertPEM) + string(corp.KeyPEM):             "private key",
		strings.Replace(string(corp.CertPEM), "MII", "M*I", 1): "sources[0].inline",
	} {
		kubetest.Refused(t, edit(t, bundle.DeepCopy(), func(b *v1alpha1.TrustBundle) { b.Spec.Sources[0].Inline = text }), "trustbundles.trustloom.dev", cause)
	}
	kubetest.Refused(t, edit(t, bundle, func(b *v1alpha1.TrustBundle) { b.Spec.Sources[0].ConfigMap = &v1alpha1.ConfigMapSource{Name: "a"} }), "exactly one")
}

func TestTheConfigMapIsRepaired(t *testing.T) {
	withChart(t)
	namespace := cluster.NewNamespace(t, "targets=java")
	intruder := string(testca.New("intruder").CertPEM)
	for name, damage := range map[string]func(*corev1.ConfigMap){
		"edited":         func(c *corev1.ConfigMap) { c.Data[v1alpha1.KeyPrivate] += intruder },
		"stripped":       func(c *corev1.ConfigMap) { c.Data, c.BinaryData, c.Labels, c.Annotations = nil, nil, nil, nil },
		"made immutable": func(c *corev1.ConfigMap) { c.Data[v1alpha1.KeyPrivate], c.Immutable = intruder, new(true) },
	} {
		kubetest.Must(t, edit(t, cluster.AwaitCAs(t, namespace, corp), damage))
		if cluster.AwaitCAs(t, namespace, corp).BinaryData[v1alpha1.KeyJava] == nil {
			t.Errorf("%s: the Java store is gone", name)
		}
	}

	// After an opt-out a pod still names the ConfigMap, and its Java store.
	kubetest.Must(t, cluster.Create(t.Context(), kubetest.NewPod(namespace)))
	cluster.Kubectl(t, "annotate", "namespace", namespace, "trustloom.dev/inject=false", "trustloom.dev/targets-")
	start := stopRole(t, "controller")
	kubetest.Must(t, cluster.Delete(t.Context(), cluster.AwaitCAs(t, namespace, corp)))
	start()
	if cluster.AwaitCAs(t, namespace, corp).BinaryData[v1alpha1.KeyJava] == nil {
		t.Error("the Java store did not come back")
	}
}

func TestNothingIsWrittenWhenNothingChanged(t *testing.T) {
	withChart(t)
	a, b := testca.New("a"), testca.New("b")
	bundle := newBundle(t, inline(a), inline(b))
	namespace := cluster.NewNamespace(t, "bundles="+bundle.Name, "targets=java")
	version := cluster.AwaitCAs(t, namespace, a, b).ResourceVersion
	kubetest.Must(t, edit(t, bundle, func(bundle *v1alpha1.TrustBundle) { slices.Reverse(bundle.Spec.Sources) }))
	status := cluster.AwaitStatus(t, bundle.Name, `"type":"Delivered","status":"True"`, `"current":1`).ResourceVersion

	stopRole(t, "controller")()
	kubetest.Eventually(t, func() error {
		metrics, _ := cluster.Roles["controller"].Metrics()
		return kubetest.Contains(metrics, `controller_runtime_active_workers{controller="namespace"} 0`,
			`workqueue_depth{controller="namespace",name="namespace",priority="-100"} 0`)
	})
	if cluster.AwaitCAs(t, namespace, a, b).ResourceVersion != version || cluster.AwaitStatus(t, bundle.Name).ResourceVersion != status {
		t.Error("reordering the sources or restarting the controller wrote something")
	}
}

func TestATeamAddsItsOwnCAs(t *testing.T) {
	withChart(t)
	platform, rotated, team := testca.New("platform"), testca.New("rotated"), testca.New("team")
	bundle := newBundle(t, inline(platform))
	namespace, neighbour := cluster.NewNamespace(t, "bundles="+bundle.Name), cluster.NewNamespace(t, "bundles="+bundle.Name)
	extra := newConfigMap(t, namespace, v1alpha1.TeamConfigMapName, team.DER)
	cluster.AwaitCAs(t, namespace, platform, team)

	setFile(t, extra, team.KeyPEM)
	cluster.AwaitEvent(t, namespace, extra.Name, "the last good CAs stay", "private key")
	kubetest.Must(t, edit(t, bundle, func(b *v1alpha1.TrustBundle) { b.Spec.Sources[0] = inline(rotated) }))
	cluster.AwaitCAs(t, namespace, rotated, team)
	cluster.AwaitCAs(t, neighbour, rotated)

	kubetest.Must(t, cluster.Delete(t.Context(), extra))
	cluster.AwaitCAs(t, namespace, rotated)

	newConfigMap(t, namespace, v1alpha1.TeamConfigMapName, team.DER)
	cluster.AwaitCAs(t, namespace, rotated, team)
	withChart(t, "--set=injection.teamCAs=false")
	cluster.AwaitCAs(t, namespace, rotated)
}

// The ConfigMap below is in the released format, which every later release must be able to read.
func TestAStoredBundleIsRead(t *testing.T) {
	withChart(t)
	ca := testca.New("stored")
	kubetest.Must(t, cluster.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: kubetest.Release, Name: "trustloom-bundle-earlier"},
		Data:       map[string]string{"private.crt": string(ca.CertPEM), "publicRoots": "false"},
	}))
	cluster.ApplyYAML(t, `{"apiVersion": "trustloom.dev/v1alpha1", "kind": "TrustBundle", "metadata": {"name": "earlier"}, "spec": {"sources": [{"configMap": {"name": "gone"}}]}}`)
	if all := cluster.AwaitCAs(t, cluster.NewNamespace(t, "bundles=earlier"), ca).Data[v1alpha1.KeyAll]; all != string(ca.CertPEM) {
		t.Error("the public roots were added")
	}
}

func TestARolloutWaitsForTheWriteBudget(t *testing.T) {
	withChart(t, "--set=controller.writeBudget=1")
	first, second, third := testca.New("first"), testca.New("second"), testca.New("third")
	bundle := newBundle(t, inline(first))
	waiting, damaged := cluster.NewNamespace(t, "bundles="+bundle.Name), cluster.NewNamespace(t, "bundles="+bundle.Name)
	cluster.AwaitCAs(t, waiting, first)
	held := cluster.AwaitCAs(t, damaged, first)
	damagedUnseen := cluster.NewNamespace(t, "bundles="+bundle.Name)
	heldUnseen := cluster.AwaitCAs(t, damagedUnseen, first)
	cluster.AwaitStatus(t, bundle.Name, `"current":3`)

	for _, ca := range []*testca.CA{second, third} {
		kubetest.Must(t, edit(t, bundle, func(b *v1alpha1.TrustBundle) { b.Spec.Sources[0] = inline(ca) }))
		cluster.AwaitStatus(t, bundle.Name, `"reason":"Paced"`, "goes on at", `"pending":3`)
	}
	// A restart brings no new budget.
	start := stopRole(t, "controller")
	kubetest.Must(t, edit(t, heldUnseen, func(c *corev1.ConfigMap) { delete(c.Data, v1alpha1.KeyPrivate) }))
	start()
	cluster.AwaitCAs(t, damagedUnseen, third)
	kubetest.Must(t, edit(t, bundle, func(b *v1alpha1.TrustBundle) { b.Spec.Sources = append(b.Spec.Sources, inline(third)) }))
	cluster.AwaitStatus(t, bundle.Name, `"reason":"Paced"`, `"pending":2`)
	// What a pod may be waiting for is never held back.
	cluster.AwaitCAs(t, cluster.NewNamespace(t, "bundles="+bundle.Name), third)
	kubetest.Must(t, edit(t, held, func(c *corev1.ConfigMap) { delete(c.Data, v1alpha1.KeyAll) }))
	cluster.AwaitCAs(t, damaged, third)
	_, err := cluster.Holds(t, waiting, first)
	kubetest.Must(t, err)

	withChart(t)
	cluster.AwaitCAs(t, waiting, third)
}
