package format

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"slices"
	"unicode/utf16"

	"golang.org/x/crypto/cryptobyte"

	"github.com/trustloom/trustloom/certs/internal/ber"
)

// TrustedEntry is a certificate to add to a Java store, under an alias of ASCII characters.
type TrustedEntry struct {
	Alias string
	DER   []byte
}

// JavaEdit is a change to a Java store.
type JavaEdit struct {
	// Add holds the entries that the store should have. One whose certificate it has already is left out.
	Add []TrustedEntry
	// Remove is asked about each trusted certificate that can be read without a password.
	Remove func(der []byte) bool
	// Passwords are tried, in order, against the store's checksum.
	Passwords []string
	// Decrypt has Remove asked about the certificates in encrypted PKCS#12 safes too.
	// A safe that loses one is written without encryption, which certificates do not need.
	Decrypt bool
}

var (
	errNoJavaStore     = errors.New("it is neither JKS nor PKCS#12")
	errUnknownPassword = errors.New("its password is unknown, or it is damaged")
)

// Apply returns the changed store. Every other entry is copied byte for byte, so no key is ever decrypted.
func (e JavaEdit) Apply(store []byte) ([]byte, error) {
	e.Add = slices.Clone(e.Add)
	if isJavaStore(store) {
		return e.applyToJKS(store)
	}
	fields, _, err := ber.NextSequence(store)
	if err != nil || !isPKCS12(fields) {
		return nil, errNoJavaStore
	}
	return e.applyToPKCS12(store, fields)
}

// keeps reports whether a trusted certificate stays in the store. If it does, it is taken off the list to add.
func (e *JavaEdit) keeps(der []byte) bool {
	if e.Remove(der) {
		return false
	}
	e.Add = slices.DeleteFunc(e.Add, func(entry TrustedEntry) bool { return bytes.Equal(entry.DER, der) })
	return true
}

func (e JavaEdit) applyToJKS(store []byte) ([]byte, error) {
	rest := cryptobyte.String(store[len(magicJKS):])
	var version, count uint32
	if !rest.ReadUint32(&version) || !rest.ReadUint32(&count) || version != jksVersion {
		return nil, ber.ErrMalformed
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
	if len(kept) == int(count) && len(e.Add) == 0 {
		return store, nil
	}
	found := slices.IndexFunc(e.Passwords, func(password string) bool {
		return bytes.Equal(jksChecksum(password, store[:len(store)-len(rest)]), rest[:sha1.Size])
	})
	if found < 0 {
		return nil, errUnknownPassword
	}
	const magicAndVersion, roomForAFew = 8, 8 << 10
	entries := cryptobyte.NewBuilder(make([]byte, 0, len(store)+roomForAFew))
	entries.AddBytes(store[:magicAndVersion])
	entries.AddUint32(uint32(len(kept) + len(e.Add)))
	for _, entry := range kept {
		entries.AddBytes(entry)
	}
	for _, entry := range e.Add {
		entries.AddUint32(certificateEntry)
		entries.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes([]byte(entry.Alias)) })
		entries.AddUint64(0) // the time of creation
		entries.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes([]byte("X.509")) })
		entries.AddUint32LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes(entry.DER) })
	}
	edited, err := entries.Bytes()
	return append(edited, jksChecksum(e.Passwords[found], edited)...), err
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
