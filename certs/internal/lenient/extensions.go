package lenient

import (
	"errors"
	"strings"

	"github.com/trustloom/trustloom/certs/internal/ber"
)

const (
	oidStandardExtensions = "2.5.29."
	oidSubjectKeyID       = "2.5.29.14"
	oidInhibitAnyPolicy   = "2.5.29.54"
	oidKeyUsage           = "2.5.29.15"
	oidBasicConstraints   = "2.5.29.19"
)

var errExtensions = errors.New("its extensions are unreadable")

// Extensions is what a certificate's extensions say about its use as a CA.
type Extensions struct {
	MarkedCA, MarkIsCritical   bool
	HasKeyUsage, MaySignOthers bool
	HasKeyID                   bool
	javaExtensionObjection     string
}

func parseOptionalFields(fields ber.Fields) (Extensions, error) {
	const issuerUniqueID, subjectUniqueID = 0x81, 0x82
	for _, tag := range []byte{issuerUniqueID, subjectUniqueID} {
		if fields.StartWith(tag) && isBitString(fields[0]) {
			fields = fields[1:]
		}
	}
	if len(fields) == 0 {
		return Extensions{}, nil
	}
	list, err := ber.OnlySequence(fields[0].Content)
	if err != nil || !fields.Are(ber.Context3) {
		return Extensions{}, errExtensions
	}
	return parseExtensions(list)
}

func parseExtensions(list ber.Fields) (Extensions, error) {
	var found Extensions
	seen := map[string]bool{}
	for _, extension := range list {
		fields, _ := extension.Fields(ber.Sequence)
		wellFormed := fields.Are(ber.ObjectID, ber.OctetString) ||
			fields.Are(ber.ObjectID, ber.Boolean, ber.OctetString) && len(fields[1].Content) == 1
		oid := extension.At(0).OID()
		if !wellFormed || oid == "" {
			return Extensions{}, errExtensions
		}
		if seen[oid] {
			found.javaExtensionObjection = "it has the same extension twice"
		}
		seen[oid] = true

		// OpenSSL loads a certificate whatever is inside its extensions.
		value, rest, err := ber.Next(fields[len(fields)-1].Content)
		if isTrue(fields[1]) && strings.HasPrefix(oid, oidStandardExtensions) && (err != nil || len(rest) > 0 || !hasItsShape(oid, value)) {
			found.javaExtensionObjection = "a critical extension is unreadable"
		}
		switch oid {
		case oidBasicConstraints:
			found.MarkedCA, found.MarkIsCritical = isTrue(value.At(0)), isTrue(fields[1])
		case oidSubjectKeyID:
			found.HasKeyID = true
		case oidKeyUsage:
			const keyCertSign = 0x04
			found.HasKeyUsage = true
			found.MaySignOthers = len(value.Content) > 1 && value.Content[1]&keyCertSign != 0
		}
	}
	return found, nil
}

// hasItsShape reports whether a standard extension's value has the ASN.1 type that the extension requires.
func hasItsShape(oid string, value ber.Value) bool {
	fields, err := value.Fields(ber.Sequence)
	switch oid {
	case oidKeyUsage:
		return value.Tag == ber.BitString && isBitString(value)
	case oidSubjectKeyID:
		return value.Tag == ber.OctetString
	case oidInhibitAnyPolicy:
		return value.Tag == ber.Integer
	case oidBasicConstraints:
		if fields.StartWith(ber.Boolean) && len(fields[0].Content) == 1 {
			fields = fields[1:]
		}
		return err == nil && (fields.Are() || fields.Are(ber.Integer))
	}
	return err == nil && !fields.StartWith(ber.Boolean)
}

func isTrue(value ber.Value) bool {
	return value.Tag == ber.Boolean && len(value.Content) == 1 && value.Content[0] != 0
}
