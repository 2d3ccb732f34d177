package csr_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/policy/csr"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const anyPool = "signerName: kubernetes.io/kubelet-serving\n"

// withNode adds a node that is younger than those that the facts have.
func withNode(facts csr.Facts, name string, labels map[string]string, addresses ...string) csr.Facts {
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels, CreationTimestamp: metav1.Unix(2000, 0)}}
	for _, address := range addresses {
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Address: address})
	}
	facts.Nodes = facts.Nodes.With(node)
	return facts
}

func TestANodeMayHaveAReservedAddressOnlyIfAPolicyListsItInFull(t *testing.T) {
	for _, address := range []string{
		"localhost", "LocalHost.", "localhost.localdomain", "ip6-loopback", "app.localhost", "127.0.0.1", "127.8.0.1", "::1", "::ffff:127.0.0.1", "0.0.0.0",
		"metrics-server.kube-system.svc", "web.shop.svc.cluster.local", "db-0.db.shop.svc.corp.example",
	} {
		field := "dnsNames"
		if net.ParseIP(address) != nil {
			field = "ipRanges"
		}
		for want, policies := range map[string][][]string{
			"Refuse ReservedAddress": {nil, {anyPool}, {anyPool, anyPool}},
			"Pass":                   {{fmt.Sprintf("%sallow: {%s: [%q]}", anyPool, field, address)}, {anyPool, fmt.Sprintf("%sallow: {sharedAddresses: [%q]}", anyPool, address)}},
		} {
			for _, texts := range policies {
				runCSRCases(t, withNode(csrFacts(t, texts...), "new", nil, address), csrCase{fmt.Sprint(address, texts), testcsr.Serving("new", address), want})
			}
		}
	}
	for pattern, want := range map[string]string{"$(NODE).fra.svc.example.com": "Pass", "*.fra.svc.example.com": "Pass", "*.*.svc.example.com": "Refuse ReservedAddress"} {
		const host = "new.fra.svc.example.com"
		runCSRCases(t, withNode(csrFacts(t, fmt.Sprintf("%sallow: {dnsNames: [%q]}", anyPool, pattern)), "new", nil, host), csrCase{pattern, testcsr.Serving("new", host), want})
	}
	wide := anyPool + "allow: {dnsNames: ['*', '*.*.svc', '*.svc.example.com'], ipRanges: [0.0.0.0/0]}"
	runCSRCases(t, withNode(csrFacts(t, wide), "new", nil, "localhost", "127.0.0.1", "a.b.svc", "localhost-7", "new.svc.example.com"), []csrCase{
		{"a pattern is not enough", testcsr.Serving("new", "localhost", "a.b.svc"), "Refuse ReservedAddress"},
		{"nor is a subnet", testcsr.Serving("new", "127.0.0.1"), "Refuse ReservedAddress"},
		{"names that only look so", testcsr.Serving("new", "localhost-7", "new.svc.example.com"), "Pass"},
	}...)
}

func TestAControlPlaneNodeHasTheBetterClaim(t *testing.T) {
	for _, label := range []string{"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"} {
		role := map[string]string{label: ""}
		facts := withNode(csrFacts(t), "cp", role, "10.5.0.1")
		runCSRCases(t, facts, csrCase{"though it is younger", testcsr.Serving("cp", "10.5.0.1"), "Pass"})
		worker := csr.Judge(csr.NewRequest(testcsr.Serving("edge", "10.5.0.1").Object()), facts)
		if got := worker.Findings.String(); !strings.Contains(got, `control-plane node "cp"`) || !slices.Equal(worker.Nodes, []string{"edge", "cp"}) {
			t.Errorf("the older worker got %q, resting on %q", got, worker.Nodes)
		}
		runCSRCases(t, withNode(facts, "cp2", role, "10.5.0.1"), csrCase{"between two, age decides", testcsr.Serving("cp2", "10.5.0.1"), "Refuse AddressHeld"})
	}
}

