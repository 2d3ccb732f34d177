package csr

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/namepattern"
	"github.com/trustloom/trustloom/policy/internal/pkcs10"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// shortestCertificateLife is the least expirationSeconds that the API server takes.
const shortestCertificateLife = 10 * time.Minute

var kubernetesSigners = []string{
	certificatesv1.KubeletServingSignerName,
	certificatesv1.KubeAPIServerClientKubeletSignerName,
	certificatesv1.KubeAPIServerClientSignerName,
}

// CheckPolicy refuses an invalid CSRPolicy, and warns about fields that will not have the effect they suggest.
func CheckPolicy(spec v1alpha1.CSRPolicySpec) policy.Findings {
	findings := CheckSignerNames([]string{spec.SignerName})
	if !slices.Contains([]v1alpha1.CSRPolicyMode{"", v1alpha1.CSRPolicyEnforce, v1alpha1.CSRPolicyAudit}, spec.Mode) {
		findings = append(findings, policy.Refusef(reason.InvalidSpec, "unknown mode %q", spec.Mode).WithHint("use Enforce or Audit"))
	}
	if spec.MaxDuration != nil && spec.MaxDuration.Duration < shortestCertificateLife {
		findings = append(findings, policy.Refusef(reason.InvalidSpec, "maxDuration is %s", spec.MaxDuration.Duration).WithHint("make it 10m or more"))
	}
	return slices.Concat(findings,
		policy.CheckSelector("namespaceSelector", spec.NamespaceSelector, ""),
		policy.CheckSelector("nodeSelector", spec.NodeSelector, ""),
		checkAllow(spec.Allow), checkPolicyEffect(spec))
}

// CheckSignerNames refuses names that no request could have.
func CheckSignerNames(names []string) (findings policy.Findings) {
	for _, name := range names {
		domain, path, _ := strings.Cut(name, "/")
		switch {
		case domain == "kubernetes.io" && !slices.Contains(kubernetesSigners, name):
			findings = append(findings, policy.Refusef(reason.InvalidSpec, "Kubernetes has no signer %q", name).
				WithHint("did you mean %s?", spelling.Nearest(name, kubernetesSigners)))
		case !strings.Contains(domain, ".") || len(validation.IsDNS1123Subdomain(domain)) > 0,
			path != "*" && slices.ContainsFunc(strings.Split(path, "."), func(part string) bool { return len(validation.IsDNS1123Subdomain(part)) > 0 }):
			findings = append(findings, policy.Refusef(reason.InvalidSpec, "%q is not a signer name", name).
				WithHint("write a domain, a slash and a name, in lower case, as in example.com/internal"))
		}
	}
	return findings
}

func checkAllow(allow v1alpha1.CSRAllow) (findings policy.Findings) {
	check := func(field string, patterns []string, hint string, valid func(sample string) bool) {
		for _, pattern := range patterns {
			sample := strings.NewReplacer(namepattern.Namespace, "x", namepattern.ServiceAccount, "x", namepattern.Node, "x", `\*`, "*", "*", "x").Replace(pattern)
			switch {
			case strings.Contains(sample, "$(") || strings.Contains(sample, "${"):
				findings = append(findings, policy.Refusef(reason.InvalidSpec, "allow.%s: %q has an unknown variable", field, pattern).
					WithHint("there are %s, %s and %s", namepattern.Namespace, namepattern.ServiceAccount, namepattern.Node))
			case !valid(sample) || strings.Contains(pattern, "**"):
				findings = append(findings, policy.Refusef(reason.InvalidSpec, "allow.%s: %q is not a valid pattern", field, pattern).WithHint("%s", hint))
			}
		}
	}
	check("commonNames", allow.CommonNames, "write a name in which * is one DNS label", isPlainName)
	check("organizations", allow.Organizations, "write a name in which * is any text", isPlainName)
	check("organizationalUnits", allow.OrganizationalUnits, "write a name in which * is any text", isPlainName)
	check("provinces", allow.Provinces, "write a name in which * is any text", isPlainName)
	check("localities", allow.Localities, "write a name in which * is any text", isPlainName)
	check("countries", allow.Countries, "write a code of two letters, as in DE, or *", func(sample string) bool { return isPlainName(sample) && len(sample) <= 2 })
	check("dnsNames", allow.DNSNames, "write a DNS name in which * is one label, as in *.example.com", namepattern.IsDNS)
	check("uris", allow.URIs, "write a URI, as in spiffe://example.com/ns/$(NAMESPACE)/sa/*", func(sample string) bool {
		uri, err := url.Parse(sample)
		return err == nil && uri.IsAbs()
	})
	for _, text := range allow.IPRanges {
		if _, ok := namepattern.Subnet(text); !ok {
			findings = append(findings, policy.Refusef(reason.InvalidSpec, "allow.ipRanges: %q is not a subnet or an address", text).
				WithHint("write it as in 10.0.0.0/16"))
		}
	}
	for _, address := range allow.SharedAddresses {
		if _, err := netip.ParseAddr(address); err != nil && (!namepattern.IsDNS(address) || strings.Contains(address, "*")) {
			findings = append(findings, policy.Refusef(reason.InvalidSpec, "allow.sharedAddresses: %q is not an IP address or a DNS name", address).
				WithHint("list each address in full, with no subnet or pattern"))
		}
	}
	for _, usage := range pkcs10.Usages(allow.Usages) {
		if known := pkcs10.KnownUsages(); !slices.Contains(known, usage) {
			findings = append(findings, policy.Refusef(reason.InvalidSpec, "allow.usages: unknown usage %q", usage).
				WithHint("did you mean %q?", spelling.Nearest(usage, known)))
		} else if isCAUsage(usage) {
			findings = append(findings, policy.Refusef(reason.InvalidSpec, "allow.usages: %q is a CA's usage, which is never approved", usage).WithHint("remove it"))
		}
	}
	return findings
}

