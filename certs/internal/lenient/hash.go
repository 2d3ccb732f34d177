package lenient

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/trustloom/trustloom/certs/internal/ber"
)

// SubjectHash gives what openssl x509 -subject_hash prints.
// That is the number by which OpenSSL looks for a name in a folder: the start of the SHA-1 of
// the name's canonical form, in which every text is UTF-8, in lower case, with its spaces folded.
func (c *Certificate) SubjectHash() string {
	hash := sha1.New()
	sets, _ := c.subject.Fields(ber.Sequence) // It has passed parseName.
	for _, set := range sets {
		attributes, _ := set.Fields(ber.Set)
		var canonical [][]byte
		for _, attribute := range attributes {
			canonical = append(canonical, ber.Encode(ber.Sequence, attribute.At(0).Raw, canonicalValue(attribute.At(1))))
		}
		slices.SortFunc(canonical, bytes.Compare)
		hash.Write(ber.Encode(ber.Set, canonical...))
	}
	return fmt.Sprintf("%08x", binary.LittleEndian.Uint32(hash.Sum(nil)))
}

func canonicalValue(value ber.Value) []byte {
	var text string
	switch value.Tag {
	case printableString, teletexString, ia5String:
		// OpenSSL takes each byte for a character, even where the bytes are UTF-8.
		text, _ = decodeFixedWidth(value.Content, 1)
	case ber.UTF8String, bmpString, universalString:
		text, _ = decodeText(value)
	default:
		return value.Raw
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || '\t' <= r && r <= '\r' })
	lower := strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf {
			return unicode.ToLower(r)
		}
		return r
	}, strings.Join(words, " "))
	return ber.Encode(ber.UTF8String, []byte(lower))
}
