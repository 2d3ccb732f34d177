package parser

import (
	"bytes"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/trustloom/trustloom/certs"
)

// Bundle is a set of CAs, in the forms in which they are written.
type Bundle struct {
	// Revision depends on the certificates and the Distrust, and not on their order in the file.
	Revision string
	CAs      []CA
	// Distrust is from the file's header.
	Distrust certs.Distrust
}

// CA is one certificate of a Bundle.
type CA struct {
	// ID is its Fingerprint, and SubjectHash the name by which OpenSSL finds it in a folder.
	ID, SubjectHash string
	PEM             []byte
	certs.Identity
	IsPublicRoot bool
	NotAfter     time.Time
}

// Fingerprint is four hex digits of the length, and the start of a hash. It is short, since whoever
// makes two CAs collide in it can confuse only their own container.
func Fingerprint(content []byte) string {
	sum := sha256.Sum256(content)
	return fmt.Sprintf("%04x%x", uint16(len(content)), sum[:8])
}

// HashIn returns the start of the SHA-256 in a Fingerprint.
func HashIn(fingerprint string) string { return fingerprint[4:] }

// PEM joins the bundle's certificates.
func (b Bundle) PEM() (text []byte) {
	for _, ca := range b.CAs {
		text = append(text, ca.PEM...)
	}
	return text
}

func (b Bundle) certificates() (all []certs.Certificate) {
	for _, ca := range b.CAs {
		if block, _ := pem.Decode(ca.PEM); block != nil {
			all = append(all, certs.Certificate{Raw: block.Bytes, Subject: ca.Subject, NotAfter: ca.NotAfter})
		}
	}
	return all
}

// readBundle encodes each certificate anew, so that nothing else is ever copied from the file.
func readBundle(content []byte, more Bundle) (bundle Bundle, err error) {
	var read []certs.Certificate
	distrust, content := certs.CutHeader(content)
	if len(bytes.TrimSpace(content)) > 0 {
		read, err = certs.Read("", content)
	}
	if unreadable, ok := errors.AsType[*certs.ReadError](err); ok {
		return bundle, errors.New(unreadable.Problems[0].Message)
	}
	return NewBundle(casOf(certs.NewBundle(more.certificates(), certs.NewBundle(read).Certificates()).ExpiredLast()), distrust), err
}

// NewBundle keeps the order of the CAs.
func NewBundle(cas []CA, distrust certs.Distrust) Bundle {
	bundle := Bundle{CAs: cas, Distrust: distrust}
	bundle.Revision = fmt.Sprintf("%.16x", sha256.Sum256(append(bundle.PEM(), distrust.Header()...)))
	return bundle
}

// Placeholder is certs.Placeholder as a CA.
var Placeholder = sync.OnceValue(func() CA { return casOf([]certs.Certificate{certs.Placeholder()})[0] })

func casOf(certificates []certs.Certificate) (cas []CA) {
	for _, certificate := range certificates {
		for name, text := range certs.NewBundle([]certs.Certificate{certificate}).HashedFiles() {
			cas = append(cas, CA{
				ID: Fingerprint(certificate.Raw), SubjectHash: strings.TrimSuffix(name, ".0"), PEM: text,
				Identity: certificate.Identity(), IsPublicRoot: certificate.IsPublicRoot(), NotAfter: certificate.NotAfter,
			})
		}
	}
	return cas
}
