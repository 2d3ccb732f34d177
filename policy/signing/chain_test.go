package signing

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// tiers is a root, a policy CA under it, and an issuing CA under that.
func tiers() (root, middle, issuing *testca.CA) {
	root = testca.New("root")
	middle = testca.New("policy", testca.IssuedBy(root))
	return root, middle, testca.New("issuing", testca.IssuedBy(middle))
}

func checkSecretOf(ca *testca.CA, above ...[]byte) (*CA, policy.Findings) {
	return checkSigningEntries(nil, map[string][]byte{"tls.crt": ca.CertPEM, "tls.key": ca.KeyPEM, "ca.crt": slices.Concat(above...)}, time.Now())
}

func TestTheChainComesFromCACrt(t *testing.T) {
	root, middle, issuing := tiers()
	renewed := func(options ...testca.Option) []byte {
		return testca.New("policy", append(options, testca.IssuedBy(root), testca.WithKey(middle.Key))...).CertPEM
	}
	expired := renewed(testca.Valid(time.Unix(1e9, 0), time.Unix(1.1e9, 0)))
	future := renewed(testca.Valid(time.Now().AddDate(1, 0, 0), time.Now().AddDate(30, 0, 0)))
	namesake := testca.New("policy", testca.IssuedBy(root)).CertPEM
	lastCA := renewed(testca.Edit(func(c *x509.Certificate) { c.MaxPathLenZero = true }))
	for name, c := range map[string]struct {
		above [][]byte
		chain []*testca.CA
		want  []string
	}{
		"none":             {nil, []*testca.CA{issuing}, nil},
		"without the root": {[][]byte{middle.CertPEM}, []*testca.CA{issuing, middle}, nil},
		"in any order, among others": {
			[][]byte{root.CertPEM, testca.New("other").CertPEM, namesake, expired, future, issuing.CertPEM, middle.CertPEM, root.CertPEM}, []*testca.CA{issuing, middle, root}, nil},
		"a gap":              {[][]byte{root.CertPEM, namesake}, []*testca.CA{issuing}, []string{`warning BadChain: does not hold the issuer of "CN=issuing"`}},
		"not certificates":   {[][]byte{[]byte("TODO")}, []*testca.CA{issuing}, []string{"warning BadChain: ca.crt"}},
		"an expired issuer":  {[][]byte{expired, root.CertPEM}, nil, []string{`error Expired: ca.crt: "CN=policy"`}},
		"a path length of 0": {[][]byte{lastCA, root.CertPEM}, nil, []string{"error BadChain: allows 0 CAs below it, and the chain has 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			ca, findings := checkSecretOf(issuing, c.above...)
			policytest.WantFindings(t, findings, c.want...)
			if (ca == nil) != (c.chain == nil) || ca != nil && !bytes.Equal(ca.Chain.PEM(), chainOf(t, c.chain...).PEM()) {
				t.Errorf("got the CA %+v", ca)
			}
		})
	}
}

func chainOf(t *testing.T, cas ...*testca.CA) Chain { return injecttest.TrustIn(t, cas...).Own }

func TestRootsThatSignedEachOtherEndTheChain(t *testing.T) {
	a, b := testca.New("a"), testca.New("b")
	aByB, bByA := testca.New("a", testca.WithKey(a.Key), testca.IssuedBy(b)), testca.New("b", testca.WithKey(b.Key), testca.IssuedBy(a))
	ca, findings := checkSecretOf(testca.New("issuing", testca.IssuedBy(a)), aByB.CertPEM, bByA.CertPEM)
	policytest.WantFindings(t, findings)
	policytest.ExpectSame(t, "the chain's length", len(ca.Chain), 3)
}

