package certs_test

import (
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
)

// oddCertificates has OpenSSL make what Go will not, and checks the warnings for each.
func oddCertificates(t *testing.T) []certs.Certificate {
	t.Helper()
	f := newFolder(t, map[string][]byte{"v1.cnf": nil})
	const request = "openssl req -x509 -days 90 -noenc -keyout key -config v1.cnf -subj /CN=Odd "
	const asCA = " -addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign"
	var odd []certs.Certificate
	for options, want := range map[string]string{
		"-newkey rsa:512 -md5" + asCA:                                                       "RSA 512: WeakKey",
		"-newkey ec -pkeyopt ec_paramgen_curve:brainpoolP256r1" + asCA:                      "ECDSA brainpoolP256r1: GoCannotLoad",
		"-newkey ed448" + asCA:                                                              "Ed448: GoCannotLoad",
		"-newkey ed25519 -set_serial -5" + asCA:                                             "Ed25519: GoCannotLoad",
		"-newkey ec -pkeyopt ec_paramgen_curve:P-192" + asCA:                                "ECDSA P-192: WeakKey GoCannotLoad",
		"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -pkeyopt ec_param_enc:explicit" + asCA: "ECDSA unnamed curve: GoCannotLoad JavaCannotLoad",
	} {
		certificate := must(certs.Read(options, []byte(f.run(request+options))))[0]
		if got := certificate.Key + ": " + reasons(certificate, time.Now()); got != want {
			t.Errorf("%s: got %q, want %q", options, got, want)
		}
		odd = append(odd, certificate)
	}
	return append(odd, bundleOf(withField(rootB.DER, 3, tagged(0x30))).Certificates()...)
}

func TestJavaLoadsBothStoresWithoutAPassword(t *testing.T) {
	t.Parallel()
	sameSubject := bundleOf(rootA.DER, testca.New("Root A").DER).Certificates()
	bundle := certs.NewBundle(certs.PublicRoots(), sameSubject, oddCertificates(t))
	var want []string
	for _, certificate := range bundle.Certificates() {
		if !strings.Contains(reasons(certificate, time.Now()), "JavaCannotLoad") {
			want = append(want, certificate.SHA256())
		}
	}
	f := newFolder(t, map[string][]byte{
		"store.jks": must(bundle.JKS()), "store.p12": must(bundle.PKCS12()), "ListTrusted.java": must(os.ReadFile("testdata/ListTrusted.java")),
	})
	for _, store := range []string{"store.jks", "store.p12", "store.jks -Djavax.net.ssl.trustStorePassword=changeit"} {
		got := strings.Fields(f.run("java -Djavax.net.ssl.trustStore=" + store + " ListTrusted.java"))
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: -want +got:\n%s", store, diff)
		}
	}
}

