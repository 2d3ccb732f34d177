package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

// team is a namespace with a bundle of its own and some injected pods.
type team struct {
	bundle    *v1alpha1.TrustBundle
	namespace string
	pods      []*corev1.Pod
}

func newTeam(t *testing.T, pods int) team {
	t.Helper()
	bundle := newBundle(t, inline(corp))
	cluster.AwaitStatus(t, bundle.Name, `"Resolved"`)
	made := team{bundle: bundle, namespace: cluster.NewNamespace(t, "bundles="+bundle.Name)}
	cluster.AwaitCAs(t, made.namespace, corp)
	awaitAdmission(t, made.namespace, true)
	for range pods {
		pod := kubetest.NewPod(made.namespace)
		kubetest.Must(t, cluster.Create(t.Context(), pod))
		made.pods = append(made.pods, pod)
	}
	return made
}

// changeCA returns the new revision.
func (team team) changeCA(t *testing.T) string {
	t.Helper()
	next := testca.New("next")
	kubetest.Must(t, edit(t, team.bundle, func(b *v1alpha1.TrustBundle) { b.Spec.Sources = []v1alpha1.Source{inline(next)} }))
	return cluster.AwaitCAs(t, team.namespace, next).Annotations[v1alpha1.AnnotationRevision]
}

func (team team) awaitWoken(t *testing.T, revision string) {
	t.Helper()
	for _, pod := range team.pods {
		kubetest.Eventually(t, func() error {
			kubetest.Must(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
			if got := pod.Annotations[v1alpha1.AnnotationRevision]; got != revision {
				return fmt.Errorf("pod %s has revision %q, not %s", pod.Name, got, revision)
			}
			return nil
		})
	}
}

func wantUnwritten(t *testing.T, pods ...*corev1.Pod) {
	t.Helper()
	for _, pod := range pods {
		var now corev1.Pod
		kubetest.Must(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(pod), &now))
		if now.ResourceVersion != pod.ResourceVersion {
			t.Errorf("pod %s was written, and has the annotations %v", pod.Name, now.Annotations)
		}
	}
}

func TestWakingIsPacedAndWritesNoMoreThanItMust(t *testing.T) {
	withChart(t, "--set=wake.podsPerSecond=2")
	shop, bystander := newTeam(t, 5), newTeam(t, 1)
	optedOut := kubetest.NewPod(shop.namespace, "inject=false")
	kubetest.Must(t, cluster.Create(t.Context(), optedOut))

	started := time.Now()
	shop.awaitWoken(t, shop.changeCA(t))
	// Load can only make this longer.
	if took := time.Since(started); took < 2*time.Second {
		t.Errorf("five pods at two a second were woken in %s", took)
	}
	wantUnwritten(t, bystander.pods...)

	newer := kubetest.NewPod(shop.namespace)
	kubetest.Must(t, cluster.Create(t.Context(), newer))
	stopRole(t, "controller")()
	// Once this is done, the new controller has had its chance.
	bystander.awaitWoken(t, bystander.changeCA(t))
	wantUnwritten(t, append(shop.pods, newer, optedOut)...)
}

func TestALargeNamespaceHoldsUpNoOthersWaking(t *testing.T) {
	withChart(t, "--set=wake.podsPerSecond=2")
	large, small := newTeam(t, 60), newTeam(t, 1)
	t.Cleanup(func() { cluster.Kubectl(t, "delete", "--raw", "/api/v1/namespaces/"+large.namespace+"/pods") })
	revision := large.changeCA(t)
	small.awaitWoken(t, small.changeCA(t))
	if woken := strings.Count(cluster.Kubectl(t, "get", "pods", "--namespace", large.namespace, "--output=yaml"), revision); woken == len(large.pods) {
		t.Error("the small namespace had to wait for all of the large one")
	}
}

func TestAForgedTimeOfChangeIsPutRight(t *testing.T) {
	withChart(t, "--set=wake.podsPerSecond=2")
	shop := newTeam(t, 0)
	const forged = "2999-01-01T00:00:00Z"
	kubetest.Must(t, edit(t, cluster.AwaitCAs(t, shop.namespace, corp), func(c *corev1.ConfigMap) { c.Annotations[install.AnnotationChanged] = forged }))
	kubetest.Eventually(t, func() error {
		if cluster.AwaitCAs(t, shop.namespace, corp).Annotations[install.AnnotationChanged] == forged {
			return errors.New("new pods would count as behind for ever")
		}
		return nil
	})
}

func TestWithoutWakingUnfinishedPodsCountAsPending(t *testing.T) {
	withChart(t, "--set=wake.enabled=false")
	shop := newTeam(t, 3)
	shop.pods[0].Status.Phase = corev1.PodSucceeded
	kubetest.Must(t, cluster.Status().Update(t.Context(), shop.pods[0]))
	shop.changeCA(t)
	cluster.AwaitStatus(t, shop.bundle.Name, `"pendingPods":2`)
	wantUnwritten(t, shop.pods...)
}