func subjectConstraint(t *testing.T, permitted bool, name pkix.Name) testca.Option {
	encode := func(tag int, content []byte) []byte {
		value := asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: tag, IsCompound: true, Bytes: content}
		if tag == asn1.TagSequence {
			value.Class = asn1.ClassUniversal
		}
		der, err := asn1.Marshal(value)
		policytest.ExpectSame(t, "the error", err, nil)
		return der
	}
	base, err := asn1.Marshal(name.ToRDNSequence())
	policytest.ExpectSame(t, "the error", err, nil)
	list := map[bool]int{true: 0, false: 1}[permitted]
	value := encode(asn1.TagSequence, encode(list, encode(asn1.TagSequence, encode(4, base))))
	return testca.Edit(func(c *x509.Certificate) {
		c.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 30}, Critical: true, Value: value}}
	})
}

// Each verdict is compared with OpenSSL's on the same certificates.
func TestACertificateIsHeldToTheLimitsOfItsChain(t *testing.T) {
	onlyShop := testca.Edit(func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"shop.svc"} })
	onlyClients := testca.Edit(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} })
	example, other := pkix.Name{Organization: []string{"Example"}}, pkix.Name{Organization: []string{"Other"}}
	web := pkix.Name{Organization: []string{"example"}, CommonName: "web"}
	server, both := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth}
	for name, c := range map[string]struct {
		limit testca.Option
		leaf  x509.Certificate
		cause string
	}{
		"a permitted name":    {onlyShop, x509.Certificate{DNSNames: []string{"web.shop.svc"}, ExtKeyUsage: server}, ""},
		"another name":        {onlyShop, x509.Certificate{DNSNames: []string{"web.bank.svc"}, ExtKeyUsage: server}, `"web.bank.svc" is not permitted`},
		"as the common name":  {onlyShop, x509.Certificate{Subject: pkix.Name{CommonName: "web.bank.svc"}}, `"web.bank.svc" is not permitted`},
		"a person's name":     {onlyShop, x509.Certificate{Subject: pkix.Name{CommonName: "alice"}}, ""},
		"a server":            {onlyClients, x509.Certificate{Subject: web, ExtKeyUsage: server}, "other than serverAuth"},
		"a client and server": {onlyClients, x509.Certificate{Subject: web, ExtKeyUsage: both}, "other than serverAuth"},
		"a permitted subject": {subjectConstraint(t, true, example), x509.Certificate{Subject: web}, ""},
		"another subject":     {subjectConstraint(t, true, other), x509.Certificate{Subject: web}, `permits only subjects under ["O=Other"]`},
		"an excluded subject": {subjectConstraint(t, false, example), x509.Certificate{Subject: web}, "excludes the subject"},
		"another is excluded": {subjectConstraint(t, false, other), x509.Certificate{Subject: web}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			root := testca.New("root")
			issuing := testca.New("issuing", testca.IssuedBy(root), c.limit)
			ca, _ := checkSecretOf(issuing, root.CertPEM)
			leaf := testca.New("", testca.IssuedBy(issuing), testca.Edit(func(template *x509.Certificate) {
				c.leaf.NotBefore, c.leaf.NotAfter = template.NotBefore.Add(-time.Hour), template.NotAfter
				*template = c.leaf
			}))
			var want []string
			if c.cause != "" {
				want = []string{"error SigningFailed: " + c.cause}
			}
			policytest.WantFindings(t, ca.CheckIssued(leaf.Certificate), want...)
			said, accepted := opensslVerifies(t, leaf.CertPEM, issuing.CertPEM, root.CertPEM)
			policytest.ExpectSame(t, "OpenSSL accepts it: "+said, accepted, c.cause == "")
		})
	}
}

func opensslVerifies(t *testing.T, leaf, sent, trusted []byte) (said string, accepted bool) {
	command := exec.Command("openssl", "verify", "-purpose", "sslserver", "-no-CApath", "-no-CAstore", "-CAfile", "trusted", "-untrusted", "sent", "leaf")
	command.Dir = t.TempDir()
	for name, content := range map[string][]byte{"leaf": leaf, "sent": sent, "trusted": trusted} {
		policytest.ExpectSame(t, "the error", os.WriteFile(filepath.Join(command.Dir, name), content, 0o600), nil)
	}
	output, err := command.CombinedOutput()
	return string(output), err == nil
}

