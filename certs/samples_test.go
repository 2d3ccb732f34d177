package certs_test

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
)

var (
	rootA = testca.New("Root A")
	rootB = testca.New("Root B")
	rootC = testca.New("Root C")

	serverAuth      = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 1}
	emailProtection = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 4}
	anyPurpose      = asn1.ObjectIdentifier{2, 5, 29, 37, 0}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func block(label string, content ...[]byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: label, Bytes: slices.Concat(content...)})
}

func tagged(tag byte, content ...[]byte) []byte {
	return must(asn1.Marshal(asn1.RawValue{Class: int(tag >> 6), IsCompound: tag&0x20 != 0, Tag: int(tag & 0x1f), Bytes: slices.Concat(content...)}))
}

func indefinite(tag byte, content ...[]byte) []byte {
	return slices.Concat([]byte{tag, 0x80}, slices.Concat(content...), []byte{0, 0})
}

func pkcs7With(wrap func(byte, ...[]byte) []byte, ders [][]byte) []byte {
	oid := func(last int) []byte { return must(asn1.Marshal(asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, last})) }
	return wrap(0x30, oid(2), wrap(0xa0, wrap(0x30, tagged(2, []byte{1}), tagged(0x31), wrap(0x30, oid(1)), wrap(0xa0, ders...), tagged(0x31))))
}

func pkcs7(ders ...[]byte) []byte { return pkcs7With(tagged, ders) }

func pemOf(ders ...[]byte) []byte {
	var text []byte
	for _, der := range ders {
		text = append(text, block("CERTIFICATE", der)...)
	}
	return text
}

func trusted(der []byte, trust, reject []asn1.ObjectIdentifier) []byte {
	return block("TRUSTED CERTIFICATE", der, must(asn1.Marshal(struct {
		Trust  []asn1.ObjectIdentifier `asn1:"optional"`
		Reject []asn1.ObjectIdentifier `asn1:"optional,tag:0"`
		Alias  string                  `asn1:"utf8"`
	}{trust, reject, "alias"})))
}

// withField replaces a field of the signed part: 1 is the serial number, 3 the issuer, 5 the subject.
func withField(der []byte, index int, field []byte) []byte {
	var outer, fields []asn1.RawValue
	must(asn1.Unmarshal(der, &outer))
	must(asn1.Unmarshal(outer[0].FullBytes, &fields))
	fields[index] = asn1.RawValue{FullBytes: field}
	return tagged(0x30, must(asn1.Marshal(fields)), outer[1].FullBytes, outer[2].FullBytes)
}

func negativeSerial(der []byte) []byte { return withField(der, 1, tagged(2, []byte{0xee, 0x2b})) }

func bundleOf(ders ...[]byte) certs.Bundle {
	return certs.NewBundle(must(certs.Read("sample", pemOf(ders...))))
}

func encrypted(encoder *pkcs12.Encoder, password string, ders ...[]byte) []byte {
	var certificates []*x509.Certificate
	for _, der := range ders {
		certificates = append(certificates, &x509.Certificate{Raw: der})
	}
	return must(encoder.EncodeTrustStore(certificates, password))
}

func inBase64(data []byte) []byte { return base64.StdEncoding.AppendEncode(nil, data) }

func inUTF16(data []byte) []byte {
	return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(data))
}

// containers are the ways to hold several certificates in a file.
var containers = map[string]func(ders ...[]byte) []byte{
	"PEM":                   pemOf,
	"PEM, all in one block": func(ders ...[]byte) []byte { return block("CERTIFICATE", ders...) },
	"DER":                   func(ders ...[]byte) []byte { return slices.Concat(ders...) },
	"DER and a newline":     func(ders ...[]byte) []byte { return append(slices.Concat(ders...), "\r\n"...) },
	"DER, then PEM":         func(ders ...[]byte) []byte { return slices.Concat(ders[0], pemOf(ders[1:]...)) },
	"PKCS#7":                pkcs7,
	"PKCS#7 in BER":         func(ders ...[]byte) []byte { return pkcs7With(indefinite, ders) },
	"PKCS#7 in PEM":         func(ders ...[]byte) []byte { return block("PKCS7", pkcs7(ders...)) },
	"PKCS#7 as CERTIFICATE": func(ders ...[]byte) []byte { return block("CERTIFICATE", pkcs7(ders...)) },
	"JKS":                   func(ders ...[]byte) []byte { return must(bundleOf(ders...).JKS()) },
	"PKCS#12":               func(ders ...[]byte) []byte { return must(bundleOf(ders...).PKCS12()) },
	"PKCS#12, AES":          func(ders ...[]byte) []byte { return encrypted(pkcs12.Modern2023, "changeit", ders...) },
	"PKCS#12, 3DES":         func(ders ...[]byte) []byte { return encrypted(pkcs12.LegacyDES, "changeit", ders...) },
	"PKCS#12, RC2":          func(ders ...[]byte) []byte { return encrypted(pkcs12.LegacyRC2, "", ders...) },
	"base64 joined": func(ders ...[]byte) []byte {
		return slices.Concat(inBase64(ders[0]), []byte("\n"), inBase64(slices.Concat(ders[1:]...)))
	},
}

