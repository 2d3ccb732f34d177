package certs

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/trustloom/trustloom/internal/reason"
)

const (
	signingRequest = "a certificate signing request"
	revocationList = "a certificate revocation list"
	publicKey      = "a public key"

	hintGiveCertificate = "give the CA's certificate as PEM, DER, PKCS#7, PKCS#12 or JKS"
	hintUnpack          = "unpack it and give the certificate files inside"
)

func labelledAs(label string) string {
	switch label {
	case "CERTIFICATEREQUEST", "NEWCERTIFICATEREQUEST":
		return signingRequest
	case "X509CRL":
		return revocationList
	case "PUBLICKEY", "RSAPUBLICKEY":
		return publicKey
	case "DHPARAMETERS", "DSAPARAMETERS", "ECPARAMETERS":
		return "a set of key parameters"
	}
	return "a PEM block with an unknown label"
}

func (r *reader) reportOther(what string) {
	r.report(reason.OtherContent, "this is "+what+", not a certificate", "leave it out, and give only the CA's certificate")
}

// privateKeyLabel matches the end of a private key's BEGIN or END line, with dashes of any kind.
var privateKeyLabel = regexp.MustCompile(`PRIVATE[^\w\n]?KEY( BLOCK| -)?\p{Pd}`)

// namesPrivateKey recognises a PEM key, the key formats that are neither PEM nor DER, and the base64 of a PEM key's label.
func namesPrivateKey(text string) bool {
	return privateKeyLabel.MatchString(text) || containsAny(text, "PuTTY-User-Key-File", "Private-Key: (", "privateExponent:", "openssh-key-v1",
		"UFJJVkFURSBLRVkt", "BSSVZBVEUgS0VZL", "QUklWQVRFIEtFWS")
}

// reportUnknown says what a file without any certificate seems to be.
func (r *reader) reportUnknown(text string) {
	if namesPrivateKey(text) {
		r.reportPrivateKey(hintRemoveKey)
		return
	}
	what, hint := recognise(text)
	r.report(reason.NoCertificate, "no certificate: this is "+what, hint)
}

func recognise(data string) (what, hint string) {
	const longestPath = 256
	text := strings.TrimSpace(data)
	start := strings.ToLower(text[:min(len(text), 1024)])
	switch {
	case startsWithAny(data, "PK\x03\x04"):
		return "a ZIP archive or an Office document", hintUnpack
	case startsWithAny(data, "\x1f\x8b"):
		return "a gzip file", hintUnpack
	case startsWithAny(data, "%PDF"):
		return "a PDF document", hintGiveCertificate
	case startsWithAny(data, "\x00\x00\x00\x00CERT"):
		return "a Windows serialized store (.sst)", "export it again as PKCS#7 (.p7b)"
	case startsWithAny(data, "0\ufffd", "\ufffd\ufffd"):
		return "a binary file that was spoiled by being handled as text", "start again from the original file, or convert that to PEM with 'trustloom bundle'"
	case len(text) == 0:
		return "an empty file", "check the command that wrote it"
	case containsAny(start, "signature algorithm:", "serial number:") && containsAny(start, "issuer:"):
		return "a text description of a certificate, as 'openssl x509 -text -noout' prints", "give the file that it describes, with the BEGIN CERTIFICATE block"
	case containsAny(start, "<!doctype html", "<html"):
		return "a web page", "the download may have led to a login or error page: fetch the file itself"
	case startsWithAny(start, "version https://git-lfs"):
		return "a Git LFS pointer", "run 'git lfs pull'"
	case startsWithAny(start, "ssh-", "ecdsa-sha2-"):
		return "an SSH public key", hintGiveCertificate
	case containsAny(text, "apiVersion") && containsAny(text, "kind"):
		return "a Kubernetes manifest", "give the value that holds the certificate; it may stay in base64"
	case startsWithAny(text, "MII", "LS0tLS1"):
		return "base64 with a character that does not belong in it", hintFreshCopy
	case len(text) > 3 && (text[0] == 0 && text[2] == 0 || text[1] == 0 && text[3] == 0) && text[0] != text[1]:
		return "probably UTF-16 without a byte order mark", "save it as UTF-8"
	case !utf8.ValidString(text) || strings.ContainsFunc(start, isBinary):
		return "binary data in no known format", hintGiveCertificate
	case len(text) < longestPath && !containsAny(text, "\n") && containsAny(start, ".pem", ".crt", ".cer", ".der", ".p7b", ".p12", ".jks"):
		return "the name of a file", "give the file's content; with Helm, use --set-file instead of --set"
	}
	return "text without a BEGIN CERTIFICATE line", hintGiveCertificate
}

func containsAny(text string, needles ...string) bool {
	return slices.ContainsFunc(needles, func(needle string) bool { return strings.Contains(text, needle) })
}

func startsWithAny(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
