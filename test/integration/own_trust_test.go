package integration

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

const (
	ourFile        = "/etc/trustloom/ca-certificates.crt"
	ourJavaOption  = "-Djavax.net.ssl.trustStore=/etc/trustloom/cacerts"
	agentsSettings = "envFrom: [{configMapRef: {name: settings}}]"
)

var agentWithEnvFrom = strings.Replace(agentManifest, "env: [{name: JAVA_TOOL_OPTIONS, value: -Xmx1g}, {name: MODE, value: fast}]", agentsSettings, 1)

// admitted returns a pod with this spec as the API server would store it.
func admitted(t *testing.T, namespace, spec string) (pod *corev1.Pod, warnings string) {
	t.Helper()
	pod = kubetest.NewPod(namespace)
	kubetest.Must(t, yaml.UnmarshalStrict([]byte(spec), &pod.Spec))
	return pod, cluster.CreateWithWarnings(t, pod, client.DryRunAll)
}

// environment works out a container's variables by the kubelet's rules. sources holds ConfigMaps and Secrets by name.
func environment(c corev1.Container, sources map[string]map[string]string) map[string]string {
	values := map[string]string{}
	for _, from := range c.EnvFrom {
		var name string
		if from.ConfigMapRef != nil {
			name = from.ConfigMapRef.Name
		} else {
			name = from.SecretRef.Name
		}
		for key, value := range sources[name] {
			values[from.Prefix+key] = value
		}
	}
	for _, variable := range c.Env {
		value, found := variable.Value, true
		switch from := variable.ValueFrom; {
		case from == nil:
			for name, earlier := range values {
				value = strings.ReplaceAll(value, "$("+name+")", earlier)
			}
		case from.ConfigMapKeyRef != nil:
			value, found = sources[from.ConfigMapKeyRef.Name][from.ConfigMapKeyRef.Key]
		default:
			value, found = sources[from.SecretKeyRef.Name][from.SecretKeyRef.Key]
		}
		if found {
			values[variable.Name] = value
		}
	}
	return values
}

// wantVariables takes NAME=VALUE. An empty value stands for a variable that is not set.
func wantVariables(t *testing.T, has map[string]string, wanted ...string) {
	t.Helper()
	for _, pair := range wanted {
		if name, value, _ := strings.Cut(pair, "="); strings.TrimSpace(has[name]) != value {
			t.Errorf("%s is %q, and should be %q", name, has[name], value)
		}
	}
}

func TestNoVariableHidesAMountedStore(t *testing.T) {
	withChart(t)
	namespace := cluster.NewNamespace(t, "targets=env,java")
	cluster.AwaitCAs(t, namespace, corp)
	const pem, java = "SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO GRPC_DEFAULT_SSL_ROOTS_FILE_PATH ", "JAVA_TOOL_OPTIONS"
	// A key is the path of a mount, and then the container's command if it has one.
	for key, hides := range map[string]string{
		"/etc/ssl/certs/ca-certificates.crt":                pem,
		"/etc/ssl/cert.pem":                                 pem,
		"/etc/pki/tls/certs/ca-bundle.crt":                  pem,
		"/etc/pki/ca-trust/extracted/pem/":                  pem,
		"/var/lib/ca-certificates/ca-bundle.pem":            pem,
		"/opt/conda/ssl/cacert.pem":                         pem,
		"/usr/lib/python3/dist-packages/certifi/cacert.pem": "REQUESTS_CA_BUNDLE CURL_CA_BUNDLE",
		"/usr/share/grpc/roots.pem":                         "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
		"/etc/ssl/certs":                                    pem + java,
		"/etc/pki":                                          pem + java,
		"/etc/pki/ca-trust/source/anchors update-ca-trust":  pem + java,
		"/etc/ssl/certs/java/cacerts":                       java,
		"/opt/java/openjdk/lib/security/cacerts":            java,
		"/usr/local/share/ca-certificates/team.crt":         "",
		"/etc/mysql/ssl/cacert.pem":                         "",
		"/etc/ssl/certs/server.pem":                         "",
		"/etc/ssl/private":                                  "",
		"/var/lib":                                          "",
	} {
		t.Run(key, func(t *testing.T) {
			path, command, _ := strings.Cut(key, " ")
			pod, warnings := admitted(t, namespace, `{volumes: [{name: own}], containers: [
  {name: app, image: app, command: [`+command+`], volumeMounts: [{name: own, mountPath: `+path+`}]}, {name: other, image: app}]}`)
			has := environment(pod.Spec.Containers[0], nil)
			for _, name := range strings.Fields(pem + java + " NODE_EXTRA_CA_CERTS") {
				if (has[name] == "") != strings.Contains(hides, name) {
					t.Errorf("%s is %q", name, has[name])
				}
			}
			wantVariables(t, environment(pod.Spec.Containers[1], nil), "SSL_CERT_FILE="+ourFile, "JAVA_TOOL_OPTIONS="+ourJavaOption)
			if strings.Contains(warnings, path) != (hides != "") {
				t.Errorf("the warnings are %q", warnings)
			}
		})
	}
}

