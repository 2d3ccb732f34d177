package certs

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/trustloom/trustloom/certs/internal/format"
	"github.com/trustloom/trustloom/certs/internal/lenient"
)

// PublicRoots returns Mozilla's roots for TLS servers, as of this build. It leaves out those that
// Mozilla trusts only up to a date, since a bundle cannot say that. Do not change their Raw bytes.
func PublicRoots() []Certificate {
	return slices.Clone(publicRoots())
}

// Survey returns the DER of the certificates that a store trusts, and of those among them that are public roots.
// Unlike Read, it passes over keys, damage and whatever these passwords do not open.
func Survey(store []byte, passwords []string) (trusted, public [][]byte) {
	isPublic := map[string]bool{}
	for root := range bundle.Roots() {
		isPublic[string(root.Certificate)] = true
	}
	seen := map[string]bool{}
	for _, entry := range format.Readable(store, passwords) {
		if entry.Rejected || seen[string(entry.Raw)] {
			continue
		}
		seen[string(entry.Raw)] = true
		trusted = append(trusted, entry.Raw)
		if isPublic[string(entry.Raw)] {
			public = append(public, entry.Raw)
		}
	}
	return trusted, public
}

var publicRoots = sync.OnceValue(func() []Certificate {
	var roots []Certificate
	for root := range bundle.Roots() {
		if root.Constraint != nil {
			continue
		}
		parsed, err := lenient.Parse(bytes.Clone(root.Certificate))
		if err != nil {
			panic(fmt.Sprintf("a built-in root is unreadable: %v", err))
		}
		roots = append(roots, newCertificate(parsed))
	}
	return roots
})
