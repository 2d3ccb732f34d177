package delivery

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

const selecting = "namespaceSelector: $GROUP"

func TestASelectorAddsABundleWhateverANamespaceNames(t *testing.T) {
	t.Parallel()
	prod, partner := newGroup(), newGroup()
	partner.apply(t)
	plain, choosy, other := cluster.NewNamespace(t), cluster.NewNamespace(t, "bundles="+partner.name), cluster.NewNamespace(t)
	optedOut := prod.newGateway(t)
	prod.admit(t, plain)
	prod.admit(t, choosy)
	prod.apply(t, selecting)
	cluster.AwaitCAs(t, plain, firewall, prod.ca)
	cluster.AwaitCAs(t, choosy, partner.ca, prod.ca)
	cluster.AwaitStatus(t, prod.name, delivered, `"namespaces":{"current":2,`)
	cluster.AwaitCAs(t, other, firewall)
	_, err := cluster.Holds(t, optedOut)
	kubetest.Refused(t, err, "not found")
	pod := kubetest.NewPod(plain)
	if warnings := cluster.CreateWithWarnings(t, pod, client.DryRunAll); !kubetest.Injected(&pod.Spec) || warnings != "" {
		t.Errorf("the pod has the volumes %v, and the warnings %q", pod.Spec.Volumes, warnings)
	}

	prod.rotate(t, selecting)
	cluster.AwaitCAs(t, plain, firewall, prod.ca)
	prod.expel(t, plain)
	cluster.AwaitCAs(t, plain, firewall)
	prod.apply(t)
	cluster.AwaitCAs(t, choosy, partner.ca)
}

func TestASelectingBundleThatIsBadOrDeletedTakesNothingAway(t *testing.T) {
	t.Parallel()
	g, neverReady, teamCA := newGroup(), newGroup(), testca.New("the team's")
	neverReady.apply(t, selecting, "sources: [{configMap: {name: missing}}]")
	cluster.AwaitStatus(t, neverReady.name, reason.SourceMissing)
	shop := cluster.NewNamespace(t)
	neverReady.admit(t, shop)
	g.admit(t, shop)
	g.apply(t, selecting)
	cluster.AwaitCAs(t, shop, firewall, g.ca)

	cluster.ForceDeleteBundle(t, g.name)
	awaitVisit(t, shop)
	kubetest.Must(t, cluster.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: v1alpha1.TeamConfigMapName}, Data: map[string]string{"ca": string(teamCA.CertPEM)},
	}))
	kubetest.Must(t, cluster.Delete(t.Context(), cluster.AwaitCAs(t, shop, firewall, g.ca, teamCA)))
	cluster.AwaitCAs(t, shop, firewall, g.ca, teamCA)

	// The way to take it away on purpose.
	g.apply(t)
	cluster.AwaitCAs(t, shop, firewall, teamCA)
}
