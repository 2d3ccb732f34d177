package signing

import (
	"crypto/sha256"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func overrideFor(ca *testca.CA, format string) map[string]string {
	return map[string]string{v1alpha1.AnnotationOverrideGuard: fmt.Sprintf(format, sha256.Sum256(ca.DER))}
}

func TestCheckChainSwitch(t *testing.T) {
	root := testca.New("root")
	middle := testca.New("middle", testca.IssuedBy(root))
	type status = v1alpha1.TrustBundleStatus
	for name, c := range map[string]struct {
		ca       *testca.CA
		edit     func(*status)
		override map[string]string
		want     []string
	}{
		"delivered":               {ca: root},
		"issued by a held root":   {ca: middle},
		"renewed with its key":    {ca: testca.New("root", testca.WithKey(root.Key))},
		"same name, another key":  {ca: testca.New("root"), want: []string{"error CANotInBundle: holds neither"}},
		"same key, another name":  {ca: testca.New("other", testca.WithKey(root.Key)), want: []string{"error CANotInBundle: holds neither"}},
		"a gap in the chain":      {ca: testca.New("low", testca.IssuedBy(middle)), want: []string{"error CANotInBundle: holds neither"}},
		"spec not read":           {ca: root, edit: func(s *status) { s.ObservedGeneration = 1 }, want: []string{"error CANotDelivered: has not reported"}},
		"status of older content": {ca: root, edit: func(s *status) { s.Revision = "old" }, want: []string{"error CANotDelivered: has not reported"}},
		"namespaces":              {ca: root, edit: func(s *status) { s.Namespaces = &v1alpha1.Progress{Pending: 2, Failed: 1} }, want: []string{"error CANotDelivered: namespaces behind: 3"}},
		"pods":                    {ca: root, edit: func(s *status) { s.PendingPods = 4 }, want: []string{"error CANotDelivered: pods behind: 4"}},
		"nodes":                   {ca: root, edit: func(s *status) { s.Nodes = &v1alpha1.Progress{Failed: 1} }, want: []string{"error CANotDelivered: nodes behind: 1"}},
		"overridden":              {ca: root, edit: func(s *status) { s.PendingPods = 4 }, override: overrideFor(root, "%.4X"), want: []string{"warning CANotDelivered: allowed by"}},
		"override too short":      {ca: root, edit: func(s *status) { s.PendingPods = 4 }, override: overrideFor(root, "%.3x"), want: []string{"error CANotDelivered: all the same"}},
		"override for another CA": {ca: testca.New("next"), override: overrideFor(root, "%x"), want: []string{"error CANotInBundle: all the same"}},
	} {
		t.Run(name, func(t *testing.T) {
			bundle := &v1alpha1.TrustBundle{
				ObjectMeta: metav1.ObjectMeta{Generation: 2},
				Status:     status{ObservedGeneration: 2, Revision: "now", Namespaces: &v1alpha1.Progress{Current: 1}},
			}
			if c.edit != nil {
				c.edit(&bundle.Status)
			}
			deliveries := []Delivery{{Name: "default", Bundle: bundle, Trust: injecttest.TrustIn(t, root), Revision: "now"}}
			policytest.WantFindings(t, CheckChainSwitch(nil, injecttest.TrustIn(t, c.ca).Own, deliveries, c.override), c.want...)
		})
	}
	policytest.WantFindings(t, CheckChainSwitch(nil, injecttest.TrustIn(t, root).Own, []Delivery{{Name: "gone", Trust: injecttest.TrustIn(t, root)}}), "error CANotInBundle: no TrustBundle gone")
}

func TestASwitchWaitsForPodsUnlessTheyTrustBothCAsAlike(t *testing.T) {
	root, middle, issuing := tiers()
	newRoot, sibling := testca.New("new root"), testca.New("sibling", testca.IssuedBy(root))
	stale := []metav1.Condition{{Type: ConditionPodsCurrent, Status: metav1.ConditionUnknown, Message: "pod shop/web is stale"}}
	replaced := metav1.Condition{Type: ConditionAnchorReplaced, Status: metav1.ConditionTrue}
	for name, c := range map[string]struct {
		next       *testca.CA
		held       []*testca.CA
		conditions []metav1.Condition
		want       []string
	}{
		"pods are current":    {newRoot, []*testca.CA{root, newRoot}, []metav1.Condition{{Type: ConditionPodsCurrent, Status: metav1.ConditionTrue}}, nil},
		"not yet looked at":   {newRoot, []*testca.CA{root, newRoot}, nil, []string{"error CANotDelivered: has not looked at them"}},
		"a pod is stale":      {newRoot, []*testca.CA{root, newRoot}, stale, []string{"error CANotDelivered: pod shop/web is stale"}},
		"the same root":       {sibling, []*testca.CA{root}, stale, nil},
		"the root may be new": {sibling, []*testca.CA{middle, root}, stale, []string{"error CANotDelivered: pod shop/web is stale"}},
		"the root is new":     {sibling, []*testca.CA{root}, append(stale, replaced), []string{"error CANotDelivered: pod shop/web is stale"}},
		"the old CA is gone":  {newRoot, []*testca.CA{newRoot}, stale, []string{"error CANotDelivered: pod shop/web is stale"}},
	} {
		t.Run(name, func(t *testing.T) {
			bundle := &v1alpha1.TrustBundle{Status: v1alpha1.TrustBundleStatus{Namespaces: &v1alpha1.Progress{}, Conditions: c.conditions}}
			deliveries := []Delivery{{Name: "default", Bundle: bundle, Trust: injecttest.TrustIn(t, c.held...)}}
			policytest.WantFindings(t, CheckChainSwitch(chainOf(t, issuing, middle, root), chainOf(t, c.next), deliveries), c.want...)
		})
	}
}

func TestASignerIsPointedOnlyAtASecretWithAKnownCA(t *testing.T) {
	next := testca.New("next")
	for name, c := range map[string]struct {
		secretName string
		override   map[string]string
		want       []string
	}{
		"listed":     {"next", nil, nil},
		"not listed": {"other", nil, []string{"error CAUnknown: no signing CA in Secret other"}},
		"overridden": {"other", overrideFor(next, "%x"), []string{"warning CAUnknown: becomes Ready"}},
	} {
		t.Run(name, func(t *testing.T) {
			old := &v1alpha1.Signer{
				Status: v1alpha1.SignerStatus{Candidates: []v1alpha1.CandidateCA{{SecretName: "next", CertificatePEM: string(next.CertPEM)}}},
			}
			signer := &v1alpha1.Signer{
				ObjectMeta: metav1.ObjectMeta{Annotations: c.override},
				Spec:       v1alpha1.SignerSpec{SecretName: c.secretName},
			}
			chain, findings := CandidateChain(signer, old, policy.DefaultSettings())
			policytest.WantFindings(t, findings, c.want...)
			policytest.ExpectSame(t, "the CA is found", len(chain) == 1 && chain[0].Subject == "CN=next", c.want == nil)
		})
	}
}

func TestCheckCARemoval(t *testing.T) {
	root, other := testca.New("root"), testca.New("other")
	middle := testca.New("middle", testca.IssuedBy(root))
	signers := []v1alpha1.Signer{
		{Status: v1alpha1.SignerStatus{CertificatePEM: string(middle.CertPEM)}},
		{},
	}
	for name, c := range map[string]struct {
		bundle        metav1.ObjectMeta
		before, after *testca.CA
		want          []string
	}{
		"its issuer goes":     {metav1.ObjectMeta{Name: "default"}, root, other, []string{`error SigningCARemoved: signs with "CN=middle"`}},
		"it takes that place": {metav1.ObjectMeta{Name: "default"}, root, middle, []string{"error SigningCARemoved: through a root"}},
		"it was never there":  {metav1.ObjectMeta{Name: "default"}, other, testca.New("third"), nil},
		"any other bundle":    {metav1.ObjectMeta{Name: "partners"}, root, other, []string{"error SigningCARemoved: TrustBundle partners"}},
		"overridden":          {metav1.ObjectMeta{Name: "default", Annotations: overrideFor(middle, "%x")}, root, other, []string{"warning SigningCARemoved: allowed by"}},
	} {
		t.Run(name, func(t *testing.T) {
			findings := CheckCARemoval(&v1alpha1.TrustBundle{ObjectMeta: c.bundle}, injecttest.TrustIn(t, c.before), injecttest.TrustIn(t, c.after), signers)
			policytest.WantFindings(t, findings, c.want...)
		})
	}
}
