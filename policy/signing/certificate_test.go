package signing_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func signingFiles(key []byte, parts ...[]byte) signing.Files {
	files := signing.Files{CertName: "ca.crt", Cert: slices.Concat(parts...), Key: key}
	if key != nil {
		files.KeyName = "ca.key"
	}
	return files
}

func TestSigningRule(t *testing.T) {
	now := time.Now()
	ca, other := testca.New("one"), testca.New("other")
	leaf := ca.Server("web")
	like := func(option testca.Option) []byte { return testca.New("one", testca.WithKey(ca.Key), option).CertPEM }
	sec1, _ := x509.MarshalECPrivateKey(ca.Key.(*ecdsa.PrivateKey))
	block := func(label string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}) }
	rsa1024, _ := rsa.GenerateKey(rand.Reader, 1024)
	for _, c := range []struct {
		name  string
		files signing.Files
		want  string
	}{
		{"good", signingFiles(ca.KeyPEM, ca.CertPEM), ""},
		{"no key given", signingFiles(nil, ca.CertPEM), ""},
		{"CRLF and a comment", signingFiles(ca.KeyPEM, []byte("# one\n"), bytes.ReplaceAll(ca.CertPEM, []byte("\n"), []byte("\r\n"))), ""},
		{"as openssl ecparam writes it", signingFiles(slices.Concat(block("EC PARAMETERS", []byte{6}), block("EC PRIVATE KEY", sec1)), ca.CertPEM), ""},
		{"its key in the same file", signingFiles(nil, ca.KeyPEM, ca.CertPEM), ""},
		{"another key in the same file", signingFiles(nil, ca.CertPEM, other.KeyPEM), "BadKey"},
		{"two", signingFiles(ca.KeyPEM, ca.CertPEM, other.CertPEM), "NotExactlyOne"},
		{"one twice", signingFiles(ca.KeyPEM, ca.CertPEM, ca.CertPEM), "NotExactlyOne"},
		{"one and a half", signingFiles(ca.KeyPEM, ca.CertPEM, other.CertPEM[:200]), "BadSource"},
		{"empty", signingFiles(ca.KeyPEM), "BadSource"},
		{"DER", signingFiles(ca.KeyPEM, ca.DER), "NotPEM"},
		{"byte order mark", signingFiles(ca.KeyPEM, []byte("\ufeff"), ca.CertPEM), "NotPEM"},
		{"a leaf with the wrong key", signingFiles(ca.KeyPEM, leaf.CertPEM), "NotCA BadKey"},
		{"may not sign", signingFiles(ca.KeyPEM, like(testca.Edit(func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageCRLSign }))), "NotCA"},
		{"no keyUsage", signingFiles(ca.KeyPEM, like(testca.Edit(func(c *x509.Certificate) { c.KeyUsage = 0 }))), ""},
		{"expired", signingFiles(ca.KeyPEM, like(testca.Valid(now.Add(-2*time.Hour), now.Add(-time.Hour)))), "Expired"},
		{"not yet valid", signingFiles(ca.KeyPEM, like(testca.Valid(now.Add(time.Hour), now.AddDate(1, 0, 0)))), "NotYetValid"},
		{"about to expire", signingFiles(ca.KeyPEM, like(testca.Valid(now, now.Add(time.Hour)))), "ExpiresSoon"},
		{"RSA 1024", signingFiles(nil, like(testca.WithKey(rsa1024))), "WeakKey"},
		{"empty key", signingFiles([]byte{}, ca.CertPEM), "BadKey"},
		{"encrypted key", signingFiles(block("ENCRYPTED PRIVATE KEY", sec1), ca.CertPEM), "BadKey"},
	} {
		got, findings := c.files.Check(now)
		if policytest.Reasons(findings) != c.want || (got == nil) != findings.Refused() {
			t.Errorf("%s: got %q, want %q: %s", c.name, policytest.Reasons(findings), c.want, findings)
		}
	}
}

