package integration

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/pem"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// pkcs12Of has OpenSSL export the company's CA, with its key unless the arguments say otherwise.
func pkcs12Of(t *testing.T, args ...string) []byte {
	t.Helper()
	both := kubetest.WriteFile(t, "both.pem", slices.Concat(corp.CertPEM, corp.KeyPEM))
	return keyAs(t, append([]string{"pkcs12", "-export", "-in", both, "-passout", "pass:changeit"}, args...)...)
}

func inBase64(file []byte) []byte { return base64.StdEncoding.AppendEncode(nil, file) }

func corpBundle(t *testing.T, others ...certs.Certificate) certs.Bundle {
	t.Helper()
	own, err := certs.Read("corp", corp.CertPEM)
	kubetest.Must(t, err)
	return certs.NewBundle(append(own, others...))
}

func TestTheChartStoresNoKeystoreThatMayHoldAKey(t *testing.T) {
	withKey := pkcs12Of(t)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(inBase64(withKey))
	kubetest.Must(t, err)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write(withKey)
	kubetest.Must(t, err)
	kubetest.Must(t, packer.Close())
	trustStore, err := corpBundle(t).JKS()
	kubetest.Must(t, err)

	for name, test := range map[string]struct {
		value string
		file  []byte
	}{
		"PKCS#12":                    {"ca", withKey},
		"with nothing encrypted":     {"ca", pkcs12Of(t, "-keypbe", "NONE", "-certpbe", "NONE")},
		"with encrypted content":     {"ca", pkcs12Of(t, "-nokeys")},
		"in base64 twice":            {"ca", inBase64(inBase64(withKey))},
		"in base64 for URLs":         {"ca", base64.URLEncoding.AppendEncode(nil, withKey)},
		"in base64 and UTF-16":       {"ca", wide},
		"after a DER certificate":    {"ca", slices.Concat(corp.DER, withKey)},
		"after a trust store":        {"ca", slices.Concat(trustStore, withKey)},
		"in a PEM block":             {"ca", slices.Concat(corp.CertPEM, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: withKey}))},
		"compressed":                 {"ca", packed.Bytes()},
		"the start of a BKS store":   {"ca", slices.Concat([]byte("\x00\x00\x00\x02\x00\x00\x00\x14"), corp.DER)},
		"as a source":                {"sources[0].inline", withKey},
		"as a source in base64":      {"sources[0].inline", inBase64(withKey)},
		"after the clients' CA":      {"webhook.clientCA", slices.Concat(corp.CertPEM, inBase64(withKey))},
		"in a value for other texts": {"pods.annotations.store", inBase64(withKey)},
	} {
		t.Run(name, func(t *testing.T) {
			kubetest.Refused(t, render("--set-file="+test.value+"="+kubetest.WriteFile(t, "store", test.file)).Err, test.value, "trustloom bundle FILE")
		})
	}
	t.Run("a DER key after a certificate", func(t *testing.T) {
		file := kubetest.WriteFile(t, "both", slices.Concat(corp.DER, keyAs(t, "pkey", "-outform", "DER")))
		kubetest.Refused(t, render("--set-file=ca="+file).Err, "holds a private key")
	})
}

func TestTheChartStoresNoJavaStoreWithAKey(t *testing.T) {
	if process.Run("", "keytool", "-help").Err != nil {
		t.Skip("keytool is not installed")
	}
	source := kubetest.WriteFile(t, "source.p12", pkcs12Of(t))
	for _, kind := range []string{"JKS", "JCEKS"} {
		store := filepath.Join(t.TempDir(), "store")
		kubetest.Must(t, process.Run("", "keytool", "-importkeystore", "-srckeystore", source, "-srcstorepass", "changeit",
			"-destkeystore", store, "-deststoretype", kind, "-deststorepass", "changeit").Err)
		kubetest.Refused(t, render("--set-file=ca="+store).Err, "trustloom bundle FILE")
	}
}

func TestTheChartTakesAStoreThatShowsOnlyCertificates(t *testing.T) {
	bundle := corpBundle(t, certs.PublicRoots()...)
	for _, encode := range []func() ([]byte, error){bundle.JKS, bundle.PKCS12} {
		store, err := encode()
		kubetest.Must(t, err)
		kubetest.Must(t, render("--set-file=ca="+kubetest.WriteFile(t, "store", store),
			"--set-file=sources[0].inline="+kubetest.WriteFile(t, "base64", inBase64(store))).Err)
	}
}

func TestTheRefusalOfAKeystoreLeadsToItsCertificates(t *testing.T) {
	bundle := func(store []byte) process.Result { return process.Run(string(store), cluster.Binary, "bundle", "-") }
	converted := bundle(pkcs12Of(t, "-nokeys"))
	kubetest.Must(t, converted.Err)
	if converted.Stdout != string(corpBundle(t).PEM()) {
		t.Errorf("trustloom bundle made %q of a store without a key", converted.Stdout)
	}

	// Of a store with a key, it names the command that exports the certificates.
	withKey := pkcs12Of(t)
	refusal := bundle(withKey).Stderr
	advice := regexp.MustCompile(`openssl [^']+`).FindString(refusal)
	if advice == "" {
		t.Fatalf("trustloom bundle names no command: %s", refusal)
	}
	exported := filepath.Join(t.TempDir(), "exported")
	advice = strings.NewReplacer("FILE", kubetest.WriteFile(t, "store", withKey), "ca.pem", exported).Replace(advice)
	kubetest.Must(t, process.Run("", append(strings.Fields(advice), "-passin", "pass:changeit")...).Err)
	kubetest.Must(t, render("--set-file=ca="+exported).Err)
	text, err := os.ReadFile(exported)
	kubetest.Must(t, err)
	kubetest.Must(t, kubetest.Contains(string(text), string(corp.CertPEM)))
}
