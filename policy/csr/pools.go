package csr

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// CheckPolicyNodes warns if a policy for a kubelet signer selects no node, or leaves some nodes with no policy.
// existing may include the stored version of the same policy, and the policies of other signers.
func CheckPolicyNodes(written v1alpha1.CSRPolicy, existing []v1alpha1.CSRPolicy, nodes *nodes.Snapshot) policy.Findings {
	spec := written.Spec
	if !IsKubeletSigner(spec.SignerName) || len(nodes.All()) == 0 {
		return nil
	}
	unselected := nodesOutside(spec, nodes.All())
	selectsNone := len(unselected) == len(nodes.All())
	for _, other := range existing {
		if other.Name != written.Name && other.Spec.Mode != v1alpha1.CSRPolicyAudit && CoversSigner([]string{other.Spec.SignerName}, spec.SignerName) {
			unselected = nodesOutside(other.Spec, unselected)
		}
	}

	var causes []string
	if selectsNone {
		causes = append(causes, "the policy selects none of the existing nodes")
	}
	if len(unselected) > 0 && spec.Mode != v1alpha1.CSRPolicyAudit {
		var names []string
		for _, n := range unselected {
			names = append(names, n.Name)
		}
		causes = append(causes, fmt.Sprintf("requests of %s to %s will be refused, since no policy selects them", policy.ListSome(names), spec.SignerName))
	}
	if len(causes) == 0 {
		return nil
	}
	return policy.Findings{policy.Warnf(reason.NodesLeftOut, "%s", strings.Join(causes, ", and ")).
		WithHint("check nodeSelector and requesters, or add a policy for the other nodes")}
}

// nodesOutside returns the nodes whose requests a policy does not select.
func nodesOutside(spec v1alpha1.CSRPolicySpec, snapshot []*nodes.Node) []*nodes.Node {
	return slices.DeleteFunc(slices.Clone(snapshot), func(n *nodes.Node) bool {
		e := evaluation{node: n}
		e.request = Request{signerName: spec.SignerName, username: nodeUserPrefix + n.Name, groups: []string{nodesGroup, "system:authenticated"}}
		selected, notLabelledYet := e.selectedBy(spec)
		return selected || len(notLabelledYet) > 0
	})
}

// labelsNodesCanSet returns the labels in a kubelet policy's nodeSelector that a node can put on itself, or take off.
func labelsNodesCanSet(spec v1alpha1.CSRPolicySpec) []string {
	pool := spec.NodeSelector
	if pool == nil || !IsKubeletSigner(spec.SignerName) {
		return nil
	}
	keys := slices.Collect(maps.Keys(pool.MatchLabels))
	for _, requirement := range pool.MatchExpressions {
		keys = append(keys, requirement.Key)
	}
	// NodeRestriction keeps a node from setting labels under these two.
	return without(keys, func(key string) bool {
		domain, _, _ := strings.Cut(key, "/")
		return strings.HasSuffix("."+domain, ".node-restriction.kubernetes.io") || domain == "node-role.kubernetes.io"
	})
}

// withoutChosenPools leaves out the policies whose pool a node can join by itself, if another policy is for this node.
// The node could otherwise escape that one. CheckPolicy refuses such pools, but earlier releases stored them.
func (e *evaluation) withoutChosenPools(policies []v1alpha1.CSRPolicy) []v1alpha1.CSRPolicy {
	fixed := slices.DeleteFunc(slices.Clone(policies), func(p v1alpha1.CSRPolicy) bool { return len(labelsNodesCanSet(p.Spec)) > 0 })
	for _, p := range fixed {
		if selected, _ := e.selectedBy(p.Spec); selected {
			return fixed
		}
	}
	return policies
}
