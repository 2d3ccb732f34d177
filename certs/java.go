package certs

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"

	"github.com/trustloom/trustloom/certs/internal/format"
	"github.com/trustloom/trustloom/certs/internal/lenient"
)

// JKS gives the bundle as a Java trust store. Like a JDK's cacerts, it has the password "changeit"
// and loads with none. Certificates with the warning JavaCannotLoad are left out.
func (b Bundle) JKS() ([]byte, error) {
	store := keystore.New(keystore.WithOrderedAliases())
	for _, certificate := range b.loadableByJava() {
		err := store.SetTrustedCertificateEntry(certificate.SHA256(), keystore.TrustedCertificateEntry{
			CreationTime: time.Unix(0, 0),
			Certificate:  keystore.Certificate{Type: "X.509", Content: certificate.Raw},
		})
		if err != nil {
			return nil, fmt.Errorf("add %s to the JKS store: %w", certificate.name(), err)
		}
	}
	var encoded bytes.Buffer
	if err := store.Store(&encoded, []byte(format.JavaPassword)); err != nil {
		return nil, fmt.Errorf("write the JKS store: %w", err)
	}
	return encoded.Bytes(), nil
}

// PKCS12 gives the bundle as a Java trust store without a password. Certificates with the warning
// JavaCannotLoad are left out.
func (b Bundle) PKCS12() ([]byte, error) {
	encoded, err := format.NewPKCS12(b.javaEntries(""))
	if err != nil {
		return nil, fmt.Errorf("write the PKCS#12 store: %w", err)
	}
	return encoded, nil
}

// MergeIntoJavaStore returns a JKS or PKCS#12 store with the bundle's certificates added, and without
// the trusted ones for which remove is true. The store keeps its format, its other entries and its
// password, which must be among passwords if anything changes. Encrypted entries are read and
// removed only if decrypt is set. Certificates with the warning JavaCannotLoad are left out.
func (b Bundle) MergeIntoJavaStore(store []byte, passwords []string, decrypt bool, remove func(der []byte) bool) ([]byte, error) {
	return format.JavaEdit{Add: b.javaEntries("trustloom-"), Remove: remove, Passwords: passwords, Decrypt: decrypt}.Apply(store)
}

// javaEntries uses each certificate's fingerprint as its alias.
// The subject would not work: two CAs may share one, and Java keeps only one entry for an alias.
func (b Bundle) javaEntries(prefix string) (entries []format.TrustedEntry) {
	for _, certificate := range b.loadableByJava() {
		entries = append(entries, format.TrustedEntry{Alias: prefix + certificate.SHA256(), DER: certificate.Raw})
	}
	return entries
}

// loadableByJava leaves out the certificates that Java cannot parse, since one of them makes it refuse the whole store.
func (b Bundle) loadableByJava() []Certificate {
	return slices.DeleteFunc(b.Certificates(), func(certificate Certificate) bool {
		parsed, err := lenient.Parse(certificate.Raw)
		return err != nil || parsed.JavaObjection != ""
	})
}
