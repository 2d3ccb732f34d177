//go:build linux

package merge

import (
	"crypto/sha256"
	"fmt"
	"strconv"
)

// fingerprint is four hex digits of the length, and the start of a hash. It is short, since whoever
// makes two CAs collide in it can confuse only their own container.
func fingerprint(content []byte) string {
	sum := sha256.Sum256(content)
	return fmt.Sprintf("%04x%x", uint16(len(content)), sum[:8])
}

type fingerprints map[string]bool

func (f fingerprints) has(der []byte) bool { return f[fingerprint(der)] }

// identifier returns a certificate's fingerprint, or "" for one that cannot matter.
type identifier func(der []byte) string

// identifierFor hashes only certificates that are as long as a CA that the store has got or should
// get. Hashing all the public roots in each store would be half of a merge's work.
func identifierFor(store *Store, cas CAs) identifier {
	lengths := map[uint16]bool{}
	for _, ca := range cas.Own.Certificates() {
		lengths[uint16(len(ca.Raw))] = true
	}
	for _, id := range store.Added {
		if length, err := strconv.ParseUint(id[:min(len(id), 4)], 16, 16); err == nil {
			lengths[uint16(length)] = true
		}
	}
	return func(der []byte) string {
		if !lengths[uint16(len(der))] {
			return ""
		}
		return fingerprint(der)
	}
}
