package offline

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"regexp"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/internal/textfile"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/csr"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// RequestOptions say what a cluster would have known of a certificate request. Each may be empty.
type RequestOptions struct {
	SignerName, User string
	Groups, Usages   []string
}

type requestFile struct {
	name string
	pem  []byte
}

// requestCheck fills in the signer and the requester that a file leaves out, and has the request reviewed.
type requestCheck struct {
	RequestOptions
	reviewer *review.Reviewer
	policies v1alpha1.CSRPolicyList
}

// lineStart matches indentation and the quoting of an email, which pem.Decode does not accept.
var lineStart = regexp.MustCompile(`(?m)^[ \t>\x{a0}]+`)

// requestPEM returns the request in a file. A file that also has a certificate or a key is no request:
// the certificate reader explains what is wrong with it.
func requestPEM(data []byte) (request []byte, isRequest bool) {
	text := textfile.Decode(data)
	has := func(label string) bool { return strings.Contains(text, label+"-----") }
	if !has("CERTIFICATE REQUEST") || has("CERTIFICATE") || has("PRIVATE KEY") {
		return nil, false
	}
	return []byte(lineStart.ReplaceAllString(strings.ReplaceAll(text, "\r", "\n"), "")), true
}

func (c *requestCheck) judgePEM(ctx context.Context, request []byte) (policy.Findings, error) {
	signingRequest := &certificatesv1.CertificateSigningRequest{}
	signingRequest.Spec.Request, signingRequest.Spec.SignerName = request, cmp.Or(c.SignerName, c.likelySigner(request))
	if signingRequest.Spec.SignerName == "" {
		return append(csr.Judge(csr.NewRequest(signingRequest), csr.Facts{}).Findings.Refusals(), policy.Finding{
			Severity: policy.Refusal, Reason: reason.UnknownSigner,
			Message: "this is a certificate request, and nothing says which signer it is for",
			Hint:    "give that signer's CSRPolicy as another file, and --signer-name if there are several",
		}), nil
	}
	// A PEM file says nothing of the certificate's life, so it asks for the shortest, which every policy allows.
	signingRequest.Spec.ExpirationSeconds = new(int32(600))
	usages := []string{"digital signature", "server auth"}
	if len(c.Usages) > 0 {
		usages = c.Usages
	} else if strings.HasPrefix(signingRequest.Spec.SignerName, certificatesv1.KubeAPIServerClientSignerName) {
		usages = []string{"digital signature", "client auth"}
	}
	for _, usage := range usages {
		signingRequest.Spec.Usages = append(signingRequest.Spec.Usages, certificatesv1.KeyUsage(strings.TrimSpace(usage)))
	}
	object, err := json.Marshal(signingRequest)
	if err != nil {
		return nil, err
	}
	findings, err := c.judgeObject(ctx, object)
	return hintAtFiles(findings), err
}

// likelySigner is a kubelet signer for a node's request, or else the only other one that the policies name.
func (c *requestCheck) likelySigner(request []byte) string {
	if node, hasNames := nodeUserOf(request); node != "" && hasNames {
		return certificatesv1.KubeletServingSignerName
	} else if node != "" {
		return certificatesv1.KubeAPIServerClientKubeletSignerName
	}
	var signers []string
	for _, p := range c.policies.Items {
		if name := p.Spec.SignerName; !csr.IsKubeletSigner(name) && !slices.Contains(signers, name) {
			signers = append(signers, name)
		}
	}
	if len(signers) != 1 {
		return ""
	}
	return signers[0]
}

// nodeUserOf returns a request's common name if that is a node's.
func nodeUserOf(data []byte) (user string, hasNames bool) {
	if block, _ := pem.Decode(data); block != nil {
		if request, err := x509.ParseCertificateRequest(block.Bytes); err == nil && strings.HasPrefix(request.Subject.CommonName, "system:node:") {
			return request.Subject.CommonName, len(request.DNSNames)+len(request.IPAddresses) > 0
		}
	}
	return "", false
}

// judgeObject reviews a request. If it names no requester, it tries each that the policies list, and reports the best result.
func (c *requestCheck) judgeObject(ctx context.Context, object []byte) (policy.Findings, error) {
	request, err := kubejson.Decode[certificatesv1.CertificateSigningRequest](review.CSRKind.Kind, object)
	if err != nil {
		return nil, err
	}
	as := func(user string, groups ...string) (policy.Findings, error) {
		requester := authenticationv1.UserInfo{Username: user, Groups: slices.Concat(groups, impliedGroups(user))}
		verdict, err := c.reviewer.Review(ctx, review.Request{Kind: review.CSRKind, Object: object, User: requester})
		return verdict.Findings, err
	}
	listed := c.listedRequesters(request.Spec.SignerName)
	switch node, _ := nodeUserOf(request.Spec.Request); {
	case c.User != "" || len(c.Groups) > 0:
		return as(c.User, c.Groups...)
	case request.Spec.Username != "":
		return as(request.Spec.Username, request.Spec.Groups...)
	case node != "" && strings.HasPrefix(request.Spec.SignerName, "kubernetes.io/"):
		return as(node)
	case len(listed) == 0:
		return as("")
	}
	var best policy.Findings
	for _, requester := range listed {
		findings, err := as(requester.user, requester.group)
		if err != nil {
			return nil, err
		}
		findings = append(findings, policy.Finding{
			Severity: policy.Warning, Reason: reason.RequesterAssumed, Hint: "name the real one with --as and --as-group",
			Message: fmt.Sprintf("the request has no requester, so it was judged as made by %q", cmp.Or(requester.group, requester.user)),
		})
		if best == nil || best.Refused() && len(findings) < len(best) {
			best = findings
		}
	}
	return best, nil
}

type csrRequester struct{ user, group string }

func (c *requestCheck) listedRequesters(signerName string) (requesters []csrRequester) {
	for _, p := range c.policies.Items {
		if !csr.CoversSigner([]string{p.Spec.SignerName}, signerName) {
			continue
		}
		for _, user := range p.Spec.Requesters.Users {
			requesters = append(requesters, csrRequester{user: user})
		}
		for _, group := range p.Spec.Requesters.Groups {
			requester := csrRequester{group: group}
			if namespace, found := strings.CutPrefix(group, "system:serviceaccounts:"); found {
				requester.user = "system:serviceaccount:" + namespace + ":default"
			}
			requesters = append(requesters, requester)
		}
	}
	return requesters
}

func impliedGroups(user string) []string {
	groups := []string{"system:authenticated"}
	if account, found := strings.CutPrefix(user, "system:serviceaccount:"); found {
		namespace, _, _ := strings.Cut(account, ":")
		return append(groups, "system:serviceaccounts", "system:serviceaccounts:"+namespace)
	}
	if strings.HasPrefix(user, "system:node:") {
		return append(groups, "system:nodes")
	}
	return groups
}

var missingFactHints = map[string]string{
	reason.NoPolicy:         "give its CSRPolicy as another file",
	reason.NodeNotSeen:      "give the output of 'kubectl get nodes -o yaml' as another file",
	reason.NamespaceNotSeen: "give the Namespace as another file",
	reason.ServiceNotSeen:   "give the output of 'kubectl get service -n default kubernetes -o yaml' as another file",
}

// hintAtFiles says how to give as a file what a cluster would have known.
func hintAtFiles(findings policy.Findings) policy.Findings {
	for i, finding := range findings {
		findings[i].Hint = cmp.Or(missingFactHints[finding.Reason], finding.Hint)
	}
	return findings
}
