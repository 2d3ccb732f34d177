package certs

import (
	"bytes"
	"crypto"
	"crypto/hmac"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"slices"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/trustloom/trustloom/certs/internal/ber"
)

// oidJavaTrusted is the attribute that tells a trusted certificate from one in a key's chain.
const oidJavaTrusted = "2.16.840.1.113894.746875.1.1"

var macHashes = map[string]crypto.Hash{
	"1.3.14.3.2.26":          crypto.SHA1,
	"2.16.840.1.101.3.4.2.1": crypto.SHA256,
	"2.16.840.1.101.3.4.2.2": crypto.SHA384,
	"2.16.840.1.101.3.4.2.3": crypto.SHA512,
	"2.16.840.1.101.3.4.2.4": crypto.SHA224,
}

// pfx is a whole PKCS#12 store, as in RFC 7292.
type pfx struct {
	Version int
	Content dataInfo
	MAC     macData `asn1:"optional"`
}

type dataInfo struct {
	Type    asn1.ObjectIdentifier
	Content []byte `asn1:"tag:0,explicit"`
}

func newDataInfo(content []byte) dataInfo {
	return dataInfo{Type: asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 1}, Content: content}
}

type macData struct {
	Digest struct {
		Algorithm pkix.AlgorithmIdentifier
		Value     []byte
	}
	Salt   []byte
	Rounds int `asn1:"optional,default:1"`
}

// applyToPKCS12 puts new entries in a plain safe of their own. go-pkcs12 cannot do this
// job: it reads no aliases, and no store that has both keys and trusted certificates.
func (e javaEdit) applyToPKCS12(store []byte, fields ber.Fields) ([]byte, error) {
	safes, err := listInData(fields[1])
	if err != nil {
		return nil, err
	}
	var before, after []byte
	for _, safe := range safes {
		filtered, err := e.filterSafe(safe)
		if err != nil {
			return nil, err
		}
		before, after = append(before, safe.Raw...), append(after, filtered...)
	}
	added, err := newTrustedSafe(e.add)
	if err != nil {
		return nil, err
	}
	if after = append(after, added...); bytes.Equal(before, after) {
		return store, nil
	}
	edited := pfx{Version: 3, Content: newDataInfo(ber.Encode(ber.Sequence, after))}
	if len(fields) > 2 {
		old, _ := fields[1].At(1, 0).Octets() // listInData has read it.
		if edited.MAC, err = e.renewMAC(fields[2], old, edited.Content.Content); err != nil {
			return nil, err
		}
	}
	return asn1.Marshal(edited)
}

// filterSafe returns a safe without the certificates to remove, or nothing if it had no others.
func (e *javaEdit) filterSafe(safe ber.Value) ([]byte, error) {
	bags, err := e.bagsOf(safe)
	if err != nil {
		return nil, err
	}
	var kept [][]byte
	for _, bag := range bags {
		attributes, _ := bag.At(2).Fields(ber.Set) // They are optional.
		trusted := slices.ContainsFunc(attributes, func(attribute ber.Value) bool { return attribute.At(0).OID() == oidJavaTrusted })
		der, err := bag.At(1, 0, 1, 0).Octets()
		if bag.At(0).OID() != oidCertBag || !trusted || err != nil || e.keeps(der) {
			kept = append(kept, bag.Raw)
		}
	}
	switch len(kept) {
	case len(bags):
		return safe.Raw, nil
	case 0:
		return nil, nil
	}
	return asn1.Marshal(newDataInfo(ber.Encode(ber.Sequence, kept...)))
}

// bagsOf returns none for a safe that must stay as it is.
func (e *javaEdit) bagsOf(safe ber.Value) (ber.Fields, error) {
	if safe.At(0).OID() == oidData {
		return listInData(safe)
	}
	if !e.decrypt || safe.At(0).OID() != oidEncryptedData || keyIterations(safe) > maxIterations {
		return nil, nil
	}
	// A safe that does not open has no bags.
	bags, _ := decryptSafe(safe, e.passwords...)
	if mayHoldKey := slices.ContainsFunc(bags, func(bag ber.Value) bool { return bag.At(0).OID() != oidCertBag }); mayHoldKey {
		return nil, nil
	}
	return bags, nil
}

func newTrustedSafe(added []Certificate) ([]byte, error) {
	if len(added) == 0 {
		return nil, nil
	}
	store, err := newPKCS12(added, addedPrefix)
	if err != nil {
		return nil, err
	}
	// The store was just written, so it is well formed and has exactly one safe.
	outer, _, _ := ber.Next(store)
	safes, _ := listInData(outer.At(1))
	return safes[0].Raw, nil
}

// newPKCS12 returns a Java trust store without a password.
func newPKCS12(trusted []Certificate, aliasPrefix string) ([]byte, error) {
	var bags []pkcs12.TrustStoreEntry
	for _, ca := range trusted {
		certificate := &x509.Certificate{Raw: ca.Raw}
		bags = append(bags, pkcs12.TrustStoreEntry{Cert: certificate, FriendlyName: ca.alias(aliasPrefix)})
	}
	return pkcs12.Passwordless.EncodeTrustStoreEntries(bags, "")
}

// renewMAC computes the MAC of the new content. It uses the password that matches the old MAC,
// and the same hash, salt and rounds.
func (e javaEdit) renewMAC(encoded ber.Value, old, content []byte) (mac macData, err error) {
	if _, err := asn1.Unmarshal(encoded.Raw, &mac); err != nil {
		return mac, ber.ErrMalformed
	}
	hash, known := macHashes[mac.Digest.Algorithm.Algorithm.String()]
	if !known {
		return mac, errors.New("its checksum is of an unknown kind")
	}
	if mac.Rounds > maxIterations {
		return mac, errors.New("it asks for more than 200,000 rounds of key derivation")
	}
	for _, password := range e.passwords {
		if key := derive(hash, forMAC, password, mac.Salt, mac.Rounds, hash.Size()); hmac.Equal(hmacOf(hash, key, old), mac.Digest.Value) {
			mac.Digest.Value = hmacOf(hash, key, content)
			return mac, nil
		}
	}
	return mac, errUnknownPassword
}

func hmacOf(kind crypto.Hash, key, content []byte) []byte {
	mac := hmac.New(kind.New, key)
	mac.Write(content)
	return mac.Sum(nil)
}
