package csr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/pkcs10"
)

// cert-manager reads these on a CertificateSigningRequest, and its requester sets them.
const (
	certManagerIsCA     = "experimental.cert-manager.io/request-is-ca"
	certManagerDuration = "experimental.cert-manager.io/request-duration"
)

const certManagerDefaultDuration = 90 * 24 * time.Hour

const (
	// largestRequest has room for a thousand names.
	largestRequest = 64 << 10
	// longestSignerName is what the API server takes in a CertificateSigningRequest.
	longestSignerName = 571
)

// Request is a request for a certificate, made through Kubernetes or through cert-manager.
type Request struct {
	signerName  string
	pem         []byte
	usages      []string
	duration    time.Duration
	isCA        bool
	username    string
	groups      []string
	namespace   string
	certManager bool
	// hasExpiration is true if spec.expirationSeconds is set. Kubernetes' signers read no other duration.
	hasExpiration bool
	// oversized is true if the object had too many items to be read.
	oversized bool
}

// NewRequest describes a CertificateSigningRequest.
// It trusts the username and groups in the spec, so they must be those that the API server filled in.
func NewRequest(object *certificatesv1.CertificateSigningRequest) Request {
	spec := object.Spec
	request := Request{
		signerName: spec.SignerName, pem: spec.Request, usages: pkcs10.Usages(spec.Usages),
		username: spec.Username, groups: spec.Groups, hasExpiration: spec.ExpirationSeconds != nil,
	}
	request.isCA, _ = strconv.ParseBool(object.Annotations[certManagerIsCA])
	request.duration, _ = time.ParseDuration(object.Annotations[certManagerDuration])
	if spec.ExpirationSeconds != nil {
		request.duration = max(request.duration, time.Duration(*spec.ExpirationSeconds)*time.Second)
	}
	request.namespace, _ = serviceAccountOf(spec.Username)
	return request
}

// serviceAccountOf returns two empty strings for a user who is no ServiceAccount.
func serviceAccountOf(username string) (namespace, name string) {
	if account, found := strings.CutPrefix(username, "system:serviceaccount:"); found {
		namespace, name, _ = strings.Cut(account, ":")
	}
	return namespace, name
}

// issuerRef names a cert-manager issuer.
type issuerRef struct {
	Name  string `json:"name"`
	Kind  string `json:"kind"`
	Group string `json:"group"`
}

// signerName returns the name that stands for this issuer in cert-manager's RBAC.
// It is escaped and shortened, because cert-manager's schema sets no limit and messages repeat it.
func (ref issuerRef) signerName(namespace string) string {
	kind, issuer := cmp.Or(ref.Kind, "Issuer"), ref.Name
	if !strings.Contains(kind, "Cluster") {
		issuer = namespace + "." + issuer
	}
	name := strings.ToLower(kind) + "s." + cmp.Or(ref.Group, "cert-manager.io") + "/" + issuer
	return strings.Trim(fmt.Sprintf("%.*q", longestSignerName, name), `"`)
}

type certificateRequest[Spec any] struct {
	Metadata struct {
		Namespace string `json:"namespace"`
	} `json:"metadata"`
	Spec Spec `json:"spec"`
}

// readOversizedRequest reads no more than the issuer of a request that has too many items to decode.
func readOversizedRequest(object []byte) (Request, error) {
	var request certificateRequest[struct {
		IssuerRef issuerRef `json:"issuerRef"`
	}]
	err := kubejson.IntoUnlimited("CertificateRequest", object, &request)
	namespace := cmp.Or(request.Metadata.Namespace, metav1.NamespaceDefault)
	return Request{signerName: request.Spec.IssuerRef.signerName(namespace), namespace: namespace, certManager: true, oversized: true}, err
}

// ReadCertificateRequest reads the JSON of a cert-manager CertificateRequest.
func ReadCertificateRequest(object []byte) (Request, error) {
	request, err := kubejson.Decode[certificateRequest[struct {
		Request   []byte          `json:"request"`
		Usages    []string        `json:"usages"`
		Duration  metav1.Duration `json:"duration"`
		IsCA      bool            `json:"isCA"`
		Username  string          `json:"username"`
		Groups    []string        `json:"groups"`
		IssuerRef issuerRef       `json:"issuerRef"`
	}]]("CertificateRequest", object)
	if bad, ok := errors.AsType[*kubejson.Error](err); ok && bad.TooLarge {
		return readOversizedRequest(object)
	} else if err != nil {
		return Request{}, err
	}

	spec, namespace := request.Spec, cmp.Or(request.Metadata.Namespace, metav1.NamespaceDefault)
	if len(spec.Usages) == 0 {
		spec.Usages = []string{"digital signature", "key encipherment"}
	}
	return Request{
		signerName: spec.IssuerRef.signerName(namespace),
		pem:        spec.Request, usages: pkcs10.Usages(spec.Usages), isCA: spec.IsCA,
		duration: cmp.Or(spec.Duration.Duration, certManagerDefaultDuration),
		username: spec.Username, groups: spec.Groups, namespace: namespace, certManager: true,
	}, nil
}

// SignerName returns the requested signer. For a cert-manager issuer, it is the name used in cert-manager's RBAC.
func (request Request) SignerName() string { return request.signerName }

// Namespace is that of the CertificateRequest or of the requesting ServiceAccount, or else empty.
func (request Request) Namespace() string { return request.namespace }

// CoversSigner reports whether names holds signerName, itself or as DOMAIN/*.
func CoversSigner(names []string, signerName string) bool {
	domain, _, _ := strings.Cut(signerName, "/")
	return slices.Contains(names, signerName) || slices.Contains(names, domain+"/*")
}

// CheckSignerListed refuses a signer name that the chart's approver.signerNames does not cover.
// Either side may be DOMAIN/*.
func CheckSignerListed(signerName string, listed []string) policy.Findings {
	covered := func(name string) bool { return CoversSigner([]string{signerName}, name) }
	if CoversSigner(listed, signerName) || slices.ContainsFunc(listed, covered) {
		return nil
	}
	return policy.Findings{policy.Refusef(reason.SignerNotListed, "this has no effect, since trustloom leaves the requests of %s alone", signerName).
		WithHint("add it to the chart's approver.signerNames")}
}

// IsKubeletSigner reports whether the built-in rules for nodes apply to a signer's requests.
func IsKubeletSigner(signerName string) bool {
	return signerName == certificatesv1.KubeletServingSignerName ||
		signerName == certificatesv1.KubeAPIServerClientKubeletSignerName
}

// without returns a copy of names without those for which test is true.
func without(names []string, test func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(names), test)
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
