package distribution

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"

	"github.com/trustloom/trustloom/certs"
)

// newPlaceholder returns a CA that vouches for nothing: it has expired, and its key is thrown away.
//
// It takes the place of a bundle's last CA in a ClusterTrustBundle. The API server refuses an empty one,
// and if the object were deleted, kubelets would leave running pods' files as they are.
func newPlaceholder() ([]certs.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "trustloom placeholder for an empty bundle"},
		NotBefore: time.Unix(0, 0), NotAfter: time.Unix(1, 0),
		IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return certs.Read("the placeholder", der)
}
