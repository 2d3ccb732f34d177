package csr

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	// spelledAddress has a first label that spells an IPv4 address, such as ip-10-0-0-1 or ec2-203-0-113-9.
	spelledAddress = regexp.MustCompile(`^[a-z][a-z0-9]*-(\d+-\d+-\d+-\d+)(\.|$)`)
)

// addressClaims are the addresses in a serving request that the node may have only if a policy lists them.
type addressClaims struct {
	// reserved are loopback addresses, and the names and cluster IPs of Services.
	reserved []string
	// untied are the DNS names that only the node's own word ties to it.
	untied []string
	// holders has, for each address, the other nodes that have a better claim to it.
	holders map[string][]*nodes.Node
}

// checkAddresses applies the rules that no policy can override, and records the addresses that need a policy's permission.
func (e *evaluation) checkAddresses() {
	taken, ofServices := e.checkNotAPIServer(), e.addressesOfServices()
	for _, address := range e.addresses() {
		switch {
		// These are refused whatever a policy says.
		case slices.Contains(taken, address) || strings.HasPrefix(address, "*"):
		case ofServices[address] || isReservedAddress(address):
			e.claims.reserved = append(e.claims.reserved, address)
		case e.node != nil && slices.Contains(e.node.Addresses, address) && namepattern.IsDNS(address) && !isTiedTo(e.node, address):
			e.claims.untied = append(e.claims.untied, address)
		}
	}
	if len(e.Nodes) > 0 {
		e.checkOwnAddresses()
	}
	if e.node != nil {
		e.findHolders()
	}
}

func isReservedAddress(address string) bool {
	if ip, err := netip.ParseAddr(address); err == nil {
		// A connection to 0.0.0.0 or :: goes to the local machine too.
		return ip.IsLoopback() || ip.IsUnspecified()
	}
	return loopbackName.MatchString(address) || serviceName.MatchString(address) || possibleServiceName.MatchString(address)
}

// addressesOfServices says, for each address in the request, whether it is a Service's cluster IP or its NAME.NAMESPACE.
// A Service's bare name and external IPs do not count, since a tenant could choose a node's.
func (e *evaluation) addressesOfServices() map[string]bool {
	found := map[string]bool{}
	for _, address := range e.addresses() {
		found[address] = false
	}
	for i := range e.facts.Services {
		service := &e.facts.Services[i]
		for _, address := range append(clusterIPs(service), service.Name+"."+service.Namespace) {
			if _, asked := found[address]; asked {
				found[address] = true
			}
		}
	}
	return found
}

func clusterIPs(service *corev1.Service) (ips []string) {
	for _, text := range slices.Concat(service.Spec.ClusterIPs, []string{service.Spec.ClusterIP}) {
		// A headless Service has the word None here.
		if ip, err := netip.ParseAddr(text); err == nil {
			ips = append(ips, ip.String())
		}
	}
	return ips
}

// isTiedTo reports whether a DNS name starts with the node's host name, or with one of its IP addresses.
// The domain is free, since a Node is often named without the one that its cloud gives it.
func isTiedTo(node *nodes.Node, name string) bool {
	if spelled := spelledAddress.FindStringSubmatch(name); spelled != nil && slices.Contains(node.Addresses, strings.ReplaceAll(spelled[1], "-", ".")) {
		return true
	}
	host, _, _ := strings.Cut(node.Name, ".")
	return name == host || strings.HasPrefix(name, host+".")
}

// isHostUnder reports whether a name that looks like a Service's is really a host's.
// It is if one of the patterns ends in the name's whole domain.
func isHostUnder(patterns []string, name string) bool {
	if serviceName.MatchString(name) || loopbackName.MatchString(name) || !possibleServiceName.MatchString(name) {
		return false
	}
	_, domain, _ := strings.Cut(name, ".")
	return slices.ContainsFunc(patterns, func(pattern string) bool { return strings.HasSuffix(namepattern.NormalDNS(pattern), "."+domain) })
}

