package csr

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/namepattern"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// controlPlaneLabels can be trusted, since NodeRestriction keeps a node from giving itself either.
var controlPlaneLabels = []string{"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}

var (
	// loopbackName has the names that hosts files give to the loopback address.
	loopbackName = regexp.MustCompile(`^(.+\.)?localhost$|^localhost[46]?(\.localdomain[46]?)?$|^ip6-(localhost|loopback)$`)
	serviceName  = regexp.MustCompile(`\.svc(\.cluster\.local)?$`)
	// possibleServiceName has NAME.NAMESPACE.svc under any cluster domain, and so also a host such as n1.fra.svc.example.com.
	possibleServiceName = regexp.MustCompile(`\..+\.svc\.`)
)

// addressClaims are the addresses in a serving request that the node may have only if a policy lists them.
type addressClaims struct {
	// reserved are loopback addresses and the names of Services.
	reserved []string
	// holders has, for each address, the other nodes that have a better claim to it.
	holders map[string][]*nodes.Node
}

// checkAddresses applies the rules that no policy can lift, and notes the claims that one could allow.
func (t *csrTrial) checkAddresses() {
	taken := t.checkNotAPIServer()
	for _, address := range t.addresses() {
		if isReservedAddress(address) && !slices.Contains(taken, address) {
			t.claims.reserved = append(t.claims.reserved, address)
		}
	}
	if len(t.Nodes) > 0 {
		t.checkOwnAddresses()
	}
	if t.node != nil {
		t.findHolders()
	}
}

func isReservedAddress(address string) bool {
	if ip, err := netip.ParseAddr(address); err == nil {
		// A connection to 0.0.0.0 or :: goes to the local machine too.
		return ip.IsLoopback() || ip.IsUnspecified()
	}
	// A wildcard is refused whatever it names.
	return !strings.HasPrefix(address, "*") && (loopbackName.MatchString(address) || serviceName.MatchString(address) || possibleServiceName.MatchString(address))
}

// isHostUnder reports whether a name only looks like a Service's, going by a pattern that spells out its whole domain.
func isHostUnder(patterns []string, name string) bool {
	if serviceName.MatchString(name) || loopbackName.MatchString(name) || !possibleServiceName.MatchString(name) {
		return false
	}
	_, domain, _ := strings.Cut(name, ".")
	return slices.ContainsFunc(patterns, func(pattern string) bool { return strings.HasSuffix(namepattern.NormalDNS(pattern), "."+domain) })
}

// checkNotAPIServer guards the Service and not its endpoints, which are control-plane nodes' own addresses.
func (t *csrTrial) checkNotAPIServer() (taken []string) {
	reserved := []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc"}
	if service := t.facts.APIService; service != nil {
		for _, ip := range slices.Concat(service.Spec.ClusterIPs, []string{service.Spec.ClusterIP}) {
			reserved = append(reserved, namepattern.NormalAddress(ip))
		}
	} else {
		t.await(policy.Warnf(reason.ServiceNotSeen, "the Service default/kubernetes has not been seen, so its cluster IP is not known"))
	}
	taken = failing(t.addresses(), func(address string) bool {
		return !slices.Contains(reserved, address) && !strings.HasPrefix(address, "kubernetes.default.svc.")
	})
	if len(taken) > 0 {
		t.report(policy.Refusef(reason.APIServerAddress, "the request has %s, by which pods reach the API server", policy.QuoteSome(taken)).
			WithHint("no node may have that; find out why this one asks"))
	}
	return taken
}

func (t *csrTrial) checkOwnAddresses() {
	if t.node == nil {
		t.await(t.nodeNotSeen())
		return
	}
	own := t.node.Addresses
	foreign := failing(t.addresses(), func(address string) bool { return slices.Contains(own, address) })
	switch {
	case len(foreign) == 0:
	case isUninitialized(t.node) || !slices.ContainsFunc(own, func(address string) bool { return !namepattern.IsDNS(address) }):
		t.await(policy.Warnf(reason.NodeNotInitialized, "node %s does not have its addresses yet", t.node.Name))
	default:
		t.report(policy.Refusef(reason.ForeignAddress, "node %s does not have the address %s", t.node.Name, policy.QuoteSome(foreign)).
			WithHint("its addresses are %s", policy.QuoteSome(own)))
	}
}

func (t *csrTrial) findHolders() {
	t.claims.holders = map[string][]*nodes.Node{}
	for _, address := range t.addresses() {
		t.claims.holders[address] = nil
	}
	for _, other := range t.facts.Nodes.All() {
		for _, address := range other.Addresses {
			if holders, wanted := t.claims.holders[address]; wanted && other != t.node && hasBetterClaim(other, t.node) {
				t.claims.holders[address] = append(holders, other)
			}
		}
	}
}

// hasBetterClaim counts a node of the same age as older: creation times are in whole seconds, and
// nothing else says which of the two is honest.
func hasBetterClaim(other, asking *nodes.Node) bool {
	if isControlPlane(other) != isControlPlane(asking) {
		return isControlPlane(other)
	}
	return other.Created <= asking.Created
}

func isControlPlane(n *nodes.Node) bool { return slices.ContainsFunc(controlPlaneLabels, n.Labels.Has) }

// refuseClaims refuses the claims that a policy with these lists does not allow. The nodes that
// it names join those that the verdict rests on.
func (t *csrTrial) refuseClaims(allow v1alpha1.CSRAllow) (refusals policy.Findings) {
	listed := listsInFull(slices.Concat(allow.DNSNames, allow.IPRanges, allow.SharedAddresses))
	if reserved := failing(t.claims.reserved, func(address string) bool { return listed(address) || isHostUnder(allow.DNSNames, address) }); len(reserved) > 0 {
		refusals = append(refusals, policy.Refusef(reason.ReservedAddress, "the request has %s, and a node may not have a loopback address or a Service's name", policy.QuoteSome(reserved)).
			WithHint("take it out of the Node's addresses, or list it in full in a CSRPolicy's allow.sharedAddresses"))
	}

	var held, holders []string
	rank := "older"
	for _, address := range failing(t.addresses(), listsInFull(allow.SharedAddresses)) {
		for _, holder := range t.claims.holders[address] {
			held, holders = append(held, address), append(holders, holder.Name)
			if isControlPlane(holder) && !isControlPlane(t.node) {
				rank = "control-plane"
			}
		}
	}
	if len(held) > 0 {
		t.Nodes = append(t.Nodes, slices.Compact(slices.Sorted(slices.Values(holders)))...)
		refusals = append(refusals, policy.Refusef(reason.AddressHeld, "the address %s belongs to the %s node %s", policy.QuoteSome(held), rank, policy.QuoteSome(holders)).
			WithHint("if that machine is gone, delete its Node; if they share the address, list it in a CSRPolicy's allow.sharedAddresses"))
	}
	return refusals
}

// listsInFull returns a test for the addresses that a list names one by one, and not by a pattern or a subnet.
func listsInFull(list []string) func(address string) bool {
	listed := map[string]bool{}
	for _, entry := range list {
		if subnet, ok := namepattern.Subnet(entry); ok && subnet.IsSingleIP() {
			entry = subnet.Addr().String()
		}
		listed[namepattern.NormalAddress(entry)] = true
	}
	return func(address string) bool { return listed[address] }
}
