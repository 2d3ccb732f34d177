//go:build e2e

package rotation

import (
	"crypto"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

func install(delivery string) func(*testing.T) {
	return func(t *testing.T) {
		cluster.Helm(t, "install", caFlag(t, testca.New("unrelated CA")), "--set=injection.delivery="+delivery,
			"--set=webhook.replicas=1,restart.enabled=true,restart.policy=stale", "--set=approver.signerNames={"+signerName+"}")
		addSigner(t)
	}
}

func addSigner(t *testing.T) {
	cluster.ApplyYAML(t, csrtest.Access)
	cluster.ApplyYAML(t, csrtest.Policy("shop", "signerName: "+signerName, `requesters: {groups: ["system:serviceaccounts:shop"]}`,
		`allow: {ipRanges: ["`+node.Address+`/32"], usages: [digital signature, server auth]}`))
	kubetest.Must(t, cluster.Create(t.Context(), csrtest.SigningSecret("first-ca", firstCA.CertPEM, firstCA.KeyPEM)))
	signer := csrtest.Signer("internal", signerName, "first-ca")
	signer.Spec.TrustBundles = []string{"default"}
	kubetest.Must(t, cluster.Create(t.Context(), signer))
	awaitUnsafe(t, "Signer internal is not signing", `holds neither "CN=first CA"`)

	cluster.Helm(t, "upgrade", "--reuse-values", caFlag(t, firstCA))
	awaitSafe(t)
	// From here on the Signer has no option set.
	cluster.Kubectl(t, "patch", "signer/internal", "--type=merge", "-p", `{"spec":{"trustBundles":null}}`)
}

func override(t *testing.T, object string, ca *testca.CA) {
	cluster.Kubectl(t, "annotate", object, "--overwrite", fmt.Sprintf("trustloom.dev/override-guard=%.4x", sha256.Sum256(ca.DER)))
}

func request(key crypto.Signer) testcsr.Request {
	return testcsr.Workload(signerName, "shop", node.Address).WithKey(key)
}

// server serves a certificate from the Signer, and counts what becomes of connections.
type server struct {
	*httptest.Server
	certificate    atomic.Pointer[tls.Certificate]
	served, failed atomic.Int64
}

// Write takes the server's log, which has a line for each handshake that fails.
func (s *server) Write(line []byte) (int, error) {
	s.failed.Add(1)
	return fmt.Print(string(line))
}

func (s *server) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	s.served.Add(1)
	if r.FormValue("failed") != "0" {
		s.failed.Add(1)
	}
}

func (s *server) renew(t *testing.T, from *testca.CA) {
	t.Helper()
	key := testca.New("key").Key
	issued := csrtest.Issued(t, cluster.API, csrtest.Submit(t, cluster.API, request(key)), from)
	s.certificate.Store(&tls.Certificate{Certificate: [][]byte{issued.Raw}, PrivateKey: key})
}

// awaitTraffic shows that the client is at work in the present state.
func (s *server) awaitTraffic(t *testing.T) {
	t.Helper()
	enough := s.served.Load() + 10
	kubetest.Eventually(t, func() error {
		if failed := s.failed.Load(); failed > 0 {
			t.Fatalf("%d connections failed", failed)
		}
		if s.served.Load() < enough {
			return fmt.Errorf("only %d connections were served", s.served.Load())
		}
		return nil
	})
}

func startServer(t *testing.T, from *testca.CA) *server {
	listener, err := net.Listen("tcp", node.Address+":0")
	kubetest.Must(t, err)
	s := &server{}
	s.renew(t, from)
	s.Server = &httptest.Server{
		Listener: listener, Config: &http.Server{Handler: s, ErrorLog: log.New(s, "", 0)},
		TLS: &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			return &tls.Config{Certificates: []tls.Certificate{*s.certificate.Load()}}, nil
		}},
	}
	s.StartTLS()
	t.Cleanup(s.Close)
	return s
}

