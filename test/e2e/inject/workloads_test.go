//go:build e2e

package inject

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

const agent = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      tolerations: [{key: theirs, operator: Exists}]
      containers: [{name: probe, image: "` + node.ProbeImage + `"}]
`

func testWorkloads(t *testing.T, ca *testca.CA) {
	site := node.ServeHTTPS(t, ca)

	t.Run("a pod made right after its namespace", func(t *testing.T) {
		nextPodTrusts(t, cluster.NewNamespace(t), ca)
	})
	t.Run("a pod that opts in alone", func(t *testing.T) {
		pod := node.NewPod(cluster.NewNamespace(t, "inject=false"))
		pod.Annotations = kubetest.Annotations("inject=true")
		kubetest.Must(t, fetch(cluster.StartPod(t, pod), site))
	})
	t.Run("the system target alone, and the files of all three", func(t *testing.T) {
		namespace := cluster.NewNamespace(t, "targets=env,system,java")
		narrowed := node.NewPod(namespace)
		narrowed.Annotations = kubetest.Annotations("targets=system")
		kubetest.Must(t, fetch(cluster.StartPod(t, narrowed), site))
		kubetest.Must(t, cluster.Exec(cluster.StartPod(t, node.NewPod(namespace)), "", "sh", "-c",
			`ls -L ${JAVA_TOOL_OPTIONS#*=} $NODE_EXTRA_CA_CERTS /etc/ssl/certs/java/cacerts /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem`).Err)
	})
	t.Run("a mount below a target's folder", func(t *testing.T) {
		pod := node.NewPod(cluster.NewNamespace(t, "targets=env,system"))
		pod.Spec.Volumes = []corev1.Volume{{Name: "own"}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "own", MountPath: "/etc/ssl/certs/own"}}
		kubetest.Must(t, kubetest.Contains(cluster.CreateWithWarnings(t, pod), "/etc/ssl/certs/own"))
		cluster.AwaitRunning(t, pod)
		kubetest.Must(t, fetch(pod, site))
	})
	t.Run("a pod's own CA, by a mount or by envFrom", func(t *testing.T) { testOwnTrust(t, site) })
	t.Run("a quota that forbids the ConfigMap", func(t *testing.T) {
		namespace := cluster.NewNamespace(t, "inject=false")
		cluster.Kubectl(t, "create", "quota", "tight", "-n", namespace, "--hard=configmaps=1")
		cluster.Kubectl(t, "wait", "-n", namespace, "quota/tight", "--for=jsonpath={.status.used.configmaps}=1", "--timeout=3m")
		cluster.Kubectl(t, "annotate", "namespace", namespace, "trustloom.dev/inject-")
		pod := node.NewPod(namespace)
		kubetest.Must(t, kubetest.Contains(cluster.CreateWithWarnings(t, pod), "no CAs are injected"))
		cluster.AwaitRunning(t, pod)
	})
	t.Run("two debug containers in turn", func(t *testing.T) {
		pod := cluster.StartPod(t, node.NewPod(cluster.NewNamespace(t)))
		for _, name := range []string{"first", "second"} {
			cluster.Kubectl(t, "debug", "-n", pod.Namespace, pod.Name, "--profile=baseline", "--image", node.ProbeImage, "-c", name, "--", "probe", "get", site)
			kubetest.Eventually(t, func() error {
				return kubetest.Contains(cluster.Try("", "kubectl", "logs", "-n", pod.Namespace, pod.Name, "-c", name).Stdout, "hello")
			})
		}
	})
	t.Run("a DaemonSet", func(t *testing.T) {
		namespace := cluster.NewNamespace(t)
		kubetest.Must(t, fetch(startAgent(t, namespace), site))
		cluster.Kubectl(t, "delete", "-n", namespace, "daemonset/agent")
	})
	t.Run("the output of inject applies as it is", func(t *testing.T) {
		namespace, other := cluster.NewNamespace(t, "inject=false"), testca.New("offline root")
		output := cluster.Try(agent, cluster.Binary, "inject", "-f", "-", "--ca", kubetest.WriteFile(t, "ca.der", other.DER))
		kubetest.Must(t, output.Err)
		cluster.ApplyYAML(t, output.Stdout, "-n", namespace)
		kubetest.Must(t, fetch(agentPod(t, namespace), node.ServeHTTPS(t, other)))
		cluster.Kubectl(t, "delete", "-n", namespace, "daemonset/agent")
	})
	t.Run("public manifests", func(t *testing.T) { kubetest.CheckCorpusManifests(t, cluster.API) })
}

