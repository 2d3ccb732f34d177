package nodes

import (
	"net"
	"net/netip"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// CheckBundle judges a TrustBundle's spec.nodes, which may be nil.
func CheckBundle(nodes *v1alpha1.BundleNodes) policy.Findings {
	if nodes == nil {
		return nil
	}
	findings := policy.CheckSelector("nodes.selector", nodes.Selector, "correct it, or use {} for all nodes")
	if nodes.Selector == nil {
		findings = append(findings, policy.Refusef(reason.InvalidSpec, "nodes.selector is missing").WithHint("use {} for all nodes"))
	}
	for _, registry := range nodes.Registries {
		if registry != v1alpha1.AllRegistries && !isRegistry(registry) {
			findings = append(findings, policy.Refusef(reason.InvalidSpec, "%q is not a registry's name", registry).WithHint("%s", registryHint(registry)))
		}
	}
	if len(nodes.Registries) == 0 && !nodes.SystemStore {
		findings = append(findings, policy.Warnf(reason.InvalidSpec, "nodes has neither registries nor systemStore, so nodes get no CA from this bundle").
			WithHint(`set registries: ["*"] for image pulls, and systemStore: true for the node's other programs`))
	}
	return findings
}

// isRegistry reports whether name is a valid registry. The name becomes a folder, so this also prevents path traversal.
func isRegistry(name string) bool {
	host := name
	if before, port, err := net.SplitHostPort(name); err == nil {
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return false
		}
		host = before
	}
	if strings.HasPrefix(name, "[") {
		address, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(host, "["), "]"))
		return err == nil && address.Is6() && address.Zone() == "" && strings.Contains(name, "]")
	}
	return len(validation.IsDNS1123Subdomain(strings.ToLower(host))) == 0
}

func registryHint(name string) string {
	if _, rest, found := strings.Cut(name, "://"); found {
		name = rest
	}
	name, _, _ = strings.Cut(strings.TrimSpace(name), "/")
	switch {
	case isRegistry(name):
		return "write " + strconv.Quote(name)
	case strings.Contains(name, "*"):
		return `container runtimes match no patterns: name each registry, or use "*" for all`
	}
	return `write HOST or HOST:PORT as it is in an image's name, or "*" for all`
}

// SelectsNode reports whether a bundle's spec.nodes selects a node with these labels.
// A selector that CheckBundle refuses selects no node.
func SelectsNode(nodes *v1alpha1.BundleNodes, nodeLabels map[string]string) bool {
	return nodes != nil && policy.Selector(nodes.Selector).Matches(labels.Set(nodeLabels))
}

// CountNodes says how far a bundle has reached the nodes that it selects, or nil if it is not for
// nodes. A node with no report, or with one about an older revision or spec, is pending.
// Virtual nodes run no agent, and do not count.
func CountNodes(bundle *v1alpha1.TrustBundle, nodes []metav1.PartialObjectMetadata, reports []v1alpha1.NodeTrust) *v1alpha1.Progress {
	if bundle.Spec.Nodes == nil {
		return nil
	}
	states := map[string]v1alpha1.NodeBundleState{}
	for _, report := range reports {
		for _, held := range report.Status.Bundles {
			if held.Name == bundle.Name && held.Revision == bundle.Status.Revision && held.Generation == bundle.Generation {
				states[report.Name] = held.State
			}
		}
	}
	var progress v1alpha1.Progress
	selector := policy.Selector(bundle.Spec.Nodes.Selector)
	for _, node := range nodes {
		switch {
		case !selector.Matches(labels.Set(node.Labels)), IsVirtual(labels.Set(node.Labels)):
		case states[node.Name] == v1alpha1.NodeBundleCurrent:
			progress.Current++
		case states[node.Name] == v1alpha1.NodeBundleFailed:
			progress.Failed++
		default:
			progress.Pending++
		}
	}
	return &progress
}
