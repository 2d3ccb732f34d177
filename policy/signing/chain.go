package signing

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"slices"
	"time"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// chainEntry is the entry of a signing Secret that holds the CAs above the one that signs.
const chainEntry = "ca.crt"

// Anyone may label a Secret, so the search for a chain is bounded.
const (
	longestChain        = 10
	mostSignatureChecks = 100
)

// Chain is a CA, followed by its issuer, that one's issuer, and so on as far as they are known.
type Chain []certs.Certificate

// PEM gives the certificates in order.
func (c Chain) PEM() (text []byte) {
	for _, certificate := range c {
		text = append(text, certificate.PEM()...)
	}
	return text
}

// Intermediates returns the chain without its root, which is what follows an issued certificate.
func (c Chain) Intermediates() Chain { return slices.DeleteFunc(slices.Clone(c), trust.IsRoot) }

// IsRecordedAs reports whether an entry of status.signedWith is for this CA with the same intermediates.
// Certificates that were issued with other intermediates may need another root.
func (c Chain) IsRecordedAs(used v1alpha1.UsedCA) bool {
	return len(c) > 0 && used.SHA256 == c[0].SHA256() && bytes.Equal(readChain(used.ChainPEM).Intermediates().PEM(), c.Intermediates().PEM())
}

// ChainInUse reads the CA that a Signer uses, or last used. It is empty if the Signer has never had one.
func ChainInUse(status v1alpha1.SignerStatus) Chain {
	return readChain(cmp.Or(status.ChainPEM, status.CertificatePEM))
}

// readChain reads what a Signer's status holds. Text that is empty or damaged gives no CA.
func readChain(text string) Chain {
	chain, _ := certs.Read("status", []byte(text))
	return chain
}

// findChain follows a CA's issuers through the candidates. Among renewals of one issuer, it takes the
// valid one that expires last.
func findChain(ca certs.Certificate, candidates []certs.Certificate, now time.Time) Chain {
	var valid, invalid []certs.Certificate
	for _, candidate := range slices.SortedStableFunc(slices.Values(candidates), byLatestExpiry) {
		if checkDates("", candidate, now) == nil {
			valid = append(valid, candidate)
		} else {
			invalid = append(invalid, candidate)
		}
	}
	candidates = append(valid, invalid...)

	chain, checks := Chain{ca}, 0
	for last := ca; !trust.IsRoot(last) && len(chain) < longestChain; last = chain[len(chain)-1] {
		i := slices.IndexFunc(candidates, func(candidate certs.Certificate) bool {
			if candidate.Subject != last.Issuer || checks == mostSignatureChecks {
				return false
			}
			checks++
			// Two roots may each have signed the other.
			seen := slices.ContainsFunc(chain, func(link certs.Certificate) bool { return trust.IsSameCA(link, candidate) })
			return !seen && hasIssued(candidate, last)
		})
		if i < 0 {
			break
		}
		chain = append(chain, candidates[i])
	}
	return chain
}

func byLatestExpiry(a, b certs.Certificate) int { return b.NotAfter.Compare(a.NotAfter) }

// hasIssued reports whether issuer signed ca, by the rules that Go's clients apply.
func hasIssued(issuer, ca certs.Certificate) bool {
	if issuer.Subject != ca.Issuer {
		return false
	}
	parent, child, ok := trust.ParseBoth(issuer, ca)
	return ok && bytes.Equal(parent.RawSubject, child.RawIssuer) &&
		len(parent.RawSubjectPublicKeyInfo) <= trust.LargestKeyInfo && child.CheckSignatureFrom(parent) == nil
}

// addChainEntry sets the CA's chain from the ca.crt of its Secret or ConfigMap.
// If ca.crt lacks the CA's issuer, that is only a warning, since other programs use the entry for other things.
func (ca *CA) addChainEntry(content []byte, now time.Time) policy.Findings {
	if trust.IsRoot(ca.Certificate) || len(bytes.TrimSpace(content)) == 0 {
		return nil
	}
	const hint = "put the CAs above the signing one there, or clients will have to know them"
	candidates, err := certs.Read(chainEntry, content)
	if err != nil {
		return policy.Findings{policy.Warnf(reason.BadChain, "%v", err).WithHint(hint)}
	}
	if ca.Chain = findChain(ca.Certificate, candidates, now); len(ca.Chain) == 1 {
		return policy.Findings{policy.Warnf(reason.BadChain, "%s does not hold the issuer of %s", chainEntry, trust.DescribeCA(ca.Certificate)).WithHint(hint)}
	}
	return checkIssuers(chainEntry, ca.Chain, now)
}

// checkIssuers refuses a chain under which no certificate could be verified.
func checkIssuers(file string, chain Chain, now time.Time) (findings policy.Findings) {
	for i, issuer := range chain[1:] {
		name, below := file+": "+trust.DescribeCA(issuer), i+1
		// Clients use their own copy of a root, which may be a renewal of this one.
		dates := checkDates(name, issuer, now).AsWarningsIf(trust.IsRoot(issuer))
		findings = slices.Concat(findings, dates, warnOfSigningCA(file, issuer, now))
		if parsed, err := x509.ParseCertificate(issuer.Raw); err == nil && (parsed.MaxPathLen > 0 || parsed.MaxPathLenZero) && parsed.MaxPathLen < below {
			findings = append(findings, policy.Refusef(reason.BadChain, "%s allows %d CAs below it, and the chain has %d", name, parsed.MaxPathLen, below).
				WithHint("have the signing CA issued from higher up, or that one reissued with a longer pathlen"))
		}
	}
	return findings
}