// testOwnTrust takes the address of a site that the cluster's CA has signed.
func testOwnTrust(t *testing.T, site string) {
	namespace, team := cluster.NewNamespace(t, "targets=env,java"), testca.New("team root")
	teamSite := node.ServeHTTPS(t, team)
	cluster.Kubectl(t, "create", "configmap", "team", "-n", namespace, "--from-literal=ca.crt="+string(team.CertPEM))
	cluster.Kubectl(t, "create", "configmap", "plain", "-n", namespace, "--from-literal=MODE=fast")
	cluster.Kubectl(t, "create", "secret", "generic", "own", "-n", namespace,
		"--from-literal=SSL_CERT_FILE=/team/ca.crt", "--from-literal=JAVA_TOOL_OPTIONS=-Xmx1g")
	create := func(container string) *corev1.Pod {
		pod := node.NewPod(namespace)
		kubetest.Must(t, yaml.Unmarshal([]byte("volumes: [{name: team, configMap: {name: team}}]"), &pod.Spec))
		kubetest.Must(t, yaml.Unmarshal([]byte(container), &pod.Spec.Containers[0]))
		cluster.CreateWithWarnings(t, pod)
		return pod
	}
	mounted := create("volumeMounts: [{name: team, mountPath: /etc/ssl/certs/ca-certificates.crt, subPath: ca.crt}]")
	own := create("{volumeMounts: [{name: team, mountPath: /team}], envFrom: [{secretRef: {name: own}}, {configMapRef: {name: plain}}]}")
	plain := create("envFrom: [{configMapRef: {name: plain}}, {secretRef: {name: absent, optional: true}}]")

	const ours = "-Djavax.net.ssl.trustStore=/etc/trustloom/cacerts"
	for _, test := range []struct {
		pod             *corev1.Pod
		site, variables string
	}{
		{mounted, teamSite, "[][][" + ours + "]"},
		{own, teamSite, "[/team/ca.crt][/team/ca.crt][" + ours + " -Xmx1g]"},
		{plain, site, "[/etc/trustloom/ca-certificates.crt][/etc/trustloom/ca-certificates.crt][" + ours + " ]"},
	} {
		cluster.AwaitRunning(t, test.pod)
		kubetest.Must(t, fetch(test.pod, test.site))
		printed := cluster.Exec(test.pod, "", "sh", "-c", `echo "[$SSL_CERT_FILE][$CURL_CA_BUNDLE][$JAVA_TOOL_OPTIONS]"`)
		kubetest.Must(t, kubetest.Contains(printed.Stdout, test.variables))
	}
}

func startAgent(t *testing.T, namespace string) *corev1.Pod {
	cluster.ApplyYAML(t, agent, "-n", namespace, "--server-side")
	return agentPod(t, namespace)
}

func agentPod(t *testing.T, namespace string) *corev1.Pod {
	cluster.Kubectl(t, "rollout", "status", "-n", namespace, "daemonset/agent", "--timeout=3m")
	var pods corev1.PodList
	kubetest.Must(t, cluster.List(t.Context(), &pods, client.InNamespace(namespace), client.MatchingLabels{"app": "agent"}))
	return &pods.Items[0]
}

func testCleanup(t *testing.T) {
	namespace := cluster.NewNamespace(t, "tolerations=ours:NoSchedule")
	startAgent(t, namespace)
	holder := cluster.StartPod(t, node.NewPod(namespace))
	kubetest.Refused(t, cluster.Try("", cluster.Binary, "cleanup").Err, "helm uninstall")
	cluster.Uninstall(t)

	leftovers := func() string {
		return cluster.Kubectl(t, "get", "configmaps,secrets,leases,crds", "--all-namespaces", "-o=name")
	}
	before := leftovers()
	preview := cluster.Try("", cluster.Binary, "cleanup", "--dry-run")
	kubetest.Must(t, preview.Err)
	kubetest.Must(t, kubetest.Contains(preview.Stdout, "would revert DaemonSet "+namespace+"/agent", "would remove Secret"))
	if leftovers() != before {
		t.Fatal("the dry run removed something")
	}

	partial := cluster.Try("", cluster.Binary, "cleanup")
	kubetest.Refused(t, partial.Err, "still in use")
	kubetest.Must(t, kubetest.Contains(partial.Stdout, fmt.Sprintf("kept ConfigMap %s/trustloom-ca", namespace), holder.Name, "handed back ConfigMap"))
	var set appsv1.DaemonSet
	kubetest.Must(t, cluster.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "agent"}, &set))
	if spec := set.Spec.Template.Spec; kubetest.Injected(&spec) || len(spec.Containers[0].Env) > 0 || len(spec.Tolerations) != 1 {
		t.Errorf("the template still has additions: %+v", spec)
	}
	// The owner still owns the tolerations.
	cluster.ApplyYAML(t, strings.Replace(agent, "theirs", "changed", 1), "-n", namespace, "--server-side")

	cluster.Kubectl(t, "delete", "pods", "--all", "--all-namespaces")
	kubetest.Must(t, cluster.Try("", cluster.Binary, "cleanup").Err)
	// What is left is the user's: the ConfigMap that came from inject --ca, and the one that was handed over.
	kubetest.Eventually(t, func() error {
		if left := leftovers(); strings.Count(left, "trustloom") != 1 || !strings.Contains(left, outputName) {
			return fmt.Errorf("left over: %s", left)
		}
		return nil
	})
}
