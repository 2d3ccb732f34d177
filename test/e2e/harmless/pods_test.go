//go:build e2e

package harmless

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

const verifyByHash = "openssl verify -no-CAfile -no-CAstore -CApath /etc/ssl/certs "

// testTwins runs pods that an earlier release broke, without injection and under every set of targets.
func testTwins(t *testing.T) {
	corpSite, vendorSite := node.ServeHTTPS(t, corp), node.ServeHTTPS(t, vendor)
	ownVariable := mounting(shell("own-variable", "clients", "curl -fsS "+vendorSite), "/own")
	ownVariable.Env = []corev1.EnvVar{{Name: "SSL_CERT_FILE", Value: "/own/app.crt"}}
	// The node does not trust the site, which curl reports with 60. With 77 it has found no CA file.
	onNode := shell("chroot-host", "bare", "chroot /host /usr/bin/curl -sS "+corpSite+"; [ $? = 60 ]")
	onNode.VolumeMounts = []corev1.VolumeMount{{Name: "host", MountPath: "/host", ReadOnly: true}}

	namespace, pods := cluster.NewNamespace(t, "targets=env,system,java"), map[string]*corev1.Pod{}
	for _, choice := range []string{"inject=false", "targets=env", "targets=system", "targets=java",
		"targets=env,system", "targets=env,java", "targets=system,java", "targets=env,system,java"} {
		pod := withOwnFile(t, podOf(namespace, ownVariable, onNode,
			mounting(shell("file-behind-link", "rhel8", holds("/etc/ssl/certs/app.crt", vendor)), "/etc/pki/tls/certs/app.crt"),
			shell("dangling-folder", "fedora", "test -s /etc/ssl/certs/ca-bundle.crt"),
			shell("hashed-folder", "clients", verifyByHash+"/app/roots.pem")))
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}})
		pod.Annotations, pods[choice] = kubetest.Annotations(choice), pod
		if warnings := cluster.CreateWithWarnings(t, pod); kubetest.Injected(&pod.Spec) == (choice == "inject=false") {
			t.Errorf("%s: the volumes are %v, with the warnings %s", choice, pod.Spec.Volumes, warnings)
		}
	}
	for choice, pod := range pods {
		expectSuccess(t, choice, pod)
	}
}

func testLayouts(t *testing.T) {
	ownMounts := []string{"", "/etc/ssl/certs/app.crt", "/etc/ssl/certs", "/etc/ssl", "/etc/pki/tls/certs/app.crt", "/etc/pki/tls/certs",
		extracted + "/directory-hash", "/var/lib/ca-certificates/pem", "/var/lib/beside"}
	namespace, pods, warnings := cluster.NewNamespace(t, "targets=system"), map[string]*corev1.Pod{}, map[string]string{}
	for name, f := range families {
		// A link dangles if find, following it, still sees a link.
		trusts := `[ -z "$(find -L /etc/ssl /etc/pki /var/lib/ca-certificates -type l)" ]`
		for _, path := range f.usual {
			trusts += " && " + holds(strings.Replace(path, "HASH", hashedName(corp.CertPEM), 1), corp)
		}
		pods[name] = withOwnFile(t, podOf(namespace))
		for i, path := range ownMounts {
			c := shell(fmt.Sprint("c", i), name, trusts+" || exit 7")
			if path != "" {
				c = mounting(c, path)
			}
			pods[name].Spec.Containers = append(pods[name].Spec.Containers, c)
		}
		warnings[name] = cluster.CreateWithWarnings(t, pods[name])
	}
	for name, pod := range pods {
		ended := outcomes(t, pod)
		for i, path := range ownMounts {
			outcome, warned := ended[fmt.Sprint("c", i)], strings.Contains(warnings[name], fmt.Sprintf(`container "c%d" uses`, i))
			wantWarning, want := path != "" && path != "/var/lib/beside", int32(0)
			if wantWarning {
				want = 7
			}
			if outcome.ExitCode != want || warned != wantWarning {
				t.Errorf("%s with a mount at %q: exit status %d, warned: %t: %s", name, path, outcome.ExitCode, warned, outcome.Message)
			}
		}
	}
}

