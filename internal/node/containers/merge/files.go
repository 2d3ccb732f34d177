//go:build linux

package merge

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
)

const largestStore = 4 << 20

var errNoStore = errors.New("it is neither a PEM bundle nor a Java store")

// file is a store in a single file.
type file struct {
	root    *rootfs.Root
	path    string
	content []byte
	// held has those of its certificates that identify has a fingerprint for.
	held     fingerprints
	identify identifier
	edit     func(cas CAs, gone fingerprints) ([]byte, error)
}

// encryptedData is the DER of the OID that marks an encrypted part of a PKCS#12 store.
var encryptedData = []byte("\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x06")

// outOfSight returns those of the added CAs that may now be in an encrypted part of the file, as
// after keytool has rewritten it.
func (f *file) outOfSight(added []string) []string {
	if !bytes.Contains(f.content, encryptedData) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(added), func(id string) bool { return f.held[id] })
}

func (f *file) holds(ca certs.Certificate) (bool, error) { return f.held.has(ca.Raw), nil }

func (f *file) apply(cas CAs, gone fingerprints) (wrote bool, err error) {
	edited, err := f.edit(cas, gone)
	if err != nil || bytes.Equal(edited, f.content) {
		return false, err
	}
	if len(edited) > largestStore {
		return false, errors.New("with the CAs it would be larger than 4096 KiB")
	}
	return true, f.root.Write(f.path, edited)
}

func (m *Merge) openFile(store *Store, cas CAs) (editor, error) {
	store.Rounds = 0
	content, err := m.Root.Read(store.Path, largestStore)
	f := &file{root: m.Root, path: store.Path, content: content, held: fingerprints{}, identify: identifierFor(store, cas)}
	stillOurs := errors.Is(err, fs.ErrNotExist) || err == nil && fingerprint(content) == store.Supplied
	switch {
	case store.Kind == kindSupplied && stillOurs:
		return suppliedBundle{f, store}, nil
	case err != nil:
		return nil, err
	case bytes.IndexByte(content, 0) >= 0:
		if err := f.readAsJavaStore(m.Passwords); err != nil {
			return nil, err
		}
		return f, m.noteRounds(store, macRounds(content))
	}
	return f, f.readAsPEM()
}

func (f *file) readAsJavaStore(passwords []string) error {
	// JKS, JCEKS and the SEQUENCE of PKCS#12.
	if first := f.content[0]; first != 0xfe && first != 0xce && first != 0x30 {
		return errNoStore
	}
	f.edit = func(cas CAs, gone fingerprints) ([]byte, error) {
		return cas.Own.MergeIntoJavaStore(f.content, passwords, func(der []byte) bool { return gone[f.identify(der)] })
	}
	_, err := certs.Bundle{}.MergeIntoJavaStore(f.content, nil, func(der []byte) bool {
		f.held[f.identify(der)] = true
		return false
	})
	return err
}

func (f *file) readAsPEM() error {
	blocks, err := pemCertificates(f.content, f.identify)
	if err != nil {
		return err
	}
	// An empty file is a placeholder for CAs. Any other without one is not for this package to change.
	if len(blocks) == 0 && len(bytes.TrimSpace(f.content)) > 0 {
		return errNoStore
	}
	for _, block := range blocks {
		f.held[block.fingerprint] = true
	}
	f.edit = func(cas CAs, gone fingerprints) ([]byte, error) {
		edited, next := make([]byte, 0, len(f.content)+4096), 0
		for _, block := range blocks {
			if gone[block.fingerprint] {
				edited, next = append(edited, f.content[next:block.start]...), block.end
			}
		}
		edited = append(edited, f.content[next:]...)
		for _, ca := range cas.Own.Certificates() {
			if f.held.has(ca.Raw) {
				continue
			}
			if len(edited) > 0 && !bytes.HasSuffix(edited, []byte("\n")) {
				edited = append(edited, '\n')
			}
			edited = append(edited, ca.PEM()...)
		}
		return edited, nil
	}
	return nil
}

// pemBlock is where a certificate is in a file, with the end of its last line.
type pemBlock struct {
	start, end  int
	fingerprint string
}

// pemCertificates finds the certificates in a bundle. encoding/pem would not say where they are, and
// would skip a damaged one, over which OpenSSL refuses the whole file.
func pemCertificates(content []byte, identify identifier) (blocks []pemBlock, err error) {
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
		blocks = append(blocks, pemBlock{start, len(content) - len(rest), identify(der)})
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

// suppliedBundle is written whole, so that it follows the public roots too. Once the container has
// changed it, as installing ca-certificates does, it is a file like any other.
type suppliedBundle struct {
	*file
	store *Store
}

func (s suppliedBundle) apply(cas CAs, _ fingerprints) (wrote bool, err error) {
	all, err := cas.All()
	if err != nil {
		return false, err
	}
	content := all.PEM()
	if err = s.root.Write(s.path, content); err == nil {
		s.store.Supplied = fingerprint(content)
	}
	return true, err
}