func TestSharedAddresses(t *testing.T) {
	const shares = "allow: {sharedAddresses: [10.0.0.1, N1.example.com., 10.96.0.1, 10.9.9.9], ipRanges: [10.0.0.9]}"
	nat := testcsr.Serving("liar", "10.0.0.9", "10.0.0.1", "n1.example.com")
	if got := csr.Judge(csr.NewRequest(nat.Object()), csrFacts(t)).Findings.String(); !strings.Contains(got, "allow.sharedAddresses") {
		t.Errorf("the refusal names no way out: %s", got)
	}
	runCSRCases(t, csrFacts(t, anyPool+shares), []csrCase{
		{"listed, and outside ipRanges", nat, "Pass"},
		{"not the node's own", testcsr.Serving("liar", "10.9.9.9"), "Refuse ForeignAddress"},
		{"the API server's", testcsr.Serving("liar", "10.96.0.1"), "Refuse APIServerAddress"},
	}...)
	runCSRCases(t, csrFacts(t, edgePool+"\n"+shares, anyPool), csrCase{"listed for another pool", nat, "Refuse NameNotAllowed AddressHeld"})
	runCSRCases(t, csrFacts(t, anyPool+shares+"\nmode: Audit"), csrCase{"listed in audit mode", nat, "Refuse NameNotAllowed AddressHeld AuditPass"})
}

func TestPatternsForOneNodeOrAccount(t *testing.T) {
	runCSRCases(t, withNode(csrFacts(t, anyPool+"allow: {dnsNames: [$(NODE).example.com]}"), "n2", nil, "n2.example.com", "n3.example.com"), []csrCase{
		{"its own name", testcsr.Serving("n2", "N2.example.com"), "Pass"},
		{"that of a node yet to join", testcsr.Serving("n2", "n3.example.com"), "Refuse NameNotAllowed"},
	}...)
	own := strings.Replace(shopPolicy, "*.$(NAMESPACE).svc", "$(SERVICEACCOUNT).$(NAMESPACE).svc", 1)
	runCSRCases(t, csrFacts(t, own), []csrCase{
		{"its own name", testcsr.Workload(shopSigner, "shop", "default.shop.svc"), "Pass"},
		{"a neighbour's", testcsr.Workload(shopSigner, "shop", "web.shop.svc"), "Refuse NameNotAllowed"},
		{"a person", testcsr.Workload(shopSigner, "shop", "alice.shop.svc").By("alice"), "Refuse NameNotAllowed"},
	}...)
}

func TestAPolicyThatLeavesNodesOutIsWarnedOf(t *testing.T) {
	const noPool = anyPool + "nodeSelector: {matchLabels: {pool: none}}\n"
	for _, c := range []struct{ written, other, want string }{
		{anyPool, shopPolicy, ""},
		{edgePool, anyPool, ""},
		{edgePool, anyPool + "mode: Audit", "requests of fresh, liar, n1, twin1 to kubernetes.io/kubelet-serving will be refused"},
		{noPool, shopPolicy, "selects none of the existing nodes, and requests of edge"},
		{anyPool + "requesters: {users: [alice]}", shopPolicy, "selects none of the existing nodes, and"},
		{noPool, anyPool, "selects none of the existing nodes;"},
		{noPool + "mode: Audit", shopPolicy, "selects none of the existing nodes;"},
	} {
		// The stored version of the policy selects every node, and must not count.
		facts := csrFacts(t, anyPool, c.other)
		written := v1alpha1.CSRPolicy{ObjectMeta: metav1.ObjectMeta{Name: "p0"}, Spec: csrPolicySpec(t, c.written)}
		got := csr.CheckPolicyNodes(written, facts.Policies, facts.Nodes.Without("cloud").Without("twin2"))
		if got.Refused() || (c.want == "") != (policytest.Reasons(got) != "NodesLeftOut") || !strings.Contains(got.String(), c.want) {
			t.Errorf("%s\ngot %q, want %q", c.written, got, c.want)
		}
	}
}
