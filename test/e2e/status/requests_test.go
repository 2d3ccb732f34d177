//go:build e2e

package status

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

// askCertManager comes early, since a request counts as stuck only after half a minute.
func askCertManager(t *testing.T) {
	module := process.Run("", "go", "list", "-m", "-f", "{{.Dir}}", "github.com/cert-manager/cert-manager")
	kubetest.Must(t, module.Err)
	cluster.Kubectl(t, "create", "-f", filepath.Join(strings.TrimSpace(module.Stdout), "deploy", "crds", "cert-manager.io_certificaterequests.yaml"))
	cluster.AwaitCRDs(t)
	cluster.ApplyYAML(t, csrtest.Policy("corp", "signerName: clusterissuers.cert-manager.io/corp",
		"namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}", `allow: {dnsNames: ["*.default.svc"], usages: [digital signature, server auth]}`))
	for _, request := range []struct{ name, issuer, host string }{{"good", "corp", "web.default.svc"}, {"bad", "corp", "web.bank.svc"}, {"theirs", "other", "web.bank.svc"}} {
		cluster.ApplyYAML(t, fmt.Sprintf("{apiVersion: cert-manager.io/v1, kind: CertificateRequest, metadata: {name: %s, namespace: default}, spec: {request: %q, issuerRef: {kind: ClusterIssuer, name: %s}, usages: [server auth]}}",
			request.name, base64.StdEncoding.EncodeToString(testcsr.Request{SANs: []string{request.host}}.PEM()), request.issuer))
	}
}

func stuckCertificateRequest(t *testing.T) {
	cluster.Kubectl(t, "wait", "certificaterequest/good", "--for=condition=Approved", "--timeout="+kubetest.Patience.String())
	// This is what cert-manager writes while the issuer is not ready.
	cluster.Kubectl(t, "patch", "certificaterequest/good", "--subresource=status", "--type=json",
		`--patch=[{"op":"add","path":"/status/conditions/-","value":{"type":"Ready","status":"False","reason":"Pending","message":"the issuer is not ready"}}]`)
	awaitFinding(t, "", "Requests    1 pending", "default/good for clusterissuers.cert-manager.io/corp, unsigned", ": the issuer is not ready",
		"CertificateRequest default/bad was denied", "does not allow the DNS name", "1 request pending for over 30s")
	kubetest.Must(t, kubetest.Contains(trustloom("status", "-o=json").Stdout, `"reason": "RequestDenied"`))
	cluster.Kubectl(t, "delete", "certificaterequests", "--all")
	awaitNoFinding(t)
}

func refusedKubelet(t *testing.T) {
	cluster.ApplyYAML(t, csrtest.Access)
	_, err := csrtest.Try(t, cluster.API, testcsr.Serving(node.Name, "203.0.113.9"))
	kubetest.Refused(t, err, "203.0.113.9")
	awaitFinding(t, "", "the kubelet of "+node.Name+" is refused its certificate", "203.0.113.9", "Next: see kubectl describe node "+node.Name)
	renewal := csrtest.Submit(t, cluster.API, testcsr.Renewal(node.Name))
	cluster.Kubectl(t, "wait", "csr/"+renewal.Name, "--for=condition=Approved", "--timeout="+kubetest.Patience.String())
	awaitFinding(t, "", "is refused its certificate from kubernetes.io/kubelet-serving")
	csrtest.Submit(t, cluster.API, testcsr.Serving(node.Name, node.Address))
	awaitNoFinding(t)
}
