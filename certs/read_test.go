package certs_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
)

func expectBundle(t *testing.T, name string, data []byte, ders ...[]byte) {
	t.Helper()
	read, err := certs.Read(name, data)
	if err != nil {
		t.Error(err)
		return
	}
	var got [][]byte
	for _, certificate := range read {
		got = append(got, certificate.Raw)
	}
	slices.SortFunc(got, bytes.Compare)
	if !slices.EqualFunc(got, slices.SortedFunc(slices.Values(ders), bytes.Compare), bytes.Equal) {
		t.Errorf("%s: read %d certificates that are not the %d written", name, len(got), len(ders))
	}
}

func TestReadGoesByContent(t *testing.T) {
	ders := [][]byte{rootA.DER, rootB.DER, rootC.DER}
	for wrapping, wrap := range wrappings {
		for container, write := range containers {
			expectBundle(t, container+", "+wrapping, wrap(write(ders...)), ders...)
		}
		for respelling, respell := range respellings {
			expectBundle(t, respelling+", "+wrapping, wrap(respell(pemOf(ders...))), ders...)
		}
	}
}

func TestSpoiledPEMIsNeverReadInPart(t *testing.T) {
	for name, test := range spoilings {
		spoiled := test.spoil(rootB.CertPEM)
		for _, data := range [][]byte{spoiled, slices.Concat(rootA.CertPEM, spoiled), slices.Concat(rootA.CertPEM, spoiled, rootC.CertPEM)} {
			// Any other reason would let a folder skip the file.
			got := problemsOf(t, data)[0]
			if got.Reason != "Damaged" || !strings.Contains(got.Message+got.Hint, test.cause) {
				t.Errorf("%s: got %+v, want %q", name, got, test.cause)
			}
		}
		problemsOf(t, slices.Concat(rootA.CertPEM, test.spoil(rootA.KeyPEM)))
	}
}

func TestFilesOfDifferentEncodingsAreNeverReadInPart(t *testing.T) {
	for _, data := range [][]byte{
		slices.Concat(rootA.CertPEM, inUTF16(rootB.CertPEM)),
		slices.Concat(rootA.CertPEM, inUTF16(rootA.KeyPEM)),
		slices.Concat(inUTF16(rootA.CertPEM), rootB.CertPEM),
		slices.Concat(inUTF16(rootA.CertPEM), rootA.KeyPEM),
		slices.Concat(inUTF16(rootA.CertPEM), rootB.DER),
		slices.Concat(inUTF16(rootA.CertPEM), respellings["UTF-16, big-endian"](rootB.CertPEM)),
		// The shell's "cat a; echo; cat b" puts the second file one byte out of step.
		slices.Concat(inUTF16(rootA.CertPEM), []byte("\n"), inUTF16(rootB.CertPEM)),
		slices.Concat(inUTF16(rootA.CertPEM), []byte("\n"), inUTF16(rootA.KeyPEM)),
	} {
		if got := problemsOf(t, data)[0]; !strings.Contains(got.Message, "different encodings") {
			t.Errorf("got %+v", got)
		}
	}
}

func TestReadKeepsOrderAndDuplicates(t *testing.T) {
	var subjects []string
	for _, certificate := range must(certs.Read("in", pemOf(rootB.DER, rootA.DER, rootB.DER))) {
		subjects = append(subjects, certificate.Subject)
	}
	if diff := cmp.Diff([]string{"CN=Root B", "CN=Root A", "CN=Root B"}, subjects); diff != "" {
		t.Error(diff)
	}
}

func TestReadDescribesTheCertificate(t *testing.T) {
	intermediate := testca.New("Issuing", testca.IssuedBy(rootA), testca.Edit(func(c *x509.Certificate) {
		c.Subject.Organization = []string{"Müller, Inc."}
	}))
	point := must(intermediate.Key.Public().(*ecdsa.PublicKey).Bytes())
	want := []certs.Certificate{{
		KeySHA256: fmt.Sprintf("%x", sha256.Sum256(point)),
		Raw:       intermediate.DER, Subject: `CN=Issuing,O=Müller\, Inc.`, Issuer: "CN=Root A", IsCA: true, Key: "ECDSA P-256",
		NotBefore: intermediate.Certificate.NotBefore, NotAfter: intermediate.Certificate.NotAfter,
	}}
	if diff := cmp.Diff(want, must(certs.Read("in", intermediate.DER))); diff != "" {
		t.Error(diff)
	}
}

