// Package systemstore keeps CAs in a node's system trust store.
package systemstore

import (
	"context"
	"slices"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/policy"
)

// Store is an operating system's trust store.
type Store interface {
	// Sync makes want exactly trustloom's part of the store, and verifies the result. It calls save
	// before any change that the journal must know of after a crash.
	Sync(ctx context.Context, want []certs.Certificate, journal *Journal, save func() error) (Change, policy.Findings)
	// Installed returns the CAs that can be recognised as trustloom's without a journal.
	Installed() []certs.Certificate
}

// Journal is what a Store must remember between runs. It names certificates by their SHA-256.
type Journal struct {
	// Stale is set from before the files change until the update command has succeeded.
	Stale bool `json:"stale,omitempty"`
	// Adding and Removing are changes that have not been seen in the store yet.
	Adding   []string `json:"adding,omitempty"`
	Removing []string `json:"removing,omitempty"`
	// Owned are the certificates that trustloom added to Windows' Root store, and OwnedIntermediates to its CA store.
	Owned              []string `json:"owned,omitempty"`
	OwnedIntermediates []string `json:"ownedIntermediates,omitempty"`
}

// Change lists, by SHA-256, what a program that has already loaded the store has missed.
type Change struct {
	Added, Removed []string
}

func fingerprints(cas []certs.Certificate) []string {
	hashes := make([]string, len(cas))
	for i, ca := range cas {
		hashes[i] = ca.SHA256()
	}
	return hashes
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// partition splits hashes into those that are in set and those that are not.
func partition(hashes, set []string) (in, out []string) {
	for _, hash := range hashes {
		if slices.Contains(set, hash) {
			in = append(in, hash)
		} else {
			out = append(out, hash)
		}
	}
	return in, out
}
