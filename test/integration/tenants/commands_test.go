package tenants

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// commandLine runs trustloom with the token of a new ServiceAccount, which has these roles in its namespace.
func commandLine(t *testing.T, namespace string, roles ...string) func(args ...string) process.Result {
	cluster.Kubectl(t, "create", "serviceaccount", "person", "-n", namespace)
	for _, role := range roles {
		cluster.Kubectl(t, "create", "rolebinding", "person-"+role, "-n", namespace, "--clusterrole="+role, "--serviceaccount="+namespace+":person")
	}
	config, kubeconfig := rest.AnonymousClientConfig(cluster.Config), kubetest.WriteFile(t, "kubeconfig", nil)
	config.BearerToken = cluster.Kubectl(t, "create", "token", "person", "-n", namespace)
	kubetest.Must(t, kubetest.WriteKubeconfig(config, kubeconfig))
	return func(args ...string) process.Result {
		return process.Run("", append([]string{"env", "KUBECONFIG=" + kubeconfig, cluster.Binary}, args...)...)
	}
}

// ends returns an error unless the command had this exit status, and printed every part.
func ends(result process.Result, status int, parts ...string) error {
	if got := result.ExitCode(); got != status {
		return fmt.Errorf("exit status %d, want %d: %s%s", got, status, result.Stdout, result.Stderr)
	}
	return kubetest.Contains(result.Stdout+result.Stderr, parts...)
}

func TestATenantsCommandsSeeItsNamespaceAndNoOther(t *testing.T) {
	ours, theirs := newTenant(t).namespace, newTenant(t).namespace
	trustloom := commandLine(t, ours, "system:aggregate-to-edit", "system:aggregate-to-view")
	for name, namespaces := range map[string]string{"shared": ours + ", " + theirs, "private": theirs} {
		cluster.ApplyYAML(t, fmt.Sprintf(`{apiVersion: trustloom.dev/v1alpha1, kind: TrustBundle, metadata: {name: %s}, spec: {sources: [{inline: %q}],
			namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [%s]}]}}}`, name, testca.New(name+" CA").CertPEM, namespaces))
		t.Cleanup(func() {
			cluster.Kubectl(t, "annotate", "trustbundle", name, "trustloom.dev/override-guard=delete")
			cluster.Kubectl(t, "delete", "trustbundle", name)
		})
	}
	kubetest.Eventually(t, func() error { return ends(trustloom("status", "-n", ours), 0, "CN=shared CA") })
	pod, theirPod := kubetest.NewPod(ours), kubetest.NewPod(theirs)
	kubetest.Must(t, errors.Join(cluster.Create(t.Context(), pod), cluster.Create(t.Context(), theirPod)))

	for _, command := range []string{"status", "status -o json", "status -o yaml", "explain " + pod.Name, "explain pod/" + pod.Name + " -o yaml", "restart"} {
		var result process.Result
		kubetest.Eventually(t, func() error {
			result = trustloom(append(strings.Fields(command), "-n", ours)...)
			return ends(result, 0, "trustloom's own pods")
		})
		if t.Logf("trustloom %s\n%.2500s", command, result.Stdout); strings.Contains(result.Stdout, theirs) || strings.Contains(result.Stdout, "private CA") {
			t.Errorf("%s tells of another namespace", command)
		}
	}
	listed := trustloom("inventory", "-n", ours)
	kubetest.Must(t, ends(listed, 0, "CN=shared CA", "bundle/shared", "for lack of permission: the stores of images and nodes"))
	if strings.Contains(listed.Stdout, theirs) || strings.Contains(listed.Stdout, "private") {
		t.Errorf("inventory tells of another namespace: %s", listed.Stdout)
	}
	shared := regexp.MustCompile(`CN=shared CA .* ([0-9a-f]{64})`).FindStringSubmatch(listed.Stdout)[1]
	kubetest.Must(t, ends(trustloom("inventory", "-n", ours, "--ca", shared), 1, pod.Name, "/etc/trustloom"))
	kubetest.Must(t, ends(trustloom("inventory", "-n", ours, "--ca", strings.Repeat("0", 64)), 3, "no proof"))
	for _, command := range []string{"status", "inventory", "explain " + theirPod.Name, "restart", "restart deployment/web"} {
		kubetest.Must(t, ends(trustloom(append(strings.Fields(command), "-n", theirs)...), 3, "forbidden"))
	}
	kubetest.Must(t, ends(trustloom("status", "-A"), 3, "name your namespace with -n"))
	kubetest.Must(t, ends(trustloom("__complete", "explain", "-n", ours, "app"), 0, pod.Name))

	// The webhook's whole answer, which a tenant can also get with kubectl.
	probe := &corev1.ConfigMap{}
	probe.Namespace, probe.Name, probe.Labels = ours, "probe", map[string]string{"trustloom.dev/probe": "view"}
	kubetest.Must(t, cluster.Create(t.Context(), probe, client.DryRunAll))
	if view := fmt.Sprint(probe.Data); !strings.Contains(view, "shared CA") || strings.Contains(view, theirs) || strings.Contains(view, "private") || strings.Contains(view, "kube-system") {
		t.Errorf("the view should have this namespace's bundles, and no other name: %s", view)
	}

	cluster.Kubectl(t, "create", "configmap", "kube-root-ca.crt", "-n", ours)
	cluster.Kubectl(t, "create", "configmap", v1alpha1.TeamConfigMapName, "-n", ours, "--from-literal=ca.crt=no certificate")
	cluster.Kubectl(t, "create", "quota", "full", "-n", ours, "--hard=configmaps=1")
	cluster.Kubectl(t, "patch", "quota/full", "-n", ours, "--subresource=status", "--type=merge", `--patch={"status":{"hard":{"configmaps":"1"},"used":{"configmaps":"1"}}}`)
	kubetest.Eventually(t, func() error {
		refused := cluster.Try("", "kubectl", "create", "configmap", "more", "-n", ours, "--dry-run=server")
		return errors.Join(kubetest.Contains(refused.Stderr, "exceeded quota"),
			ends(trustloom("status", "-n", ours), 1, "the namespace's own CAs stay as they last were", "recent Event", "[BadSource]"))
	})
}

func TestAViewerSeesTheWholeCluster(t *testing.T) {
	namespace := newTenant(t).namespace
	trustloom := commandLine(t, namespace)
	cluster.Kubectl(t, "create", "clusterrolebinding", namespace, "--clusterrole=trustloom-viewer", "--serviceaccount="+namespace+":person")
	pod := kubetest.NewPod(namespace)
	kubetest.Must(t, cluster.Create(t.Context(), pod))
	// No Deployment has a pod here, so status has findings.
	kubetest.Eventually(t, func() error {
		return ends(trustloom("status", "-o", "yaml"), 1,
			"forbidden:\n- ConfigMaps that deleted bundles have left\n- Secrets that deleted bundles have left\ninstall:")
	})
	kubetest.Must(t, ends(trustloom("explain", pod.Name, "-n", namespace, "-o", "json"), 0, `"forbidden": []`))
	kubetest.Must(t, ends(trustloom("inventory", "-o", "json"), 0, `"forbidden": []`, "bundle/default"))
	kubetest.Must(t, ends(trustloom("__complete", "status", "-n", ""), 0, namespace))
}
