// Package lenient parses certificates about as strictly as OpenSSL loads them. crypto/x509 refuses
// roots that are still in use, such as those with a negative serial number. Being more lenient than
// OpenSSL would be worse: one certificate that it cannot load costs a client the whole bundle.
package lenient

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/trustloom/trustloom/certs/internal/ber"
)

// Certificate is what trustloom needs to know of an X.509 certificate.
type Certificate struct {
	Raw []byte
	// Subject and Issuer are safe to print.
	Subject, Issuer     string
	NotBefore, NotAfter time.Time
	Key                 Key
	// PublicKey is the key's own bytes, without its algorithm.
	PublicKey []byte
	Extensions
	// IsV1Root marks a self-issued certificate from before extensions, which counts as a CA.
	IsV1Root bool
	// JavaObjection says why Java would refuse a whole store that held the certificate, or is empty.
	JavaObjection string

	subject ber.Value
}

// Parse reads one certificate. Its errors quote nothing from the input.
func Parse(der []byte) (*Certificate, error) {
	outer, err := ber.OnlySequence(der)
	if err != nil {
		return nil, err
	}
	if !outer.Are(ber.Sequence, ber.Sequence, ber.BitString) {
		return nil, ber.ErrMalformed
	}
	if !isAlgorithm(outer[1]) || !isBitString(outer[2]) {
		return nil, errors.New("its signature is unreadable")
	}
	fields, err := outer[0].Fields(ber.Sequence)
	if err != nil {
		return nil, err
	}
	return parseSignedPart(der, fields, outer[1])
}

func parseSignedPart(der []byte, fields ber.Fields, outerAlgorithm ber.Value) (*Certificate, error) {
	version := 1
	if fields.StartWith(ber.Context0) {
		number, err := fields[0].Fields(ber.Context0)
		if err != nil || !number.Are(ber.Integer) || len(number[0].Content) != 1 || number[0].Content[0] > 2 {
			return nil, errors.New("its version is unknown")
		}
		version, fields = int(number[0].Content[0])+1, fields[1:]
	}
	if !fields.StartWith(ber.Integer, ber.Sequence, ber.Sequence, ber.Sequence, ber.Sequence, ber.Sequence) {
		return nil, ber.ErrMalformed
	}
	serial, algorithm, issuer, validity, subject, key := fields[0], fields[1], fields[2], fields[3], fields[4], fields[5]
	if !isMinimalInteger(serial.Content) || !isAlgorithm(algorithm) {
		return nil, errors.New("its serial number or signature algorithm is unreadable")
	}

	c := &Certificate{Raw: der, subject: subject, IsV1Root: version == 1 && bytes.Equal(subject.Raw, issuer.Raw)}
	var err error
	if c.Issuer, err = parseName(issuer); err != nil {
		return nil, fmt.Errorf("its issuer is unreadable: %w", err)
	}
	if c.Subject, err = parseName(subject); err != nil {
		return nil, fmt.Errorf("its subject is unreadable: %w", err)
	}
	if c.NotBefore, c.NotAfter, err = parseValidity(validity); err != nil {
		return nil, err
	}
	if c.Key, err = parseKey(key); err != nil {
		return nil, err
	}
	c.PublicKey = key.At(1).Content[1:]
	if c.Extensions, err = parseOptionalFields(fields[6:]); err != nil {
		return nil, err
	}

	switch {
	case c.Issuer == "":
		c.JavaObjection = "its issuer is empty"
	case algorithm.At(0).OID() != outerAlgorithm.At(0).OID():
		c.JavaObjection = "it names two signature algorithms"
	case version < 3 && fields[len(fields)-1].Tag == ber.Context3:
		c.JavaObjection = "it has extensions, which its version does not allow"
	default:
		c.JavaObjection = cmp.Or(c.Key.javaObjection, c.javaExtensionObjection)
	}
	return c, nil
}

func parseValidity(validity ber.Value) (notBefore, notAfter time.Time, err error) {
	dates, _ := validity.Fields(ber.Sequence)
	notBefore, okBefore := parseTime(validity.At(0))
	notAfter, okAfter := parseTime(validity.At(1))
	if len(dates) != 2 || !okBefore || !okAfter {
		err = errors.New("its dates are unreadable")
	}
	return notBefore, notAfter, err
}

func parseTime(value ber.Value) (time.Time, bool) {
	text := string(value.Content)
	switch {
	case value.Tag == ber.UTCTime && text >= "50":
		text = "19" + text
	case value.Tag == ber.UTCTime:
		text = "20" + text
	case value.Tag != ber.GeneralizedTime:
		return time.Time{}, false
	}
	for _, layout := range []string{"20060102150405Z0700", "200601021504Z0700"} {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed.UTC(), parsed.UTC().Year() >= 0 && parsed.UTC().Year() <= 9999
		}
	}
	return time.Time{}, false
}

func isAlgorithm(value ber.Value) bool {
	const null = 0x05
	fields, err := value.Fields(ber.Sequence)
	if err != nil || len(fields) == 0 || fields[0].OID() == "" {
		return false
	}
	return len(fields) == 1 || fields.Are(ber.ObjectID, ber.Sequence) ||
		fields.Are(ber.ObjectID, null) && len(fields[1].Content) == 0 ||
		fields.Are(ber.ObjectID, ber.ObjectID) && fields[1].OID() != ""
}

func isBitString(value ber.Value) bool {
	return len(value.Content) > 0 && value.Content[0] < 8
}

func isMinimalInteger(content []byte) bool {
	if len(content) < 2 {
		return len(content) == 1
	}
	padded := content[0] == 0 && content[1] < 0x80 || content[0] == 0xff && content[1] >= 0x80
	return !padded
}
