package certs

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/textfile"
)

const (
	dashes      = "-----"
	beginMarker = dashes + "BEGIN"
	endMarker   = dashes + "END"
)

var (
	// certificateLabels are the PEM labels that are read, without their spaces.
	certificateLabels = strings.Fields("CERTIFICATE X509CERTIFICATE X.509CERTIFICATE TRUSTEDCERTIFICATE CERTIFICATECHAIN PKCS7 PKCS#7SIGNEDDATA CMS PKCS12")

	// anyBeginLine also matches a BEGIN line whose dashes were shortened, or changed by a word processor.
	anyBeginLine = regexp.MustCompile(`(?s)BEGIN.{0,12}(CERTIFICATE(.REQUEST)?|PKCS7)\p{Pd}`)
	// encodedValue matches a line that starts as the base64 of a certificate, a key or a PEM file does.
	encodedValue = regexp.MustCompile(`^[\s>]*(M[CHI]|LS0tLS1)[A-Za-z0-9+/]{53}`)
)

// readPEM reads every block in data, and returns false if data is not PEM at all.
// It does not use pem.Decode, which silently skips a damaged block.
func (r *reader) readPEM(data []byte) bool {
	text := strings.ReplaceAll(strings.ReplaceAll(textfile.Decode(data), "\r\n", "\n"), "\r", "\n")
	if hasUndecodedPart(data, text) {
		r.report(reason.Damaged, "the file is UTF-16 without a byte order mark, or joins files of different encodings", "save each file as UTF-8")
		if !r.surveys {
			return true
		}
		// Clients decode nothing, and so trust the parts that are in ASCII.
		text = string(data)
	}
	if !containsAny(text, beginMarker, endMarker) && !anyBeginLine.MatchString(text) {
		return false
	}
	outside, rest, hasBlock := strings.Cut(text, beginMarker)
	r.line = 1
	r.checkOutsideBlocks(outside)
	for hasBlock && !r.full() {
		commentedOut := strings.HasSuffix(strings.TrimRight(outside, " \t"), "#")
		var section string
		section, rest, hasBlock = strings.Cut(rest, beginMarker)
		block, after, hasEnd := strings.Cut(section, endMarker)
		r.readBlock(block, hasEnd, commentedOut)
		r.line += strings.Count(block, "\n")
		// The END line repeats the label, which is not part of the text after the block.
		label, _, _ := strings.Cut(block, dashes)
		outside = strings.TrimPrefix(after, label)
		r.checkOutsideBlocks(outside)
	}
	r.line = 0
	return true
}

// hasUndecodedPart reports whether data has a certificate or a key that its decoded text does not show.
// That happens when files of different encodings are joined, and the part must not pass for a comment.
func hasUndecodedPart(data []byte, text string) bool {
	const derVersion3 = "\xa0\x03\x02\x01\x02"
	isUTF16 := bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
	// Without its zero bytes, ASCII reads the same in every encoding and byte order, and at any offset.
	beginLines := bytes.Count(bytes.ReplaceAll(data, []byte{0}, nil), []byte("BEGIN"))
	return beginLines > strings.Count(text, "BEGIN") || isUTF16 && containsAny(string(data), dashes, derVersion3)
}

// readBlock reads the text between a BEGIN marker and its END marker.
func (r *reader) readBlock(block string, hasEnd, commentedOut bool) {
	label, body, hasLabel := strings.Cut(block, dashes)
	label = strings.Join(strings.Fields(label), "")
	decoded, badLine := decodeBase64(body)
	switch {
	case namesPrivateKey(block):
		r.reportPrivateKey(hintRemoveKey)
	case !hasEnd:
		r.report(reason.Damaged, "the block that begins here has no END line", "copy the whole block again, down to its END line")
	case !hasLabel:
		r.reportDashes()
	case commentedOut:
		r.report(reason.Damaged, "the block that begins here is commented out", "delete the block, or remove the # signs to trust it")
	case !slices.Contains(certificateLabels, label):
		r.reportOther(labelledAs(label))
	case badLine > 0:
		r.reportDamage("the block that begins here", fmt.Errorf("line %d has a character that does not belong in base64", r.line+badLine-1))
	case len(decoded) == 0:
		r.report(reason.Damaged, "the block that begins here is empty", hintFreshCopy)
	case isJavaStore(decoded):
		r.readJavaStore(decoded)
	case bytes.Contains(decoded, []byte(beginMarker)) && !isASN1(decoded):
		r.report(reason.Damaged, "the block that begins here holds PEM that was encoded a second time", "remove the outer BEGIN and END lines")
	default:
		// The content decides, not the label: Windows labels PKCS#7 as CERTIFICATE.
		for len(decoded) > 0 && !r.full() {
			decoded = r.readValue(decoded)
		}
	}
}

// checkOutsideBlocks makes sure that text which is ignored as a comment holds no certificate and no key.
// It reports only the first problem, and moves r.line to the end of text.
func (r *reader) checkOutsideBlocks(text string) {
	lastLine := r.line + strings.Count(text, "\n")
	problemsBefore, hasKey := len(r.problems), namesPrivateKey(text)
	for line := range strings.Lines(text) {
		switch {
		case hasKey && namesPrivateKey(line):
			r.reportPrivateKey(hintRemoveKey)
		case hasKey:
		case strings.ContainsFunc(line, isBinary):
			r.report(reason.Damaged, "binary data is mixed in with the PEM blocks", "give the binary file separately instead of joining it to this one")
		case anyBeginLine.MatchString(line):
			r.reportDashes()
		case strings.Contains(line, endMarker):
			r.report(reason.Damaged, "this END line has no BEGIN line", "copy the whole block again, from its BEGIN line")
		case encodedValue.MatchString(line):
			r.report(reason.Damaged, "base64 data begins here, outside any block", "restore its BEGIN and END lines, or delete it")
		}
		if len(r.problems) > problemsBefore {
			break
		}
		r.line++
	}
	r.line = lastLine
}

func (r *reader) reportDashes() {
	r.report(reason.Damaged, "this BEGIN line does not have five plain dashes on each side", "restore them on it and on its END line; a word processor may have changed them")
}

func isBinary(c rune) bool { return c < '\t' }
