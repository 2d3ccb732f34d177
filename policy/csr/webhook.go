package csr

import (
	"slices"

	"github.com/trustloom/trustloom/policy/internal/pkcs10"
)

// IsForWebhook reports whether this is one of the two CertificateRequests that come of the chart's
// webhook.servingCert.certManager, and asks for nothing more. No CSRPolicy judges those: one is for a
// CA, which every policy refuses, and a denied renewal of the other would take the webhook down.
func (c Request) IsForWebhook(releaseNamespace string) bool {
	if !c.certManager || c.namespace != releaseNamespace || len(c.pem) > largestRequest {
		return false
	}
	var commonNames, dnsNames []string
	usages, mayBeCA := []string{"digital signature", "key encipherment"}, false
	switch c.signerName {
	case issuerRef{Name: "trustloom-self-signed"}.signerName(releaseNamespace):
		commonNames, usages, mayBeCA = []string{"trustloom webhook CA"}, append(usages, "cert sign"), true
	case issuerRef{Name: "trustloom-webhook-ca"}.signerName(releaseNamespace):
		dnsNames = []string{"trustloom-webhook." + releaseNamespace + ".svc"}
	default:
		return false
	}
	r, err := pkcs10.Parse(c.pem)
	if err != nil || r.Blocks > 1 || !mayBeCA && (c.isCA || r.IsCA) {
		return false
	}
	otherNames := slices.Concat(r.Organizations, r.PlacesAndUnits(), r.OtherAttributes, r.Emails, r.URIs, r.Hidden)
	otherUsages := failing(slices.Concat(c.usages, r.Usages), func(usage string) bool { return slices.Contains(usages, usage) })
	return slices.Equal(r.CommonNames, commonNames) && slices.Equal(r.DNSNames, dnsNames) && len(otherNames)+len(r.IPs)+len(otherUsages) == 0
}