func TestNamesAreSafeToPrint(t *testing.T) {
	for _, test := range []struct {
		tag        byte
		text, want string
	}{
		{0x0c, "a\x1b[2J\r\nb\u202e\u0085", `CN=a\x1b[2J\r\nb\u202e\u0085`},
		{0x0c, `x",O=Bank`, `CN=x\"\,O=Bank`},
		{0x14, "K\xf6ln\x9b", `CN=Köln\u009b`},
		{0x1e, "\x04\x2f\x00\x00", `CN=Я\x00`},
		{0x0c, strings.Repeat("é", 9000), "CN=" + strings.Repeat("é", 254) + "..."},
	} {
		name := tagged(0x30, tagged(0x31, tagged(0x30, tagged(6, []byte{0x55, 4, 3}), tagged(test.tag, []byte(test.text)))))
		got := must(certs.Read("in", withField(withField(rootA.DER, 3, name), 5, name)))[0]
		if got.Subject != test.want || got.Issuer != test.want {
			t.Errorf("got %q and %q, want %q", got.Subject, got.Issuer, test.want)
		}
	}
}

func TestACertificateThatGoRefusesIsReadFromEveryContainer(t *testing.T) {
	for oddity, odd := range map[string][]byte{
		"a negative serial number":  negativeSerial(rootB.DER),
		"an @ in a PrintableString": withField(rootB.DER, 5, tagged(0x30, tagged(0x31, tagged(0x30, tagged(6, []byte{0x55, 4, 3}), tagged(0x13, []byte("a@b")))))),
	} {
		if _, err := x509.ParseCertificate(odd); err == nil {
			t.Errorf("crypto/x509 now takes %s, so that sample shows nothing", oddity)
		}
		for name, container := range containers {
			expectBundle(t, oddity+" in "+name, container(rootA.DER, odd, rootC.DER), rootA.DER, odd, rootC.DER)
		}
	}
}

func TestADamagedCertificateInAnEncryptedStoreIsNoWrongPassword(t *testing.T) {
	got := problemsOf(t, encrypted(pkcs12.Modern2023, "changeit", rootA.DER, rootB.DER[:100]))
	if got[0].Reason == "Locked" || !strings.Contains(got[0].Message, "entry 2") {
		t.Errorf("got %+v", got)
	}
}

func TestEveryDamagedBlockIsNamedWithItsLine(t *testing.T) {
	lines := strings.SplitAfter(string(rootB.CertPEM), "\n")
	begin, first, end := lines[0], lines[1], lines[len(lines)-2]
	edit := func(from, to string) string { return strings.Replace(string(rootB.CertPEM), from, to, 1) }
	start := bytes.Count(rootA.CertPEM, []byte("\n")) + 1

	for name, test := range map[string]struct{ block, want, reason string }{
		"a stray character":  {edit(first, "!"+first[1:]), fmt.Sprintf("line %d has a character that does not belong in base64", start+1), "Damaged"},
		"a line lost":        {edit(lines[3], ""), "is damaged: it is cut short", "Damaged"},
		"a letter lost":      {edit(lines[3], lines[3][1:]), "is damaged", "Damaged"},
		"a line doubled":     {edit(lines[3], lines[3]+lines[3]), "is damaged", "Damaged"},
		"no END line":        {edit(end, ""), "has no END line", "Damaged"},
		"no BEGIN line":      {edit(begin, ""), "outside any block", "Damaged"},
		"a misspelled BEGIN": {edit(begin+first, "-----BEGN CERTIFICATE-----\n"), "has no BEGIN line", "Damaged"},
		"no markers":         {strings.Replace(edit(begin, ""), end, "", 1), "outside any block", "Damaged"},
		"empty":              {begin + end, "is empty", "Damaged"},
		"commented out":      {"# " + string(rootB.CertPEM), "is commented out", "Damaged"},
		"encoded twice":      {string(block("CERTIFICATE", rootB.CertPEM)), "encoded a second time", "Damaged"},
		"a revocation list":  {string(block("X509 CRL", rootB.DER)), "a certificate revocation list", "OtherContent"},
		"a misspelled label": {strings.ReplaceAll(string(rootB.CertPEM), "CERTIFICATE", "CERTIFICAT"), "unknown label", "OtherContent"},
		"joined to DER":      {string(rootB.DER), "binary data is mixed in", "Damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			file := slices.Concat(rootA.CertPEM, []byte(test.block), rootC.CertPEM)
			for _, data := range [][]byte{file, respellings["CRLF"](file)} {
				problems := problemsOf(t, data)
				if got := problems[0]; len(problems) != 1 || got.Line < start || got.Line >= start+len(lines) ||
					got.Reason != test.reason || !strings.Contains(got.Message, test.want) || got.Hint == "" {
					t.Errorf("got %+v, want one %s in the block at line %d that says %q", problems, test.reason, start, test.want)
				}
			}
		})
	}
}

