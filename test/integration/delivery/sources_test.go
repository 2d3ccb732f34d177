package delivery

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

func TestASecretInAnyNamespaceThatIsListed(t *testing.T) {
	t.Parallel()
	for _, place := range []struct{ namespace, name, source string }{
		{pki, "issuer", "{namespace: pki, name: issuer, key: ca.crt}"},
		{kubetest.Release, "at-home", "{name: at-home, key: ca.crt}"},
	} {
		g, leaf := newGroup(), testca.New("in another key")
		output := configMapIn(g.newGateway(t))
		g.apply(t, "sources: [{secret: "+place.source+"}]", configMapOutput)
		cluster.AwaitStatus(t, g.name, reason.SourceMissing, place.name)

		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: place.namespace, Name: place.name}, Type: corev1.SecretTypeTLS,
			Data: map[string][]byte{"ca.crt": g.ca.CertPEM, "tls.crt": leaf.CertPEM, "tls.key": leaf.KeyPEM},
		}
		kubetest.Must(t, cluster.Create(t.Context(), secret))
		awaitCAs(t, output, g.ca)
		awaitKeys(t, output, "ca.crt")
		renewed := testca.New("renewed")
		patch(t, secret, `{stringData: {ca.crt: %q}}`, renewed.CertPEM)
		awaitCAs(t, output, renewed)

		patch(t, secret, `{stringData: {ca.crt: %q}}`, leaf.KeyPEM)
		cluster.AwaitStatus(t, g.name, reason.PrivateKey, "stays in use")
		kubetest.Must(t, holds(t, output, "ca.crt", renewed))
	}
}

func TestASecretThatIsNotListed(t *testing.T) {
	t.Parallel()
	g := newGroup()
	g.apply(t, "sources: [{secret: {namespace: pki, name: at-home, key: ca.crt}}]")
	cluster.AwaitStatus(t, g.name, reason.SecretNotAllowed, "pki/at-home", "sourceSecrets")
}

func TestConfigMapsByNameAndByLabel(t *testing.T) {
	t.Parallel()
	g, second, third := newGroup(), testca.New("second"), testca.New("third")
	output := configMapIn(g.newGateway(t))
	const selected = "sources: [{configMap: {selector: $GROUP}}]"
	g.apply(t, selected, configMapOutput)
	cluster.AwaitStatus(t, g.name, reason.SourceMissing, "no ConfigMap matches")

	create := func(namespace, name string, data map[string]string) *corev1.ConfigMap {
		configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{g.name: "member"}}, Data: data}
		kubetest.Must(t, cluster.Create(t.Context(), configMap))
		return configMap
	}
	create(output.Namespace, "elsewhere", map[string]string{"root": string(firewall.CertPEM)})
	create(kubetest.Release, "two-keys", map[string]string{"root": string(g.ca.CertPEM), "more": string(second.CertPEM)})
	oneKey := create(kubetest.Release, "one-key", map[string]string{"root": string(third.CertPEM)})
	awaitCAs(t, output, g.ca, second, third)
	for _, step := range []struct {
		source string
		want   []*testca.CA
	}{
		{"{selector: $GROUP, key: root}", []*testca.CA{g.ca, third}},
		{"{name: two-keys}", []*testca.CA{g.ca, second}},
		{"{name: two-keys, key: more}", []*testca.CA{second}},
	} {
		g.apply(t, "sources: [{configMap: "+step.source+"}]", configMapOutput)
		awaitCAs(t, output, step.want...)
	}

	// An output that matches the selector must not keep a CA in its own bundle.
	g.admit(t, kubetest.Release)
	g.apply(t, selected, "outputs: [{configMap: backend-ca, namespaceSelector: $GROUP, labels: {"+g.name+": member}}]")
	awaitCAs(t, configMapIn(kubetest.Release), g.ca, second, third)
	patch(t, oneKey, `{metadata: {labels: null}}`)
	awaitCAs(t, output, g.ca, second)
}

func TestAClusterTrustBundle(t *testing.T) {
	t.Parallel()
	g := newGroup()
	output := configMapIn(g.newGateway(t))
	g.apply(t, "sources: [{clusterTrustBundle: {name: corp}}]", configMapOutput)
	cluster.AwaitStatus(t, g.name, reason.SourceMissing, "there is no ClusterTrustBundle")
	for _, ca := range []*testca.CA{g.ca, testca.New("next")} {
		cluster.ApplyYAML(t, fmt.Sprintf("apiVersion: certificates.k8s.io/v1beta1\nkind: ClusterTrustBundle\nmetadata: {name: corp}\nspec: {trustBundle: %q}", ca.CertPEM))
		awaitCAs(t, output, ca)
	}
}

