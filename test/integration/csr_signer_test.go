package integration

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

func (s csrSuite) chainLimits(t *testing.T) {
	root := testca.New("root", testca.Edit(func(c *x509.Certificate) { c.ExcludedDNSDomains = []string{"pay.shop.svc"} }))
	middle := testca.New("policy", testca.IssuedBy(root), testca.Valid(time.Now().Add(-time.Hour), time.Now().AddDate(0, 2, 0)))
	issuing := testca.New("issuing", testca.IssuedBy(middle))
	secret := csrtest.SigningSecret("tiers", issuing.CertPEM, issuing.KeyPEM)
	secret.Data["ca.crt"] = slices.Concat(root.CertPEM, corp.CertPEM, middle.CertPEM)
	kubetest.Must(t, s.Create(t.Context(), secret))
	kubetest.Must(t, s.Create(t.Context(), csrtest.Signer("tiers", "example.com/tiers", "tiers")))
	s.ApplyYAML(t, csrtest.Policy("tiers", "signerName: example.com/tiers", csrShopRules))

	web := csrtest.Submit(t, s.API, testcsr.Workload("example.com/tiers", "shop", "web.shop.svc"))
	issued := csrtest.Issued(t, s.API, web, issuing)
	if !bytes.HasSuffix(web.Status.Certificate, slices.Concat(issuing.CertPEM, middle.CertPEM)) || !issued.NotAfter.Equal(middle.Certificate.NotAfter) {
		t.Errorf("it is valid until %s, and comes as:\n%s", issued.NotAfter, web.Status.Certificate)
	}
	pay := csrtest.Submit(t, s.API, testcsr.Workload("example.com/tiers", "shop", "pay.shop.svc"))
	csrtest.AwaitFate(t, s.API, pay, "Approved Failed:SigningFailed")
	kubetest.Must(t, kubetest.Contains(pay.Status.Conditions[1].Message, `"pay.shop.svc" is excluded`))
}

// startSecondApprover runs another replica until the test ends.
func (s csrSuite) startSecondApprover(t *testing.T) {
	config, err := s.AccountConfig(t.Context(), "trustloom-approver")
	kubetest.Must(t, err)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	kubetest.Must(t, kubetest.WriteKubeconfig(config, kubeconfig))
	replica, err := process.Start(s.Roles["approver"].Log+".2", s.Binary, "approver", "--namespace="+kubetest.Release, "--signer-names=example.com/*",
		"--kubeconfig="+kubeconfig, "--health-address=0", "--metrics-address=0")
	kubetest.Must(t, err)
	t.Cleanup(func() {
		if code := replica.Stop(); code != 0 {
			t.Errorf("exit status %d; see %s", code, replica.Log)
		}
	})
}

func (s csrSuite) whenTheOldCAMayGo(t *testing.T) {
	const signerName = "example.com/held"
	ctx, old, next := t.Context(), testca.New("old"), testca.New("next")
	source := func(cas ...*testca.CA) {
		var text []byte
		for _, ca := range cas {
			text = append(text, ca.CertPEM...)
		}
		s.ApplyYAML(t, fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: trustloom, name: held}\ndata: {ca.crt: %q}", text))
	}
	patchSigner := func(spec string) error {
		return s.Try("", "kubectl", "patch", "signer", "held", "--type=merge", "-p", `{"spec": `+spec+`}`).Err
	}
	dropInAdmission := func() process.Result {
		return s.Try("", "kubectl", "patch", "trustbundle", "held", "--dry-run=server", "--type=merge", "-p", fmt.Sprintf(`{"spec": {"sources": [{"inline": %q}]}}`, next.CertPEM))
	}
	source(old, next)
	s.ApplyYAML(t, "apiVersion: trustloom.dev/v1alpha1\nkind: TrustBundle\nmetadata: {name: held}\nspec: {publicRoots: false, sources: [{configMap: {name: held}}]}")
	s.ApplyYAML(t, csrtest.Policy("held", "signerName: "+signerName, csrShopRules))
	signer := csrtest.Signer("held", signerName, "old")
	for _, object := range []client.Object{csrtest.SigningSecret("old", old.CertPEM, old.KeyPEM), csrtest.SigningSecret("next", next.CertPEM, next.KeyPEM), signer} {
		kubetest.Must(t, s.Create(ctx, object))
	}

	// The second replica first shows that it is at work. Then both race for requests that each move the record on.
	web := testcsr.Workload(signerName, "shop", "web.shop.svc")
	s.startSecondApprover(t)
	s.withoutRole(t, "approver", func() { csrtest.Issued(t, s.API, csrtest.Submit(t, s.API, web.Lasting(3600)), old) })
	var requests []*csrtest.CSR
	for i := range int32(20) {
		requests = append(requests, csrtest.Submit(t, s.API, web.Lasting(3600+300*i)))
	}
	var last time.Time
	for _, csr := range requests {
		last = csrtest.Issued(t, s.API, csr, old).NotAfter
		kubetest.Must(t, s.Get(ctx, client.ObjectKeyFromObject(signer), signer))
		if record := signer.Status.SignedWith; len(record) != 1 || record[0].LastExpiry.Time.Before(last) {
			t.Fatalf("a certificate is valid until %s, and the record is %+v", last, record)
		}
	}
	until := signer.Status.SignedWith[0].LastExpiry.UTC().Format(time.RFC3339)
	kubetest.Eventually(t, func() error { return patchSigner(`{"secretName": "next"}`) })
	s.Kubectl(t, "wait", "signer/held", fmt.Sprintf("--for=jsonpath={.status.certificate.sha256}=%x", sha256.Sum256(next.DER)), "--timeout="+kubetest.Patience.String())

	kubetest.Refused(t, dropInAdmission().Err, `"CN=old"`, "valid until "+until, "override-guard")

	// Admission does not see an edit of the source.
	source(next)
	s.AwaitStatus(t, "held", `"reason":"CAStillNeeded"`, "stays in use")
	s.Kubectl(t, "annotate", "trustbundle", "held", fmt.Sprintf("%s=%.4x", v1alpha1.AnnotationOverrideGuard, sha256.Sum256(old.DER)))
	s.AwaitStatus(t, "held", `"ownCertificates":1`)
}