func TestAValueFromEnvFromWins(t *testing.T) {
	withChart(t)
	namespace := cluster.NewNamespace(t, "targets=env,java", "tls-profile=modern")
	cluster.AwaitCAs(t, namespace, corp)
	const ownStore = "-Djavax.net.ssl.trustStore=/own.jks"
	check := func(t *testing.T, c corev1.Container, sources map[string]map[string]string) {
		t.Helper()
		sources["settings"] = map[string]string{"MODE": "fast"}
		wantVariables(t, environment(c, sources), "SSL_CERT_FILE="+ourFile, "CURL_CA_BUNDLE="+ourFile, "JAVA_TOOL_OPTIONS="+ourJavaOption)
		sources["settings"] = map[string]string{"PIP_CERT": "/pip.pem"}
		wantVariables(t, environment(c, sources), "REQUESTS_CA_BUNDLE="+ourFile, "CURL_CA_BUNDLE="+ourFile)
		sources["settings"] = map[string]string{"SSL_CERT_FILE": "/own.pem", "JAVA_TOOL_OPTIONS": ownStore}
		has := environment(c, sources)
		wantVariables(t, has, "SSL_CERT_FILE=/own.pem", "CURL_CA_BUNDLE=/own.pem", "GIT_SSL_CAINFO="+ourFile, "JDK_JAVA_OPTIONS=")
		if !strings.HasSuffix(has["JAVA_TOOL_OPTIONS"], ownStore) {
			t.Errorf("the container's own store is not the last in %q", has["JAVA_TOOL_OPTIONS"])
		}
	}
	podOf := func(t *testing.T, template corev1.PodTemplateSpec) *corev1.Pod {
		pod := kubetest.NewPod(namespace)
		pod.Annotations, pod.Spec = template.Annotations, template.Spec
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "agent", UID: "1"}}
		cluster.CreateWithWarnings(t, pod, client.DryRunAll)
		return pod
	}

	t.Run("several sources, and a second pass", func(t *testing.T) {
		pod, _ := admitted(t, namespace, `containers: [{name: app, image: app,
  envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: later}}, {prefix: GIT_, secretRef: {name: git}}]}]`)
		check(t, pod.Spec.Containers[0], map[string]map[string]string{})
		wantVariables(t, environment(pod.Spec.Containers[0], map[string]map[string]string{
			"settings": {"NODE_EXTRA_CA_CERTS": "/first", "CURL_CA_BUNDLE": "/curl", "TLS_MIN_VERSION": "VersionTLS12", "JAVA_TOOL_OPTIONS": "-Xmx1g"},
			"later":    {"NODE_EXTRA_CA_CERTS": "/later"}, "git": {"SSL_CAINFO": "/git"}, "trustloom-tls": {"TLS_MIN_VERSION": "VersionTLS13"},
		}), "NODE_EXTRA_CA_CERTS=/later", "CURL_CA_BUNDLE=/curl", "REQUESTS_CA_BUNDLE=/curl", "GIT_SSL_CAINFO=/git",
			"TLS_MIN_VERSION=VersionTLS13", "JAVA_TOOL_OPTIONS="+ourJavaOption+" -Xmx1g")
		again := podOf(t, corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: *pod.Spec.DeepCopy()})
		if !reflect.DeepEqual(again.Spec.Containers, pod.Spec.Containers) {
			t.Errorf("a second pass made %+v of %+v", again.Spec.Containers, pod.Spec.Containers)
		}
	})
	t.Run("a bare pod that is applied twice", func(t *testing.T) {
		for name, env := range map[string]string{
			"literal": "{name: MODE, value: fast}",
			"java":    "{name: JAVA_TOOL_OPTIONS, valueFrom: {secretKeyRef: {name: jvm, key: options, optional: true}}}, {name: MODE, value: fast}",
		} {
			manifest := "apiVersion: v1\nkind: Pod\nmetadata: {name: " + name + "}\nspec: {containers: [{name: app, image: app, " + agentsSettings + ", env: [" + env + "]}]}"
			cluster.ApplyYAML(t, manifest, "-n", namespace)
			cluster.ApplyYAML(t, manifest, "-n", namespace)
		}
		var pod corev1.Pod
		kubetest.Must(t, cluster.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "java"}, &pod))
		check(t, pod.Spec.Containers[0], map[string]map[string]string{})
		wantVariables(t, environment(pod.Spec.Containers[0], map[string]map[string]string{"jvm": {"options": ownStore}}), "JAVA_TOOL_OPTIONS="+ourJavaOption+" "+ownStore)
	})
	t.Run("a DaemonSet that is applied on the server", func(t *testing.T) {
		cluster.ApplyYAML(t, agentWithEnvFrom, "-n", namespace, "--server-side")
		cluster.ApplyYAML(t, strings.Replace(agentWithEnvFrom, "agent:1", "agent:2", 1), "-n", namespace, "--server-side")
		template := storedAgent(t, namespace).Spec.Template
		// A pod that is created while the webhook is down has only what its template has.
		wantVariables(t, environment(template.Spec.Containers[0], nil), "SSL_CERT_FILE="+ourFile, "CURL_CA_BUNDLE="+ourFile, "JDK_JAVA_OPTIONS="+ourJavaOption)
		check(t, podOf(t, template).Spec.Containers[0], map[string]map[string]string{})
	})
	t.Run("a template that an earlier release injected", func(t *testing.T) {
		var template corev1.PodTemplateSpec
		kubetest.Must(t, yaml.UnmarshalStrict([]byte(`
metadata: {annotations: {trustloom.dev/injected: "env,java"}}
spec:
  volumes: [{name: trustloom-ca, configMap: {name: trustloom-ca}}]
  containers:
  - {name: app, image: app, `+agentsSettings+`, volumeMounts: [{name: trustloom-ca, mountPath: /etc/trustloom, readOnly: true}],
    env: [{name: SSL_CERT_FILE, value: `+ourFile+`}, {name: CURL_CA_BUNDLE, value: `+ourFile+`}, {name: JDK_JAVA_OPTIONS, value: `+ourJavaOption+`}]}`), &template))
		check(t, podOf(t, template).Spec.Containers[0], map[string]map[string]string{})
	})
	t.Run("the output of inject, where no webhook adds to it", func(t *testing.T) {
		plain := cluster.NewNamespace(t, "inject=false")
		inject := func(manifest string) string {
			result := cluster.Try(manifest, cluster.Binary, "inject", "-f", "-", "--annotation=targets=env,java")
			kubetest.Must(t, result.Err)
			return result.Stdout
		}
		output := inject(agentWithEnvFrom)
		if again := inject(output); again != output {
			t.Errorf("a second run made\n%s\nof\n%s", again, output)
		}
		cluster.ApplyYAML(t, output, "-n", plain, "--server-side")
		var configMaps corev1.ConfigMapList
		kubetest.Must(t, cluster.List(t.Context(), &configMaps, client.InNamespace(plain)))
		sources := map[string]map[string]string{}
		for _, configMap := range configMaps.Items {
			sources[configMap.Name] = configMap.Data
		}
		template := storedAgent(t, plain).Spec.Template
		wantVariables(t, environment(template.Spec.Containers[0], sources), "SSL_CERT_FILE="+ourFile, "REQUESTS_CA_BUNDLE="+ourFile)
		sources["settings"] = map[string]string{"SSL_CERT_FILE": "/own.pem", "JAVA_TOOL_OPTIONS": "-Xmx1g"}
		wantVariables(t, environment(template.Spec.Containers[0], sources), "SSL_CERT_FILE=/own.pem", "CURL_CA_BUNDLE=", "GIT_SSL_CAINFO="+ourFile,
			"JAVA_TOOL_OPTIONS=-Xmx1g", "JDK_JAVA_OPTIONS="+ourJavaOption)
		check(t, podOf(t, template).Spec.Containers[0], sources)
	})
}