func TestTheChartsSourcesMayBeOfEveryKind(t *testing.T) {
	t.Parallel()
	render := func(args ...string) process.Result {
		return process.Run("", append([]string{"helm", "template", kubetest.Release, process.InRepo("charts", "trustloom"), "--namespace", kubetest.Release, "--set-json",
			`sources=[{"secret":{"namespace":"pki","name":"root","key":"ca.crt"}},{"configMap":{"selector":{}}},{"clusterTrustBundle":{"name":"a.b:c:d"}}]`}, args...)...)
	}
	kubetest.Refused(t, render().Err, "Add pki/root to sourceSecrets")
	listed := render("--set=sourceSecrets={pki/root}", "--show-only=templates/bundle.yaml")
	kubetest.Must(t, listed.Err)
	kubetest.Must(t, kubetest.Contains(listed.Stdout, `"namespace":"pki"`, `"selector":{}`, "a.b:c:d"))
	cluster.ApplyYAML(t, listed.Stdout, "--dry-run=server", "--server-side", "--force-conflicts")
}

func TestEditingTheDefaultBundleGainsNoSecretElsewhere(t *testing.T) {
	bundle := &v1alpha1.TrustBundle{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.DefaultBundle}}
	const sources = `{spec: {sources: [{inline: %q}%s]}}`
	patch(t, bundle, sources, firewall.CertPEM, ", {secret: {name: ours, key: a}}, {secret: {namespace: kube-system, name: theirs, key: a}}, {secret: {name: kube-system/theirs, key: a}}")
	upgrade := cluster.Try("", "helm", "template", kubetest.Release, process.InRepo("charts", "trustloom"), "--namespace", kubetest.Release, "--is-upgrade", "--dry-run=server", "--take-ownership")
	patch(t, bundle, sources, firewall.CertPEM, "")
	kubetest.Must(t, upgrade.Err)
	kubetest.Must(t, kubetest.Contains(upgrade.Stdout, `"name":"theirs"`, `"--source-secrets=ours"`))
	if strings.Contains(upgrade.Stdout, "trustloom-sources") {
		t.Error("the upgrade would grant a Secret of another namespace")
	}
}

func TestThePublicRootsInAnOutput(t *testing.T) {
	t.Parallel()
	g := newGroup()
	output := configMapIn(g.newGateway(t))
	g.apply(t, "publicRoots: true", configMapOutput)
	awaitKeys(t, output, "ca.crt")
	kubetest.Must(t, kubetest.Contains(output.Data["ca.crt"], string(g.ca.CertPEM), string(certs.NewBundle(certs.PublicRoots()).Certificates()[0].PEM())))
}

func TestThePageOnMigratingHasEveryFieldOfTrustManagersBundle(t *testing.T) {
	t.Parallel()
	definition, err := os.ReadFile(kubetest.Corpus(t, "crds", "trust-manager-bundles.yaml"))
	kubetest.Must(t, err)
	page, err := os.ReadFile(process.InRepo("docs", "bundles.md"))
	kubetest.Must(t, err)
	type schema struct {
		Properties map[string]schema
		Items      *schema
	}
	var crd struct {
		Spec struct {
			Versions []struct {
				Schema struct{ OpenAPIV3Schema schema }
			}
		}
	}
	kubetest.Must(t, yaml.Unmarshal(definition, &crd))

	var check func(path string, field schema)
	check = func(path string, field schema) {
		if _, isSelector := field.Properties["matchLabels"]; isSelector || len(field.Properties) == 0 {
			if kubetest.Contains(string(page), "`"+path[1:]+"`") != nil {
				t.Errorf("the page lacks %s", path[1:])
			}
			return
		}
		for name, child := range field.Properties {
			check(path+"."+name, child)
		}
	}
	spec := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]
	check("", *spec.Properties["sources"].Items)
	check("", spec.Properties["target"])
}

// This API server has the gate for the kind, and not the one for its projection.
func TestTheControllerRefusesToProjectWherePodsWouldLoseTheProjection(t *testing.T) {
	t.Parallel()
	ended := cluster.Try("", cluster.Binary, "controller", "--namespace="+kubetest.Release, "--injection-delivery=clusterTrustBundle", "--health-address=0", "--metrics-address=0")
	kubetest.Refused(t, ended.Err, "would drop the projection", "ClusterTrustBundleProjection")
}
