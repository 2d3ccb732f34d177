package certs

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/trustloom/trustloom/certs/internal/ber"
	"github.com/trustloom/trustloom/certs/internal/lenient"
)

// JKS gives the bundle as a Java trust store. Like a JDK's cacerts, it has the password "changeit"
// and loads with none. Certificates with the warning JavaCannotLoad are left out.
func (b Bundle) JKS() ([]byte, error) {
	return writeJKS(magicJKS, nil, b.loadableByJava(), "", javaPassword)
}

// PKCS12 gives the bundle as a Java trust store without a password. Certificates with the warning
// JavaCannotLoad are left out.
func (b Bundle) PKCS12() ([]byte, error) {
	encoded, err := newPKCS12(b.loadableByJava(), "")
	if err != nil {
		return nil, fmt.Errorf("write the PKCS#12 store: %w", err)
	}
	return encoded, nil
}

// MergeIntoJavaStore returns a JKS or PKCS#12 store with the bundle's certificates added, and without
// the trusted ones for which remove is true. The store keeps its format, its other entries and its
// password, which must be among passwords if anything changes. Encrypted entries are read and
// removed only if decrypt is set. Certificates with the warning JavaCannotLoad are left out.
// Every other entry is copied byte for byte, so no key is ever decrypted.
func (b Bundle) MergeIntoJavaStore(store []byte, passwords []string, decrypt bool, remove func(der []byte) bool) ([]byte, error) {
	edit := javaEdit{add: b.loadableByJava(), remove: remove, passwords: passwords, decrypt: decrypt}
	if isJavaStore(store) {
		return edit.applyToJKS(store)
	}
	fields, _, err := ber.NextSequence(store)
	if err != nil || !isPKCS12(fields) {
		return nil, errors.New("it is neither JKS nor PKCS#12")
	}
	return edit.applyToPKCS12(store, fields)
}

// javaEdit is a change to a Java store.
type javaEdit struct {
	// add holds the certificates that the store should have. One that it has already is left out.
	add []Certificate
	// remove is asked about each trusted certificate that can be read without a password.
	remove func(der []byte) bool
	// passwords are tried, in order, against the store's checksum.
	passwords []string
	// decrypt has remove asked about the certificates in encrypted PKCS#12 safes too.
	// A safe that loses one is written without encryption, which certificates do not need.
	decrypt bool
}

var errUnknownPassword = errors.New("its password is unknown, or it is damaged")

// keeps reports whether a trusted certificate stays in the store. If it does, it is taken off the list to add.
func (e *javaEdit) keeps(der []byte) bool {
	if e.remove(der) {
		return false
	}
	e.add = slices.DeleteFunc(e.add, func(ca Certificate) bool { return bytes.Equal(ca.Raw, der) })
	return true
}

// addedPrefix starts the alias of each entry that is added to someone else's store.
const addedPrefix = "trustloom-"

// alias names the certificate in a Java store by its fingerprint.
// The subject would not work: two CAs may share one, and Java keeps only one entry for an alias.
func (c Certificate) alias(prefix string) string { return prefix + c.SHA256() }

// loadableByJava leaves out the certificates that Java cannot parse, since one of them makes it refuse the whole store.
func (b Bundle) loadableByJava() []Certificate {
	return slices.DeleteFunc(b.Certificates(), func(certificate Certificate) bool {
		parsed, err := lenient.Parse(certificate.Raw)
		return err != nil || parsed.JavaObjection != ""
	})
}
