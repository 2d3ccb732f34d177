package format

import (
	"bytes"
	"crypto/sha1"
	"fmt"

	"golang.org/x/crypto/cryptobyte"

	"github.com/trustloom/trustloom/certs/internal/ber"
	"github.com/trustloom/trustloom/internal/reason"
)

const (
	magicJKS   = "\xfe\xed\xfe\xed"
	magicJCEKS = "\xce\xce\xce\xce"

	privateKeyEntry  = 1
	certificateEntry = 2
	secretKeyEntry   = 3

	timestampSize = 8
)

func isJavaStore(data []byte) bool {
	return bytes.HasPrefix(data, []byte(magicJKS)) || bytes.HasPrefix(data, []byte(magicJCEKS))
}

// readJavaStore reads a JKS or JCEKS store without its password, which protects only the final checksum.
// It does not use keystore-go, which needs the password and allocates whatever length the file claims.
func (r *reader) readJavaStore(data []byte) {
	const what = "the Java store"
	store := cryptobyte.String(data[len(magicJKS):])
	var version, count uint32
	if !store.ReadUint32(&version) || !store.ReadUint32(&count) || version < 1 || version > 2 {
		r.reportDamage(what, ber.ErrMalformed)
		return
	}
	for i := uint32(1); i <= count && !r.full(); i++ {
		var kind uint32
		fromEntry := store
		if store.ReadUint32(&kind) && (kind == privateKeyEntry || kind == secretKeyEntry) {
			if _, ofKey, err := skipJKSEntry(&fromEntry); err == nil && r.surveys {
				// Java trusts a key's own certificate too.
				if store = fromEntry; ofKey != nil {
					r.add("a key's certificate", ofKey)
				}
				continue
			}
			r.reportPrivateKey("this is a key store, not a trust store: export the CA with 'keytool -exportcert -rfc'")
			return
		}
		entry := fmt.Sprintf("entry %d of %s", i, what)
		der, ok := readCertificateEntry(&store, version)
		if !ok {
			r.reportDamage(entry, ber.ErrCutShort)
			return
		}
		if kind != certificateEntry {
			r.reportDamage(entry, ber.ErrMalformed)
			return
		}
		r.add(entry, der)
	}
	if !store.Skip(sha1.Size) {
		r.reportDamage(what, ber.ErrCutShort)
	} else if len(bytes.TrimSpace(store)) > 0 && !r.full() {
		r.report(reason.Damaged, "unknown data follows "+what, "give each file separately instead of joining them")
	}
}

func readCertificateEntry(store *cryptobyte.String, version uint32) (der []byte, ok bool) {
	var alias, certificateType cryptobyte.String
	var length uint32
	ok = store.ReadUint16LengthPrefixed(&alias) && store.Skip(timestampSize) &&
		(version == 1 || store.ReadUint16LengthPrefixed(&certificateType)) &&
		store.ReadUint32(&length) && store.ReadBytes(&der, int(length))
	return der, ok
}
