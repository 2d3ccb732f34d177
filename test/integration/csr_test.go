package integration

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/controlplane"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// csrSuite has a control plane of its own, since it stops the webhook and installs other people's CRDs.
type csrSuite struct{ *controlplane.ControlPlane }

const csrShopRules = `requesters: {groups: ["system:serviceaccounts:shop"]}, allow: {dnsNames: ["*.shop.svc"], usages: [digital signature, server auth]}`

func TestCertificateRequests(t *testing.T) {
	t.Parallel()
	plane, err := controlplane.Start("integration-csr")
	kubetest.Must(t, err)
	t.Cleanup(func() { kubetest.Must(t, plane.Stop()) })
	kubetest.Must(t, plane.Install(t.Context(), "--set=nodeAgent.enabled=true,nodeAgent.mergeImages=true",
		"--set=approver.signerNames={kubernetes.io/kubelet-serving,kubernetes.io/kube-apiserver-client-kubelet,example.com/*,clusterissuers.cert-manager.io/corp}"))
	plane.ApplyYAML(t, csrtest.Access)
	s := csrSuite{plane}
	t.Run("waits for missing facts", s.waitsForFacts)
	t.Run("identity is the API server's", s.identityIsTheServers)
	t.Run("policies and Signers are validated", s.kindsAreValidated)
	t.Run("kubelets with no policy", s.kubeletsWithNoPolicy)
	t.Run("unsafe policies", s.unsafePolicies)
	t.Run("audit", s.audit)
	t.Run("signing", s.signing)
	t.Run("signing role", s.signingRole)
	t.Run("cert-manager", s.certManager)
	t.Run("the approver is held to its signers", s.approverIsHeldToItsSigners)
	t.Run("the limits of a chain", s.chainLimits)
	t.Run("when the old CA may go", s.whenTheOldCAMayGo)
	t.Run("a switch waits for pods", s.aSwitchWaitsForPods)
}

func (s csrSuite) withoutRole(t *testing.T, name string, run func()) {
	t.Helper()
	kubetest.Must(t, s.Roles[name].Stop())
	defer func() {
		kubetest.Must(t, s.Roles[name].Start())
		kubetest.Must(t, s.Roles[name].AwaitReady())
	}()
	run()
}

func (s csrSuite) waitsForFacts(t *testing.T) {
	foreign := csrtest.Submit(t, s.API, testcsr.Workload("example.org/theirs", "shop", "web").AsCA())
	csr := csrtest.Submit(t, s.API, testcsr.Serving("late", "10.1.0.1"))
	csrtest.AwaitEvent(t, s.API, csr.Name, "NodeNotSeen")
	kubetest.Refused(t, csrtest.Approve(s.API, csr), "node late has not been seen")
	node := csrtest.AddNode(t, s.API, "late")
	csrtest.AwaitEvent(t, s.API, csr.Name, "NodeNotInitialized")
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.1.0.1"}}
	kubetest.Must(t, s.Status().Update(t.Context(), node))
	csrtest.AwaitFate(t, s.API, csr, "Approved")

	csr = csrtest.Submit(t, s.API, testcsr.Workload("example.com/late", "shop", "web.shop.svc"))
	csrtest.AwaitEvent(t, s.API, csr.Name, "NoPolicy")
	kubetest.Refused(t, csrtest.Approve(s.API, csr), "has no CSRPolicy")
	s.ApplyYAML(t, csrtest.Policy("late", "signerName: example.com/late", csrShopRules))
	csrtest.AwaitFate(t, s.API, csr, "Approved")

	csrtest.AwaitFate(t, s.API, foreign, "Pending")
	kubetest.Must(t, csrtest.Approve(s.API, foreign))
}

func (s csrSuite) identityIsTheServers(t *testing.T) {
	csrtest.AddNode(t, s.API, "victim", "10.1.0.2")
	claimsToBeTheNode := testcsr.Serving("victim", "10.1.0.2").Object()
	kubetest.Refused(t, csrtest.As(t, s.API, "mallory").Create(t.Context(), claimsToBeTheNode), `"mallory" asks for the serving certificate`)
}

