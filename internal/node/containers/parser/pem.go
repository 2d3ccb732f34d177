package parser

import (
	"bytes"
	"encoding/base64"
	"errors"
	"slices"
	"time"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/trustloom/trustloom/certs"
)

func (e *edit) editPEM() ([]byte, error) {
	blocks, err := pemCertificates(e.Content)
	if err != nil {
		return nil, err
	}
	// An empty file is a placeholder for CAs. Any other without one is not for this package to change.
	if len(blocks) == 0 && len(bytes.TrimSpace(e.Content)) > 0 {
		return nil, errNoStore
	}
	if len(blocks) == 1 {
		e.reply.Only = blocks[0].fingerprint
	}
	for _, block := range blocks {
		e.held[block.fingerprint] = true
	}
	var valid, expired []byte
	// stops has the subjects of the CAs, whose expired certificates must stay behind the valid ones.
	stops := map[string]bool{}
	for _, ca := range e.Add.CAs {
		switch stops[ca.Subject] = true; {
		case e.held[ca.ID]:
		case ca.NotAfter.Before(time.Now()):
			expired = append(expired, ca.PEM...)
		default:
			valid = append(valid, ca.PEM...)
		}
	}
	edited, next := make([]byte, 0, len(e.Content)+len(valid)+len(expired)+1), 0
	for _, block := range blocks {
		if e.gone[block.fingerprint] {
			edited, next = append(edited, e.Content[next:block.start]...), block.end
		} else if len(valid) > 0 && isExpiredAmong(e.Content[block.start:block.end], stops) {
			edited = append(append(edited, e.Content[next:block.start]...), valid...)
			next, valid = block.start, nil
		}
	}
	edited = append(edited, e.Content[next:]...)
	if len(valid)+len(expired) > 0 && len(edited) > 0 && !bytes.HasSuffix(edited, []byte("\n")) {
		edited = append(edited, '\n')
	}
	return append(append(edited, valid...), expired...), nil
}

func isExpiredAmong(block []byte, subjects map[string]bool) bool {
	read, err := certs.Read("", block)
	return err == nil && subjects[read[0].Subject] && read[0].NotAfter.Before(time.Now())
}

// pemBlock is where a certificate is in a file, with the end of its last line.
type pemBlock struct {
	start, end  int
	fingerprint string
}

// pemCertificates finds the certificates in a bundle. encoding/pem would not say where they are, and
// would skip a damaged one, over which OpenSSL refuses the whole file.
func pemCertificates(content []byte) (blocks []pemBlock, err error) {
	var decoded []byte
	begin, end, dashes := []byte("-----BEGIN "), []byte("-----END "), []byte("-----")
	for rest := content; bytes.Contains(rest, begin); {
		rest = rest[bytes.Index(rest, begin):]
		start := len(content) - len(rest)
		var label, body []byte
		var whole bool
		label, rest, _ = bytes.Cut(rest[len(begin):], dashes)
		if !bytes.HasSuffix(label, []byte("CERTIFICATE")) {
			continue
		}
		body, rest, whole = bytes.Cut(rest, slices.Concat(end, label, dashes))
		// The decoder skips the ends of lines, which is all the space that most bundles have.
		if decoded, err = base64.StdEncoding.AppendDecode(decoded[:0], body); err != nil {
			decoded, err = base64.StdEncoding.AppendDecode(decoded[:0], withoutSpace(body))
		}
		// In a TRUSTED CERTIFICATE, the trust settings follow the certificate.
		var der cryptobyte.String
		if input := cryptobyte.String(decoded); !whole || err != nil || !input.ReadASN1Element(&der, asn1.SEQUENCE) {
			return nil, errors.New("a certificate in it is damaged")
		}
		rest = bytes.TrimPrefix(bytes.TrimPrefix(rest, []byte("\r")), []byte("\n"))
		blocks = append(blocks, pemBlock{start, len(content) - len(rest), Fingerprint(der)})
	}
	return blocks, nil
}

func withoutSpace(text []byte) []byte {
	joined := make([]byte, 0, len(text))
	for word := range bytes.FieldsSeq(text) {
		joined = append(joined, word...)
	}
	return joined
}
