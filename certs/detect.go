package certs

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/trustloom/trustloom/certs/internal/lenient"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/textfile"
)

// Limits on one file.
const (
	maxBytes        = 16 << 20
	maxCertificates = 10_000
	// maxLayers limits base64 around base64. A Secret's value that is passed to the chart has two layers.
	maxLayers = 4
)

// reader finds the certificates in a file of any format, and reports anything else in it as a problem.
// No message quotes the file, since any part of it may be a key.
type reader struct {
	entries  []Certificate
	problems []Problem
	// line is where the PEM block being read begins, or 0.
	line int
	// layers counts the base64 wrappings that have been taken off.
	layers int
	// iterations counts the rounds of key derivation spent on the file.
	iterations int
	// exportHint says how to get the certificates out of the PKCS#12 store being read.
	exportHint string
	// passwords are tried on a PKCS#12 store, besides the usual ones.
	passwords []string
	// surveys has it read on wherever a client would, as after a keystore's key.
	surveys bool
}

func (r *reader) readFile(data []byte) {
	switch {
	case isJavaStore(data):
		r.readJavaStore(data)
	case isASN1(data):
		r.readASN1(data)
	default:
		r.readText(data)
	}
}

func (r *reader) readText(data []byte) {
	if r.readPEM(data) {
		return
	}
	text := textfile.Decode(data)
	decoded, badLine := decodeBase64(strings.Trim(text, "\"' \t\r\n"))
	switch {
	case badLine > 0 || !wasEncoded(text, decoded):
		r.reportUnknown(text)
	case r.layers == maxLayers:
		r.report(reason.TooLarge, fmt.Sprintf("the file is wrapped in base64 more than %d times", maxLayers), "give the certificate file itself")
	default:
		r.layers++
		r.readFile(decoded)
	}
}

func (r *reader) full() bool {
	return len(r.entries)+len(r.problems) > maxCertificates
}

// add parses a certificate and adds it to the entries. what names it in messages, as in "entry 3 of the Java store".
func (r *reader) add(what string, der []byte) bool {
	if r.full() {
		return false
	}
	// Copy the bytes, so that the certificate does not keep the caller's buffer alive or change with it.
	certificate, err := lenient.Parse(bytes.Clone(der))
	if err != nil {
		r.reportDamage(what, err)
		return false
	}
	r.entries = append(r.entries, newCertificate(certificate))
	return true
}

func (r *reader) report(code, message, hint string) {
	if r.layers > 0 {
		message += " (after decoding base64)"
	}
	r.problems = append(r.problems, Problem{Line: r.line, Reason: code, Message: message, Hint: hint})
}

const hintFreshCopy = "get a fresh copy from its source"

func (r *reader) reportDamage(what string, cause error) {
	r.report(reason.Damaged, fmt.Sprintf("%s is damaged: %v", what, cause), hintFreshCopy)
}

func (r *reader) reportPrivateKey(hint string) {
	r.report(reason.PrivateKey, "found a private key, which must never be handed out as trust", hint)
}

const hintRemoveKey = "give only the CA's certificate, and replace the key if this file was shared"
