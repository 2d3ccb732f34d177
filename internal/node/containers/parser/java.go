package parser

import (
	"bytes"
	"encoding/asn1"
	"errors"

	"github.com/trustloom/trustloom/certs"
)

// MostRounds is the limit of package certs, which refuses a store with more before any hashing.
// keytool asks for 10,000 rounds, and older ones for 100,000.
const MostRounds = 200_000

var errTooManyRounds = errors.New("the container's keystores together ask for more than 1,000,000 rounds of key derivation")

// encryptedData is the DER of the OID that marks an encrypted part of a PKCS#12 store.
var encryptedData = []byte("\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x06")

// startsAsJavaStore knows JKS, JCEKS, and the SEQUENCE of PKCS#12 and BCFKS.
func startsAsJavaStore(content []byte) bool {
	return bytes.IndexByte(content, 0) >= 0 && (content[0] == 0xfe || content[0] == 0xce || content[0] == 0x30)
}

func (e *edit) editJavaStore() ([]byte, error) {
	if !startsAsJavaStore(e.Content) {
		return nil, errNoStore
	}
	rounds := macRounds(e.Content)
	if rounds > e.MostRounds {
		return nil, errTooManyRounds
	}
	e.reply.Rounds, e.reply.Encrypted = rounds, bytes.Contains(e.Content, encryptedData)
	return certs.NewBundle(e.Add.certificates()).MergeIntoJavaStore(e.Content, e.Passwords, e.Decrypt, func(der []byte) bool {
		id := Fingerprint(der)
		e.held[id] = true
		return e.gone[id]
	})
}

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
		return MostRounds
	}
	if pfx.MAC.Rounds > MostRounds {
		return 0
	}
	return max(0, pfx.MAC.Rounds)
}