func rotateUnattended(t *testing.T) {
	shop, namespace := startServer(t, firstCA), cluster.NewNamespace(t)
	deploy(t, "Deployment", namespace, "client", `poll, "`+shop.URL+`"`)
	shop.awaitTraffic(t)
	kubetest.Must(t, cluster.Create(t.Context(), csrtest.SigningSecret("old-ca", oldCA.CertPEM, oldCA.KeyPEM)))
	started := time.Now()

	cluster.Helm(t, "upgrade", "--reuse-values", caFlag(t, firstCA, oldCA))
	awaitSafe(t)
	kubetest.Must(t, switchTo("old-ca").Err)
	kubetest.Must(t, kubetest.Contains(awaitSafe(t), "keep CN=first CA"))
	shop.renew(t, oldCA)
	shop.awaitTraffic(t)
	override(t, "trustbundle/default", firstCA)
	cluster.Helm(t, "upgrade", "--reuse-values", caFlag(t, oldCA))
	awaitSafe(t)
	shop.awaitTraffic(t)
	t.Logf("%d connections in %s, of which %d failed", shop.served.Load(), time.Since(started).Round(time.Second), shop.failed.Load())

	kubetest.Refused(t, verifies(cluster.PodOf(t, namespace, "client"), firstCA), "unknown authority")
	if revision := cluster.Kubectl(t, "get", "deployment/client", "-n", namespace, `-o=jsonpath={.metadata.annotations.deployment\.kubernetes\.io/revision}`); revision != "3" {
		t.Errorf("two changes of CAs should give two restarts, and the client has revision %s", revision)
	}
	cluster.Kubectl(t, "delete", "deployment", "-n", namespace, "client")
	// The later steps mend missed pods by hand.
	cluster.Helm(t, "upgrade", "--reuse-values", "--set=restart.enabled=false,restart.evictMissed=false")
}

// rotate follows docs/rotation.md, and tries each step before its time.
func rotate(t *testing.T) {
	shop, namespace := startServer(t, oldCA), cluster.NewNamespace(t)
	awaitSafe(t)
	deploy(t, "Deployment", namespace, "client", `poll, "`+shop.URL+`"`)
	shop.awaitTraffic(t)
	started := time.Now()

	kubetest.Refused(t, switchTo("new-ca").Err, "no signing CA in Secret new-ca")
	kubetest.Must(t, cluster.Create(t.Context(), csrtest.SigningSecret("new-ca", newCA.CertPEM, newCA.KeyPEM)))
	cluster.Kubectl(t, "wait", "signer/internal", `--for=jsonpath={.status.candidates[?(@.secretName=="new-ca")]}`, "--timeout="+kubetest.Patience.String())
	kubetest.Refused(t, switchTo("new-ca").Err, "would switch too early", `holds neither "CN=new CA"`, "status --wait")
	kubetest.Refused(t, cluster.Update(t.Context(), csrtest.SigningSecret("old-ca", newCA.CertPEM, newCA.KeyPEM)), "would switch too early")
	kubetest.Refused(t, setInline(t, newCA), `Signer internal signs with "CN=old CA"`, "until the Signer has switched")

	distrust := fmt.Sprintf(`{apiVersion: trustloom.dev/v1alpha1, kind: TrustBundle, metadata: {name: distrusted}, spec: {distrust: [{sha256: "%x"}]}}`, sha256.Sum256(oldCA.DER))
	kubetest.Refused(t, cluster.Try(distrust, "kubectl", "create", "--filename=-").Err, `Signer internal signs with "CN=old CA"`, "override-guard")

	t.Log("1. trust both, while one namespace cannot be written")
	unblock := blockNamespace(t)
	cluster.Helm(t, "upgrade", "--reuse-values", caFlag(t, oldCA, newCA))
	awaitUnsafe(t, "1 namespace without the current CAs", "1 stale", namespace+"/client-")
	kubetest.Refused(t, switchTo("new-ca").Err, "has not yet delivered", "namespaces behind: 1")
	unblock()
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(fmt.Sprint(switchTo("new-ca").Err), "pod "+namespace+"/client-", "is stale")
	})
	kubetest.Must(t, kubetest.Contains(mustRun(t, "restart"), "restarted deployment "+namespace+"/client"))
	awaitSafe(t)
	kubetest.Refused(t, cluster.Try("", "helm", node.HelmArgs("upgrade", "--reuse-values", caFlag(t, newCA))...).Err, `signs with "CN=old CA"`)

	t.Log("2. sign with the new CA")
	kubetest.Must(t, switchTo("new-ca").Err)
	kubetest.Must(t, kubetest.Contains(awaitSafe(t), "keep CN=old CA"))
	if guards := cluster.Kubectl(t, "get", "signer/internal", "-o=jsonpath={.spec.trustBundles}{.status.trustBundles}"); guards != `["default"]` {
		t.Errorf("only the status should name the bundle, and the Signer has %s", guards)
	}
	shop.renew(t, newCA)
	shop.awaitTraffic(t)

	t.Log("3. drop the old CA, whose one certificate has been replaced")
	kubetest.Refused(t, setInline(t, newCA), `has issued certificates from "CN=old CA"`)
	override(t, "trustbundle/default", oldCA)
	cluster.Helm(t, "upgrade", "--reuse-values", caFlag(t, newCA))
	mustRun(t, "restart")
	awaitSafe(t)
	shop.awaitTraffic(t)
	t.Logf("%d connections in %s, of which %d failed", shop.served.Load(), time.Since(started).Round(time.Second), shop.failed.Load())

	pod := cluster.PodOf(t, namespace, "client")
	kubetest.Must(t, verifies(pod, newCA))
	kubetest.Refused(t, verifies(pod, oldCA), "unknown authority")
	kubetest.Refused(t, switchTo("old-ca").Err, `holds neither "CN=old CA"`)
	// The running client has dropped it too, and a failure would have been seen.
	shop.certificate.Store(new(oldCA.Server(node.Address).TLS()))
	kubetest.Eventually(t, func() error {
		if shop.failed.Load() == 0 {
			return fmt.Errorf("the client still accepts the old CA, after %d connections", shop.served.Load())
		}
		return nil
	})
	cluster.Kubectl(t, "delete", "deployment", "-n", namespace, "client")
	cluster.AwaitNoPods(t, namespace)
}

