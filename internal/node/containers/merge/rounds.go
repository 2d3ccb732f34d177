//go:build linux

package merge

import (
	"encoding/asn1"
	"errors"
)

// Limits on key derivation. keytool asks for 10,000 rounds, and older ones for 100,000.
const (
	// mostRoundsOfOne is the limit of package certs, which refuses a store with more before any hashing.
	mostRoundsOfOne = 200_000
	mostRounds      = 1_000_000
)

var errTooManyRounds = errors.New("the container's keystores together ask for more than 1,000,000 rounds of key derivation")

// macRounds returns the most rounds that trying one password on a Java store can take.
func macRounds(store []byte) int {
	if isPKCS12 := store[0] == 0x30; !isPKCS12 {
		return 0
	}
	var pfx struct {
		Version, Content asn1.RawValue
		MAC              struct {
			Digest, Salt asn1.RawValue
			Rounds       int `asn1:"optional"`
		} `asn1:"optional"`
	}
	// A store in BER is still merged, so it counts for the worst.
	if _, err := asn1.Unmarshal(store, &pfx); err != nil {
		return mostRoundsOfOne
	}
	if pfx.MAC.Rounds > mostRoundsOfOne {
		return 0
	}
	return max(0, pfx.MAC.Rounds)
}

// noteRounds bounds the hashing that one change of the bundle costs in one container.
func (m *Merge) noteRounds(store *Store, rounds int) error {
	total := rounds
	for _, other := range m.Stores {
		total += other.Rounds
	}
	if total > mostRounds {
		return errTooManyRounds
	}
	store.Rounds = rounds
	return nil
}
