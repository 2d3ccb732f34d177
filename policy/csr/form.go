package csr

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/namepattern"
)

const (
	leastRSABits   = 2048
	mostRSABits    = 8192 // Go's TLS refuses more.
	leastCurveBits = 256
)

// checkForm applies the rules that hold for every request, whatever the policies say.
func (e *evaluation) checkForm() {
	r := e.content
	if r.Blocks > 1 {
		e.report(policy.Refusef(reason.BadRequest, "the request has %d PEM blocks", r.Blocks).WithHint("send the CERTIFICATE REQUEST block alone"))
	}
	// The key comes first because a huge one makes the signature costly to check.
	if key := e.describeBadKey(); key != "" {
		e.report(policy.Refusef(reason.BadKey, "the key is %s", key).WithHint("use RSA of 2048 to 8192 bits, ECDSA P-256 or larger, or Ed25519"))
	} else if err := r.Parsed.CheckSignature(); err != nil {
		e.report(policy.Refusef(reason.BadSignature, "the request is not signed by its own key (%v)", err).WithHint("make it again"))
	}
	if e.request.isCA || r.IsCA || slices.ContainsFunc(slices.Concat(e.request.usages, r.Usages), isCAUsage) {
		e.report(policy.Refusef(reason.CARequested, "the request asks for the powers of a CA").
			WithHint("leave out isCA, basicConstraints CA:TRUE, and the usages cert sign and crl sign"))
	}
	if len(r.CommonNames) > 1 {
		e.report(policy.Refusef(reason.BadSubject, "the subject has %d common names: %s", len(r.CommonNames), policy.QuoteSome(r.CommonNames)).
			WithHint("keep one, and give the others as SANs"))
	}
	if odd := without(slices.Concat(r.CommonNames, r.Organizations, r.PlacesAndUnits()), isPlainName); len(odd) > 0 {
		e.report(policy.Refusef(reason.BadSubject, "the subject has a value that is empty, padded or not printable: %s", policy.QuoteSome(odd)).
			WithHint("remove or correct it"))
	}
	if len(r.Hidden) > 0 {
		e.report(policy.Refusef(reason.BadName, "the request has %s", strings.Join(slices.Compact(slices.Sorted(slices.Values(r.Hidden))), " and ")).
			WithHint("ask only for DNS names, IP addresses and URIs"))
	}
	if odd := without(r.DNSNames, namepattern.IsDNS); len(odd) > 0 {
		e.report(policy.Refusef(reason.BadName, "not a DNS name: %s", policy.QuoteSome(odd)).WithHint("correct it; an address goes in an IP SAN"))
	}
	if len(r.CommonNames)+len(r.DNSNames)+len(r.IPs)+len(r.URIs)+len(r.Emails)+len(r.Hidden) == 0 {
		e.report(policy.Refusef(reason.BadName, "the request names nobody").WithHint("give a common name or a SAN"))
	}
}

func (e *evaluation) describeBadKey() string {
	switch key := e.content.Parsed.PublicKey.(type) {
	case *rsa.PublicKey:
		if bits := key.N.BitLen(); bits < leastRSABits || bits > mostRSABits {
			return fmt.Sprintf("RSA %d", bits)
		}
	case *ecdsa.PublicKey:
		if curve := key.Params(); curve.BitSize < leastCurveBits {
			return "ECDSA " + curve.Name
		}
	case ed25519.PublicKey:
	default:
		return "of an unsupported type"
	}
	return ""
}

func isCAUsage(usage string) bool { return usage == "cert sign" || usage == "crl sign" }

// isPlainName reports whether a name is printable and has no space around it.
// A proxy might trim " system:masters", which would turn it into the privileged group.
func isPlainName(name string) bool {
	return name != "" && name == strings.TrimSpace(name) && !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsGraphic(r) })
}
