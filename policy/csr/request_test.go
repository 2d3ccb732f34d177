package csr_test

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/policy/csr"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	shopSigner = "example.com/internal"
	shopPolicy = `
signerName: example.com/internal
requesters: {users: [alice], groups: ["system:serviceaccounts:shop"]}
allow:
  commonNames: ["*.shop.svc", "*"]
  dnsNames: ["*.$(NAMESPACE).svc", '\*.Apps.example.com.']
  ipRanges: [10.1.0.0/16, "fd00::1"]
  uris: ["spiffe://example.com/ns/$(NAMESPACE)/sa/*"]
  organizations: ["*", "system:monitoring"]
  usages: [signing, key encipherment, server auth]
maxDuration: 24h`
	edgePool = `
signerName: kubernetes.io/kubelet-serving
nodeSelector: {matchLabels: {node-restriction.kubernetes.io/pool: edge}}`
	protectReady = `
signerName: kubernetes.io/kube-apiserver-client-kubelet
protectReadyNodes: true`
)

func csrPolicySpec(t testing.TB, text string) (spec v1alpha1.CSRPolicySpec) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil {
		t.Fatal(err)
	}
	return spec
}

// csrFacts is a cluster whose nodes are listed from the oldest, and whose policies are p0, p1 and so on.
func csrFacts(t testing.TB, policies ...string) csr.Facts {
	facts := csr.Facts{
		Services:  []corev1.Service{{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "kubernetes"}, Spec: corev1.ServiceSpec{ClusterIP: "10.96.0.1"}}},
		Namespace: &metav1.ObjectMeta{Name: "shop", Labels: map[string]string{"team": "shop"}},
	}
	var snapshot []corev1.Node
	for i, addresses := range [][]string{
		{"n1", "10.0.0.1", "N1.Example.com.", "2001:DB8:0:0::1"},
		{"edge", "10.5.0.1", "203.0.113.5", "edge.pool.example.com"},
		{"liar", "10.0.0.9", "::ffff:10.0.0.1", "n1.example.com", "10.96.0.1", "Kubernetes.default.svc.cluster.local", "*.shop.svc"},
		{"fresh"},
		{"cloud", "10.0.0.7"},
		{"twin1", "10.0.0.8"},
		{"twin2", "10.0.0.8"},
	} {
		node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: addresses[0], CreationTimestamp: metav1.Unix(int64(1000+min(i, 5)), 0)}}
		for _, address := range addresses {
			node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Address: address})
		}
		snapshot = append(snapshot, node)
	}
	snapshot[0].Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	snapshot[1].Labels = map[string]string{"node-restriction.kubernetes.io/pool": "edge"}
	snapshot[4].Spec.Taints = []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized"}}
	facts.Nodes = nodes.NewSnapshot(snapshot)
	for i, text := range policies {
		facts.Policies = append(facts.Policies, v1alpha1.CSRPolicy{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", i)}, Spec: csrPolicySpec(t, text)})
	}
	return facts
}

func wantCSR(t *testing.T, name string, decision csr.Decision, want string) {
	t.Helper()
	if got := strings.TrimSpace(string(decision.Verdict) + " " + policytest.Reasons(decision.Findings)); got != want {
		t.Errorf("%s: got %q, want %q: %s", name, got, want, decision.Findings)
	}
}

type csrCase struct {
	name    string
	request testcsr.Request
	want    string
}

func runCSRCases(t *testing.T, facts csr.Facts, cases ...csrCase) {
	t.Helper()
	for _, c := range cases {
		wantCSR(t, c.name, csr.Judge(csr.NewRequest(c.request.Object()), facts), c.want)
	}
}

func TestRulesForEveryCSR(t *testing.T) {
	rsa1024, _ := rsa.GenerateKey(rand.Reader, 1024)
	rsa2048, _ := rsa.GenerateKey(rand.Reader, 2048)
	p224, _ := ecdsa.GenerateKey(elliptic.P224(), rand.Reader)
	_, edwards, _ := ed25519.GenerateKey(rand.Reader)
	web := testcsr.Workload(shopSigner, "shop", "web.shop.svc")
	dns := func(name string, compound bool) testcsr.Request {
		return web.WithExtension(17, []asn1.RawValue{{Class: asn1.ClassContextSpecific, Tag: 2, IsCompound: compound, Bytes: []byte(name)}})
	}
	facts := csrFacts(t, shopPolicy)
	runCSRCases(t, facts, []csrCase{
		{"RSA 2048", web.WithKey(rsa2048), "Pass"},
		{"Ed25519", web.WithKey(edwards), "Pass"},
		{"RSA 1024", web.WithKey(rsa1024), "Refuse BadKey"},
		{"P-224", web.WithKey(p224), "Refuse BadKey"},
		{"CA:FALSE", web.WithExtension(19, struct{}{}), "Pass"},
		{"CA:TRUE", web.AsCA(), "Refuse CARequested"},
		{"CA:TRUE as BER", web.WithExtension(19, []asn1.RawValue{{Tag: asn1.TagBoolean, Bytes: []byte{1}}}), "Refuse CARequested"},
		{"damaged constraints", web.WithExtension(19, 7), "Refuse BadRequest"},
		{"keyCertSign extension", web.WithExtension(15, asn1.BitString{Bytes: []byte{0x04}, BitLength: 6}), "Refuse CARequested"},
		{"cert sign", web.Using("cert sign"), "Refuse CARequested UsageNotAllowed"},
		{"CA annotation", web.Annotated("experimental.cert-manager.io/request-is-ca", "true"), "Refuse CARequested"},
		{"two common names", web.WithAttribute(3, "admin", "web.shop.svc"), "Refuse BadSubject"},
		{"OU", web.WithAttribute(11, "ops"), "Refuse BadSubject"},
		{"padded group", web.Named("web", " system:masters"), "Refuse BadSubject"},
		{"NUL in the name", web.Named("admin\x00.shop.svc"), "Refuse BadSubject"},
		{"registeredID", web.WithRegisteredID(), "Refuse BadName"},
		{"constructed DNS name", dns("\x16\x04bank", true), "Refuse BadName"},
		{"address as a DNS name", dns("10.1.0.1", false), "Refuse BadName NameNotAllowed"},
		{"no name", testcsr.Workload(shopSigner, "shop"), "Refuse BadName"},
	}...)

	block, _ := pem.Decode(web.PEM())
	block.Bytes[len(block.Bytes)-1] ^= 1
	for _, c := range []struct {
		want string
		text []byte
	}{
		{"Pass", slices.Concat([]byte("Certificate Request:\n    Data:\n"), web.PEM())},
		{"Refuse BadRequest", slices.Concat(web.PEM(), web.AsCA().PEM())},
		{"Refuse BadSignature", pem.EncodeToMemory(block)},
		{"Refuse BadRequest", testca.New("ca").CertPEM},
	} {
		object := web.Object()
		object.Spec.Request = c.text
		wantCSR(t, c.want, csr.Judge(csr.NewRequest(object), facts), c.want)
	}
}

// If this fails, crypto/x509 has begun to show what the rules dig out for themselves.
func TestGoHidesPartsOfACSR(t *testing.T) {
	block, _ := pem.Decode(testcsr.Serving("n1", "n1").WithRegisteredID().WithAttribute(3, "first", "last").PEM())
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil || parsed.Subject.CommonName != "last" || len(parsed.DNSNames) != 1 || len(parsed.URIs)+len(parsed.IPAddresses) != 0 {
		t.Fatalf("got %+v, %v", parsed, err)
	}
}

func TestKubeletServingCSRs(t *testing.T) {
	serving := testcsr.Serving
	honest := serving("n1", "n1", "10.0.0.1")
	runCSRCases(t, csrFacts(t, shopPolicy), []csrCase{
		{"honest, though a younger node claims the address", honest, "Pass"},
		{"IP only", serving("n1", "10.0.0.1"), "Pass"},
		{"other spellings", serving("n1", "n1.EXAMPLE.com", "2001:db8::1"), "Pass"},
		{"key encipherment", honest.Using("server auth", "key encipherment", "digital signature"), "Pass"},
		{"client auth too", honest.Using("server auth", "client auth", "digital signature"), "Refuse UsageNotAllowed"},
		{"no SAN", serving("n1"), "Refuse BadName"},
		{"URI and email", serving("n1", "n1", "https://n1", "root@n1"), "Refuse BadName"},
		{"extra group", honest.Named("system:node:n1", "system:nodes", "system:masters"), "Refuse BadSubject"},
		{"OU", honest.WithAttribute(11, "ops"), "Refuse BadSubject"},
		{"not a node's name", honest.Named("admin", "system:nodes"), "Refuse BadSubject WrongRequester"},
		{"another node asks", honest.By("system:node:liar", "system:nodes"), "Refuse WrongRequester"},
		{"the name without the group", honest.By("system:node:n1"), "Refuse WrongRequester"},
		{"foreign name", serving("n1", "n1", "bank.example.com"), "Refuse ForeignAddress"},
		{"older node's IP", serving("liar", "10.0.0.1"), "Refuse AddressHeld"},
		{"older node's name", serving("liar", "n1.example.com"), "Refuse NameNotAllowed AddressHeld"},
		{"same age", serving("twin1", "10.0.0.8"), "Refuse AddressHeld"},
		{"Service IP", serving("liar", "10.96.0.1"), "Refuse APIServerAddress"},
		{"Service name", serving("liar", "kubernetes.DEFAULT.svc.cluster.local"), "Refuse APIServerAddress"},
		{"wildcard", serving("liar", "*.shop.svc"), "Refuse BadName"},
		{"unknown node", serving("ghost", "10.0.0.50"), "Wait NodeNotSeen"},
		{"unknown node, bad anyway", serving("ghost", "kubernetes"), "Refuse APIServerAddress"},
		{"only a hostname so far", serving("fresh", "10.0.0.50"), "Wait NodeNotInitialized"},
		{"cloud provider not done", serving("cloud", "203.0.113.7"), "Wait NodeNotInitialized"},
	}...)

	runCSRCases(t, csrFacts(t, edgePool+"\nallow: {ipRanges: [10.5.0.0/16], dnsNames: ['ed*.pool.example.com']}"), []csrCase{
		{"within the pool's limits", serving("edge", "10.5.0.1", "edge.pool.example.com"), "Pass"},
		{"own addresses outside them", serving("edge", "203.0.113.5", "edge"), "Refuse NameNotAllowed NameNotAllowed"},
		{"a policy never widens", serving("edge", "10.5.0.2"), "Refuse ForeignAddress"},
		{"in no pool", honest, "Refuse NoMatchingPolicy"},
		{"unknown node", serving("ghost", "10.5.0.9"), "Wait NodeNotSeen"},
		{"not labelled yet", serving("cloud", "10.0.0.7"), "Wait NodeNotInitialized"},
	}...)
	runCSRCases(t, csrFacts(t, edgePool), csrCase{"empty lists do not narrow", serving("edge", "edge", "203.0.113.5"), "Pass"})

	facts := csrFacts(t)
	facts.Services = nil
	runCSRCases(t, facts, csrCase{"no Service", honest, "Wait ServiceNotSeen"})
}

func TestKubeletClientCSRs(t *testing.T) {
	withSAN := testcsr.Renewal("n1")
	withSAN.SANs = []string{"n1"}
	runCSRCases(t, csrFacts(t), []csrCase{
		{"join", testcsr.Bootstrap("new"), "Pass"},
		{"a Ready node's name", testcsr.Bootstrap("n1"), "Refuse NodeIsReady"},
		{"renewal", testcsr.Renewal("n1"), "Pass"},
		{"another's name", testcsr.Renewal("n1").By("system:node:liar", "system:nodes"), "Refuse WrongRequester NodeIsReady"},
		{"admin group", testcsr.Bootstrap("new").Named("system:node:new", "kubeadm:cluster-admins"), "Refuse BadSubject"},
		{"empty node name", testcsr.Bootstrap(""), "Refuse BadSubject"},
		{"SAN", withSAN, "Refuse BadName"},
		{"server auth", testcsr.Renewal("n1").Using("digital signature", "server auth"), "Refuse UsageNotAllowed"},
	}...)
	const clients = "signerName: kubernetes.io/kube-apiserver-client-kubelet\n"
	runCSRCases(t, csrFacts(t, clients+"protectReadyNodes: false"), csrCase{"a policy says otherwise", testcsr.Bootstrap("n1"), "Pass"})
	runCSRCases(t, csrFacts(t, clients), []csrCase{
		{"a Ready node's name", testcsr.Bootstrap("n1"), "Refuse NodeIsReady"},
		{"a node that is down", testcsr.Bootstrap("edge"), "Pass"},
		{"renewal", testcsr.Renewal("n1"), "Pass"},
	}...)
	runCSRCases(t, csrFacts(t, protectReady+"\nnodeSelector: {matchLabels: {a: b}}"), []csrCase{
		{"a joining node has no pool yet", testcsr.Bootstrap("new"), "Pass"},
		{"a known node in none", testcsr.Renewal("n1"), "Refuse NoMatchingPolicy"},
	}...)
}

func TestCustomSignerCSRs(t *testing.T) {
	asks := func(names ...string) testcsr.Request { return testcsr.Workload(shopSigner, "shop", names...) }
	web := asks("web.shop.svc")
	runCSRCases(t, csrFacts(t, shopPolicy), []csrCase{
		{"all kinds of name", asks("Web.shop.svc", "10.1.2.3", "fd00:0::1", "spiffe://example.com/ns/shop/sa/web").Named("web.shop.svc", "Acme Inc."), "Pass"},
		{"two labels", asks("a.b.shop.svc"), "Refuse NameNotAllowed"},
		{"another namespace", asks("web.bank.svc"), "Refuse NameNotAllowed"},
		{"a dot is only a dot", asks("web.shopxsvc"), "Refuse NameNotAllowed"},
		{"unlisted wildcard", asks("*.shop.svc"), "Refuse NameNotAllowed"},
		{"listed wildcard", asks("*.apps.example.com"), "Pass"},
		{"a literal star is no pattern", asks("a.apps.example.com"), "Refuse NameNotAllowed"},
		{"deeper URI", asks("spiffe://example.com/ns/shop/sa/web/admin"), "Refuse NameNotAllowed"},
		{"other subnet", asks("10.2.0.1"), "Refuse NameNotAllowed"},
		{"email", asks("a@example.com"), "Refuse NameNotAllowed"},
		{"system:masters under *", web.Named("web", "system:masters"), "Refuse BadSubject"},
		{"kubeadm's admins under *", web.Named("web", "kubeadm:cluster-admins"), "Refuse BadSubject"},
		{"a system user under *", web.Named("system:kube-scheduler"), "Refuse NameNotAllowed"},
		{"a privileged group by name", web.Named("web", "system:monitoring"), "Pass"},
		{"client auth", web.Using("client auth"), "Refuse UsageNotAllowed"},
		{"the longest life", web.Lasting(86400), "Pass"},
		{"a second more", web.Lasting(86401), "Refuse DurationTooLong"},
		{"by cert-manager's annotation", web.Annotated("experimental.cert-manager.io/request-duration", "25h"), "Refuse DurationTooLong"},
		{"a stranger", testcsr.Workload(shopSigner, "bank", "web.bank.svc"), "Refuse NoMatchingPolicy"},
		{"a person", asks("10.1.0.1").By("alice"), "Pass"},
		{"a person has no namespace", web.By("alice"), "Refuse NameNotAllowed"},
		{"no policy", testcsr.Workload("example.com/other", "shop", "web.shop.svc"), "Wait NoPolicy"},
	}...)
	nobody := "signerName: example.com/*\nallow: {dnsNames: [web.shop.svc], usages: [signing, server auth]}"
	runCSRCases(t, csrFacts(t, nobody), csrCase{"no requesters", web, "Refuse NoMatchingPolicy"})
	runCSRCases(t, csrFacts(t, nobody, shopPolicy), csrCase{"one policy is enough", web, "Pass"})
}

func TestCSRRefusalNamesEveryViolation(t *testing.T) {
	request := testcsr.Workload(shopSigner, "shop", "web.bank.svc").Named("web", "system:masters").AsCA().Lasting(90000)
	got := csr.Judge(csr.NewRequest(request.Object()), csrFacts(t, shopPolicy)).Findings.String()
	want := strings.Join([]string{
		`the request asks for the powers of a CA; leave out isCA, basicConstraints CA:TRUE, and the usages cert sign and crl sign`,
		`CSRPolicy p0 does not allow the DNS name "web.bank.svc"; allow.dnsNames has "*.$(NAMESPACE).svc", "\\*.Apps.example.com."`,
		`CSRPolicy p0 does not allow the organization "system:masters"; allow.organizations has "*", "system:monitoring", and a privileged name must be listed in full`,
		`CSRPolicy p0 does not allow a life of 25h0m0s; ask for 24h0m0s or less`,
	}, " | ")
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAuditPoliciesNeitherRefuseNorApprove(t *testing.T) {
	const audit = "\nmode: Audit"
	good, bad := testcsr.Workload(shopSigner, "shop", "web.shop.svc"), testcsr.Workload(shopSigner, "shop", "bank.com")
	runCSRCases(t, csrFacts(t, shopPolicy+audit, edgePool+audit), []csrCase{
		{"good", good, "Abstain AuditPass"},
		{"bad", bad, "Abstain AuditRefuse"},
		{"a stranger", good.By("mallory"), "Abstain AuditRefuse"},
		{"built-in rules still approve", testcsr.Serving("n1", "n1"), "Pass AuditRefuse"},
	}...)
	wider := strings.Replace(shopPolicy, "dnsNames: [", "dnsNames: [bank.com, ", 1)
	runCSRCases(t, csrFacts(t, shopPolicy, wider+audit), csrCase{"beside an enforcing one", bad, "Refuse NameNotAllowed AuditPass"})

	if csr.Judge(csr.NewRequest(bad.Object()), csrFacts(t, shopPolicy+audit)).OnApproval().Refused() {
		t.Error("an audit policy keeps others from approving")
	}
	if !csr.Judge(csr.NewRequest(good.Object()), csrFacts(t)).OnApproval().Refused() {
		t.Error("a request may be approved with no policy")
	}
}

func certManagerRequest(t *testing.T, text string) csr.Request {
	t.Helper()
	var object cmapi.CertificateRequest
	if err := json.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return csr.NewCertManagerRequest(&object)
}

func TestCertManagerRequests(t *testing.T) {
	const issuers = `
signerName: clusterissuers.cert-manager.io/corp
namespaceSelector: {matchLabels: {team: shop}}
allow: {dnsNames: ["*.$(NAMESPACE).svc"], usages: [digital signature, key encipherment, server auth]}
maxDuration: 2160h`
	read := func(request testcsr.Request, fields string) csr.Request {
		encoded, _ := json.Marshal(request.PEM())
		return certManagerRequest(t, fmt.Sprintf(`{"metadata": {"namespace": "shop"}, "spec": {"request": %s, %s}}`, encoded, fields))
	}
	const noUsages = `"issuerRef": {"name": "corp", "kind": "ClusterIssuer"}`
	const corp = noUsages + `, "usages": ["server auth"]`
	web, facts := testcsr.Request{SANs: []string{"web.shop.svc"}}, csrFacts(t, issuers)
	for want, signingRequest := range map[string]csr.Request{
		"Pass":                   read(web, corp),
		"Refuse AnyPurpose":      read(web, noUsages),
		"Refuse CARequested":     read(web, corp+`, "isCA": true`),
		"Refuse DurationTooLong": read(web, corp+`, "duration": "2161h"`),
		"Refuse UsageNotAllowed": read(web.WithExtension(37, []asn1.ObjectIdentifier{{1, 3, 6, 1, 5, 5, 7, 3, 2}}), corp),
		"Wait NoPolicy":          read(web, `"issuerRef": {"name": "corp"}`),
	} {
		wantCSR(t, want, csr.Judge(signingRequest, facts), want)
	}
	facts.Namespace.Labels = nil
	wantCSR(t, "unselected", csr.Judge(read(web, corp), facts), "Refuse NoMatchingPolicy")
	facts.Namespace = nil
	wantCSR(t, "unseen", csr.Judge(read(web, corp), facts), "Wait NamespaceNotSeen")

	for reference, want := range map[string]string{
		`{"name": "a"}`: "issuers.cert-manager.io/shop.a",
		`{"name": "a", "kind": "AWSPCAClusterIssuer", "group": "awspca.cert-manager.io"}`: "awspcaclusterissuers.awspca.cert-manager.io/a",
	} {
		if got := read(web, `"issuerRef": `+reference).SignerName(); got != want {
			t.Errorf("%s is signer %s, want %s", reference, got, want)
		}
	}
}

func TestCSRTemplate(t *testing.T) {
	now := time.Now().Truncate(time.Second)
	web, facts := testcsr.Workload(shopSigner, "shop", "Web.shop.svc"), csrFacts(t, shopPolicy)
	template := func(request testcsr.Request, caLife time.Duration) (*x509.Certificate, []certificatesv1.KeyUsage, error) {
		return csr.Judge(csr.NewRequest(request.Object()), facts).Template(&x509.Certificate{NotAfter: now.Add(caLife)}, now)
	}
	const year, skew = 365 * 24 * time.Hour, 5 * time.Minute
	for _, c := range []struct {
		request      testcsr.Request
		caLife, want time.Duration
	}{
		{web.Lasting(600), year, 10 * time.Minute},
		{web, year, 24*time.Hour - skew},
		{web, time.Hour, time.Hour},
		{testcsr.Renewal("n1"), 10 * year, year - skew},
		{testcsr.Renewal("n1").Lasting(1<<31 - 1), 100 * year, year - skew},
	} {
		if got, _, err := template(c.request, c.caLife); err != nil || got.NotAfter.Sub(now) != c.want {
			t.Errorf("want a life of %s, got %+v, %v", c.want, got, err)
		}
	}
	got, usages, err := template(web.Using("digital signature").WithExtension(32, 1), year)
	if err != nil || got.IsCA || len(got.ExtraExtensions) > 0 || got.DNSNames[0] != "web.shop.svc" || fmt.Sprint(usages) != "[digital signature server auth]" {
		t.Errorf("got %+v with %q, %v", got, usages, err)
	}
	if _, _, err := template(web, 0); err == nil {
		t.Error("an expired CA got a template")
	}
	if _, _, err := template(web.AsCA(), year); err == nil {
		t.Error("a refused request got a template")
	}
}

func TestCheckCSRPolicy(t *testing.T) {
	const client = "signerName: kubernetes.io/kube-apiserver-client-kubelet\n"
	shop := func(from, to string) string { return strings.Replace(shopPolicy, from, to, 1) }
	for text, want := range map[string]string{
		shopPolicy: "", edgePool: "", protectReady: "",
		"signerName: kubernetes.io/kubelet-servin":                 "did you mean kubernetes.io/kubelet-serving?",
		"signerName: internal":                                     `"internal" is not a signer name`,
		"signerName: example.com/a":                                "has no requesters",
		shop("10.1.0.0/16", "10.1.0.0/33"):                         `"10.1.0.0/33" is not a subnet`,
		shop("$(NAMESPACE)", "$(NS)"):                              "unknown variable",
		shop("*.$(NAMESPACE).svc", "**.svc"):                       "not a valid pattern",
		shop("*.$(NAMESPACE).svc", "^.+[.]svc$"):                   "not a valid pattern",
		shop("server auth", "serverAuth"):                          `did you mean "server auth"?`,
		shop("server auth", "cert sign"):                           "never approved",
		shop("24h", "1m"):                                          "10m or more",
		shop(", server auth", ""):                                  "good for any purpose",
		shop("$(NAMESPACE).svc", "$(NODE).svc"):                    "a pattern with $(NODE) has no effect",
		shop("allow:", "allow:\n  countries: [Germany]"):           "two letters",
		shop("allow:", "allow:\n  sharedAddresses: [10.0.0.1]"):    "allow.sharedAddresses has no effect",
		edgePool + "\nallow: {sharedAddresses: [10.0.0.0/24]}":     "list each address in full",
		edgePool + "\nallow: {sharedAddresses: ['*.example.com']}": "list each address in full",
		edgePool + "\nallow: {sharedAddresses: ['fd00::1', vip], dnsNames: [$(NODE).example.com]}": "",
		client + "allow: {dnsNames: [a]}":                                     "allow.dnsNames has no effect",
		client + "nodeSelector: {matchLabels: {a: b}}":                        "a node can set for itself",
		client + "nodeSelector: {matchExpressions: [{key: a, operator: Is}]}": "not a valid label selector operator",
	} {
		if got := csr.CheckPolicy(csrPolicySpec(t, text)).String(); !strings.Contains(got, want) || (want == "") != (got == "") {
			t.Errorf("%s\ngot %q, want %q", text, got, want)
		}
	}
}

func FuzzJudgeCSR(f *testing.F) {
	for _, request := range []testcsr.Request{testcsr.Serving("n1", "n1", "10.0.0.1"), testcsr.Serving("n1", "n1").WithRegisteredID(), testcsr.Serving("n1").AsCA()} {
		block, _ := pem.Decode(request.PEM())
		f.Add(block.Bytes)
	}
	facts, object := csrFacts(f, edgePool+"\nmode: Audit"), testcsr.Serving("n1").Object()
	f.Fuzz(func(t *testing.T, der []byte) {
		object.Spec.Request = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})
		if decision := csr.Judge(csr.NewRequest(object), facts); decision.Findings.Refused() != (decision.Verdict == csr.CSRRefuse) {
			t.Errorf("%s with %s", decision.Verdict, decision.Findings)
		}
	})
}