func testHashedNames(t *testing.T) {
	first, second := testca.New("first"), testca.New("second")
	setBundle := func(ca *testca.CA) {
		cluster.ApplyYAML(t, fmt.Sprintf("apiVersion: trustloom.dev/v1alpha1\nkind: TrustBundle\nmetadata: {name: changing}\nspec: {sources: [{inline: %q}]}", ca.CertPEM))
	}
	setBundle(first)
	namespace := cluster.NewNamespace(t, "targets=system", "bundles=changing")
	cluster.AwaitCAs(t, namespace, first)
	// Fedora's folder is a mount inside two others, which the kubelet's update must leave in place.
	pod := cluster.StartPod(t, podOf(namespace, shell("clients", "clients", "sleep 999"), shell("fedora", "fedora", "sleep 999")))
	verify := func(pem []byte) error { return cluster.Exec(pod, string(pem), "sh", "-c", verifyByHash).Err }
	kubetest.Must(t, errors.Join(verify(first.CertPEM), verify(publicRoot().PEM())))
	kubetest.Refused(t, verify(second.CertPEM), "verification failed")

	setBundle(second)
	kubetest.Eventually(t, func() error { return verify(second.CertPEM) })
	kubetest.Refused(t, verify(first.CertPEM), "verification failed")
	kubetest.Eventually(t, func() error {
		return cluster.Try("", "kubectl", "exec", "-n", namespace, pod.Name, "-c", "fedora", "--", "sh", "-c",
			holds("/etc/ssl/certs/"+hashedName(second.CertPEM), second)+" && "+holds(extracted+"/tls-ca-bundle.pem", second)).Err
	})
}

func testLaterWebhook(t *testing.T) {
	// It mounts the pod's volume own where the pod's annotation says, unless it has done so already.
	url := node.ServeHandler(t, vendor, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		var pod corev1.Pod
		if json.NewDecoder(r.Body).Decode(&review) != nil || json.Unmarshal(review.Request.Object.Raw, &pod) != nil {
			http.Error(w, "not a review", http.StatusBadRequest)
			return
		}
		mount, _ := json.Marshal(mounting(corev1.Container{}, pod.Annotations["mount"]).VolumeMounts[0])
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: fmt.Appendf(nil, `[{"op":"add","path":"/spec/containers/0/volumeMounts/-","value":%s}]`, mount)}
		_ = json.NewEncoder(w).Encode(review) // The API server reports a missing answer.
	}))
	namespace := cluster.NewNamespace(t, "targets=env,system")
	cluster.ApplyYAML(t, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: zz-later}