func replacing(pairs ...string) func([]byte) []byte {
	return func(text []byte) []byte { return []byte(strings.NewReplacer(pairs...).Replace(string(text))) }
}

// respellings are what happens to PEM between one person and the next.
var respellings = map[string]func([]byte) []byte{
	"CRLF":                  replacing("\n", "\r\n"),
	"CR":                    replacing("\n", "\r"),
	"indented":              replacing("\n", "\n \t  "),
	"double spaced":         replacing("\n", " \n\n"),
	"newlines to spaces":    replacing("\n", " "),
	"newlines lost":         replacing("\n", ""),
	"all white space lost":  replacing("\n", "", " ", ""),
	"spaces to newlines":    replacing(" ", "\n"),
	"no-break spaces":       replacing(" ", "\u00a0", "\n", "\u00a0\n"),
	"fused markers":         replacing("-----\n-----", "----------"),
	"fused, dashes shared":  replacing("-----\n-----", "-----"),
	"padding lost":          replacing("=", ""),
	"a JSON string":         replacing("\n", `\r\n`, "/", `\/`),
	"quoted in an email":    replacing("\n", "\n> "),
	"the old label":         replacing("CERTIFICATE", "X509 CERTIFICATE"),
	"a mark on every block": replacing("-----BEGIN", "\ufeff-----BEGIN"),
	"text between blocks":   replacing("-----BEGIN", "Bag Attributes\n    friendlyName: Gr\xf6\xdfe\n# --- BEGIN OUR CAS ---\n-----BEGIN"),
	"blank lines after":     func(text []byte) []byte { return slices.Concat(text, []byte("\n\n\x1a")) },
	"no final newline":      bytes.TrimSpace,
	"UTF-16":                inUTF16,
	"UTF-16, big-endian": func(text []byte) []byte {
		return must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().Bytes(text))
	},
	"quoted twice": replacing("\n", "\n> > "),
}

// spoilings are what PEM does not survive, each with the cause that the refusal must name.
var spoilings = map[string]struct {
	spoil func([]byte) []byte
	cause string
}{
	"a dash short":                    {replacing("-----BEGIN", "----BEGIN"), "five plain dashes"},
	"no dashes after the label":       {replacing("BEGIN CERTIFICATE-----", "BEGIN CERTIFICATE"), "five plain dashes"},
	"typographic dashes":              {replacing("-----", "\u2014\u2013"), "five plain dashes"},
	"typographic dashes, on one line": {replacing("-----", "\u2014\u2013", "\n", " "), "five plain dashes"},
	"UTF-16 with no mark":             {func(text []byte) []byte { return inUTF16(text)[2:] }, "without a byte order mark"},
}

// wrappings can be put around any file.
var wrappings = map[string]func([]byte) []byte{
	"as it is":     func(data []byte) []byte { return data },
	"base64":       inBase64,
	"base64 twice": func(data []byte) []byte { return inBase64(inBase64(data)) },
	"base64 lines in UTF-16": func(data []byte) []byte {
		return inUTF16(regexp.MustCompile(".{76}").ReplaceAll(inBase64(data), []byte("$0\r\n")))
	},
}

// problemsOf fails the test unless data is refused.
func problemsOf(t *testing.T, data []byte) []certs.Problem {
	t.Helper()
	read, err := certs.Read("in", data)
	readErr, ok := errors.AsType[*certs.ReadError](err)
	if !ok || read != nil {
		t.Fatalf("got %d certificates and error %v, want a ReadError alone", len(read), err)
	}
	return readErr.Problems
}

// folder is a place to run real programs in. A missing program fails the test.
type folder struct {
	t    *testing.T
	path string
}

func newFolder(t *testing.T, files map[string][]byte) folder {
	t.Helper()
	f := folder{t, t.TempDir()}
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(f.path, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return f
}

func (f folder) run(commandLine string) string {
	f.t.Helper()
	words := strings.Fields(commandLine)
	cmd := exec.CommandContext(f.t.Context(), words[0], words[1:]...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = f.path, &stderr
	out, err := cmd.Output()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s%s", commandLine, err, out, &stderr)
	}
	return string(out)
}

func (f folder) read(name string) []byte {
	return must(os.ReadFile(filepath.Join(f.path, name)))
}
