package delivery

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

// unsetManifest is manifest for a bundle that does not set publicRoots.
func (g *group) unsetManifest(t *testing.T, fields ...string) string {
	t.Cleanup(func() { cluster.ForceDeleteBundle(t, g.name) })
	return strings.Replace(g.manifest(fields...), "publicRoots: false, ", "", 1)
}

// expectPublicRoots waits until the group's bundle is delivered, and then looks at one key of a ConfigMap.
func (g *group) expectPublicRoots(t *testing.T, configMap *corev1.ConfigMap, key string, want bool) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		files, err := read(t, configMap)
		return errors.Join(err, kubetest.Contains(string(files[key]), string(g.ca.CertPEM)))
	})
	cluster.AwaitStatus(t, g.name, delivered)
	files, err := read(t, configMap)
	kubetest.Must(t, err)
	if count := strings.Count(string(files[key]), "BEGIN CERTIFICATE"); count > len(certs.PublicRoots()) != want {
		t.Fatalf("%s in %s has %d certificates; the public roots should be there: %v", key, configMap.Name, count, want)
	}
}

func podFilesIn(namespace string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: v1alpha1.ConfigMapName}}
}

func TestAnOutputHasThePublicRootsOnlyIfItsBundleAsks(t *testing.T) {
	t.Parallel()
	g := newGroup()
	output, pods := configMapIn(g.newGateway(t)), podFilesIn(cluster.NewNamespace(t, "bundles="+g.name))
	cluster.ApplyYAML(t, g.unsetManifest(t, configMapOutput), "--server-side")
	g.expectPublicRoots(t, output, "ca.crt", false)
	g.expectPublicRoots(t, pods, v1alpha1.KeyAll, true)
	before := pods.ResourceVersion

	cluster.ApplyYAML(t, g.manifest("publicRoots: true", configMapOutput), "--server-side")
	g.expectPublicRoots(t, output, "ca.crt", true)
	cluster.ApplyYAML(t, g.unsetManifest(t, configMapOutput), "--server-side")
	g.expectPublicRoots(t, output, "ca.crt", false)
	if g.expectPublicRoots(t, pods, v1alpha1.KeyAll, true); pods.ResourceVersion != before {
		t.Error("the pods' files were written again, though only the output changed")
	}

	// A repair goes by the last good content, which must tell the output from the pods' files too.
	cluster.ApplyYAML(t, g.unsetManifest(t, "sources: [{configMap: {name: missing}}]", configMapOutput), "--server-side")
	cluster.AwaitStatus(t, g.name, "SourceMissing")
	kubetest.Must(t, cluster.Delete(t.Context(), output))
	g.expectPublicRoots(t, output, "ca.crt", false)

	empty := cluster.Try(g.unsetManifest(t, "sources: []", configMapOutput), "kubectl", "apply", "--server-side", "-f", "-")
	kubetest.Refused(t, empty.Err, "the outputs would be empty", "set publicRoots to true")
}

func TestABundleThatDoesNotSetPublicRootsFollowsTheChart(t *testing.T) {
	selecting, named, asking := newGroup(), newGroup(), newGroup()
	selected, naming := cluster.NewNamespace(t), cluster.NewNamespace(t, "bundles=missing,"+named.name)
	selecting.admit(t, selected)
	cluster.ApplyYAML(t, selecting.unsetManifest(t, "namespaceSelector: $GROUP"))
	cluster.ApplyYAML(t, named.unsetManifest(t))
	asking.apply(t, "publicRoots: true")
	named.expectPublicRoots(t, podFilesIn(naming), v1alpha1.KeyAll, true)

	t.Cleanup(func() { kubetest.Must(t, install()) })
	kubetest.Must(t, install("--set=publicRoots=false"))
	cluster.AwaitStatus(t, v1alpha1.DefaultBundle, delivered)
	for g, namespace := range map[*group]string{selecting: selected, named: naming} {
		cluster.AwaitStatus(t, g.name, `"certificates":1,`)
		g.expectPublicRoots(t, podFilesIn(namespace), v1alpha1.KeyAll, false)
	}
	asking.expectPublicRoots(t, podFilesIn(cluster.NewNamespace(t, "bundles="+asking.name)), v1alpha1.KeyAll, true)

	// No namespace waits for the public roots that a missing bundle might bring.
	pod := kubetest.NewPod(cluster.NewNamespace(t, "bundles=missing,"+named.name))
	if kubetest.Must(t, cluster.Create(t.Context(), pod)); !kubetest.Injected(&pod.Spec) {
		t.Error("a pod got nothing, though one of its bundles is ready")
	}
	named.expectPublicRoots(t, podFilesIn(pod.Namespace), v1alpha1.KeyAll, false)

	nothing := newGroup().unsetManifest(t, "sources: []")
	kubetest.Refused(t, cluster.Try(nothing, "kubectl", "apply", "-f", "-").Err, "pods would trust nothing")
	kubetest.Must(t, cluster.Try(nothing, cluster.Binary, "check", "-f", "-").Err)
	kubetest.Must(t, kubetest.Contains(cluster.Try(nothing, cluster.Binary, "check", "--public-roots=false", "-f", "-").Stdout, "pods would trust nothing"))
}

