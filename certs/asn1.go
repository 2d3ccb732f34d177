package certs

import (
	"bytes"
	"fmt"
	"unicode"

	"github.com/trustloom/trustloom/certs/internal/ber"
	"github.com/trustloom/trustloom/internal/reason"
)

const oidSignedData = "1.2.840.113549.1.7.2"

// isASN1 reports whether data starts with an ASN.1 sequence. Its tag is the same byte as the character "0",
// so the following bytes must be looked at too.
func isASN1(data []byte) bool {
	if len(data) < 4 || data[0] != ber.Sequence {
		return false
	}
	if data[1] >= 0x80 {
		return data[1] <= 0x84
	}
	fits := int(data[1])+2 <= len(data)
	return fits && (data[2] == ber.Integer || data[2] == ber.ObjectID || data[2] == ber.Sequence && data[3] < ' ' && !unicode.IsSpace(rune(data[3])))
}

// readASN1 reads a binary file, or several that were joined.
func (r *reader) readASN1(data []byte) {
	for isASN1(data) && !r.full() {
		data = bytes.TrimLeft(r.readValue(data), "\x00\x1a \t\r\n")
	}
	if len(data) > 0 && !r.full() && !r.readPEM(data) {
		r.report(reason.Damaged, "unknown data follows the last certificate", hintFreshCopy)
	}
}

// readValue reads the first value by its shape, and returns what is left to read.
func (r *reader) readValue(data []byte) (rest []byte) {
	value, rest, err := ber.Next(data)
	var fields ber.Fields
	if err == nil {
		fields, err = value.Fields(ber.Sequence)
	}
	switch {
	case err != nil:
		r.reportDamage("the certificate data", err)
		return nil
	case isPKCS12(fields):
		r.readPKCS12(fields[1])
	case isPrivateKey(fields):
		r.reportPrivateKey(hintRemoveKey)
	case fields.StartWith(ber.ObjectID) && fields[0].OID() == oidSignedData:
		r.readPKCS7(value.At(1, 0))
	case shapedAs(fields) != "":
		r.reportOther(shapedAs(fields))
	case r.add("the certificate", value.Raw):
		return r.readTrustSettings(rest)
	default:
		return nil
	}
	return rest
}

// readPKCS7 reads the certificates in PKCS#7 data.
// It uses no PKCS#7 library, since those fail on any certificate that crypto/x509 refuses.
func (r *reader) readPKCS7(signedData ber.Value) {
	const what = "the PKCS#7 data"
	fields, err := signedData.Fields(ber.Sequence)
	if err != nil || !fields.StartWith(ber.Integer, ber.Set, ber.Sequence) || len(fields) < 4 {
		r.reportDamage(what, ber.ErrMalformed)
		return
	}
	if fields[3].Tag != ber.Context0 || len(fields[3].Content) == 0 {
		r.reportOther("PKCS#7 data without certificates")
		return
	}
	if signed := fields[2].At(1); len(signed.At(0).Content) > 0 {
		// Its certificates are the signer's, not the ones that it lists.
		r.reportOther("a signed message, such as a Windows certificate trust list")
		return
	}
	certificates, err := fields[3].Fields(ber.Context0)
	if err != nil {
		r.reportDamage(what, err)
		return
	}
	for i, certificate := range certificates {
		r.add(fmt.Sprintf("certificate %d of %s", i+1, what), certificate.Raw)
	}
}

// isPrivateKey recognises PKCS#1, DSA, PKCS#8, SEC 1 and encrypted PKCS#8 keys by the types of their fields.
func isPrivateKey(fields ber.Fields) bool {
	return fields.StartWith(ber.Integer, ber.Integer, ber.Integer, ber.Integer) ||
		fields.StartWith(ber.Integer, ber.Sequence, ber.OctetString) ||
		fields.StartWith(ber.Integer, ber.OctetString) ||
		fields.Are(ber.Sequence, ber.OctetString)
}

// shapedAs recognises what people mistake for a certificate, such as a request. It returns "" for anything else.
func shapedAs(fields ber.Fields) string {
	if fields.Are(ber.Sequence, ber.BitString) || fields.Are(ber.Integer, ber.Integer) {
		return publicKey
	}
	if !fields.Are(ber.Sequence, ber.Sequence, ber.BitString) {
		return ""
	}
	signed, _ := fields[0].Fields(ber.Sequence)
	if signed.Are(ber.Integer, ber.Sequence, ber.Sequence, ber.Context0) {
		return signingRequest
	}
	if signed.StartWith(ber.Integer) {
		signed = signed[1:]
	}
	if signed.StartWith(ber.Sequence, ber.Sequence, ber.UTCTime) || signed.StartWith(ber.Sequence, ber.Sequence, ber.GeneralizedTime) {
		return revocationList
	}
	return ""
}
