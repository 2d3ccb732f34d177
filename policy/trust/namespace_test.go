package trust_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"testing"

	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/trust"
)

func TestNamespaceNeeds(t *testing.T) {
	needs := func(facts inject.Facts, podTargets ...string) trust.Needs {
		return trust.NamespaceNeeds(facts.Namespace, podTargets, facts.Settings)
	}
	standard := []string{"default"}
	policytest.ExpectSame(t, "plain", needs(injecttest.InNamespace()), trust.Needs{Wanted: true, Bundles: standard})
	policytest.ExpectSame(t, "system", needs(injecttest.InNamespace("targets=system", "bundles=b,a,b")), trust.Needs{Wanted: true, JavaStore: true, HashedNames: true, Bundles: []string{"a", "b"}})
	policytest.ExpectSame(t, "opted out", needs(injecttest.InNamespace("inject=false")), trust.Needs{Bundles: standard})
	policytest.ExpectSame(t, "opted out, with a pod", needs(injecttest.InNamespace("inject=false"), "env,java"), trust.Needs{Wanted: true, JavaStore: true, Bundles: standard})
	audit := injecttest.InNamespace()
	audit.Settings.Audit = true
	policytest.ExpectSame(t, "audit", needs(audit), trust.Needs{Bundles: standard})
}

func TestHashedNamesAreLeftOutWhereTheyDoNotFit(t *testing.T) {
	filler := testca.Edit(func(c *x509.Certificate) {
		c.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{1, 2, 3}, Value: make([]byte, 150_000)}}
	})
	for ca, fits := range map[*testca.CA]bool{testca.New("small"): true, testca.New("large", filler): false} {
		cas := injecttest.TrustIn(t, ca)
		cas.PublicRoots = true
		files, findings, err := cas.Files("shop", trust.Needs{JavaStore: true, HashedNames: true})
		if err != nil {
			t.Fatal(err)
		}
		if fits {
			policytest.ExpectSame(t, "keys", len(files.Data), 2+len(cas.All().Certificates()))
		} else {
			policytest.ExpectSame(t, "keys", len(files.Data), 2)
			policytest.WantFindings(t, findings, "warning NoHashedNames: do not fit")
		}
	}
}