func TestTrustThroughAChainAgreesWithOpenSSL(t *testing.T) {
	root, middle, issuing := tiers()
	chain, leaf := chainOf(t, issuing, middle, root), issuing.Server("web")
	for name, c := range map[string]struct {
		bundle []*testca.CA
		want   trustLevel
		noRoot int
	}{
		"the root":            {[]*testca.CA{root}, trustedToRoot, 0},
		"all three":           {[]*testca.CA{issuing, middle, root}, trustedToRoot, 0},
		"the issuing CA":      {[]*testca.CA{issuing}, trustedWithoutRoot, 1},
		"all but the root":    {[]*testca.CA{issuing, middle}, trustedWithoutRoot, 2},
		"all but the middle":  {[]*testca.CA{issuing, root}, trustedWithoutRoot, 1},
		"the root's namesake": {[]*testca.CA{middle, testca.New("root")}, trustedWithoutRoot, 1},
		"only that namesake":  {[]*testca.CA{testca.New("root")}, untrusted, 0},
	} {
		t.Run(name, func(t *testing.T) {
			policytest.ExpectSame(t, "the level", chain.trustedBy(injecttest.TrustIn(t, c.bundle...)), c.want)
			held := chainOf(t, c.bundle...).PEM()
			said, accepted := opensslVerifies(t, leaf.CertPEM, chain.Intermediates().PEM(), held)
			policytest.ExpectSame(t, "OpenSSL accepts it: "+said, accepted, c.want == trustedToRoot)

			spec := v1alpha1.TrustBundleSpec{Sources: []v1alpha1.Source{{Inline: string(held)}}}
			policytest.WantFindings(t, trust.Check(spec, v1alpha1.TrustBundleSpec{}, trust.PublicRoots{ForPods: true}, time.Now()), slices.Repeat([]string{"warning NoRoot: OpenSSL and Python"}, c.noRoot)...)
		})
	}
}

func TestTheRootMayBeInASourceThatAdmissionDoesNotRead(t *testing.T) {
	root, middle, _ := tiers()
	var spec v1alpha1.TrustBundleSpec
	policytest.ExpectSame(t, "the error", json.Unmarshal(fmt.Appendf(nil, `{"sources": [{"inline": %q}, {"configMap": {"name": "roots"}}]}`, middle.CertPEM), &spec), nil)
	policytest.WantFindings(t, trust.Check(spec, v1alpha1.TrustBundleSpec{}, trust.PublicRoots{ForPods: true}, time.Now()))
	for held, want := range map[*testca.CA][]string{root: nil, testca.New("other"): {`warning NoRoot: add its issuer "CN=root"`}} {
		objects := trust.SourceObjects{ConfigMaps: map[string]*corev1.ConfigMap{"roots": {Data: map[string]string{"ca.crt": string(held.CertPEM)}}}}
		_, findings := trust.Resolve(spec, trust.PublicRoots{ForPods: true}, objects, time.Now())
		policytest.WantFindings(t, findings, want...)
	}
}

func TestTheSwitchFollowsTheChain(t *testing.T) {
	root, middle, issuing := tiers()
	delivery := func(held *testca.CA, pendingPods int32) []Delivery {
		status := v1alpha1.TrustBundleStatus{Namespaces: &v1alpha1.Progress{}, PendingPods: pendingPods}
		return []Delivery{{Name: "default", Bundle: &v1alpha1.TrustBundle{Status: status}, Trust: injecttest.TrustIn(t, held)}}
	}
	alone, whole := chainOf(t, issuing), chainOf(t, issuing, middle, root)
	policytest.WantFindings(t, CheckChainSwitch(nil, whole, delivery(root, 0)))
	policytest.WantFindings(t, CheckChainSwitch(nil, alone, delivery(root, 0)), "error CANotInBundle: put the CAs above it in the Secret's ca.crt")
	policytest.WantFindings(t, CheckChainSwitch(nil, whole, delivery(issuing, 0)), "warning NoRoot: put its root in the bundle")
	policytest.WantFindings(t, CheckChainSwitch(whole, alone, delivery(root, 0)), "error CANotInBundle: ca.crt would no longer lead")
	policytest.WantFindings(t, CheckChainSwitch(alone, whole, delivery(root, 4)))
}

