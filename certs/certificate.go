// Package certs reads certificates in the formats that people have them in, and writes them as
// bundles and Java trust stores. The same set of certificates always gives the same bytes.
package certs

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/pem"
	"time"

	"github.com/trustloom/trustloom/certs/internal/lenient"
)

// Certificate is an X.509 certificate that OpenSSL would load. crypto/x509 may refuse it.
type Certificate struct {
	// Raw is the DER encoding.
	Raw []byte
	// Subject and Issuer are escaped for terminals and logs, and shortened if they are very long.
	Subject, Issuer     string
	NotBefore, NotAfter time.Time
	IsCA                bool
	// Key is the public key's algorithm and size, such as "RSA 2048".
	Key string
	// KeySHA256 is the same for all certificates of one public key.
	KeySHA256 string
	// Rejected is set if the file's trust settings forbid the certificate for TLS servers.
	// NewBundle leaves it out, so hand out trust only through a Bundle.
	Rejected bool
	// Distrusted is set if those settings reject TLS servers by name, and do not just list other purposes.
	Distrusted bool
}

func newCertificate(parsed *lenient.Certificate) Certificate {
	return Certificate{
		Raw:       parsed.Raw,
		Subject:   parsed.Subject,
		Issuer:    parsed.Issuer,
		NotBefore: parsed.NotBefore,
		NotAfter:  parsed.NotAfter,
		IsCA:      parsed.MarkedCA || parsed.IsV1Root,
		Key:       parsed.Key.Name,
		KeySHA256: hexSHA256(parsed.PublicKey),
	}
}

// SHA256 gives the certificate's fingerprint in lower-case hex.
func (c Certificate) SHA256() string { return hexSHA256(c.Raw) }

func hexSHA256(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// PEM gives the certificate as one CERTIFICATE block.
func (c Certificate) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})
}
