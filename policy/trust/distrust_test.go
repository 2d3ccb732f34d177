package trust_test

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestAStrangersCopyOfAKeyTakesNoBundledCAWithIt(t *testing.T) {
	corp := testca.New("corp")
	junk, renewed := testca.New("junk", testca.WithKey(corp.Key)), testca.New("corp", testca.WithKey(corp.Key))
	read, err := certs.Read("test", slices.Concat(corp.CertPEM, junk.CertPEM, renewed.CertPEM))
	if err != nil {
		t.Fatal(err)
	}
	bundled := read[:1]
	list, warnings := trust.LearnFromStrangers(certs.Distrust{{SHA256: read[1].SHA256()}}, certs.DistrustOf(read[1]), bundled)
	policytest.WantFindings(t, warnings, `warning DistrustUnmatched: has the key of "CN=corp"`)
	if list.Covers(read[0].Identity()) || !list.Covers(read[1].Identity()) {
		t.Errorf("the list is %+v", list)
	}
	if list, _ = trust.LearnFromStrangers(certs.Distrust{{SHA256: read[2].SHA256()}}, certs.DistrustOf(read[2]), bundled); !list.Covers(read[0].Identity()) {
		t.Error("a renewal with the same subject does not take its twin along")
	}
}

func TestOnlyADistrustMayLeaveABundleEmpty(t *testing.T) {
	ca := string(testca.New("corp").CertPEM)
	own, listed := []v1alpha1.Source{{Inline: ca}}, []v1alpha1.DistrustEntry{{Inline: ca}}
	for name, test := range map[string]struct {
		spec    v1alpha1.TrustBundleSpec
		had     int32
		refused bool
	}{
		"it only distrusts":            {v1alpha1.TrustBundleSpec{Distrust: listed}, 0, false},
		"it distrusts its one CA":      {v1alpha1.TrustBundleSpec{Distrust: listed, Sources: own, PublicRoots: new(false)}, 1, false},
		"its sources go beside a list": {v1alpha1.TrustBundleSpec{Distrust: listed, PublicRoots: new(false)}, 1, true},
	} {
		bundle := &v1alpha1.TrustBundle{ObjectMeta: metav1.ObjectMeta{Name: "other"}, Spec: test.spec}
		bundle.Status.Certificates, bundle.Status.OwnCertificates = test.had, test.had
		content, findings := trust.Resolve(test.spec, trust.ChoosePublicRoots(bundle, policy.Settings{}), trust.SourceObjects{}, time.Now())
		if held := len(content.All().Certificates()); findings.Refused() != test.refused || held > 0 {
			t.Errorf("%s: it holds %d CAs, with the findings %q", name, held, findings)
		}
	}
}
