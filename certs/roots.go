package certs

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/trustloom/trustloom/certs/internal/lenient"
)

// PublicRoots returns Mozilla's roots for TLS servers, as of this build. It leaves out those that
// Mozilla trusts only up to a date, since a bundle cannot say that. Do not change their Raw bytes.
func PublicRoots() []Certificate {
	return slices.Clone(publicRoots())
}

// MozillaRoots is PublicRoots together with those that Mozilla trusts only up to a date.
func MozillaRoots() []Certificate {
	return parseRoots(func(bundle.Root) bool { return true })
}

// IsPublicRoot reports whether the certificate is one of MozillaRoots.
func (c Certificate) IsPublicRoot() bool {
	for root := range bundle.Roots() {
		if bytes.Equal(root.Certificate, c.Raw) {
			return true
		}
	}
	return false
}

// Survey returns each certificate that a store trusts, once, and without the Placeholder.
// Unlike Read, it passes over keys, damage and whatever these passwords do not open.
func Survey(store []byte, passwords []string) []Certificate {
	trusted, _ := SurveyKeystore(store, passwords)
	return trusted
}

// SurveyKeystore also reports whether it has seen every certificate, if the store is a keystore.
func SurveyKeystore(store []byte, passwords []string) (trusted []Certificate, whole bool) {
	seen := map[string]bool{string(Placeholder().Raw): true}
	r := reader{passwords: passwords, surveys: true}
	r.readFile(store)
	for _, certificate := range r.entries {
		if !certificate.Rejected && !seen[string(certificate.Raw)] {
			seen[string(certificate.Raw)] = true
			trusted = append(trusted, certificate)
		}
	}
	return trusted, len(r.problems) == 0 && !r.full()
}

// JoinForSurvey appends one file of a folder to the others. A file in DER is also given as PEM, since it would be passed over among text.
func JoinForSurvey(joined, file []byte) []byte {
	if isDER := bytes.HasPrefix(file, []byte("\x30\x82")); isDER {
		file = append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: file}), file...)
	}
	return append(append(joined, '\n'), file...)
}

var publicRoots = sync.OnceValue(func() []Certificate {
	return parseRoots(func(root bundle.Root) bool { return root.Constraint == nil })
})

func parseRoots(wanted func(bundle.Root) bool) (roots []Certificate) {
	for root := range bundle.Roots() {
		parsed, err := lenient.Parse(bytes.Clone(root.Certificate))
		if err != nil {
			panic(fmt.Sprintf("a built-in root is unreadable: %v", err))
		}
		if wanted(root) {
			roots = append(roots, newCertificate(parsed))
		}
	}
	return roots
}
