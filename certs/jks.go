package certs

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unicode/utf16"

	"golang.org/x/crypto/cryptobyte"

	"github.com/trustloom/trustloom/certs/internal/ber"
	"github.com/trustloom/trustloom/internal/reason"
)

const (
	magicJKS   = "\xfe\xed\xfe\xed"
	magicJCEKS = "\xce\xce\xce\xce"

	privateKeyEntry  = 1
	certificateEntry = 2
	secretKeyEntry   = 3

	// jksVersion is the current version of the format. The first did not name the type of a certificate.
	jksVersion    = 2
	timestampSize = 8
)

func isJavaStore(data []byte) bool {
	return bytes.HasPrefix(data, []byte(magicJKS)) || bytes.HasPrefix(data, []byte(magicJCEKS))
}

// readJavaStore reads a JKS or JCEKS store without its password, which protects only the final checksum.
// It does not use keystore-go, which needs the password and allocates whatever length the file claims.
func (r *reader) readJavaStore(data []byte) {
	const what = "the Java store"
	store := cryptobyte.String(data[len(magicJKS):])
	var version, count uint32
	if !store.ReadUint32(&version) || !store.ReadUint32(&count) || version < 1 || version > jksVersion {
		r.reportDamage(what, ber.ErrMalformed)
		return
	}
	for i := uint32(1); i <= count && !r.full(); i++ {
		entry := fmt.Sprintf("entry %d of %s", i, what)
		kind, der, err := readJKSEntry(&store, version)
		switch isKey := kind == privateKeyEntry || kind == secretKeyEntry; {
		case isKey && (err != nil || !r.surveys):
			r.reportPrivateKey("this is a key store, not a trust store: export the CA with 'keytool -exportcert -rfc'")
			return
		case err != nil:
			r.reportDamage(entry, err)
			return
		case der != nil:
			// This is a trusted entry or, in a survey, a key's own certificate, which Java trusts too.
			r.add(entry, der)
		}
	}
	if !store.Skip(sha1.Size) {
		r.reportDamage(what, ber.ErrCutShort)
	} else if len(bytes.TrimSpace(store)) > 0 && !r.full() {
		r.report(reason.Damaged, "unknown data follows "+what, "give each file separately instead of joining them")
	}
}

// readJKSEntry moves past one entry. It returns the certificate of a trusted entry, or the first in a key's chain.
func readJKSEntry(store *cryptobyte.String, version uint32) (kind uint32, der []byte, err error) {
	switch {
	case !store.ReadUint32(&kind):
		return kind, nil, ber.ErrCutShort
	case kind == secretKeyEntry:
		return kind, nil, errors.New("it holds a secret key, which only Java can skip")
	case kind != certificateEntry && kind != privateKeyEntry:
		return kind, nil, ber.ErrMalformed
	}
	var alias, certificateType cryptobyte.String
	var length uint32
	var blob []byte
	readBlob := func() bool { return store.ReadUint32(&length) && store.ReadBytes(&blob, int(length)) }
	ok := store.ReadUint16LengthPrefixed(&alias) && store.Skip(timestampSize)
	certificates := uint32(1)
	if kind == privateKeyEntry {
		ok = ok && readBlob() && store.ReadUint32(&certificates)
	}
	for ; ok && certificates > 0; certificates-- {
		ok = (version == 1 || store.ReadUint16LengthPrefixed(&certificateType)) && readBlob()
		if der == nil {
			der = blob
		}
	}
	if !ok {
		return kind, nil, ber.ErrCutShort
	}
	return kind, der, nil
}

func (e javaEdit) applyToJKS(store []byte) ([]byte, error) {
	rest := cryptobyte.String(store[len(magicJKS):])
	var version, count uint32
	if !rest.ReadUint32(&version) || !rest.ReadUint32(&count) {
		return nil, ber.ErrMalformed
	} else if version != jksVersion {
		return nil, fmt.Errorf("it has version %d of the format JKS, and must be written anew with keytool -importkeystore", version)
	}
	var kept [][]byte
	for range count {
		start := rest
		kind, der, err := readJKSEntry(&rest, version)
		if err != nil {
			return nil, err
		}
		if kind != certificateEntry || e.keeps(der) {
			kept = append(kept, start[:len(start)-len(rest)])
		}
	}
	if len(rest) < sha1.Size {
		return nil, ber.ErrCutShort
	}
	if len(kept) == int(count) && len(e.add) == 0 {
		return store, nil
	}
	found := slices.IndexFunc(e.passwords, func(password string) bool {
		return bytes.Equal(jksChecksum(password, store[:len(store)-len(rest)]), rest[:sha1.Size])
	})
	if found < 0 {
		return nil, errUnknownPassword
	}
	return writeJKS(string(store[:len(magicJKS)]), kept, e.add, addedPrefix, e.passwords[found])
}

// writeJKS returns a store with the entries that are kept as they were, followed by one for each added certificate.
func writeJKS(magic string, kept [][]byte, added []Certificate, aliasPrefix, password string) ([]byte, error) {
	entries := cryptobyte.NewBuilder([]byte(magic))
	entries.AddUint32(jksVersion)
	entries.AddUint32(uint32(len(kept) + len(added)))
	for _, entry := range kept {
		entries.AddBytes(entry)
	}
	for _, ca := range added {
		entries.AddUint32(certificateEntry)
		entries.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes([]byte(ca.alias(aliasPrefix))) })
		entries.AddUint64(0) // the time of creation
		entries.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes([]byte("X.509")) })
		entries.AddUint32LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes(ca.Raw) })
	}
	written, err := entries.Bytes()
	return append(written, jksChecksum(password, written)...), err
}

func jksChecksum(password string, content []byte) []byte {
	hash := sha1.New()
	hash.Write(inUTF16(password))
	hash.Write([]byte("Mighty Aphrodite")) // part of the format
	hash.Write(content)
	return hash.Sum(nil)
}

func inUTF16(text string) (wide []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		wide = binary.BigEndian.AppendUint16(wide, unit)
	}
	return wide
}
