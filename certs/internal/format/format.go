// Package format finds the certificates in a file of any format, and reports anything else in it as a problem.
//
// No message quotes the file, since any part of it may be a key.
package format

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/certs/internal/lenient"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/textfile"
)

// Limits on one file.
const (
	MaxBytes        = 16 << 20
	MaxCertificates = 10_000
	// maxLayers limits base64 around base64. A Secret's value that is passed to the chart has two layers.
	maxLayers = 4
)

// Entry is a certificate, and whether the file's trust settings reject it for TLS servers.
type Entry struct {
	*lenient.Certificate
	Rejected bool
	// Distrusted is set if the settings reject TLS servers by name, and do not just list other purposes.
	Distrusted bool
}

// Problem is a part of the file that cannot be used.
// A problem with the reason NoCertificate is always the only one, and one with OtherContent never is.
type Problem struct {
	// Line is where the PEM block begins, or 0.
	Line int
	// Reason is Damaged, Locked, NoCertificate, OtherContent, PrivateKey or TooLarge.
	Reason string
	// Message names the cause, and Hint the fix.
	Message, Hint string
}

type reader struct {
	entries  []Entry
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

// Read returns at least one entry or one problem.
func Read(data []byte) ([]Entry, []Problem) {
	if len(data) > MaxBytes {
		return nil, []Problem{{Reason: reason.TooLarge, Message: "the file is larger than 16 MiB", Hint: "split it into smaller files"}}
	}
	var r reader
	r.readFile(data)
	if r.full() {
		return nil, []Problem{{Reason: reason.TooLarge, Message: "the file has more than 10,000 certificates or blocks", Hint: "split it into smaller files"}}
	}
	if len(r.entries) == 0 && len(r.problems) == 0 {
		r.report(reason.NoCertificate, "no certificate: this is an empty store", "export it again with the CA in it")
	}
	if len(r.entries) == 0 && !slices.ContainsFunc(r.problems, func(problem Problem) bool { return problem.Reason != reason.OtherContent }) {
		only := r.problems[0]
		only.Reason, only.Hint = reason.NoCertificate, hintGiveCertificate
		return nil, []Problem{only}
	}
	return r.entries, r.problems
}

// Readable returns the entries that can be read with these further passwords, and whether the file has no others.
func Readable(data []byte, passwords []string) (entries []Entry, whole bool) {
	r := reader{passwords: passwords, surveys: true}
	r.readFile(data)
	return r.entries, len(r.problems) == 0 && !r.full()
}

// Rounds returns the rounds of key derivation that the PKCS#12 stores in a file ask for.
func Rounds(data []byte) int {
	if len(data) > MaxBytes {
		return 0
	}
	// A reader that is already at its limit goes on counting, but decrypts nothing.
	r := reader{iterations: maxIterations}
	r.readFile(data)
	return r.iterations - maxIterations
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
	return len(r.entries)+len(r.problems) > MaxCertificates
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
	r.entries = append(r.entries, Entry{Certificate: certificate})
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
