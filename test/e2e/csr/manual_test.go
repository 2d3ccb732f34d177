//go:build e2e

package csr

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// manual runs the docs' commands in one folder.
type manual struct{ folder, asWorkload string }

// blocks returns the shell blocks from a heading to the next.
func blocks(t *testing.T, page, heading string) []string {
	t.Helper()
	return kubetest.ManualBlocks(t, page, heading, "sh")
}

func (m manual) run(t *testing.T, script string) string {
	t.Helper()
	result := cluster.Try("", "bash", "-c", fmt.Sprintf("set -euo pipefail; cd %s; PATH=%s:$PATH\n%s", m.folder, filepath.Dir(cluster.Binary), script))
	if result.Err != nil {
		t.Fatalf("%s\n%s%v", script, result.Stdout, result.Err)
	}
	return result.Stdout + result.Stderr
}

func (m manual) write(t *testing.T, name string, parts ...[]byte) {
	kubetest.Must(t, os.WriteFile(filepath.Join(m.folder, name), slices.Concat(parts...), 0o600))
}

// writeIssuingCA writes a new issuing CA as a PKI team hands it over: its key, and its chain in one file.
func (m manual) writeIssuingCA(t *testing.T, stem, name string, root *testca.CA) *testca.CA {
	middle := testca.New(name+"'s policy CA", testca.IssuedBy(root))
	issuing := testca.New(name, testca.IssuedBy(middle))
	m.write(t, stem+".crt", issuing.CertPEM, middle.CertPEM, root.CertPEM)
	m.write(t, stem+".key", issuing.KeyPEM)
	return issuing
}

const pythonClient = `
import socket, ssl, sys
context = ssl.create_default_context(cafile="trusted.crt")
context.verify_flags |= ssl.VERIFY_X509_STRICT
context.wrap_socket(socket.create_connection(("127.0.0.1", int(sys.argv[1]))), server_hostname="web.shop.svc").close()`

// requestAndVerify has the workload get a certificate, and serves it to clients that trust only the root.
func (m manual) requestAndVerify(t *testing.T, issuing, root *testca.CA) {
	t.Helper()
	m.run(t, "export KUBECONFIG="+m.asWorkload+"\n"+blocks(t, "certificates.md", "## A workload's certificate")[1])
	pair, err := tls.LoadX509KeyPair(filepath.Join(m.folder, "tls.crt"), filepath.Join(m.folder, "tls.key"))
	kubetest.Must(t, err)
	kubetest.Must(t, pair.Leaf.CheckSignatureFrom(issuing.Certificate))
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	defer server.Close()

	address := server.Listener.Addr().(*net.TCPAddr)
	connection, err := tls.Dial("tcp", address.String(), &tls.Config{RootCAs: root.Pool(), ServerName: "web.shop.svc"})
	kubetest.Must(t, err)
	kubetest.Must(t, connection.Close())
	m.write(t, "trusted.crt", root.CertPEM)
	m.run(t, "openssl verify -x509_strict -purpose sslserver -verify_hostname web.shop.svc -no-CApath -no-CAstore -CAfile trusted.crt -untrusted tls.crt tls.crt")
	m.run(t, fmt.Sprintf("python3 -c '%s' %d", pythonClient, address.Port))
}

func followTheManual(t *testing.T) {
	m := manual{folder: t.TempDir(), asWorkload: filepath.Join(t.TempDir(), "kubeconfig")}
	kubetest.Must(t, os.Symlink(process.InRepo("charts"), filepath.Join(m.folder, "charts")))
	oldRoot, newRoot, firewall := testca.New("old root"), testca.New("new root"), testca.New("firewall")
	m.write(t, "old-root.crt", oldRoot.CertPEM)
	m.write(t, "new-root.crt", newRoot.CertPEM)
	cluster.Helm(t, "upgrade", "--reuse-values", "--set-literal=ca="+string(firewall.CertPEM)+string(oldRoot.CertPEM))
	cluster.Kubectl(t, "create", "namespace", "shop")
	cluster.Kubectl(t, "create", "serviceaccount", "web", "-n", "shop")
	config := rest.AnonymousClientConfig(cluster.Config)
	config.BearerToken = cluster.Kubectl(t, "create", "token", "web", "-n", "shop")
	kubetest.Must(t, kubetest.WriteKubeconfig(config, m.asWorkload))

	first := m.writeIssuingCA(t, "issuing", "first", oldRoot)
	m.run(t, blocks(t, "certificates.md", "## Signer")[0])
	m.run(t, blocks(t, "certificates.md", "## A workload's certificate")[0])
	m.requestAndVerify(t, first, oldRoot)

	t.Log("a new issuing CA under the same root")
	signWithNew := blocks(t, "rotation.md", "### 2. Sign with the new CA")[0]
	second := m.writeIssuingCA(t, "new", "second", oldRoot)
	m.run(t, strings.ReplaceAll(signWithNew, "internal-ca-2", "same-root")+"rm -r new")
	m.requestAndVerify(t, second, oldRoot)

	t.Log("a new root")
	third := m.writeIssuingCA(t, "new", "third", newRoot)
	m.run(t, blocks(t, "rotation.md", "### 1. Trust both")[0])
	cluster.AwaitCAs(t, "shop", firewall, oldRoot, newRoot)
	m.run(t, signWithNew)
	m.requestAndVerify(t, third, newRoot)
	kubetest.Must(t, kubetest.Contains(m.run(t, blocks(t, "rotation.md", "## When may the old CA go?")[0]), "Z CN=first", "Z CN=second", "Z CN=third"))
	drop := blocks(t, "rotation.md", "### 3. Drop the old CA")[0]
	kubetest.Must(t, kubetest.Contains(m.run(t, "set +e\n"+drop+"test $? = 1"), `has issued certificates from "CN=first"`))
	replaced := fmt.Sprintf("%.4x,%.4x", sha256.Sum256(first.DER), sha256.Sum256(second.DER))
	m.run(t, strings.ReplaceAll(blocks(t, "rotation.md", "## When may the old CA go?")[1], "b72d04e9", replaced))
	m.run(t, drop)
	cluster.AwaitCAs(t, "shop", firewall, newRoot)
	kubetest.Must(t, kubetest.Contains(m.run(t, "set +e\n"+drop+"test $? = 1"), "no certificate of --without is in the bundle"))
	cluster.Kubectl(t, "delete", "signer/internal", "csrpolicy/own-names")

	t.Log("an operator that misuses kubelet-serving, while that signer is not listed")
	csrtest.Submit(t, cluster.API, testcsr.Serving("minio", "minio.shop.svc").By("system:serviceaccount:shop:operator"))
	cluster.ApplyYAML(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: operator},
  rules: [{apiGroups: [certificates.k8s.io], resources: [signers], resourceNames: [`+servingSigner+`], verbs: [approve]}]}`)
	searches := blocks(t, "certificates.md", "## Kubelet serving certificates")
	if got := m.run(t, searches[1]); got != "system:serviceaccount:shop:operator\n" {
		t.Errorf("the search for requesters prints %q", got)
	}
	kubetest.Must(t, kubetest.Contains("\n"+m.run(t, searches[2]), "\noperator\n"))
}
