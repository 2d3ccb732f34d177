// Package integration tests the real chart and the real binary through a real API server.
package integration

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/controlplane"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

var (
	cluster *controlplane.ControlPlane
	// corp is the CA of the default bundle.
	corp = testca.New("corp root")
	// installed holds the chart arguments in force, and is nil before the first install.
	installed []string
)

func TestMain(m *testing.M) {
	controlplane.Main(m, &cluster, controlplane.Options{Name: "integration"})
}

// withChart has the chart installed with corp as its CA and with these arguments.
func withChart(t *testing.T, helmArgs ...string) {
	t.Helper()
	helmArgs = append([]string{"--set-literal=ca=" + string(corp.CertPEM)}, helmArgs...)
	if !slices.Equal(installed, helmArgs) {
		installed = nil
		kubetest.Must(t, cluster.Install(t.Context(), helmArgs...))
		installed = helmArgs
	}
}

// stopRole stops one of trustloom's programs until the returned function is called or the test ends.
func stopRole(t *testing.T, name string) (start func()) {
	t.Helper()
	role, stopped := cluster.Roles[name], true
	kubetest.Must(t, role.Stop())
	start = func() {
		// A new install has started its own.
		if stopped && cluster.Roles[name] == role {
			stopped = false
			kubetest.Must(t, role.Start())
			kubetest.Must(t, role.AwaitReady())
		}
	}
	t.Cleanup(start)
	return start
}

// awaitAdmission waits until a new pod is injected or not, with a warning that holds every part.
func awaitAdmission(t *testing.T, namespace string, injected bool, parts ...string) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		pod := kubetest.NewPod(namespace)
		warnings := cluster.CreateWithWarnings(t, pod, client.DryRunAll)
		if kubetest.Injected(&pod.Spec) != injected {
			return fmt.Errorf("injected is not %t; the warnings are %q", injected, warnings)
		}
		return kubetest.Contains(warnings, parts...)
	})
}

func inline(ca *testca.CA) v1alpha1.Source { return v1alpha1.Source{Inline: string(ca.CertPEM)} }

// newBundle creates a bundle without the public roots, for as long as the test runs.
func newBundle(t *testing.T, sources ...v1alpha1.Source) *v1alpha1.TrustBundle {
	t.Helper()
	bundle := &v1alpha1.TrustBundle{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "bundle-"},
		Spec:       v1alpha1.TrustBundleSpec{PublicRoots: new(false), Sources: sources},
	}
	kubetest.Must(t, cluster.Create(t.Context(), bundle))
	t.Cleanup(func() { cluster.ForceDeleteBundle(t, bundle.Name) })
	return bundle
}

// edit changes an object, whatever else has changed it since it was read.
func edit[T client.Object](t *testing.T, object T, change func(T)) error {
	before := object.DeepCopyObject().(client.Object)
	change(object)
	return cluster.Patch(t.Context(), object, client.MergeFrom(before))
}
