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

func TestWhatANamespacesConfigMapMustHold(t *testing.T) {
	type content struct {
		Wanted, JavaStore, HashedNames bool
		Bundles                        []string
	}
	planned := func(facts inject.Facts, podTargets ...string) content {
		plan := trust.Catalog{Settings: facts.Settings}.Plan(trust.Namespace{Meta: facts.Namespace, PodTargets: podTargets})
		return content{plan.WantsConfigMap, plan.Files.JavaStore, plan.Files.HashedNames, plan.Bundles}
	}
	standard := []string{"default"}
	policytest.ExpectSame(t, "plain", planned(injecttest.InNamespace()), content{Wanted: true, Bundles: standard})
	policytest.ExpectSame(t, "system", planned(injecttest.InNamespace("targets=system", "bundles=b,a,b")), content{true, true, true, []string{"a", "b"}})
	policytest.ExpectSame(t, "opted out", planned(injecttest.InNamespace("inject=false")), content{Bundles: standard})
	policytest.ExpectSame(t, "opted out, with a pod", planned(injecttest.InNamespace("inject=false"), "env,java"), content{true, true, false, standard})
	audit := injecttest.InNamespace()
	audit.Settings.Audit = true
	policytest.ExpectSame(t, "audit", planned(audit), content{Bundles: standard})
}

func TestHashedNamesAreLeftOutWhereTheyDoNotFit(t *testing.T) {
	filler := testca.Edit(func(c *x509.Certificate) {
		c.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{1, 2, 3}, Value: make([]byte, 150_000)}}
	})
	for ca, fits := range map[*testca.CA]bool{testca.New("small"): true, testca.New("large", filler): false} {
		cas := injecttest.TrustIn(t, ca)
		cas.PublicRoots = true
		files, findings, err := cas.Files("shop", trust.OptionalFiles{JavaStore: true, HashedNames: true})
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
