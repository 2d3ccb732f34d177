package csr

import (
	"slices"
	"strconv"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/pkcs10"
)

// cert-manager reads these on a CertificateSigningRequest, and its requester sets them.
const (
	certManagerIsCA     = "experimental.cert-manager.io/request-is-ca"
	certManagerDuration = "experimental.cert-manager.io/request-duration"
)

// largestRequest has room for a thousand names.
const largestRequest = 64 << 10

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
