package review

import (
	"fmt"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/csr"
)

func TestPaddingARequestDoesNotGetItPastAdmission(t *testing.T) {
	var labels strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&labels, `"l%d": "", `, i)
	}
	padded := func(spec string) []byte {
		return fmt.Appendf(nil, `{"metadata": {"labels": {%s "last": ""}}, "spec": %s}`, labels.String(), spec)
	}
	r := &Reviewer{SignerNames: []string{"example.com/a", "clusterissuers.cert-manager.io/corp"}, Settings: policy.Settings{ReleaseNamespace: "trustloom"}}
	for _, c := range []struct {
		kind       schema.GroupKind
		spec, user string
		refused    bool
	}{
		{CSRKind, `{"signerName": "example.com/a"}`, "anyone", true},
		{CSRKind, `{"signerName": "example.com/b"}`, "anyone", false},
		{CertificateRequestKind, `{"issuerRef": {"kind": "ClusterIssuer", "name": "corp"}}`, "cert-manager", true},
		{CertificateRequestKind, `{"issuerRef": {"kind": "ClusterIssuer", "name": "other"}}`, "cert-manager", false},
		{CertificateRequestKind, `{"issuerRef": {"kind": "ClusterIssuer", "name": "corp"}}`, "system:serviceaccount:trustloom:trustloom-approver", false},
	} {
		verdict, err := r.Review(t.Context(), Request{Kind: c.kind, Object: padded(c.spec), User: authenticationv1.UserInfo{Username: c.user}})
		if err != nil || verdict.Findings.Refused() != c.refused {
			t.Errorf("%s by %s: got %q, %v", c.spec, c.user, verdict.Findings, err)
		}
	}

	offline, err := ForFiles(t.Context(), NewSnapshot(), policy.Settings{}, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	verdict, err := offline.Review(t.Context(), Request{Kind: CertificateRequestKind, Object: padded("{}")})
	if err != nil || !verdict.Findings.Refused() || verdict.Findings[0].Reason != reason.TooLarge {
		t.Errorf("check would get %q, %v", verdict.Findings, err)
	}
}

func TestOnlyNodesAndJoiningMachinesCauseEventsOnANode(t *testing.T) {
	refused := csr.Decision{Verdict: csr.CSRRefuse, Nodes: []string{"n1"}}
	for _, c := range []struct {
		request testcsr.Request
		want    string
	}{
		{testcsr.Serving("n1"), "n1"},
		{testcsr.Bootstrap("n1"), "n1"},
		{testcsr.Serving("n1").By("system:node:liar", "system:nodes"), "liar"},
		{testcsr.Serving("n1").By("system:serviceaccount:shop:web"), ""},
	} {
		if got := ptr.Deref(RefusedNode(c.request.Object(), refused), corev1.ObjectReference{}).Name; got != c.want {
			t.Errorf("%s: got %q, want %q", c.request.User, got, c.want)
		}
	}
}
