package csr_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/policy/csr"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestAStarMatchesNoSyntaxOfADistinguishedName(t *testing.T) {
	web, facts := testcsr.Workload(shopSigner, "shop", "web.shop.svc"), csrFacts(t, strings.Replace(shopPolicy, `"system:monitoring"`, `"*, Inc."`, 1))
	for _, name := range []string{"admin,O=admins,CN=x", "a/b", "a=b", "a+b", "a;b", "<a>", `"a"`, `a\2Cb`, "#0c0161"} {
		runCSRCases(t, facts, csrCase{name, web.Named(name + ".shop.svc"), "Refuse NameNotAllowed"}, csrCase{name, web.Named("web", name), "Refuse BadSubject"})
	}
	runCSRCases(t, facts, csrCase{"plain words, and a comma that the policy spells out", web.Named("Zoë O'Neil", "Team #1", "R&D (Berlin)", "Acme, Inc."), "Pass"})
}

func TestACorporateSubject(t *testing.T) {
	const lists = "allow:\n  countries: [DE]\n  provinces: [Bavaria]\n  localities: ['M*']\n  organizationalUnits: [IT, $(NAMESPACE)]"
	web, facts := testcsr.Workload(shopSigner, "shop", "web.shop.svc"), csrFacts(t, strings.Replace(shopPolicy, "allow:", lists, 1))
	corporate := web.WithAttribute(6, "DE").WithAttribute(8, "Bavaria").WithAttribute(7, "Munich").
		WithAttribute(10, "Example").WithAttribute(11, "shop", "IT").WithAttribute(3, "web.shop.svc")
	runCSRCases(t, csrFacts(t, shopPolicy), csrCase{"not listed", corporate, "Refuse BadSubject BadSubject BadSubject BadSubject"})
	runCSRCases(t, facts, []csrCase{
		{"another country", web.WithAttribute(6, "FR"), "Refuse BadSubject"},
		{"a second unit", corporate.WithAttribute(11, "bank"), "Refuse BadSubject"},
		{"padded", web.WithAttribute(7, "Munich "), "Refuse BadSubject"},
		{"a street", corporate.WithAttribute(9, "Main Street"), "Refuse BadSubject"},
	}...)

	template, _, err := csr.Judge(csr.NewRequest(corporate.Object()), facts).Template(testca.New("ca").Certificate, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	if got := template.Subject.ToRDNSequence().String(); got != "CN=web.shop.svc,OU=IT,OU=shop,O=Example,L=Munich,ST=Bavaria,C=DE" {
		t.Errorf("the certificate's subject is %s", got)
	}
}

func withSigners(facts csr.Facts, signerNames ...string) csr.Facts {
	facts.Signers = &v1alpha1.SignerList{}
	for _, name := range signerNames {
		facts.Signers.Items = append(facts.Signers.Items, v1alpha1.Signer{Spec: v1alpha1.SignerSpec{SignerName: name}})
	}
	return facts
}

func TestWhatARequestLeavesToItsSigner(t *testing.T) {
	const clientSigner = "kubernetes.io/kube-apiserver-client"
	const people = "signerName: " + clientSigner + "\nrequesters: {users: [alice]}\nallow: {commonNames: [alice], usages: [signing, client auth]}\nmaxDuration: "
	alice := testcsr.Request{Signer: clientSigner, User: "alice", CommonName: "alice"}.Using("client auth")
	web := testcsr.Workload(shopSigner, "shop", "web.shop.svc")

	facts := csrFacts(t, people+"1h", shopPolicy, anyPool+"maxDuration: 1h", protectReady+"\nmaxDuration: 1h")
	runCSRCases(t, facts, csrCase{"the Signers are not known", alice, "Refuse DurationTooLong"})
	runCSRCases(t, withSigners(facts), []csrCase{
		{"no expirationSeconds", alice, "Refuse DurationTooLong"},
		{"only cert-manager's annotation", alice.Annotated("experimental.cert-manager.io/request-duration", "1h"), "Refuse DurationTooLong"},
		{"within the limit", alice.Lasting(3600), "Pass"},
		{"no extended usage", alice.Lasting(3600).Using("digital signature"), "Refuse AnyPurpose"},
		{"a signer of unknown habits", web, "Refuse DurationTooLong"},
		{"a kubelet's serving request", testcsr.Serving("n1", "n1"), "Pass DurationNotLimited"},
		{"a kubelet's renewal", testcsr.Renewal("n1"), "Pass DurationNotLimited"},
	}...)
	runCSRCases(t, withSigners(facts, clientSigner, shopSigner), []csrCase{
		{"a Signer gives the policy's usages", alice.Lasting(3600).Using("digital signature"), "Pass"},
		{"and the policy's life", web, "Pass"},
		{"but kube-controller-manager may sign first", alice, "Refuse DurationTooLong"},
	}...)
	anyUsage := strings.Replace(shopPolicy, ", server auth", ", server auth, any", 1)
	runCSRCases(t, withSigners(csrFacts(t, anyUsage), shopSigner), []csrCase{
		{"it asks for any", web.Using("any"), "Refuse AnyPurpose"},
		{"it is given any", web.Using("digital signature"), "Refuse AnyPurpose"},
		{"it leaves any out", web, "Pass"},
	}...)
	if got := policytest.Reasons(csr.CheckPolicy(csrPolicySpec(t, anyUsage))); !strings.Contains(got, "AnyPurpose") {
		t.Errorf("a policy that allows any gets %q", got)
	}
	runCSRCases(t, withSigners(csrFacts(t, people+"8760h")), csrCase{"a year is allowed", alice, "Pass"})
	runCSRCases(t, withSigners(csrFacts(t, strings.Replace(shopPolicy, ", server auth", "", 1)), shopSigner),
		csrCase{"the policy has no extended usage to give", web.Using("digital signature"), "Refuse AnyPurpose"})
}

func TestARequestIsBoundedBeforeItIsParsedOrPrinted(t *testing.T) {
	names := make([]string, 3000)
	for i := range names {
		names[i] = fmt.Sprintf("service-of-the-shop-%d.shop.svc", i)
	}
	runCSRCases(t, csrFacts(t, shopPolicy), []csrCase{
		{"a thousand names", testcsr.Workload(shopSigner, "shop", names[:1000]...), "Pass"},
		{"three thousand", testcsr.Workload(shopSigner, "shop", names...), "Refuse TooLarge"},
	}...)

	object := fmt.Sprintf(`{"spec": {"request": %q, "issuerRef": {"name": "a\n%s"}}}`,
		base64.StdEncoding.EncodeToString(testcsr.Request{SANs: names[:1]}.PEM()), strings.Repeat("a", 1<<20))
	said := csr.Judge(certManagerRequest(t, object), csr.Facts{}).Findings.String()
	if len(said) > 1000 || strings.Contains(said, "\n") {
		t.Errorf("got a message of %d bytes: %.100q", len(said), said)
	}
}
