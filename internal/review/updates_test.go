package review

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Each object would be refused or patched if it were new, and the Reviewer has no facts to read.
func TestAnUpdateThatNoRuleIsAboutIsNotJudged(t *testing.T) {
	const approved, denied = `{"conditions": [{"type": "Approved", "status": "True"}]}`, `{"conditions": [{"type": "Denied", "status": "True"}]}`
	const request = `{"signerName": "example.com/a", "issuerRef": {"name": "a"}, "request": "AAAA"}`
	reviewer := &Reviewer{SignerNames: []string{"example.com/a", "issuers.cert-manager.io/*"}}
	for _, test := range []struct {
		kind                            schema.GroupKind
		spec, oldStatus, status, reason string
	}{
		{PodKind, `{"containers": [{"name": "app"}]}`, "{}", "{}", "Unchanged"},
		{ownKind("TrustBundle"), `{"sources": [{"inline": "no certificate"}]}`, "{}", "{}", "Unchanged"},
		{ownKind("CSRPolicy"), `{"signerName": "no name"}`, "{}", "{}", "Unchanged"},
		{SignerKind, `{"signerName": "no name"}`, "{}", "{}", "Unchanged"},
		{CSRKind, request, "{}", denied, "Unchanged"},
		{CSRKind, request, approved, approved, "Unchanged"},
		{CertificateRequestKind, request, "{}", denied, "Unchanged"},
		{CertificateRequestKind, request, approved, approved, "Unchanged"},
	} {
		verdict, err := reviewer.Review(t.Context(), Request{
			Kind:   test.kind,
			Old:    []byte(`{"spec": ` + test.spec + `, "status": ` + test.oldStatus + `}`),
			Object: []byte(`{"metadata": {"labels": {"new": "label"}}, "spec": ` + test.spec + `, "status": ` + test.status + `}`),
		})
		if err != nil || verdict.Reason != test.reason || verdict.Findings != nil || verdict.Patch != nil {
			t.Errorf("%s with the status %s: got %+v and %v, want only %s", test.kind, test.status, verdict, err, test.reason)
		}
	}
}