func checkPolicyEffect(spec v1alpha1.CSRPolicySpec) (findings policy.Findings) {
	allow, kubelet := spec.Allow, IsKubeletSigner(spec.SignerName)
	client := spec.SignerName == certificatesv1.KubeAPIServerClientKubeletSignerName
	patterns := strings.Join(slices.Concat(allow.CommonNames, allow.DNSNames, allow.URIs, allow.Organizations,
		allow.OrganizationalUnits, allow.Countries, allow.Provinces, allow.Localities), " ")
	for _, field := range []struct {
		name string
		idle bool
	}{
		{"nodeSelector", !kubelet && !isEmptySelector(spec.NodeSelector)},
		{"namespaceSelector", kubelet && !isEmptySelector(spec.NamespaceSelector)},
		{"protectReadyNodes", !client && spec.ProtectReadyNodes != nil},
		{"allow.dnsNames", client && len(allow.DNSNames) > 0},
		{"allow.ipRanges", client && len(allow.IPRanges) > 0},
		{"allow.uris", kubelet && len(allow.URIs) > 0},
		{"allow.organizations", kubelet && len(allow.Organizations) > 0},
		{"allow.organizationalUnits", kubelet && len(allow.OrganizationalUnits) > 0},
		{"allow.countries", kubelet && len(allow.Countries) > 0},
		{"allow.provinces", kubelet && len(allow.Provinces) > 0},
		{"allow.localities", kubelet && len(allow.Localities) > 0},
		{"allow.usages", kubelet && len(allow.Usages) > 0},
		{"allow.sharedAddresses", spec.SignerName != certificatesv1.KubeletServingSignerName && len(allow.SharedAddresses) > 0},
		{"a pattern with " + namepattern.Node, !kubelet && strings.Contains(patterns, namepattern.Node)},
		{"a pattern with " + namepattern.Namespace, kubelet && strings.Contains(patterns, namepattern.Namespace)},
		{"a pattern with " + namepattern.ServiceAccount, kubelet && strings.Contains(patterns, namepattern.ServiceAccount)},
	} {
		if field.idle {
			findings = append(findings, policy.Warnf(reason.NoEffect, "%s has no effect for signer %s", field.name, spec.SignerName).WithHint("remove it"))
		}
	}
	if keys := labelsNodesCanSet(spec); len(keys) > 0 {
		findings = append(findings, policy.Refusef(reason.NodeCanChoosePool, "nodeSelector uses %s, which a node can set for itself", policy.QuoteSome(keys)).
			WithHint("give the pool's nodes a label under node-restriction.kubernetes.io/, and select by that"))
	}
	if kubelet {
		return findings
	}
	domain, _, _ := strings.Cut(spec.SignerName, "/")
	if len(spec.Requesters.Users)+len(spec.Requesters.Groups) == 0 && !strings.Contains(domain, "issuers.") {
		findings = append(findings, policy.Warnf(reason.InvalidSpec, "the policy has no requesters, so it passes nothing").WithHint("list users or groups"))
	}
	if isForAnyPurpose(pkcs10.Usages(allow.Usages)) {
		findings = append(findings, policy.Refusef(reason.AnyPurpose, "allow.usages has no particular extended usage, and a certificate without one is good for any purpose").
			WithHint("under allow, write %s", usagesLine))
	}
	return findings
}
