package signing

import (
	"slices"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// This file says whether a bundle trusts a chain, and through which of its certificates.

// trustLevel says which clients accept what a CA issues. A higher one is better.
type trustLevel int

const (
	untrusted trustLevel = iota
	// trustedWithoutRoot is enough for Go, Java and curl, but not for OpenSSL and Python.
	trustedWithoutRoot
	trustedToRoot
)

// trustedBy says which clients accept the chain when they have the bundle. As a client does, it walks up
// to the first CA that is in the bundle, or whose issuer is. A renewal with the same name and key counts too.
// From there on, OpenSSL looks for the root only in the bundle.
func (c Chain) trustedBy(bundle trust.Content) trustLevel {
	all := bundle.All().Certificates()
	for _, ca := range c {
		anchors := Chain{ca}.anchorsIn(all)
		if len(anchors) == 0 {
			continue
		}
		rooted := trust.RootedCAs(all)
		if slices.ContainsFunc(anchors, func(anchor certs.Certificate) bool { return rooted[anchor.SHA256()] }) {
			return trustedToRoot
		}
		return trustedWithoutRoot
	}
	return untrusted
}

// losesTrust reports whether fewer clients accept the chain after a bundle's change. A bundle that does not
// hold the CA can cause that too, since its distrust beats the bundle that does.
func (c Chain) losesTrust(before, after trust.Content) bool {
	return c.trustedBy(after) < c.trustedBy(before) || c.isCoveredBy(after.Distrust) && !c.isCoveredBy(before.Distrust)
}

// isCoveredBy reports whether the list has a CA of the chain, or one with the name of the root above it.
func (c Chain) isCoveredBy(distrust certs.Distrust) bool {
	if len(c) == 0 {
		return false
	}
	if _, covered := distrust.Split(c); len(covered) > 0 {
		return true
	}
	top := c[len(c)-1]
	return !trust.IsRoot(top) && slices.ContainsFunc(distrust, func(listed certs.Identity) bool { return listed.Subject == top.Issuer })
}

// anchorsIn returns the held certificates that are a CA of the chain, or have issued one.
func (c Chain) anchorsIn(held []certs.Certificate) []certs.Certificate {
	return slices.DeleteFunc(slices.Clone(held), func(anchor certs.Certificate) bool {
		return !slices.ContainsFunc(c, func(ca certs.Certificate) bool { return trust.IsSameCA(anchor, ca) || hasIssued(anchor, ca) })
	})
}

// sharesAnchorsWith reports whether the bundle trusts c, and only through certificates by which it trusts next too.
// That is so for a renewal, and for a new issuing CA under the same root.
func (c Chain) sharesAnchorsWith(next Chain, bundle trust.Content) bool {
	anchors := c.anchorsIn(bundle.All().Certificates())
	return len(anchors) > 0 && len(next.anchorsIn(anchors)) == len(anchors)
}

// IsHeldBy reports whether any client with this bundle accepts what the chain issues.
func (c Chain) IsHeldBy(bundle trust.Content) bool { return c.trustedBy(bundle) != untrusted }

// MayBeHeldBy goes by the subjects in a bundle's status, which saves reading the content of most bundles.
func (c Chain) MayBeHeldBy(status v1alpha1.TrustBundleStatus) bool {
	listIsCut := int(status.OwnCertificates) > len(status.CAs)
	return listIsCut || slices.ContainsFunc(status.CAs, c.mayBeAnchoredBy)
}

// LostAnchor returns the subject of a CA through which a bundle trusted the chain, and which it no longer has.
// It returns "" if there is none. A renewal keeps its subject, so it is no loss.
func (c Chain) LostAnchor(before, after v1alpha1.TrustBundleStatus) string {
	for _, held := range before.CAs {
		isKept := slices.ContainsFunc(after.CAs, func(ca v1alpha1.CAStatus) bool { return ca.Subject == held.Subject })
		if !isKept && c.mayBeAnchoredBy(held) {
			return held.Subject
		}
	}
	return ""
}

func (c Chain) mayBeAnchoredBy(held v1alpha1.CAStatus) bool {
	return slices.ContainsFunc(c, func(ca certs.Certificate) bool { return held.Subject == ca.Subject || held.Subject == ca.Issuer })
}