func TestErrorListsAllProblems(t *testing.T) {
	broken := "-----BEGIN CERTIFICATE-----\nMII*\n-----END CERTIFICATE-----\n"
	_, err := certs.Read("ca.pem", []byte("# ours\n"+broken+broken))
	want := `ca.pem:2: the block that begins here is damaged: line 3 has a character that does not belong in base64; get a fresh copy from its source
ca.pem:5: the block that begins here is damaged: line 6 has a character that does not belong in base64; get a fresh copy from its source`
	if diff := cmp.Diff(want, fmt.Sprint(err)); diff != "" || errors.Is(err, certs.ErrPrivateKey) {
		t.Error(err, diff)
	}
	_, err = certs.Read("ca.pem", []byte(strings.Repeat(broken, 60)))
	if !strings.HasSuffix(fmt.Sprint(err), "ca.pem: and 10 more; 'trustloom check' lists them all") {
		t.Error(err)
	}
}

func TestABinaryFileCutAnywhereIsRefused(t *testing.T) {
	for _, container := range []string{"PKCS#7", "PKCS#7 in BER", "JKS", "PKCS#12"} {
		data := containers[container](rootA.DER, rootB.DER)
		for length := range data {
			if read, err := certs.Read(container, data[:length]); err == nil {
				t.Fatalf("%s cut to %d of %d bytes gave %d certificates", container, length, len(data), len(read))
			}
		}
	}
}

func TestPrivateKeysAreRefusedAndNeverQuoted(t *testing.T) {
	pkcs8 := must(x509.MarshalPKCS8PrivateKey(rootA.Key))
	sec1 := must(x509.MarshalECPrivateKey(rootA.Key.(*ecdsa.PrivateKey)))
	pkcs1 := x509.MarshalPKCS1PrivateKey(must(rsa.GenerateKey(rand.Reader, 1024)))
	for name, data := range map[string][]byte{
		"alone":                     rootA.KeyPEM,
		"after the CA":              slices.Concat(rootA.CertPEM, rootA.KeyPEM),
		"before the CA, in UTF-16":  inUTF16(slices.Concat(rootA.KeyPEM, rootA.CertPEM)),
		"without its END line":      slices.Concat(rootA.CertPEM, rootA.KeyPEM[:100]),
		"without its BEGIN line":    slices.Concat(rootA.CertPEM, rootA.KeyPEM[60:]),
		"labelled as a certificate": block("CERTIFICATE", pkcs8),
		"inside the CA's block":     block("CERTIFICATE", rootA.DER, pkcs8),
		"with typographic dashes":   slices.Concat(rootA.CertPEM, spoilings["typographic dashes"].spoil(rootA.KeyPEM)),
		"on one line":               respellings["newlines lost"](slices.Concat(rootA.CertPEM, rootA.KeyPEM)),
		"OpenSSH":                   block("OPENSSH PRIVATE KEY", pkcs8),
		"PuTTY":                     slices.Concat([]byte("PuTTY-User-Key-File-3: ssh-rsa\n"), inBase64(pkcs8)),
		"in a Secret":               slices.Concat([]byte("kind: Secret\ndata:\n  tls.key: "), inBase64(rootA.KeyPEM)),
		"PKCS#8 in DER":             pkcs8,
		"SEC 1 in DER":              sec1,
		"PKCS#1 after the CA's DER": slices.Concat(rootA.DER, pkcs1),
		"PKCS#12, unknown password": must(pkcs12.Modern2023.Encode(rootA.Key, rootA.Certificate, nil, "secret")),
		"PKCS#12, no password":      must(pkcs12.Passwordless.Encode(rootA.Key, rootA.Certificate, nil, "")),
	} {
		for wrapping, wrap := range wrappings {
			read, err := certs.Read("in", wrap(data))
			if read != nil || !errors.Is(err, certs.ErrPrivateKey) {
				t.Errorf("%s, %s: got %d certificates and %v", name, wrapping, len(read), err)
			}
			for piece := range slices.Chunk(inBase64(pkcs8), 8) {
				if strings.Contains(fmt.Sprint(err), string(piece)) {
					t.Errorf("%s, %s: the error quotes the key", name, wrapping)
				}
			}
		}
	}
}