// Release 0.2.0 had the API server write publicRoots: true into each bundle that left it out. Some ways
// of applying the same manifest again take the field away, now that it has no default.
func TestABundleOfAnEarlierReleaseKeepsItsPublicRoots(t *testing.T) {
	changeDefault := func(operation string, want bool) {
		cluster.Kubectl(t, "patch", "crd", "trustbundles.trustloom.dev", "--type=json", "--patch",
			`[{"op":"`+operation+`","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/publicRoots/default","value":true}]`)
		probe := newGroup().unsetManifest(t)
		kubetest.Eventually(t, func() error {
			if got := cluster.Try(probe, "kubectl", "create", "--dry-run=server", "-o=jsonpath={.spec.publicRoots}", "-f", "-"); (got.Stdout == "true") != want {
				return fmt.Errorf("publicRoots defaults to %q", got.Stdout)
			}
			return nil
		})
	}
	cases := []struct {
		first, again string
		dropsField   bool
		*group
		output, pods *corev1.ConfigMap
	}{
		{first: "apply", again: "apply"},
		{first: "apply --server-side", again: "apply --server-side"},
		{first: "apply", again: "apply --server-side"},
		{first: "create", again: "replace", dropsField: true},
	}
	run := func(command string, g *group) string {
		result := cluster.Try(g.unsetManifest(t, configMapOutput), "kubectl", append(strings.Fields(command), "-o=jsonpath={.spec.publicRoots}", "-f", "-")...)
		kubetest.Must(t, result.Err)
		return result.Stdout
	}
	changeDefault("add", true)
	for i := range cases {
		c := &cases[i]
		c.group = newGroup()
		c.output, c.pods = configMapIn(c.newGateway(t)), podFilesIn(cluster.NewNamespace(t, "bundles="+c.name))
		run(c.first, c.group)
		c.expectPublicRoots(t, c.output, "ca.crt", true)
	}
	t.Cleanup(func() { kubetest.Must(t, install()) })
	kubetest.Must(t, cluster.Roles["controller"].Stop())
	for _, c := range cases {
		cluster.Kubectl(t, "patch", "trustbundle", c.name, "--subresource=status", "--type=merge", "--patch", `{"status":{"publicRootsFrom":null}}`)
	}

	changeDefault("remove", false)
	kubetest.Must(t, install("--set=publicRoots=false"))
	for _, c := range cases {
		c.ca = newGroup().ca
		field := run(c.again, c.group)
		t.Logf("kubectl %s, then kubectl %s: publicRoots is %q", c.first, c.again, field)
		if c.dropsField && field != "" {
			t.Errorf("kubectl %s kept the field, so this test shows nothing", c.again)
		}
		c.expectPublicRoots(t, c.output, "ca.crt", true)
		c.expectPublicRoots(t, c.pods, v1alpha1.KeyAll, true)
	}

	replaced := cases[len(cases)-1]
	cluster.AwaitStatus(t, replaced.name, "keeps the public roots", "set publicRoots to")
	cluster.Kubectl(t, "patch", "trustbundle", replaced.name, "--type=merge", "--patch", `{"spec":{"publicRoots":false}}`)
	replaced.expectPublicRoots(t, replaced.output, "ca.crt", false)
	run("replace", replaced.group)
	replaced.expectPublicRoots(t, replaced.output, "ca.crt", false)
	replaced.expectPublicRoots(t, replaced.pods, v1alpha1.KeyAll, false)
}

func TestAnEncryptedStoreWithANegativeSerialNumberIsASource(t *testing.T) {
	t.Parallel()
	g := newGroup()
	template := *g.ca.Certificate
	template.SerialNumber = big.NewInt(0x7e2b7e2b)
	der, err := x509.CreateCertificate(rand.Reader, &template, &template, template.PublicKey, g.ca.Key)
	kubetest.Must(t, err)
	der = bytes.Replace(der, []byte{2, 4, 0x7e, 0x2b, 0x7e, 0x2b}, []byte{2, 4, 0xee, 0x2b, 0x7e, 0x2b}, 1)
	if _, err := x509.ParseCertificate(der); err == nil {
		t.Fatal("crypto/x509 takes the sample, so this test shows nothing")
	}
	store, err := pkcs12.Modern2023.EncodeTrustStore([]*x509.Certificate{{Raw: der}}, "changeit")
	kubetest.Must(t, err)

	output := configMapIn(g.newGateway(t))
	g.apply(t, fmt.Sprintf("sources: [{inline: %q}]", base64.StdEncoding.EncodeToString(store)), configMapOutput)
	awaitKeys(t, output, "ca.crt")
	kubetest.Must(t, kubetest.Contains(output.Data["ca.crt"], string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))))
}
