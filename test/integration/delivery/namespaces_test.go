package delivery

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

func createConfigMap(t *testing.T, namespace, name string, data map[string]string) *corev1.ConfigMap {
	t.Helper()
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: data}
	kubetest.Must(t, cluster.Create(t.Context(), configMap))
	return configMap
}

// join has a namespace injected with the group's bundle alone.
func (g *group) join(t *testing.T, namespace string) {
	t.Helper()
	patch(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}},
		`{metadata: {annotations: {trustloom.dev/inject: null, trustloom.dev/bundles: %s}}}`, g.name)
}

func TestWhatATeamRejectsIsKeptByOtherNamespaces(t *testing.T) {
	t.Parallel()
	g, theirs := newGroup(), testca.New("theirs")
	g.apply(t, fmt.Sprintf("sources: [{inline: $CA}, {inline: %q}]", firewall.CertPEM))
	rejected := func(ca *testca.CA) string {
		marked := process.Run(string(ca.CertPEM), "openssl", "x509", "-addreject", "serverAuth")
		kubetest.Must(t, marked.Err)
		return marked.Stdout
	}
	team := cluster.NewNamespace(t, "inject=false", "targets=java")
	createConfigMap(t, team, v1alpha1.TeamConfigMapName, map[string]string{
		"one.crt": string(theirs.CertPEM) + rejected(g.ca), "other.crt": string(g.ca.CertPEM) + rejected(theirs),
	})
	// The controller must know of the team's ConfigMap before it first renders this bundle with a Java store.
	awaitVisit(t, team)
	g.join(t, team)
	cluster.AwaitCAs(t, team, firewall)

	cluster.AwaitCAs(t, cluster.NewNamespace(t, "bundles="+g.name, "targets=java"), g.ca, firewall)
}

// applyInjected applies a pod and the ConfigMap that trustloom inject prints for it.
func applyInjected(t *testing.T, namespace string, ca *testca.CA) {
	t.Helper()
	pod := "{apiVersion: v1, kind: Pod, metadata: {name: app, namespace: " + namespace + "}, spec: {containers: [{name: app, image: app}]}}"
	printed := cluster.Try(pod, cluster.Binary, "inject", "-f", "-", "--annotation=targets=env", "--ca", kubetest.WriteFile(t, "ca.crt", ca.CertPEM))
	kubetest.Must(t, printed.Err)
	cluster.ApplyYAML(t, printed.Stdout, "--server-side")
}

func TestTakingOverAConfigMapLosesNoCA(t *testing.T) {
	t.Parallel()
	g, theirs := newGroup(), testca.New("theirs")
	g.apply(t)
	byInject, byHand, covered := cluster.NewNamespace(t, "inject=false"), cluster.NewNamespace(t, "inject=false"), cluster.NewNamespace(t, "inject=false")
	applyInjected(t, byInject, theirs)
	applyInjected(t, covered, g.ca)
	handMade := createConfigMap(t, byHand, v1alpha1.ConfigMapName, map[string]string{v1alpha1.KeyAll: string(theirs.CertPEM)})
	for _, namespace := range []string{byInject, byHand, covered} {
		g.join(t, namespace)
	}

	cluster.AwaitStatus(t, g.name, `"namespaces":{"current":1,"pending":0,"failed":2}`, reason.Blocked,
		`"name":"`+byInject+`"`, `"name":"`+byHand+`"`, "theirs", v1alpha1.TeamConfigMapName)
	cluster.AwaitEvent(t, covered, v1alpha1.ConfigMapName, reason.TakenOver)
	cluster.AwaitCAs(t, byInject, theirs)
	kubetest.Must(t, holds(t, handMade, v1alpha1.KeyAll, theirs))
	status := cluster.Try("", cluster.Binary, "status", "--namespace="+byInject)
	if status.Err == nil {
		t.Errorf("status passes:\n%s", status.Stdout)
	}
	kubetest.Must(t, kubetest.Contains(status.Stdout, v1alpha1.TeamConfigMapName))

	// Both of the ways out that the message gives.
	createConfigMap(t, byInject, v1alpha1.TeamConfigMapName, map[string]string{"ca.crt": string(theirs.CertPEM)})
	cluster.AwaitCAs(t, byInject, theirs, g.ca)
	kubetest.Must(t, cluster.Delete(t.Context(), handMade))
	cluster.AwaitCAs(t, byHand, g.ca)
	cluster.AwaitStatus(t, g.name, delivered)
}

func TestAConfigMapThatCannotBeReadWholeIsNotTakenOver(t *testing.T) {
	t.Parallel()
	g, theirs := newGroup(), testca.New("theirs")
	g.apply(t)
	namespace := cluster.NewNamespace(t, "inject=false")
	createConfigMap(t, namespace, v1alpha1.ConfigMapName, map[string]string{v1alpha1.KeyAll: string(theirs.CertPEM) + string(theirs.KeyPEM)})
	g.join(t, namespace)
	cluster.AwaitStatus(t, g.name, reason.Blocked, "may have CAs that pods would lose", "private key")
}

func finish(t *testing.T, pod *corev1.Pod, phase corev1.PodPhase) {
	t.Helper()
	before := pod.DeepCopy()
	pod.Status.Phase = phase
	kubetest.Must(t, cluster.Status().Patch(t.Context(), pod, client.MergeFrom(before)))
}

func TestAFinishedPodIsNotWoken(t *testing.T) {
	t.Parallel()
	g := newGroup()
	g.apply(t)
	namespace := cluster.NewNamespace(t, "bundles="+g.name)
	cluster.AwaitCAs(t, namespace, g.ca)
	newInjectedPod := func() (pod *corev1.Pod) {
		kubetest.Eventually(t, func() error {
			pod = kubetest.NewPod(namespace)
			if err := cluster.Create(t.Context(), pod); err != nil || kubetest.Injected(&pod.Spec) {
				return err
			}
			return errors.New("the pod is not injected")
		})
		return pod
	}
	succeeded, failed := newInjectedPod(), newInjectedPod()
	finish(t, succeeded, corev1.PodSucceeded)
	finish(t, failed, corev1.PodFailed)
	running := newInjectedPod()

	g.rotate(t)
	revision := cluster.AwaitCAs(t, namespace, g.ca).Annotations[v1alpha1.AnnotationRevision]
	wokenFor := func(pod *corev1.Pod) string {
		kubetest.Must(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		return pod.Annotations[v1alpha1.AnnotationRevision]
	}
	kubetest.Eventually(t, func() error { return kubetest.Contains(wokenFor(running), revision) })
	cluster.AwaitStatus(t, g.name, delivered)
	awaitPendingPods(t, g, 0)
	for _, pod := range []*corev1.Pod{succeeded, failed} {
		if wokenFor(pod) == revision {
			t.Errorf("a pod in the phase %s was woken", pod.Status.Phase)
		}
	}
}

func awaitPendingPods(t *testing.T, g *group, want int32) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		if got := cluster.AwaitStatus(t, g.name).Status.PendingPods; got != want {
			return fmt.Errorf("%d pods are pending, want %d", got, want)
		}
		return nil
	})
}