func (s csrSuite) kindsAreValidated(t *testing.T) {
	apply := func(fields ...string) error {
		return s.Try(csrtest.Policy("wrong", fields...), "kubectl", "apply", "-f", "-").Err
	}
	kubetest.Refused(t, apply("signerName: example.com/a", "allow: {ipRanges: [10.0.0/8], usages: [serverAuth]}"), "not a subnet", `did you mean "server auth"`)
	// The schema must catch these: one stored policy that Go cannot decode would stop every list of them.
	for _, duration := range []string{"30d", "1m", "9999999999h"} {
		kubetest.Refused(t, apply("signerName: example.com/a", "maxDuration: "+duration), "spec.maxDuration")
	}
	kubetest.Must(t, kubetest.Contains(s.ApplyYAML(t, csrtest.Policy("idle", "signerName: example.org/theirs", csrShopRules)), "approver.signerNames"))

	kubetest.Must(t, s.Create(t.Context(), csrtest.Signer("first", "example.org/theirs", "none")))
	kubetest.Refused(t, s.Create(t.Context(), csrtest.Signer("second", "example.org/theirs", "none")), "Signer first already signs")
	s.awaitSigner(t, "first", "SignerNotListed")
}

func (s csrSuite) audit(t *testing.T) {
	s.ApplyYAML(t, csrtest.Policy("trial", "signerName: example.com/trial", "mode: Audit", csrShopRules))
	good := csrtest.Submit(t, s.API, testcsr.Workload("example.com/trial", "shop", "web.shop.svc"))
	csrtest.AwaitEvent(t, s.API, good.Name, "AuditPass")
	s.withoutRole(t, "approver", func() {
		bad := testcsr.Workload("example.com/trial", "shop", "web.bank.svc").Object()
		kubetest.Must(t, kubetest.Contains(s.CreateWithWarnings(t, bad), "(audit) would refuse"))
		kubetest.Must(t, csrtest.Approve(s.API, bad))
		csrtest.AwaitEvent(t, s.API, bad.Name, "AuditRefuse")
	})
	csrtest.AwaitFate(t, s.API, good, "Pending")
}

func (s csrSuite) awaitSigner(t *testing.T, name, reason string) (signer v1alpha1.Signer) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		kubetest.Must(t, s.Get(t.Context(), client.ObjectKey{Name: name}, &signer))
		if conditions := signer.Status.Conditions; len(conditions) == 0 || conditions[0].Reason != reason {
			return fmt.Errorf("want reason %s, got %+v", reason, conditions)
		}
		return nil
	})
	return signer
}

func (s csrSuite) signing(t *testing.T) {
	ctx, web := t.Context(), testcsr.Workload("example.com/signed", "shop", "web.shop.svc")
	s.ApplyYAML(t, csrtest.Policy("signed", "signerName: example.com/signed", "maxDuration: 2h", csrShopRules))
	kubetest.Must(t, s.Create(ctx, csrtest.Signer("signed", "example.com/signed", "ca")))
	s.awaitSigner(t, "signed", "SecretMissing")

	root := testca.New("ECDSA")
	secret := csrtest.SigningSecret("ca", root.CertPEM, root.KeyPEM)
	secret.Labels = nil
	kubetest.Must(t, s.Create(ctx, secret))
	s.awaitSigner(t, "signed", "SecretMissing")
	use := func(certificates, key []byte) {
		kubetest.Must(t, s.Update(ctx, csrtest.SigningSecret("ca", certificates, key)))
	}

	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	kubetest.Must(t, err)
	_, edwardsKey, err := ed25519.GenerateKey(rand.Reader)
	kubetest.Must(t, err)
	intermediate := testca.New("Ed25519", testca.WithKey(edwardsKey), testca.IssuedBy(root))
	for ca, chain := range map[*testca.CA]int{root: 1, testca.New("RSA", testca.WithKey(rsaKey)): 1, intermediate: 2} {
		use(ca.CertPEM, ca.KeyPEM)
		csr := csrtest.Submit(t, s.API, web.WithExtension(32, 1))
		got := csrtest.Issued(t, s.API, csr, ca)
		if got.IsCA || got.KeyUsage != x509.KeyUsageDigitalSignature || !slices.Equal(got.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}) ||
			got.NotAfter.Sub(got.NotBefore) != 2*time.Hour+5*time.Minute || strings.Count(string(csr.Status.Certificate), "BEGIN") != chain {
			t.Errorf("%s issued:\n%s", ca.Certificate.Subject, csr.Status.Certificate)
		}
	}

	brief := testca.New("brief", testca.Valid(time.Now().Add(-time.Hour), time.Now().Add(time.Hour)))
	use(brief.CertPEM, brief.KeyPEM)
	if got := csrtest.Issued(t, s.API, csrtest.Submit(t, s.API, web), brief); !got.NotAfter.Equal(brief.Certificate.NotAfter) {
		t.Errorf("the certificate lasts until %s, and its CA until %s", got.NotAfter, brief.Certificate.NotAfter)
	}

	// Only time can make an admitted Secret bad.
	kubetest.Eventually(t, func() error {
		dying := testca.New("dying", testca.Valid(time.Now().Add(-time.Hour), time.Now().Add(3*time.Second)))
		return s.Update(ctx, csrtest.SigningSecret("ca", dying.CertPEM, dying.KeyPEM))
	})
	if s.awaitSigner(t, "signed", "Expired").Status.Certificate == nil {
		t.Error("the status has lost the last CA")
	}
	held := csrtest.Submit(t, s.API, web)
	csrtest.AwaitEvent(t, s.API, held.Name, "SignerStopped")
	csrtest.AwaitFate(t, s.API, held, "Approved")
	use(root.CertPEM, root.KeyPEM)
	csrtest.Issued(t, s.API, held, root)
	if status := s.awaitSigner(t, "signed", "Signing").Status; status.Certificate.Subject != "CN=ECDSA" {
		t.Errorf("got %+v", status.Certificate)
	}
}

