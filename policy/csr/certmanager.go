package csr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/trustloom/trustloom/policy/internal/pkcs10"
)

// longestSignerName is what the API server takes in a CertificateSigningRequest.
const longestSignerName = 571

// NewCertManagerRequest describes a CertificateRequest. What that leaves out gets cert-manager's default.
func NewCertManagerRequest(object *cmapi.CertificateRequest) Request {
	spec, namespace := object.Spec, cmp.Or(object.Namespace, metav1.NamespaceDefault)
	if len(spec.Usages) == 0 {
		spec.Usages = cmapi.DefaultKeyUsages()
	}
	return Request{
		signerName: IssuerSignerName(namespace, spec.IssuerRef),
		pem:        spec.Request, usages: pkcs10.Usages(spec.Usages), isCA: spec.IsCA,
		duration: cmp.Or(ptr.Deref(spec.Duration, metav1.Duration{}).Duration, cmapi.DefaultCertificateDuration),
		username: spec.Username, groups: spec.Groups, namespace: namespace, certManager: true,
	}
}

// IssuerSignerName returns the name that stands for an issuer in cert-manager's RBAC.
// It is escaped and shortened, because cert-manager's schema sets no limit and messages repeat it.
func IssuerSignerName(namespace string, ref cmmeta.IssuerReference) string {
	kind, issuer := cmp.Or(ref.Kind, "Issuer"), ref.Name
	if !strings.Contains(kind, "Cluster") {
		issuer = cmp.Or(namespace, metav1.NamespaceDefault) + "." + issuer
	}
	name := strings.ToLower(kind) + "s." + cmp.Or(ref.Group, "cert-manager.io") + "/" + issuer
	return strings.Trim(fmt.Sprintf("%.*q", longestSignerName, name), `"`)
}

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
	case IssuerSignerName(releaseNamespace, cmmeta.IssuerReference{Name: "trustloom-self-signed"}):
		commonNames, usages, mayBeCA = []string{"trustloom webhook CA"}, append(usages, "cert sign"), true
	case IssuerSignerName(releaseNamespace, cmmeta.IssuerReference{Name: "trustloom-webhook-ca"}):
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
