//go:build e2e

package status

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	explainverb "github.com/trustloom/trustloom/internal/cli/explain"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

// explain leaves the pod that was missed to loseRegistrations. For each other case a real client fails as explain says.
func explain(t *testing.T) {
	namespace := cluster.NewNamespace(t)
	plain, own := node.NewPod(namespace), node.NewPod(namespace)
	own.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "SSL_CERT_FILE", Value: "/own.pem"}}
	cluster.StartPod(t, plain)
	cluster.StartPod(t, own)
	defer cluster.Kubectl(t, "delete", "pods", "--all", "-n", namespace)

	good := node.ServeHTTPS(t, corp)
	kubetest.Must(t, cluster.Exec(plain, "", "probe", "get", good).Err)
	expect(t, []string{"explain", plain.Name, "-n", namespace, "--server", strings.TrimPrefix(good, "https://")},
		"is current", "CN=corp root", "env, chosen by the chart's injection.targets", "SSL_CERT_FILE=/etc/trustloom/ca-certificates.crt",
		"Java, wget, apt", "kubectl annotate --overwrite namespace "+namespace+" trustloom.dev/targets=image (it takes a restart",
		`yes, by "CN=corp root"`, "Refused by  the clients that are not reached in container probe")

	kubetest.Refused(t, cluster.Exec(own, "", "probe", "get", good).Err, "unknown authority")
	expect(t, []string{"explain", own.Name, "-n", namespace}, "Go, Python's ssl, Ruby: the container's own SSL_CERT_FILE names other CAs")

	issuing, stranger := testca.New("issuing CA", testca.IssuedBy(corp)), testca.New("stranger")
	repository := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(issuing.DER) }))
	defer repository.Close()
	namingIssuer := issuing.ServerWith(node.Address, testca.Edit(func(c *x509.Certificate) { c.IssuingCertificateURL = []string{repository.URL} }))
	withRoot := stranger.Server(node.Address).TLS()
	withRoot.Certificate = append(withRoot.Certificate, stranger.DER)
	for want, url := range map[string]string{
		`ServerCAUnknown: the bundle lacks the CA "CN=stranger"`:                                                  node.ServeChain(t, withRoot, http.NotFoundHandler()),
		`ServerOmitsIntermediate: the bundle has the root, but the server omits its intermediate "CN=issuing CA"`: node.ServeChain(t, namingIssuer.TLS(), http.NotFoundHandler()),
	} {
		kubetest.Refused(t, cluster.Exec(plain, "", "probe", "get", url).Err, "unknown authority")
		result := trustloom("explain", plain.Name, "-n", namespace, "-o=json", "--server", strings.TrimPrefix(url, "https://"))
		var explanation explainverb.Explanation
		kubetest.Must(t, json.Unmarshal([]byte(result.Stdout), &explanation))
		if problem := explanation.Server.Problem; result.Err == nil || problem == nil || fmt.Sprint(problem.Reason, ": ", problem.Message) != want {
			t.Errorf("got %s, want %s", result.Stdout, want)
		}
	}

	cluster.Kubectl(t, "annotate", "namespace", namespace, "trustloom.dev/targets=image")
	merged := cluster.StartPod(t, node.NewPod(namespace))
	kubetest.Must(t, cluster.Exec(merged, "", "probe", "get", good).Err)
	result := trustloom("explain", merged.Name, "-n", namespace, "--server", strings.TrimPrefix(good, "https://"))
	if result.Err != nil || strings.Contains(result.Stdout, "Not reached") || strings.Contains(result.Stdout, "Refused by") {
		t.Errorf("the advised command should reach every client: %s%s", result.Stdout, result.Stderr)
	}
	// Once the agent has surveyed the container, its image is known to lack the stranger's CA.
	unknown := strings.TrimPrefix(node.ServeHTTPS(t, stranger), "https://")
	kubetest.Eventually(t, func() error {
		result = trustloom("explain", merged.Name, "-n", namespace, "--server", unknown)
		return kubetest.Contains(result.Stdout, `lacks its issuer "CN=stranger"`+"\n", "Not looked at roots that are compiled into a program")
	})

	kubetest.Refused(t, trustloom("explain", plain.Name).Err, "exit status 3", "namespace default has no pod", "-n")
	kubetest.Refused(t, trustloom("explain", plain.Name, "--server", good).Err, "give HOST:PORT")
}
