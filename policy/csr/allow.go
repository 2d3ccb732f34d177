package csr

import (
	"net/netip"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/namepattern"
	"github.com/trustloom/trustloom/policy/internal/pkcs10"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// privilegedPrefixes begin the users and groups to which Kubernetes and its distributions give rights.
var privilegedPrefixes = []string{"system:", "kubeadm:", "eks:", "cluster-admin", "kubernetes-admin", "kubernetes-super-admin", "kube-apiserver"}

// selectedBy reports whether a policy is for this request. If that cannot be told yet, it says why.
func (e *evaluation) selectedBy(spec v1alpha1.CSRPolicySpec) (selected bool, unknown policy.Findings) {
	kubelet, who := IsKubeletSigner(e.request.signerName), spec.Requesters
	open := len(who.Users)+len(who.Groups) == 0 && (kubelet || e.request.certManager)
	inGroup := slices.ContainsFunc(e.request.groups, func(group string) bool { return slices.Contains(who.Groups, group) })
	switch {
	case !open && !inGroup && !slices.Contains(who.Users, e.request.username):
		return false, nil
	case kubelet:
		return e.inPool(spec.NodeSelector)
	case isEmptySelector(spec.NamespaceSelector):
		return true, nil
	case e.request.namespace == "":
		return false, nil
	case e.facts.Namespace == nil:
		return false, policy.Findings{policy.Warnf(reason.NamespaceNotSeen, "namespace %s has not been seen", e.request.namespace)}
	default:
		return policy.Selector(spec.NamespaceSelector).Matches(labels.Set(e.facts.Namespace.Labels)), nil
	}
}

func (e *evaluation) inPool(pool *metav1.LabelSelector) (bool, policy.Findings) {
	switch {
	case isEmptySelector(pool):
		return true, nil
	case e.node == nil && e.request.signerName == certificatesv1.KubeAPIServerClientKubeletSignerName:
		// A joining node needs this certificate to register, so it cannot be in a pool yet.
		return true, nil
	case e.node == nil:
		return false, policy.Findings{e.nodeNotSeen()}
	case policy.Selector(pool).Matches(e.node.Labels):
		return true, nil
	case isUninitialized(e.node):
		return false, policy.Findings{policy.Warnf(reason.NodeNotInitialized, "the cloud provider has not labelled node %s yet", e.node.Name)}
	default:
		return false, nil
	}
}

func isEmptySelector(selector *metav1.LabelSelector) bool {
	return selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0
}

// violationsOf returns what a policy does not allow. The caller puts the policy's name before each message.
func (e *evaluation) violationsOf(spec v1alpha1.CSRPolicySpec) policy.Findings {
	return slices.Concat(e.checkNames(spec.Allow), e.checkPurpose(spec.Allow), e.checkDuration(spec.MaxDuration))
}

// checkNames returns the names and the usages that a policy's lists do not allow.
func (e *evaluation) checkNames(allow v1alpha1.CSRAllow) (violations policy.Findings) {
	r, values, kubelet := e.content, e.variables(), IsKubeletSigner(e.request.signerName)
	limit := func(code, what, field string, names, allowed []string, test func(string) bool) {
		if refused := without(names, test); len(refused) > 0 && (len(allowed) > 0 || !kubelet) {
			violations = append(violations, policy.Refusef(code, "does not allow the %s %s", what, policy.QuoteSome(refused)).
				WithHint("allow.%s has %s%s", field, policy.QuoteSome(allowed), patternHint(field, refused, kubelet)))
		}
	}

	commonName := namepattern.CommonName.Matcher(allow.CommonNames, values)
	dnsNames, ips := r.DNSNames, e.addresses()[len(r.DNSNames):]
	if kubelet {
		isShared := listsInFull(allow.SharedAddresses)
		dnsNames, ips = without(e.addresses()[:len(dnsNames)], isShared), without(ips, isShared)
	} else {
		commonName = privilegedByName(allow.CommonNames, commonName)
	}
	limit(reason.NameNotAllowed, "common name", "commonNames", r.CommonNames, allow.CommonNames, commonName)
	limit(reason.NameNotAllowed, "DNS name", "dnsNames", dnsNames, allow.DNSNames, namepattern.DNS.Matcher(allow.DNSNames, values))
	limit(reason.NameNotAllowed, "IP address", "ipRanges", ips, allow.IPRanges, inSubnets(allow.IPRanges))
	if kubelet {
		return violations
	}

	text := func(patterns []string) func(string) bool { return namepattern.Text.Matcher(patterns, values) }
	limit(reason.NameNotAllowed, "URI", "uris", r.URIs, allow.URIs, namepattern.URI.Matcher(allow.URIs, values))
	limit(reason.BadSubject, "organization", "organizations", r.Organizations, allow.Organizations, privilegedByName(allow.Organizations, text(allow.Organizations)))
	limit(reason.BadSubject, "country", "countries", r.Countries, allow.Countries, text(allow.Countries))
	limit(reason.BadSubject, "province", "provinces", r.Provinces, allow.Provinces, text(allow.Provinces))
	limit(reason.BadSubject, "locality", "localities", r.Localities, allow.Localities, text(allow.Localities))
	limit(reason.BadSubject, "organizational unit", "organizationalUnits", r.OrganizationalUnits, allow.OrganizationalUnits, text(allow.OrganizationalUnits))
	usages := pkcs10.Usages(allow.Usages)
	limit(reason.UsageNotAllowed, "usage", "usages", e.askedUsages(), usages, func(usage string) bool { return slices.Contains(usages, usage) })
	if len(r.Emails) > 0 {
		violations = append(violations, policy.Refusef(reason.NameNotAllowed, "does not allow the email address %s", policy.QuoteSome(r.Emails)).
			WithHint("no policy can; remove it"))
	}
	if len(r.OtherAttributes) > 0 {
		violations = append(violations, policy.Refusef(reason.BadSubject, "does not allow the subject attribute %s", policy.QuoteSome(r.OtherAttributes)).
			WithHint("no policy can; keep only CN, O, OU, C, ST and L"))
	}
	return violations
}

// variables returns the values of the variables in a policy's patterns, such as $(NAMESPACE).
func (e *evaluation) variables() namepattern.Values {
	values := namepattern.Values{namepattern.Namespace: e.request.namespace}
	// A CertificateRequest is often made by cert-manager's own account, whose name says nothing of the workload.
	if namespace, name := serviceAccountOf(e.request.username); namespace == e.request.namespace {
		values[namepattern.ServiceAccount] = name
	}
	if len(e.Nodes) > 0 {
		values[namepattern.Node] = e.Nodes[0]
	}
	return values
}

// askedUsages returns the usages that the certificate may get. Kubernetes' signers read only the spec,
// but cert-manager's issuers may also copy the usages in the request's own extensions.
func (e *evaluation) askedUsages() []string {
	if e.request.certManager {
		return slices.Concat(e.request.usages, e.content.Usages)
	}
	return e.request.usages
}

func isPrivileged(name string) bool {
	return slices.ContainsFunc(privilegedPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) &&
		(strings.Contains(name, ":") || !strings.Contains(name, ".")) // cluster-admin.shop.svc is only a host.
}

func privilegedByName(listed []string, matches func(string) bool) func(string) bool {
	return func(name string) bool {
		if isPrivileged(name) {
			return slices.Contains(listed, name)
		}
		return matches(name)
	}
}

func patternHint(field string, refused []string, kubelet bool) string {
	switch {
	case kubelet:
		return ""
	case slices.ContainsFunc(refused, isPrivileged):
		return ", and a privileged name must be listed in full"
	case field != "uris" && field != "usages" && slices.ContainsFunc(refused, namepattern.HasNameSyntax):
		return ", and * matches no comma, slash, equals sign or other syntax of a distinguished name"
	case slices.ContainsFunc(refused, func(name string) bool { return strings.HasPrefix(name, "*.") }):
		return `, and a wildcard must be listed as \*.DOMAIN`
	default:
		return ""
	}
}

func inSubnets(subnets []string) func(string) bool {
	return func(address string) bool {
		ip, err := netip.ParseAddr(address)
		return err == nil && slices.ContainsFunc(subnets, func(text string) bool {
			subnet, ok := namepattern.Subnet(text)
			return ok && subnet.Contains(ip)
		})
	}
}