webhooks:
- name: later.example.com
  clientConfig: {url: %q, caBundle: %q}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  admissionReviewVersions: [v1]
  sideEffects: None`, url, base64.StdEncoding.EncodeToString(vendor.CertPEM), namespace))
	defer cluster.Kubectl(t, "delete", "mutatingwebhookconfiguration/zz-later")
	for path, script := range map[string]string{
		// This mount is a whole store, which no variable of ours may hide.
		"/etc/ssl/certs": holds("/etc/ssl/certs/app.crt", vendor) + ` && [ -z "$SSL_CERT_FILE" ] && ` +
			holds("/etc/trustloom/ca-certificates.crt", corp),
		"/etc/ssl/certs/app.crt": holds("/etc/ssl/certs/app.crt", vendor),
		"/etc/trustloom":         `[ -z "$SSL_CERT_FILE" ] && ` + holds("/etc/ssl/certs/ca-certificates.crt", corp),
	} {
		pod := withOwnFile(t, podOf(namespace, shell("app", "debian", script)))
		pod.Annotations = map[string]string{"mount": path}
		// A new registration takes a moment to come into force.
		kubetest.Eventually(t, func() error {
			return kubetest.Contains(cluster.CreateWithWarnings(t, pod.DeepCopy(), client.DryRunAll), fmt.Sprintf("uses %q", path))
		})
		run(t, path, pod)
	}
}

// testRemedies runs what docs/pods.md advises for a CA that only the image has.
func testRemedies(t *testing.T) {
	corpSite, vendorSite := node.ServeHTTPS(t, corp), node.ServeHTTPS(t, vendor)
	both := fmt.Sprintf("curl -fsS %s && curl -fsS %s", corpSite, vendorSite)
	namespace := cluster.NewNamespace(t, "targets=env")
	run(t, "the cost", podOf(namespace, shell("app", "clients", "! curl -fsS "+vendorSite)))

	spared := podOf(namespace, shell("app", "clients", "curl -fsS "+vendorSite))
	spared.Annotations = kubetest.Annotations("skip-env=CURL_CA_BUNDLE,SSL_CERT_FILE")
	run(t, "skip-env", spared)

	cluster.Kubectl(t, "create", "configmap", "trustloom-extra-cas", "-n", namespace, "--from-literal=vendor.pem="+string(vendor.CertPEM))
	cluster.AwaitCAs(t, namespace, corp, vendor)
	// The kubelet may still have the earlier ConfigMap for a moment.
	run(t, "a team's CA", podOf(namespace, shell("app", "clients", "for try in 1 2 3 4 5 6 7 8 9; do "+both+" && exit; sleep 10; done; false")))
}

func testProxy(t *testing.T) {
	var tunnels sync.Map
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tunnels.Store(r.Host, true)
		far, dialErr := net.Dial("tcp", r.Host)
		near, _, err := http.NewResponseController(w).Hijack()
		if errors.Join(dialErr, err) != nil {
			return
		}
		defer near.Close()
		defer far.Close()
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		// Either copy ends when curl has finished.
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	}))
	var err error
	proxy.Listener, err = net.Listen("tcp", node.Address+":0")
	kubetest.Must(t, err)
	proxy.Start()
	defer proxy.Close()

	// The values are the examples in values.yaml.
	values, err := os.ReadFile(process.InRepo("charts", "trustloom", "values.yaml"))
	kubetest.Must(t, err)
	examples := strings.Join(regexp.MustCompile(`- \{name: [A-Z0-9_]+, value: .*`).FindAllString(string(values), -1), "\n  ")
	examples = "injection:\n  env:\n  " + strings.Replace(examples, "http://proxy.corp.example:3128", proxy.URL, 1)
	cluster.Helm(t, "upgrade", "--values", kubetest.WriteFile(t, "values.yaml", []byte(examples)))
	site, namespace := node.ServeHTTPS(t, corp), cluster.NewNamespace(t)
	pod := podOf(namespace, shell("app", "clients", "curl -fsS "+site+
		" && curl -fsS --cacert /var/run/secrets/kubernetes.io/serviceaccount/ca.crt https://$KUBERNETES_SERVICE_HOST/livez"+
		` && [ "${NO_PROXY%%,*}" = "$KUBERNETES_SERVICE_HOST" ] && `+holds("$MAMBA_SSL_VERIFY", corp)+" && "+holds("$HTTPLIB2_CA_CERTS", corp)+" && "+holds("$PGSSLROOTCERT", corp)))
	// A replica with the old settings may still answer for a few seconds.
	kubetest.Eventually(t, func() error {
		if pods := cluster.Kubectl(t, "get", "pods", "-n", kubetest.Release); strings.Contains(pods, "Terminating") {
			return errors.New(pods)
		}
		return nil
	})
	run(t, "through the proxy", pod)
	var hosts []string
	tunnels.Range(func(host, _ any) bool { hosts = append(hosts, "https://"+host.(string)); return true })
	if !slices.Equal(hosts, []string{site}) {
		t.Errorf("the proxy was asked for %q, and should have been for %s alone", hosts, site)
	}
	cluster.StartPod(t, node.NewPod(namespace))
	kubetest.Eventually(t, func() error { return cluster.Try("", cluster.Binary, "status", "-n", namespace).Err })
}