// checkNotAPIServer refuses the names and cluster IPs of the Service default/kubernetes, and returns them.
// It allows that Service's endpoints, since they are the control-plane nodes' own addresses.
func (e *evaluation) checkNotAPIServer() (taken []string) {
	reserved := []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc"}
	isAPIServer := func(service corev1.Service) bool {
		return service.Namespace == metav1.NamespaceDefault && service.Name == "kubernetes"
	}
	if i := slices.IndexFunc(e.facts.Services, isAPIServer); i >= 0 {
		reserved = append(reserved, clusterIPs(&e.facts.Services[i])...)
	} else {
		e.await(policy.Warnf(reason.ServiceNotSeen, "the Service default/kubernetes has not been seen, so its cluster IP is not known"))
	}
	taken = without(e.addresses(), func(address string) bool {
		return !slices.Contains(reserved, address) && !strings.HasPrefix(address, "kubernetes.default.svc.")
	})
	if len(taken) > 0 {
		e.report(policy.Refusef(reason.APIServerAddress, "the request has %s, by which pods reach the API server", policy.QuoteSome(taken)).
			WithHint("no node may have that; find out why this one asks"))
	}
	return taken
}

func (e *evaluation) checkOwnAddresses() {
	if e.node == nil {
		e.await(e.nodeNotSeen())
		return
	}
	own := e.node.Addresses
	foreign := without(e.addresses(), func(address string) bool { return slices.Contains(own, address) })
	switch {
	case len(foreign) == 0:
	case isUninitialized(e.node) || !slices.ContainsFunc(own, func(address string) bool { return !namepattern.IsDNS(address) }):
		e.await(policy.Warnf(reason.NodeNotInitialized, "node %s does not have its addresses yet", e.node.Name))
	default:
		e.report(policy.Refusef(reason.ForeignAddress, "node %s does not have the address %s", e.node.Name, policy.QuoteSome(foreign)).
			WithHint("its addresses are %s", policy.QuoteSome(own)))
	}
}

func (e *evaluation) findHolders() {
	e.claims.holders = map[string][]*nodes.Node{}
	for _, address := range e.addresses() {
		e.claims.holders[address] = nil
	}
	for _, other := range e.facts.Nodes.All() {
		for _, address := range other.Addresses {
			if holders, wanted := e.claims.holders[address]; wanted && other != e.node && hasBetterClaim(other, e.node) {
				e.claims.holders[address] = append(holders, other)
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

// refuseAddresses refuses the claims that a policy with these lists does not allow. The nodes that
// it names join those that the verdict rests on.
func (e *evaluation) refuseAddresses(allow v1alpha1.CSRAllow) (refusals policy.Findings) {
	listed := listsInFull(slices.Concat(allow.DNSNames, allow.IPRanges, allow.SharedAddresses))
	if reserved := without(e.claims.reserved, func(address string) bool { return listed(address) || isHostUnder(allow.DNSNames, address) }); len(reserved) > 0 {
		refusals = append(refusals, policy.Refusef(reason.ReservedAddress, "the request has %s, and a node may not have a loopback address or a Service's name or cluster IP", policy.QuoteSome(reserved)).
			WithHint("take it out of the Node's addresses, or list it in full in a CSRPolicy's allow.sharedAddresses"))
	}
	// If the policy has dnsNames, checkNames holds every name to those.
	if untied := without(e.claims.untied, listsInFull(allow.SharedAddresses)); len(untied) > 0 && len(allow.DNSNames) == 0 {
		refusals = append(refusals, policy.Refusef(reason.NameNotAllowed, "the DNS name %s starts with neither the name nor an IP address of node %s", policy.QuoteSome(untied), e.node.Name).
			WithHint("a CSRPolicy with this spec allows it: {signerName: %s, allow: {sharedAddresses: [%s]}}", e.request.signerName, policy.QuoteSome(untied)))
	}

	var held, holders []string
	rank := "older"
	for _, address := range without(e.addresses(), listsInFull(allow.SharedAddresses)) {
		for _, holder := range e.claims.holders[address] {
			held, holders = append(held, address), append(holders, holder.Name)
			if isControlPlane(holder) && !isControlPlane(e.node) {
				rank = "control-plane"
			}
		}
	}
	if len(held) > 0 {
		e.Nodes = append(e.Nodes, slices.Compact(slices.Sorted(slices.Values(holders)))...)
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