// blockNamespace makes an injected namespace that needs the ConfigMap, and whose quota has no room for it.
func blockNamespace(t *testing.T) (unblock func()) {
	namespace := cluster.NewNamespace(t, "inject=false", "targets=java")
	cluster.Kubectl(t, "create", "quota", "none", "-n", namespace, "--hard=configmaps=0")
	cluster.Kubectl(t, "wait", "quota/none", "-n", namespace, "--for=jsonpath={.status.hard.configmaps}=0", "--timeout="+kubetest.Patience.String())
	cluster.Kubectl(t, "annotate", "namespace", namespace, "trustloom.dev/inject-")
	return func() { cluster.Kubectl(t, "annotate", "namespace", namespace, "trustloom.dev/inject=false") }
}

func goAroundAdmission(t *testing.T) {
	third, namespace := testca.New("third CA"), cluster.NewNamespace(t)
	source := func(ca *testca.CA) {
		cluster.ApplyYAML(t, fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: trustloom, name: roots}\ndata: {ca.crt: %q}", ca.CertPEM))
	}
	const fromConfigMap = `{"configMap":{"name":"roots"}}`
	unreadable := cluster.Try("", "kubectl", "patch", "trustbundle", "default", "--dry-run=server", "--type=merge",
		"-p", `{"spec":{"sources":[{"secret":{"name":"roots","key":"ca.crt"}}]}}`)
	kubetest.Must(t, errors.Join(unreadable.Err, kubetest.Contains(unreadable.Stderr, "unless it is in a source that admission cannot read")))
	source(oldCA)
	kubetest.Refused(t, setSource(t, fromConfigMap), `signs with "CN=new CA"`)
	source(newCA)
	kubetest.Must(t, setSource(t, fromConfigMap))
	cluster.AwaitCAs(t, namespace, newCA)

	source(oldCA)
	awaitUnsafe(t, "TrustBundle default is not ready", "stays in use", `signs with "CN=new CA"`)
	_, err := cluster.Holds(t, namespace, newCA)
	kubetest.Must(t, err)
	override(t, "trustbundle/default", newCA)
	cluster.AwaitCAs(t, namespace, oldCA)
	awaitUnsafe(t, "Signer internal is not trusted")

	cluster.Kubectl(t, "delete", "validatingwebhookconfiguration", "trustloom")
	kubetest.Eventually(t, func() error {
		return cluster.Update(t.Context(), csrtest.SigningSecret("new-ca", third.CertPEM, third.KeyPEM))
	})
	csr := csrtest.Submit(t, cluster.API, request(nil))
	csrtest.AwaitEvent(t, cluster.API, csr.Name, "SignerStopped")
	awaitUnsafe(t, "Signer internal is not signing", `holds neither "CN=third CA"`, csr.Name+" for "+signerName+", unsigned")
	override(t, "signer/internal", third)
	csrtest.Issued(t, cluster.API, csr, third)
}
