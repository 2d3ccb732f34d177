package holders

import (
	"slices"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/inventory"
	"github.com/trustloom/trustloom/policy/trust"
)

// AdviceOnIssued says what to do about a certificate that stands for a CA only because that CA has issued it.
const AdviceOnIssued = "take what it has issued out of those stores, or distrust it too; that empties a file with nothing else, so first replace a certificate that a server uses"

// StandsFor reports whether a client that holds ca trusts servers under a CA on the list.
// Many clients end a chain at any certificate that they hold, so that is also true if a listed CA has issued ca.
func (f *Finder) StandsFor(ca *CA, list certs.Distrust) bool {
	if ca.IsCoveredBy(list) {
		return true
	}
	if ca.Certificate == nil {
		return ca.issuerHash != "" && slices.ContainsFunc(list, func(listed certs.Identity) bool { return store.HashOfName(listed.Subject) == ca.issuerHash })
	}
	hasIssuersName := func(listed certs.Identity) bool {
		return listed.Subject != "" && listed.Subject == ca.Certificate.Issuer
	}
	if !slices.ContainsFunc(list, hasIssuersName) {
		return false
	}
	if !ca.issuerSought {
		ca.issuer, ca.issuerSought = f.issuerOf(*ca.Certificate), true
	}
	if ca.issuer != nil {
		return ca.issuer.IsCoveredBy(list)
	}
	// A distrusted CA may have left the cluster, and then only its name is known.
	return slices.ContainsFunc(list, func(listed certs.Identity) bool {
		return hasIssuersName(listed) && f.CA(inventory.IDOf(listed.SHA256)).Certificate == nil
	})
}

// issuerOf returns nil if no known certificate has signed this one.
// A root's cross-signed copy counts as issued by that root, which is trusted in its own right.
func (f *Finder) issuerOf(certificate certs.Certificate) (issuer *CA) {
	for _, known := range f.known {
		switch {
		case known.Certificate == nil:
		case known.KeySHA256 == certificate.KeySHA256 && trust.IsRoot(*known.Certificate):
			return known
		case issuer == nil && trust.MayHaveIssued(*known.Certificate, certificate):
			issuer = known
		}
	}
	return issuer
}