func (s csrSuite) signingRole(t *testing.T) {
	ctx, ca := t.Context(), testca.New("current")
	two := slices.Concat(ca.CertPEM, testca.New("next").CertPEM)
	kubetest.Refused(t, s.Create(ctx, csrtest.SigningSecret("role", two, ca.KeyPEM)), "holds 2 certificates", "matches the key", "trustloom split")
	kept, deleted := csrtest.SigningSecret("role", ca.CertPEM, ca.KeyPEM), csrtest.SigningSecret("deleted", ca.CertPEM, ca.KeyPEM)
	kubetest.Must(t, s.Create(ctx, kept))
	kubetest.Must(t, s.Create(ctx, deleted))
	kubetest.Refused(t, s.Update(ctx, csrtest.SigningSecret("role", two, ca.KeyPEM)), "holds 2 certificates")

	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "role"}, Data: map[string]string{"tls.crt": string(ca.CertPEM), "all.crt": string(two)}}
	kubetest.Must(t, s.Create(ctx, configMap))
	s.Kubectl(t, "label", "configmap/role", v1alpha1.LabelSigningCert+"=true")
	kubetest.Refused(t, s.Try("", "kubectl", "annotate", "configmap/role", v1alpha1.AnnotationSigningCertKey+"=all.crt").Err, "all.crt holds 2 certificates")
	kubetest.Refused(t, s.Try("", "kubectl", "patch", "configmap/role", "-p", fmt.Sprintf(`{"data": {"backup": %q}}`, ca.KeyPEM)).Err, `a private key in "backup"`)

	s.withoutRole(t, "webhook", func() {
		kubetest.Refused(t, s.Update(ctx, csrtest.SigningSecret("role", two, ca.KeyPEM)), "failed calling webhook")
		s.Kubectl(t, "annotate", "secret/role", "--namespace", kubetest.Release, "owner=platform")
		kubetest.Must(t, s.Delete(ctx, deleted))
		unlabelled := csrtest.SigningSecret("role", two, ca.KeyPEM)
		unlabelled.Labels = nil
		kubetest.Must(t, s.Update(ctx, unlabelled))
		unlabelled.Name, unlabelled.ResourceVersion, unlabelled.UID = "plain", "", ""
		kubetest.Must(t, s.Create(ctx, unlabelled))
	})
	kubetest.Refused(t, s.Try("", "kubectl", "label", "secret/role", "--namespace", kubetest.Release, v1alpha1.LabelSigningCert+"=true").Err, "holds 2 certificates")
}

func serveCertificateRequests(t *testing.T, plane *controlplane.ControlPlane) {
	module := process.Run("", "go", "list", "-m", "-f", "{{.Dir}}", "github.com/cert-manager/cert-manager")
	kubetest.Must(t, module.Err)
	plane.Kubectl(t, "apply", "--server-side", "-f", filepath.Join(strings.TrimSpace(module.Stdout), "deploy", "crds", "cert-manager.io_certificaterequests.yaml"))
	plane.AwaitCRDs(t)
}