func TestAFileWithoutCertificatesIsNamedForWhatItIs(t *testing.T) {
	request := must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, rootA.Key))
	revocations := must(x509.CreateRevocationList(rand.Reader, &x509.RevocationList{Number: big.NewInt(1)}, rootA.Certificate, rootA.Key))
	for _, test := range []struct {
		data []byte
		want string
	}{
		{nil, "an empty file"},
		{inUTF16([]byte("\r\n")), "an empty file"},
		{[]byte("Certificate:\n  Serial Number: 1\n  Issuer: CN=A\n"), "a text description of a certificate"},
		{[]byte("<!DOCTYPE html><title>Sign in</title>"), "a web page"},
		{[]byte("PK\x03\x04\x14\x00"), "a ZIP archive"},
		{[]byte("version https://git-lfs.github.com/spec/v1\n"), "a Git LFS pointer"},
		{[]byte("./corp-root.pem"), "the name of a file"},
		{inBase64([]byte("ca.pem")), "the name of a file"},
		{[]byte("apiVersion: v1\nkind: Pod\n"), "a Kubernetes manifest"},
		{[]byte("0 certificates were found on this machine, try again.\n"), "text without a BEGIN CERTIFICATE line"},
		{[]byte("Ask the network team for the root and put it in this folder\n"), "text without a BEGIN CERTIFICATE line"},
		{inBase64([]byte(string(bytes.Runes(rootA.DER)))), "spoiled by being handled as text"},
		{inUTF16(block("NEW CERTIFICATE REQUEST", request)), "a certificate signing request"},
		{request, "a certificate signing request"},
		{revocations, "a certificate revocation list"},
		{rootA.Certificate.RawSubjectPublicKeyInfo, "a public key"},
		{pkcs7(), "PKCS#7 data without certificates"},
		{must(certs.Bundle{}.JKS()), "an empty store"},
	} {
		if got := problemsOf(t, test.data); len(got) != 1 || got[0].Reason != "NoCertificate" || !strings.Contains(got[0].Message, test.want) {
			t.Errorf("got %+v, want %q", got, test.want)
		}
	}
}

func TestAStoreWithItsOwnPasswordNamesTheWayOut(t *testing.T) {
	got := problemsOf(t, encrypted(pkcs12.Modern2023, "secret", rootA.DER))
	if got[0].Reason != "Locked" || !strings.Contains(got[0].Hint, "openssl pkcs12 -nokeys") {
		t.Errorf("got %+v", got)
	}
}

func TestARejectedEntryIsNeverTrusted(t *testing.T) {
	type purposes = []asn1.ObjectIdentifier
	for name, test := range map[string]struct {
		trust, reject purposes
		rejected      bool
	}{
		"no purposes":            {nil, nil, false},
		"trusted for servers":    {purposes{serverAuth}, purposes{emailProtection}, false},
		"trusted for everything": {purposes{anyPurpose}, nil, false},
		"rejected for servers":   {nil, purposes{serverAuth}, true},
		"rejected for anything":  {purposes{serverAuth}, purposes{anyPurpose}, true},
		"trusted only for email": {purposes{emailProtection}, nil, true},
	} {
		entry := trusted(rootA.DER, test.trust, test.reject)
		read := must(certs.Read(name, slices.Concat(entry, rootB.CertPEM)))
		plain := must(certs.Read(name, rootA.CertPEM))
		for _, bundle := range []certs.Bundle{certs.NewBundle(read), certs.NewBundle(read, plain), certs.NewBundle(plain, read)} {
			if inBundle := bytes.Contains(bundle.PEM(), rootA.CertPEM); read[0].Rejected != test.rejected || inBundle == test.rejected {
				t.Errorf("%s: Rejected is %t, and being in the bundle is %t", name, read[0].Rejected, inBundle)
			}
		}
		if _, err := certs.Read(name, entry); (err != nil) != test.rejected {
			t.Errorf("%s, alone in a file: %v", name, err)
		}
	}
}

func TestLimits(t *testing.T) {
	const most, largest = 10_000, 16 << 20
	atLimit := bytes.Repeat(rootA.CertPEM, most)
	atLimit = append(atLimit, bytes.Repeat([]byte("\n"), largest-len(atLimit))...)
	if read, err := certs.Read("in", atLimit); len(read) != most {
		t.Errorf("at both limits: %d certificates and %v", len(read), err)
	}

	wrapped := rootA.DER
	for range 5 {
		wrapped = inBase64(wrapped)
	}
	for want, data := range map[string][]byte{
		"larger than 16 MiB":           append(atLimit, '\n'),
		"more than 10,000":             pkcs7(bytes.Repeat(rootA.DER, most+1)),
		"10,000 certificates or block": bytes.Repeat([]byte("-----BEGIN CERTIFICATE-----"), most+1),
		"nested more than 32 deep":     bytes.Repeat([]byte{0x30, 0x80}, 1<<20),
		"more than 65,536 entries":     tagged(0x30, bytes.Repeat([]byte{5, 0}, 1<<20)),
		"base64 more than 4 times":     wrapped,
		"rounds of key derivation":     encrypted(pkcs12.Modern2023.WithIterations(200_001), "", rootA.DER),
		"cut short":                    []byte("\xfe\xed\xfe\xed\x00\x00\x00\x02\xff\xff\xff\xff"),
	} {
		if got := problemsOf(t, data); len(got) != 1 || !strings.Contains(got[0].Message, want) {
			t.Errorf("got %d problems, the first %+v; want %q", len(got), got[0], want)
		}
	}
}
