// Package projection tests delivery by ClusterTrustBundle, with the real chart and the real programs.
package projection

import (
	"context"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/controlplane"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

const (
	byProjection = "--set=injection.delivery=clusterTrustBundle"
	delivered    = `"type":"Delivered","status":"True"`
)

var (
	cluster *controlplane.ControlPlane
	corp    = testca.New("corp root")
)

func TestMain(m *testing.M) {
	controlplane.Main(m, &cluster, controlplane.Options{
		Name:           "integration-projection",
		APIServerFlags: controlplane.ProjectionFlags,
		Prepare:        func() error { return install(byProjection) },
	})
}

func install(helmArgs ...string) error {
	return cluster.Install(context.Background(), append(helmArgs, controlplane.ServesProjections, "--set-literal=ca="+string(corp.CertPEM))...)
}

// newBundle returns its name. It has the public roots.
func newBundle(t *testing.T, pems ...[]byte) string {
	t.Helper()
	bundle := &v1alpha1.TrustBundle{ObjectMeta: metav1.ObjectMeta{GenerateName: "bundle-"}}
	bundle.Spec.Sources = []v1alpha1.Source{{Inline: string(slices.Concat(pems...))}}
	kubetest.Must(t, cluster.Create(t.Context(), bundle))
	cluster.AwaitStatus(t, bundle.Name, delivered)
	return bundle.Name
}

func setSource(t *testing.T, bundle string, pems ...[]byte) {
	t.Helper()
	cluster.Kubectl(t, "patch", "trustbundle", bundle, "--type=merge", "-p", fmt.Sprintf(`{"spec":{"sources":[{"inline":%q}]}}`, slices.Concat(pems...)))
}

// createPod waits until the webhook gives a pod these parts, or the ConfigMap if there are none, and creates one.
func createPod(t *testing.T, namespace string, parts ...string) *corev1.Pod {
	t.Helper()
	kubetest.Eventually(t, func() error {
		pod := kubetest.NewPod(namespace)
		kubetest.Must(t, cluster.Create(t.Context(), pod, client.DryRunAll))
		if !slices.Equal(projection.PartsIn(&pod.Spec), parts) || kubetest.Injected(&pod.Spec) != (parts == nil) {
			return fmt.Errorf("the volumes are %v, want the parts %q", pod.Spec.Volumes, parts)
		}
		return nil
	})
	pod := kubetest.NewPod(namespace)
	kubetest.Must(t, cluster.Create(t.Context(), pod))
	return pod
}

// awaitPart waits until a bundle's ClusterTrustBundle has just this CA.
func awaitPart(t *testing.T, bundle string, ca *testca.CA) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		held := cluster.Try("", "kubectl", "get", "clustertrustbundle", projection.ObjectName(bundle), "-o=jsonpath={.spec.trustBundle}")
		if held.Err == nil && held.Stdout != string(ca.CertPEM) {
			return fmt.Errorf("it does not hold just %s", ca.Certificate.Subject)
		}
		return held.Err
	})
}

// awaitWoken waits until the controller has prompted a pod's kubelet for its bundle's present revision.
func awaitWoken(t *testing.T, pod *corev1.Pod, bundle string) {
	t.Helper()
	revision := cluster.AwaitStatus(t, bundle, delivered).Status.Revision
	kubetest.Eventually(t, func() error {
		kubetest.Must(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		return kubetest.Contains(pod.Annotations[v1alpha1.AnnotationRevision], revision)
	})
}

func expectNoConfigMap(t *testing.T, namespace string) {
	t.Helper()
	if _, err := cluster.Holds(t, namespace); !apierrors.IsNotFound(err) {
		t.Errorf("namespace %s should have no ConfigMap: %v", namespace, err)
	}
}
