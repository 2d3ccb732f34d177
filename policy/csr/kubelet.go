package csr

import (
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/namepattern"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	nodeUserPrefix = "system:node:"
	nodesGroup     = "system:nodes"
	// uninitializedTaint is on a node until its cloud provider has set its addresses and labels.
	uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
)

// checkKubelet applies the built-in rules of the two kubelet signers.
func (e *evaluation) checkKubelet() {
	e.checkKubeletSubject()
	r := e.content
	if e.request.signerName == certificatesv1.KubeAPIServerClientKubeletSignerName {
		e.checkKubeletUsages("client auth")
		if names := slices.Concat(e.addresses(), r.URIs, r.Emails); len(names) > 0 {
			e.report(policy.Refusef(reason.BadName, "a kubelet's client certificate has no SANs, but the request has %s", policy.QuoteSome(names)).WithHint("remove them"))
		}
		if isNode := strings.HasPrefix(e.request.username, nodeUserPrefix) || slices.Contains(e.request.groups, nodesGroup); isNode && !e.isOwnRequest() {
			e.report(policy.Refusef(reason.WrongRequester, "%q asks for the name %s", e.request.username, policy.QuoteSome(r.CommonNames)).
				WithHint("a node may renew only its own name"))
		}
		return
	}

	e.checkKubeletUsages("server auth")
	if names := slices.Concat(r.URIs, r.Emails); len(names) > 0 {
		e.report(policy.Refusef(reason.BadName, "a kubelet's serving certificate has no URI or email SANs, but the request has %s", policy.QuoteSome(names)).WithHint("remove them"))
	}
	if len(e.addresses()) == 0 {
		e.report(policy.Refusef(reason.BadName, "the request has no DNS name and no IP address").WithHint("ask for the node's addresses"))
	}
	if wild := without(r.DNSNames, func(name string) bool { return !strings.Contains(name, "*") }); len(wild) > 0 {
		e.report(policy.Refusef(reason.BadName, "a node may not have a wildcard: %s", policy.QuoteSome(wild)).WithHint("ask for the node's addresses"))
	}
	if !e.isOwnRequest() {
		e.report(policy.Refusef(reason.WrongRequester, "%q asks for the serving certificate of %s", e.request.username, policy.QuoteSome(r.CommonNames)).
			WithHint("only that node, as a member of %s, may ask", nodesGroup))
	}
	e.checkAddresses()
}

// refuseClaims applies the built-in rules to which a policy can make an exception.
func (e *evaluation) refuseClaims(spec v1alpha1.CSRPolicySpec) policy.Findings {
	// Any node can join such a pool, so its policy makes no exception.
	if len(labelsNodesCanSet(spec)) > 0 {
		spec = v1alpha1.CSRPolicySpec{}
	}
	if e.request.signerName != certificatesv1.KubeAPIServerClientKubeletSignerName {
		return e.refuseAddresses(spec.Allow)
	}
	takesReadyNodesName := e.node != nil && e.node.Ready && !e.isOwnRequest()
	if !takesReadyNodesName || !ptr.Deref(spec.ProtectReadyNodes, true) {
		return nil
	}
	return policy.Findings{policy.Refusef(reason.NodeIsReady, "%q asks for the name of node %s, which is Ready", e.request.username, e.node.Name).
		WithHint("to replace that machine, stop it or delete its Node first; a CSRPolicy with protectReadyNodes: false allows this")}
}

func (e *evaluation) checkKubeletSubject() {
	r := e.content
	name, isNode := strings.CutPrefix(r.Parsed.Subject.CommonName, nodeUserPrefix)
	if isNode && len(validation.IsDNS1123Subdomain(name)) == 0 {
		e.Nodes, e.node = []string{name}, e.facts.Nodes.Named(name)
	} else {
		e.report(policy.Refusef(reason.BadSubject, "the common name is %s", policy.QuoteSome(r.CommonNames)).WithHint("it must be %s and a node's name", nodeUserPrefix))
	}
	if !slices.Equal(r.Organizations, []string{nodesGroup}) {
		e.report(policy.Refusef(reason.BadSubject, "the organizations are %s", policy.QuoteSome(r.Organizations)).WithHint("there must be one, %s", nodesGroup))
	}
	if others := slices.Concat(r.PlacesAndUnits(), r.OtherAttributes); len(others) > 0 {
		e.report(policy.Refusef(reason.BadSubject, "the subject has %s", policy.QuoteSome(others)).WithHint("keep only CN and O"))
	}
}

func (e *evaluation) checkKubeletUsages(purpose string) {
	usages := without(e.request.usages, func(usage string) bool { return usage == "key encipherment" })
	if len(usages) != 2 || !slices.Contains(usages, purpose) || !slices.Contains(usages, "digital signature") {
		e.report(policy.Refusef(reason.UsageNotAllowed, "the usages are %s", policy.QuoteSome(e.request.usages)).
			WithHint("they must be digital signature and %s, with or without key encipherment", purpose))
	}
}

func (e *evaluation) isOwnRequest() bool {
	return e.request.username == e.content.Parsed.Subject.CommonName && slices.Contains(e.request.groups, nodesGroup)
}

// addresses gives the request's DNS names and IP addresses in their normal spelling.
func (e *evaluation) addresses() []string {
	var addresses []string
	for _, name := range e.content.DNSNames {
		addresses = append(addresses, namepattern.NormalDNS(name))
	}
	for _, ip := range e.content.IPs {
		addresses = append(addresses, ip.String())
	}
	return addresses
}

func (e *evaluation) nodeNotSeen() policy.Finding {
	return policy.Warnf(reason.NodeNotSeen, "node %s has not been seen", strings.Join(e.Nodes, ""))
}

func isUninitialized(n *nodes.Node) bool {
	return slices.ContainsFunc(n.Taints, func(taint corev1.Taint) bool { return taint.Key == uninitializedTaint })
}