func TestAnEarlierCAIsNeededWhileItsCertificatesAreValid(t *testing.T) {
	root, middle, issuing := tiers()
	next, chain := testca.New("next"), chainOf(t, issuing, middle)
	var signer v1alpha1.Signer
	signer.Status.ChainPEM = string(next.CertPEM)
	signer.Status.SignedWith = []v1alpha1.UsedCA{{SHA256: chain[0].SHA256(), ChainPEM: string(chain.PEM()), LastExpiry: metav1.Unix(2e9, 0)}}
	both, dropped := injecttest.TrustIn(t, root, next), injecttest.TrustIn(t, next)
	for name, c := range map[string]struct {
		before, after trust.Content
		override      map[string]string
		want          []string
	}{
		"kept":                         {both, both, nil, nil},
		"dropped":                      {both, dropped, nil, []string{"error CAStillNeeded: valid until 2033-05-18T03:33:20Z"}},
		"distrusted by another bundle": {dropped, dropped.Without(certs.DistrustOf(chainOf(t, root)...)), nil, []string{"error CAStillNeeded: all the same"}},
		"dropped before":               {dropped, dropped, nil, nil},
		"overridden":                   {both, dropped, overrideFor(issuing, "0123abcd, %.4x"), []string{"warning CAStillNeeded: allowed by"}},
		"another override":             {both, dropped, overrideFor(next, "%.4x"), []string{"error CAStillNeeded: all the same"}},
	} {
		t.Run(name, func(t *testing.T) {
			bundle := &v1alpha1.TrustBundle{ObjectMeta: metav1.ObjectMeta{Name: "default", Annotations: c.override}}
			policytest.WantFindings(t, CheckCARemoval(bundle, c.before, c.after, []v1alpha1.Signer{signer}), c.want...)
		})
	}
}

func TestAnotherPathFromTheSameCAIsGuardedLikeAnotherCA(t *testing.T) {
	root, middle, issuing := tiers()
	newRoot := testca.New("new root")
	old, next := chainOf(t, issuing, middle, root), chainOf(t, issuing, testca.New("policy", testca.WithKey(middle.Key), testca.IssuedBy(newRoot)), newRoot)
	both := injecttest.TrustIn(t, root, newRoot)
	bundle := &v1alpha1.TrustBundle{ObjectMeta: metav1.ObjectMeta{Name: "default"}, Status: v1alpha1.TrustBundleStatus{Namespaces: &v1alpha1.Progress{Pending: 1}}}
	policytest.WantFindings(t, CheckChainSwitch(old, next, []Delivery{{Name: "default", Bundle: bundle, Trust: both}}), "error CANotDelivered: namespaces behind: 1")

	var signer v1alpha1.Signer
	signer.Status.ChainPEM = string(next.PEM())
	signer.Status.SignedWith = []v1alpha1.UsedCA{{SHA256: old[0].SHA256(), ChainPEM: string(old.PEM())}, {SHA256: next[0].SHA256(), ChainPEM: string(next.PEM())}}
	policytest.WantFindings(t, CheckCARemoval(bundle, both, injecttest.TrustIn(t, newRoot), []v1alpha1.Signer{signer}), "error CAStillNeeded: no longer trust")
}

func TestAnExpiredCopyOfARenewedRootOnlyWarns(t *testing.T) {
	root, middle, issuing := tiers()
	expired := testca.New("root", testca.WithKey(root.Key), testca.Valid(time.Unix(1e9, 0), time.Unix(1.1e9, 0)))
	ca, findings := checkSecretOf(issuing, middle.CertPEM, expired.CertPEM)
	policytest.WantFindings(t, findings, `warning Expired: "CN=root"`)
	policytest.WantFindings(t, ca.CheckIssued(issuing.Server("web").Certificate))
}
