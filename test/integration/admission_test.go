package integration

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/test/internal/kubetest"
)

func TestAPodRightAfterItsNamespaceIsInjected(t *testing.T) {
	withChart(t)
	for range 10 {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "fresh-"}}
		kubetest.Must(t, cluster.Create(t.Context(), namespace))
		pod := kubetest.NewPod(namespace.Name)
		kubetest.Must(t, cluster.Create(t.Context(), pod))
		if !kubetest.Injected(&pod.Spec) {
			t.Fatalf("the pod in %s was not injected", namespace.Name)
		}
		cluster.AwaitCAs(t, namespace.Name, corp)
	}
}

func TestPublicManifests(t *testing.T) {
	withChart(t)
	kubetest.CheckCorpusManifests(t, cluster.API)
}

func TestExcludedNamespacesNeverReachTheWebhook(t *testing.T) {
	withChart(t, "--set=webhook.failurePolicy=Fail")
	cluster.Kubectl(t, "create", "namespace", "openshift-dns")
	shop := cluster.NewNamespace(t)
	stopRole(t, "webhook")
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(fmt.Sprint(cluster.Create(t.Context(), kubetest.NewPod(shop), client.DryRunAll)), "failed calling webhook")
	})
	for _, namespace := range []string{"kube-system", "openshift-dns", kubetest.Release} {
		kubetest.Must(t, cluster.Create(t.Context(), kubetest.NewPod(namespace), client.DryRunAll))
	}

	// The command that the docs give for an incident.
	cluster.Kubectl(t, "delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", "trustloom")
	kubetest.Eventually(t, func() error { return cluster.Create(t.Context(), kubetest.NewPod(shop), client.DryRunAll) })
	installed = nil
	withChart(t)
	awaitAdmission(t, shop, true)
}

func TestWithTheControllerDown(t *testing.T) {
	withChart(t)
	served := cluster.NewNamespace(t)
	cluster.AwaitCAs(t, served, corp)
	start := stopRole(t, "controller")
	unserved := cluster.NewNamespace(t)
	awaitAdmission(t, unserved, false, "controller is not running")
	awaitAdmission(t, served, true)
	start()
	awaitAdmission(t, unserved, true)
}

func TestAConfigMapThatAPolicyForbids(t *testing.T) {
	withChart(t)
	cluster.ApplyYAML(t, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-configmaps}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {locked: "true"}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
  validations: [{expression: "false", message: not in this namespace}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-configmaps}
spec: {policyName: no-configmaps, validationActions: [Deny]}`)
	namespace := cluster.NewNamespace(t, "inject=false")
	cluster.Kubectl(t, "label", "namespace", namespace, "locked=true")
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(cluster.Try("", "kubectl", "create", "configmap", "a", "-n", namespace, "--dry-run=server").Stderr, "not in this namespace")
	})
	cluster.Kubectl(t, "annotate", "namespace", namespace, "trustloom.dev/inject-")
	cluster.AwaitStatus(t, "default", `"type":"Delivered","status":"False"`, namespace, "not in this namespace")
	awaitAdmission(t, namespace, false, "cannot write ConfigMap")

	cluster.Kubectl(t, "label", "namespace", namespace, "locked-")
	awaitAdmission(t, namespace, true)
}

func TestNamespaceAnnotationsAreValidated(t *testing.T) {
	withChart(t)
	annotate := func(namespace, pair string) error {
		return cluster.Try("", "kubectl", "annotate", "namespace", namespace, "--overwrite", pair).Err
	}
	namespace := cluster.NewNamespace(t)
	kubetest.Refused(t, annotate(namespace, "trustloom.dev/target=env"), "did you mean trustloom.dev/targets?")
	kubetest.Refused(t, annotate(namespace, "trustloom.dev/tolerations=node-role.kubernetes.io/control-plane:NoSchedule"), "not among the taint keys")

	start := stopRole(t, "webhook")
	kubetest.Must(t, annotate(namespace, "trustloom.dev/inject=flase"))
	start()
	awaitAdmission(t, namespace, false, "on the namespace", `did you mean "false"?`)
	kubetest.Must(t, annotate(namespace, "owner=us"))
}

func TestAWarningReachesThePodsOwner(t *testing.T) {
	withChart(t)
	pod := kubetest.NewPod(cluster.NewNamespace(t), "skip-env=SSL_CERT")
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", UID: "1", Controller: new(true)}}
	kubetest.Must(t, kubetest.Contains(cluster.CreateWithWarnings(t, pod), "did you mean SSL_CERT_FILE?"))
	cluster.AwaitEvent(t, pod.Namespace, "web", "BadAnnotationValue", "did you mean SSL_CERT_FILE?")
	cluster.Kubectl(t, "label", "-n", pod.Namespace, "pod", pod.Name, "updated=true")
}

func TestAuditMode(t *testing.T) {
	withChart(t, "--set=injection.mode=audit")
	namespace := cluster.NewNamespace(t)
	awaitAdmission(t, namespace, false, "audit mode: would add volumes trustloom-ca")
	if found := cluster.Kubectl(t, "get", "configmaps", "-n", namespace, "-o=name"); strings.Contains(found, "trustloom") {
		t.Errorf("audit mode wrote %s", found)
	}
}