func (s csrSuite) certManager(t *testing.T) {
	serveCertificateRequests(t, s.ControlPlane)
	s.ApplyYAML(t, csrtest.Policy("corp", "signerName: clusterissuers.cert-manager.io/corp",
		"namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}",
		`allow: {dnsNames: ["*.$(NAMESPACE).svc"], usages: [digital signature, key encipherment, server auth]}`))

	ask := func(name, issuer, host, usages string) string {
		return s.ApplyYAML(t, fmt.Sprintf("{apiVersion: cert-manager.io/v1, kind: CertificateRequest, metadata: {name: %s, namespace: default}, spec: {request: %q, issuerRef: {kind: ClusterIssuer, name: %s}, usages: [%s]}}",
			name, base64.StdEncoding.EncodeToString(testcsr.Request{SANs: []string{host}}.PEM()), issuer, usages))
	}
	conditions := func(name string) string {
		return s.Kubectl(t, "get", "certificaterequest", name, "--output=jsonpath={.status.conditions}")
	}
	patch := func(name, status string) error {
		return s.Try("", "kubectl", "patch", "certificaterequest", name, "--subresource=status", "--type=merge", `--patch={"status": `+status+`}`).Err
	}
	ask("theirs", "other", "web.bank.svc", "")
	ask("good", "corp", "web.default.svc", "server auth")
	ask("any", "corp", "web.default.svc", "")
	kubetest.Must(t, kubetest.Contains(ask("bad", "corp", "web.bank.svc", "server auth"), "does not allow the DNS name"))
	kubetest.Eventually(t, func() error { return kubetest.Contains(conditions("good"), `"type":"Approved"`, "CSRPolicy corp") })
	kubetest.Eventually(t, func() error { return kubetest.Contains(conditions("bad"), `"type":"Denied"`, "NameNotAllowed") })
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(conditions("any"), `"type":"Denied"`, "AnyPurpose", "usages: [")
	})
	csrtest.AwaitEvent(t, s.API, "bad", "Denied")
	// Admission refuses a request with this many labels, but may be away.
	s.withoutRole(t, "webhook", func() {
		padded := &unstructured.Unstructured{}
		kubetest.Must(t, padded.UnmarshalJSON([]byte(s.Kubectl(t, "get", "certificaterequest", "bad", "--output=json"))))
		labels := map[string]string{}
		for i := range 20_000 {
			labels[fmt.Sprint("l", i)] = ""
		}
		padded.SetName("padded")
		padded.SetResourceVersion("")
		padded.SetLabels(labels)
		kubetest.Must(t, s.Create(t.Context(), padded))
	})
	kubetest.Eventually(t, func() error { return kubetest.Contains(conditions("padded"), `"type":"Denied"`, "NameNotAllowed") })
	if got := conditions("theirs"); got != "" {
		t.Errorf("another issuer's request has %s", got)
	}

	const approval = `{"conditions": [{"type": "Approved", "status": "True"}]}`
	kubetest.Refused(t, patch("bad", approval), "does not allow the DNS name")
	kubetest.Must(t, patch("theirs", approval))

	// kubectl reads an object before it patches it, which the approver may not.
	approver, err := s.As(t.Context(), "trustloom-approver")
	kubetest.Must(t, err)
	good := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "cert-manager.io/v1", "kind": "CertificateRequest", "metadata": map[string]any{"namespace": "default", "name": "good"},
	}}
	kubetest.Eventually(t, func() error {
		err := approver.Status().Patch(t.Context(), good, client.RawPatch(types.MergePatchType, []byte(`{"status": {"certificate": "AAAA"}}`)), client.DryRunAll)
		return kubetest.Contains(fmt.Sprint(err), "may only approve or deny")
	})
	good.SetName("theirs")
	kubetest.Refused(t, approver.Status().Patch(t.Context(), good, client.RawPatch(types.MergePatchType, []byte(`{"status": {"conditions": []}}`))), "only the requests of approver.signerNames")
}

func (s csrSuite) approverIsHeldToItsSigners(t *testing.T) {
	approver, err := s.As(t.Context(), "trustloom-approver")
	kubetest.Must(t, err)
	// Both stay pending: one is another's, and the other has no policy.
	theirs := csrtest.Submit(t, s.API, testcsr.Workload("example.org/theirs", "shop", "web"))
	ours := csrtest.Submit(t, s.API, testcsr.Workload("example.com/unruled", "shop", "web").Annotated("owner", "shop"))
	// Kubernetes itself guards the approval of other signers' requests, but not their status.
	for subresource, refusal := range map[string]string{"status": "may write only the requests of approver.signerNames", "approval": "not permitted to approve"} {
		write := func(csr *csrtest.CSR, change func(*csrtest.CSR)) error {
			csr = csr.DeepCopy()
			change(csr)
			return approver.SubResource(subresource).Update(t.Context(), csr, client.DryRunAll)
		}
		kubetest.Must(t, write(ours, func(*csrtest.CSR) {}))
		for _, change := range []func(*csrtest.CSR){
			func(csr *csrtest.CSR) { csr.Labels = map[string]string{"a": "b"} },
			func(csr *csrtest.CSR) {
				csr.Annotations = map[string]string{"experimental.cert-manager.io/request-is-ca": "true"}
			},
			func(csr *csrtest.CSR) { csr.Finalizers = []string{"example.com/forever"} },
			func(csr *csrtest.CSR) {
				csr.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: "gone", UID: "1"}}
			},
		} {
			kubetest.Refused(t, write(theirs, change), refusal)
			kubetest.Refused(t, write(ours, change), "may not change a request's metadata")
		}
	}
}
