package csr

import (
	"slices"

	"github.com/trustloom/trustloom/policy/internal/pkcs10"
)

// IsForWebhook reports whether this is one of the two CertificateRequests that the chart causes under
// webhook.servingCert.certManager, and asks for nothing more. CSRPolicies do not apply to them: every policy
// would refuse the one for a CA, and denying the other's renewal would take the webhook down.
func (request Request) IsForWebhook(releaseNamespace string) bool {
	if !request.certManager || request.namespace != releaseNamespace || len(request.pem) > largestRequest {
		return false
	}
	var commonNames, dnsNames []string
	usages, mayBeCA := []string{"digital signature", "key encipherment"}, false
	switch request.signerName {
	case issuerRef{Name: "trustloom-self-signed"}.signerName(releaseNamespace):
		commonNames, usages, mayBeCA = []string{"trustloom webhook CA"}, append(usages, "cert sign"), true
	case issuerRef{Name: "trustloom-webhook-ca"}.signerName(releaseNamespace):
		dnsNames = []string{"trustloom-webhook." + releaseNamespace + ".svc"}
	default:
		return false
	}
	r, err := pkcs10.Parse(request.pem)
	if err != nil || r.Blocks > 1 || !mayBeCA && (request.isCA || r.IsCA) {
		return false
	}
	otherNames := slices.Concat(r.Organizations, r.PlacesAndUnits(), r.OtherAttributes, r.Emails, r.URIs, r.Hidden)
	otherUsages := without(slices.Concat(request.usages, r.Usages), func(usage string) bool { return slices.Contains(usages, usage) })
	return slices.Equal(r.CommonNames, commonNames) && slices.Equal(r.DNSNames, dnsNames) && len(otherNames)+len(r.IPs)+len(otherUsages) == 0
}
