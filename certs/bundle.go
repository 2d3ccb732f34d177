package certs

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/trustloom/trustloom/certs/internal/lenient"
)

// Bundle is a set of certificates to trust. The zero Bundle is empty.
type Bundle struct {
	certificates []Certificate
}

// NewBundle merges sets of certificates and removes duplicates.
// A certificate that is Rejected in any set is left out, even if another set trusts it.
func NewBundle(sets ...[]Certificate) Bundle {
	byHash := map[string]Certificate{}
	for _, set := range sets {
		for _, certificate := range set {
			if hash := certificate.SHA256(); !byHash[hash].Rejected {
				byHash[hash] = certificate
			}
		}
	}
	var bundle Bundle
	for _, hash := range slices.Sorted(maps.Keys(byHash)) {
		if certificate := byHash[hash]; !certificate.Rejected {
			bundle.certificates = append(bundle.certificates, certificate)
		}
	}
	return bundle
}

// Certificates returns the bundle's certificates, sorted by fingerprint.
func (b Bundle) Certificates() []Certificate {
	return slices.Clone(b.certificates)
}

// ExpiredLast is Certificates with the expired ones at the end. Some clients, such as Dart, stop at
// the first root with the right name, and would never reach its renewed twin.
func (b Bundle) ExpiredLast() []Certificate {
	var valid, expired []Certificate
	now := time.Now()
	for _, certificate := range b.certificates {
		if certificate.NotAfter.Before(now) {
			expired = append(expired, certificate)
		} else {
			valid = append(valid, certificate)
		}
	}
	return append(valid, expired...)
}

// HashedFiles gives each certificate as PEM under the name by which OpenSSL finds it in a folder,
// such as 4042bcee.0. The number after the dot counts those that have the same subject.
func (b Bundle) HashedFiles() map[string][]byte {
	files, earlier := map[string][]byte{}, map[string]int{}
	for _, certificate := range b.ExpiredLast() {
		// Parsing fails only for a Certificate that was built outside this package.
		if parsed, err := lenient.Parse(certificate.Raw); err == nil {
			hash := parsed.SubjectHash()
			files[fmt.Sprint(hash, ".", earlier[hash])] = certificate.PEM()
			earlier[hash]++
		}
	}
	return files
}

// PEM gives the bundle as CERTIFICATE blocks with nothing between them, the expired ones last.
func (b Bundle) PEM() []byte {
	var text []byte
	for _, certificate := range b.ExpiredLast() {
		text = append(text, certificate.PEM()...)
	}
	return text
}
