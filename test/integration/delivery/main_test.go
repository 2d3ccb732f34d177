// Package delivery tests a bundle's outputs, its namespaceSelector and its sources, with the real
// chart and the real programs.
package delivery

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/controlplane"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

const (
	// outputName is the one name that the chart allows, for a ConfigMap and for a Secret.
	outputName = "backend-ca"
	// pki is another namespace with source Secrets.
	pki       = "pki"
	delivered = `"type":"Delivered","status":"True"`
)

var (
	cluster *controlplane.ControlPlane
	// firewall is the CA of the default bundle.
	firewall = testca.New("firewall")
)

func TestMain(m *testing.M) {
	controlplane.Main(m, &cluster, controlplane.Options{
		Name:           "integration-delivery",
		APIServerFlags: []string{"feature-gates=ClusterTrustBundle=true", "runtime-config=certificates.k8s.io/v1beta1=true"},
		Prepare:        prepare,
	})
}

func prepare() error {
	if err := cluster.Create(context.Background(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pki}}); err != nil {
		return err
	}
	return install()
}

func install(helmArgs ...string) error {
	return cluster.Install(context.Background(), append([]string{
		"--set-literal=ca=" + string(firewall.CertPEM), "--set=outputConfigMaps={" + outputName + "},outputSecrets={" + outputName + "}",
		"--set=sourceSecrets={at-home,pki/issuer,pki/listed,pki/" + outputName + "}",
	}, helmArgs...)...)
}

// group is a bundle of one test, and the namespaces that have its name as a label.
type group struct {
	name string
	ca   *testca.CA
}

func newGroup() *group { return &group{"group-" + rand.String(6), testca.New("backend")} }

// manifest takes fields of the spec, in which $CA is the group's CA and $GROUP selects its namespaces.
// Unless they say otherwise, that CA is all of the bundle.
func (g *group) manifest(fields ...string) string {
	spec := strings.Join(fields, ", ")
	for key, value := range map[string]string{"publicRoots:": "false", "sources:": "[{inline: $CA}]"} {
		if !strings.Contains(spec, key) {
			spec = key + " " + value + ", " + spec
		}
	}
	spec = strings.NewReplacer("$CA", fmt.Sprintf("%q", g.ca.CertPEM), "$GROUP", "{matchLabels: {"+g.name+": member}}").Replace(spec)
	return fmt.Sprintf("apiVersion: trustloom.dev/v1alpha1\nkind: TrustBundle\nmetadata: {name: %s}\nspec: {%s}", g.name, spec)
}

func (g *group) try(t *testing.T, fields ...string) error {
	t.Helper()
	bundle := &v1alpha1.TrustBundle{ObjectMeta: metav1.ObjectMeta{Name: g.name}}
	t.Cleanup(func() { cluster.ForceDeleteBundle(t, g.name) })
	return cluster.Patch(t.Context(), bundle, client.RawPatch(types.ApplyPatchType, []byte(g.manifest(fields...))), client.FieldOwner("test"))
}

func (g *group) apply(t *testing.T, fields ...string) {
	t.Helper()
	kubetest.Must(t, g.try(t, fields...))
}

// rotate applies the fields with a new CA.
func (g *group) rotate(t *testing.T, fields ...string) {
	t.Helper()
	g.ca = testca.New("next backend")
	g.apply(t, fields...)
}

// newGateway returns a namespace of the group that is not injected.
func (g *group) newGateway(t *testing.T) string {
	t.Helper()
	namespace := cluster.NewNamespace(t, "inject=false")
	g.admit(t, namespace)
	return namespace
}

func (g *group) admit(t *testing.T, namespace string) {
	t.Helper()
	patch(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, `{metadata: {labels: {%s: member}}}`, g.name)
}

func (g *group) expel(t *testing.T, namespace string) {
	t.Helper()
	patch(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, `{metadata: {labels: {%s: null}}}`, g.name)
}

// patch merges YAML into an object.
func patch(t *testing.T, object client.Object, format string, args ...any) {
	t.Helper()
	change, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, args...))
	kubetest.Must(t, err)
	kubetest.Must(t, cluster.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, change)))
}

func configMapIn(namespace string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: outputName}}
}

func secretIn(namespace string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: outputName}}
}

// read refreshes a ConfigMap or a Secret, and returns its files.
func read(t *testing.T, object client.Object) (map[string][]byte, error) {
	err := cluster.Get(t.Context(), client.ObjectKeyFromObject(object), object)
	if secret, isSecret := object.(*corev1.Secret); isSecret {
		return secret.Data, err
	}
	configMap, files := object.(*corev1.ConfigMap), map[string][]byte{}
	maps.Copy(files, configMap.BinaryData)
	for key, text := range configMap.Data {
		files[key] = []byte(text)
	}
	return files, err
}

// holds returns an error unless a key has exactly these CAs.
func holds(t *testing.T, object client.Object, key string, cas ...*testca.CA) error {
	files, err := read(t, object)
	if err != nil {
		return err
	}
	found, err := certs.Read(key, files[key])
	if err != nil {
		return err
	}
	var got, want []string
	for _, certificate := range found {
		got = append(got, string(certificate.PEM()))
	}
	for _, ca := range cas {
		want = append(want, string(ca.CertPEM))
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		return fmt.Errorf("%s in %s has %d certificates, which are not the %d wanted", key, object.GetNamespace(), len(got), len(want))
	}
	return nil
}

// awaitCAs waits until ca.crt has exactly these CAs.
func awaitCAs(t *testing.T, object client.Object, cas ...*testca.CA) {
	t.Helper()
	kubetest.Eventually(t, func() error { return holds(t, object, "ca.crt", cas...) })
}

func awaitKeys(t *testing.T, object client.Object, want ...string) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		files, err := read(t, object)
		if got := slices.Sorted(maps.Keys(files)); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("the keys are %q, want %q", got, want)
		}
		return err
	})
}

func awaitGone(t *testing.T, object client.Object) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		if _, err := read(t, object); err != nil {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("%T in %s is still there", object, object.GetNamespace())
	})
}

// awaitVisit returns once the controller has dealt with a namespace in the light of all earlier
// changes to bundles. It shows that by writing another bundle's Secret there, and removing it again.
func awaitVisit(t *testing.T, namespace string) {
	t.Helper()
	witness := newGroup()
	witness.apply(t, secretOutput)
	witness.admit(t, namespace)
	awaitCAs(t, secretIn(namespace), witness.ca)
	witness.expel(t, namespace)
	awaitGone(t, secretIn(namespace))
}

// mount creates a pod with a volume. With no node it stays pending, and goes as soon as it is deleted.
func mount(t *testing.T, namespace string, source corev1.VolumeSource) *corev1.Pod {
	t.Helper()
	pod := kubetest.NewPod(namespace)
	pod.Spec.Volumes = []corev1.Volume{{Name: "ca", VolumeSource: source}}
	kubetest.Must(t, cluster.Create(t.Context(), pod))
	return pod
}