func TestAPlaceOrAPlatformChoosesNoPool(t *testing.T) {
	withChart(t)
	labels := map[string]string{"pool": "a"}
	for _, key := range []string{
		"topology.kubernetes.io/zone", "topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region",
		"topology.ebs.csi.aws.com/zone", "topology.k8s.aws/zone-id", "topology.gke.io/zone", "topology.disk.csi.azure.com/zone",
		"topology.csi.vmware.com/k8s-region", "csi.hetzner.cloud/location", "kubernetes.io/arch", "beta.kubernetes.io/os", "node.openshift.io/os_id",
	} {
		labels[key] = "a"
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "of-another-team", Labels: labels},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "dedicated", Value: "payments", Effect: corev1.TaintEffectNoSchedule}}},
	}
	kubetest.Must(t, cluster.Create(t.Context(), node))
	t.Cleanup(func() { kubetest.Must(t, cluster.Delete(context.Background(), node)) })
	namespace := cluster.NewNamespace(t, "inject=false", "tolerations=match")
	tolerates := func(selector string) bool {
		pod, _ := admitted(t, namespace, selector)
		return slices.ContainsFunc(pod.Spec.Tolerations, func(toleration corev1.Toleration) bool { return toleration.Key == "dedicated" })
	}
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(fmt.Sprint(tolerates("nodeSelector: {pool: a, topology.kubernetes.io/zone: a}")), "true")
	})
	for key := range labels {
		for _, selector := range []string{
			"nodeSelector: {%s: a}",
			"affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: %s, operator: In, values: [a]}]}]}}}",
		} {
			if selector = fmt.Sprintf(selector, key); tolerates(selector) != (key == "pool") {
				t.Errorf("with %s, tolerating the pool's taint should be %t", selector, key == "pool")
			}
		}
	}
}