func TestSigningRuleSaysWhichMatchesTheKey(t *testing.T) {
	ca, other := testca.New("signing"), testca.New("other")
	_, findings := signingFiles(ca.KeyPEM, bytes.Repeat(other.CertPEM, 20), ca.CertPEM).Check(time.Now())
	for _, want := range []string{"holds 21 certificates", `#1 "CN=other"`, `#21 "CN=signing"`, "matches the key), and 15 more", "trustloom split"} {
		if !strings.Contains(findings.String(), want) {
			t.Errorf("%q is not in: %s", want, findings)
		}
	}
}

func TestSplitTakesTheLatestUsableMatch(t *testing.T) {
	now := time.Now()
	ca, other := testca.New("one"), testca.New("other")
	earlier := testca.New("one", testca.WithKey(ca.Key), testca.Valid(now, now.AddDate(1, 0, 0)))
	future := testca.New("one", testca.WithKey(ca.Key), testca.Valid(now.AddDate(9, 0, 0), now.AddDate(20, 0, 0)))
	got, bundle, findings := signingFiles(ca.KeyPEM, other.CertPEM, earlier.CertPEM, future.CertPEM, ca.CertPEM, other.CertPEM).Split(now)
	if got == nil || !bytes.Equal(got.Raw, ca.DER) || len(bundle.Certificates()) != 4 {
		t.Errorf("got %v and %d certificates: %s", got, len(bundle.Certificates()), findings)
	}
}

func TestSigningRuleFollowsTheRole(t *testing.T) {
	ca, other := testca.New("one"), testca.New("other")
	two := slices.Concat(ca.CertPEM, other.CertPEM)
	for _, c := range []struct {
		label, entry string
		data         map[string][]byte
		want         string
	}{
		{"", "", map[string][]byte{"tls.crt": two}, ""},
		{"true", "", map[string][]byte{"tls.crt": two}, "NotExactlyOne"},
		{"true", "", map[string][]byte{"tls.crt": ca.CertPEM, "tls.key": ca.KeyPEM, "ca.crt": two}, ""},
		{"true", "", map[string][]byte{"ca.crt": ca.CertPEM}, "NoCertificate"},
		{"true", "ca.crt", map[string][]byte{"ca.crt": ca.CertPEM}, "NoKey"},
		{"true", "ca.crt", map[string][]byte{"ca.crt": ca.CertPEM, "ca.key": ca.KeyPEM, "tls.key": other.KeyPEM}, ""},
		{"true", "ca-cert.pem", map[string][]byte{"ca-cert.pem": ca.CertPEM, "ca-key.pem": other.KeyPEM}, "BadKey"},
	} {
		secret := &corev1.Secret{Data: c.data, ObjectMeta: metav1.ObjectMeta{
			Labels:      map[string]string{v1alpha1.LabelSigningCert: c.label},
			Annotations: map[string]string{v1alpha1.AnnotationSigningCertKey: c.entry},
		}}
		if _, findings := signing.CheckSecret(secret, time.Now()); policytest.Reasons(findings) != c.want {
			t.Errorf("got %q, want %q", findings, c.want)
		}
	}
}

func TestOneSignerToASignerName(t *testing.T) {
	signer := func(name string, created int64) v1alpha1.Signer {
		s := v1alpha1.Signer{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.SignerSpec{SignerName: "example.com/internal", SecretName: "ca"}}
		if created > 0 {
			s.CreationTimestamp = metav1.Unix(created, 0)
		}
		return s
	}
	existing := []v1alpha1.Signer{signer("a", 2), signer("b", 1), signer("c", 1)}
	for _, s := range append(slices.Clone(existing), signer("new", 0)) {
		if findings := signing.CheckSigner(&s, existing); findings.Refused() == (s.Name == "b") {
			t.Errorf("%s: got %q", s.Name, findings)
		}
	}
}