func TestOpenSSLReadsTheBundle(t *testing.T) {
	t.Parallel()
	bundle := certs.NewBundle(certs.PublicRoots(), bundleOf(rootA.DER).Certificates(), oddCertificates(t))
	f := newFolder(t, map[string][]byte{"ca.pem": bundle.PEM(), "server.pem": rootA.Server("shop.example").CertPEM})
	if got := f.run("openssl verify -no-CApath -no-CAstore -CAfile ca.pem server.pem"); got != "server.pem: OK\n" {
		t.Error(got)
	}
	if got, want := f.run("openssl storeutl -noout -certs ca.pem"), fmt.Sprintf("Total found: %d\n", len(bundle.Certificates())); !strings.HasSuffix(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestReadTakesWhatOpenSSLWrites(t *testing.T) {
	t.Parallel()
	f := newFolder(t, map[string][]byte{"a.pem": rootA.CertPEM, "a.key": rootA.KeyPEM, "both.pem": pemOf(rootA.DER, rootB.DER)})
	for _, command := range []string{
		"crl2pkcs7 -nocrl -certfile both.pem",
		"crl2pkcs7 -nocrl -certfile both.pem -outform DER",
		"pkcs12 -export -nokeys -in both.pem -passout pass:",
		"pkcs12 -export -nokeys -in both.pem -passout pass:changeit",
		"pkcs12 -export -nokeys -in both.pem -passout pass:changeit -certpbe PBE-SHA1-3DES",
		"pkcs12 -export -nokeys -in both.pem -passout pass:changeit -certpbe AES-128-CBC -nomac -noiter",
		"pkcs12 -export -nokeys -in both.pem -passout pass:changeit -certpbe DES-EDE3-CBC",
		"pkcs12 -export -nokeys -in both.pem -passout pass: -legacy",
		"pkcs12 -export -nokeys -in both.pem -passout pass:changeit -legacy -certpbe PBE-SHA1-RC2-128",
		"pkcs12 -export -nokeys -in both.pem -passout pass:other -certpbe NONE",
		"storeutl -text both.pem",
	} {
		expectBundle(t, command, []byte(f.run("openssl "+command)), rootA.DER, rootB.DER)
	}
	expectBundle(t, "trusted", []byte(f.run("openssl x509 -in a.pem -addtrust serverAuth -addreject emailProtection -setalias A")), rootA.DER)

	for command, want := range map[string]string{
		"x509 -in a.pem -addreject serverAuth":                                      "rejected for TLS servers",
		"pkcs12 -export -nokeys -in a.pem -passout pass: -certpbe CAMELLIA-128-CBC": "a cipher that trustloom does not know",
		"x509 -in a.pem -text -noout":                                               "a text description of a certificate",
		"pkey -in a.key -text -noout":                                               "private key",
		"ec -in a.key -aes128 -passout pass:secret":                                 "private key",
		"pkcs8 -topk8 -in a.key -outform DER -passout pass:abc":                     "private key",
		"cms -sign -nodetach -in a.pem -signer a.pem -inkey a.key -outform DER":     "a signed message",
	} {
		if got := problemsOf(t, []byte(f.run("openssl "+command))); !strings.Contains(got[0].Message, want) {
			t.Errorf("%s: got %+v, want %q", command, got, want)
		}
	}
}

func TestTheSuggestedCommandOpensALockedStore(t *testing.T) {
	t.Parallel()
	f := newFolder(t, map[string][]byte{"a.pem": rootA.CertPEM})
	for _, cipher := range []string{"-certpbe AES-256-CBC", "-certpbe PBE-SHA1-3DES", "-legacy", "-legacy -certpbe PBE-SHA1-RC2-128", "-legacy -certpbe PBE-SHA1-DES"} {
		store := f.run("openssl pkcs12 -export -nokeys -in a.pem -passout pass:secret " + cipher)
		hint := problemsOf(t, []byte(store))[0].Hint
		if strings.Contains(hint, "-legacy") != strings.Contains(cipher, "-legacy") {
			t.Errorf("%s: the hint is %q", cipher, hint)
		}
		command := strings.Replace(strings.Split(hint, "'")[1], "-out ca.pem", "-passin pass:secret", 1)
		expectBundle(t, cipher, []byte(newFolder(t, map[string][]byte{"FILE": []byte(store)}).run(command)), rootA.DER)
	}
}

// version1Root was made by openssl x509 -req, which since OpenSSL 3.2 writes version 3.
const version1Root = `-----BEGIN CERTIFICATE-----
MIIBLTCB1QIUGsIkf9/YTN6mlbtnZTJtnFxhGQswCgYIKoZIzj0EAwIwGTEXMBUG
A1UEAwwOVmVyc2lvbiAxIHJvb3QwIBcNMjYxMjMxMDEzMDA4WhgPMjEyNjEyMDcw
MTMwMDhaMBkxFzAVBgNVBAMMDlZlcnNpb24gMSByb290MFkwEwYHKoZIzj0CAQYI
KoZIzj0DAQcDQgAEiJvT5gIBsSAQzZ9XLvU2EIaYruuEevu8t6n2+QuHXpi/B7/4
VqEkkmjpjeUdn9vM5cNz4h2qdAzsEQsxmmOiHzAKBggqhkjOPQQDAgNHADBEAiAl
4HxQ8DiVyG6OrGRgGil+/EekTuSVRruATMGW4DTaggIgGZCifBBxYIoHbgeQQ9Hw
1UoKa6tmUO6jNIM2R7mt0K4=
-----END CERTIFICATE-----
`

func TestAVersion1RootIsACA(t *testing.T) {
	root := must(certs.Read("v1", []byte(version1Root)))[0]
	if got := reasons(root, root.NotAfter.AddDate(-1, 0, 0)); !root.IsCA || got != "" {
		t.Errorf("IsCA is %t, with warnings %q", root.IsCA, got)
	}
}

func TestReadTakesWhatKeytoolWrites(t *testing.T) {
	t.Parallel()
	f := newFolder(t, map[string][]byte{"a.pem": rootA.CertPEM})
	for kind, password := range map[string]string{"JKS": "unknown", "JCEKS": "unknown", "PKCS12": "changeit"} {
		f.run(fmt.Sprintf("keytool -importcert -noprompt -file a.pem -alias a -keystore %s -storetype %[1]s -storepass %s", kind, password))
		expectBundle(t, kind, f.read(kind), rootA.DER)
	}
	f.run("keytool -genkeypair -keyalg EC -alias key -dname CN=Key -keystore JKS -storepass unknown -keypass unknown")
	if _, err := certs.Read("JKS", f.read("JKS")); !errors.Is(err, certs.ErrPrivateKey) {
		t.Errorf("a store with a key gave %v", err)
	}
}

// One certificate that OpenSSL or Java cannot load would cost their clients the whole bundle.
func TestNoDamageThatPassesSpoilsTheBundle(t *testing.T) {
	t.Parallel()
	var passed []certs.Certificate
	for _, der := range [][]byte{rootA.DER, testca.New("RSA", testca.WithKey(must(rsa.GenerateKey(rand.Reader, 1024)))).DER} {
		for bit := range len(der) * 8 {
			damaged := slices.Clone(der)
			damaged[bit/8] ^= 1 << (bit % 8)
			read, _ := certs.Read("in", damaged)
			passed = append(passed, read...)
		}
	}
	intact := bundleOf(rootB.DER).Certificates()
	bundle := certs.NewBundle(passed, intact)
	f := newFolder(t, map[string][]byte{
		"ca.pem": bundle.PEM(), "server.pem": rootB.Server("shop.example").CertPEM,
		"store.jks": must(bundle.JKS()), "ListTrusted.java": must(os.ReadFile("testdata/ListTrusted.java")),
	})
	if !strings.Contains(f.run("java -Djavax.net.ssl.trustStore=store.jks ListTrusted.java"), intact[0].SHA256()) {
		t.Error("Java does not trust the intact CA")
	}
	if got := f.run("openssl verify -no-CApath -no-CAstore -CAfile ca.pem server.pem"); got != "server.pem: OK\n" {
		t.Error(got)
	}
}