// interrupted lets someone else act after its first patch.
type interrupted struct {
	client.Client
	act func()
}

func (c *interrupted) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	err := c.Client.Patch(ctx, object, patch, options...)
	c.act()
	c.act = func() {}
	return err
}

func TestARevertLosesNoOnesEdit(t *testing.T) {
	withChart(t)
	namespace := cluster.NewNamespace(t, "targets=env,java", "tolerations=ours:NoSchedule")
	cluster.ApplyYAML(t, agentManifest, "-n", namespace, "--server-side")
	stopRole(t, "webhook")
	label := func(manager string) func() {
		return func() {
			cluster.ApplyYAML(t, "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, labels: {"+manager+": here}}}",
				"-n", namespace, "--server-side", "--field-manager="+manager)
		}
	}
	read := storedAgent(t, namespace)
	label("before")()
	_, err := rollout.Revert(t.Context(), &interrupted{cluster.Client, label("between")}, read, false)
	kubetest.Must(t, err)

	var set *appsv1.DaemonSet
	for _, manager := range []string{"before", "between"} {
		// An apply removes only what its manager still owns.
		cluster.ApplyYAML(t, "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}}", "-n", namespace, "--server-side", "--field-manager="+manager)
		if set = storedAgent(t, namespace); set.Labels[manager] != "" {
			t.Errorf("the manager %q lost its label", manager)
		}
	}
	if kubetest.Injected(&set.Spec.Template.Spec) {
		t.Errorf("the template is still injected: %+v", set.Spec.Template.Spec)
	}
	// The owner can change what the revert has changed, with no conflict.
	cluster.ApplyYAML(t, strings.NewReplacer("theirs", "changed", "-Xmx1g", "-Xmx2g").Replace(agentManifest), "-n", namespace, "--server-side")
}
