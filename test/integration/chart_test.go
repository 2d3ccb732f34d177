package integration

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
	"github.com/trustloom/trustloom/test/internal/releases"
)

func render(args ...string) process.Result {
	args = kubetest.WithEnvTarget(args...)
	return process.Run("", append([]string{"helm", "template", "trustloom", process.InRepo("charts", "trustloom"), "-n", "trustloom"}, args...)...)
}

func keyAs(t *testing.T, opensslArgs ...string) []byte {
	t.Helper()
	result := process.Run(string(corp.KeyPEM), append([]string{"openssl"}, opensslArgs...)...)
	kubetest.Must(t, result.Err)
	return []byte(result.Stdout)
}

func TestTheChartTakesNoPublicCertificateFileForAKey(t *testing.T) {
	paths, err := filepath.Glob(kubetest.Corpus(t, "certs", "*"))
	kubetest.Must(t, err)
	for _, path := range paths {
		if err := render("--set-file=ca=" + path).Err; strings.Contains(fmt.Sprint(err), "private key") {
			t.Error(err)
		}
	}
}

func TestTheChartRefusesABadCA(t *testing.T) {
	wideKey, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().Bytes(corp.KeyPEM)
	kubetest.Must(t, err)
	for _, test := range []struct {
		file []byte
		fix  string
	}{
		{nil, "ca is empty"},
		{[]byte("corp-root.pem"), "with --set, use --set-file ca=FILE"},
		{slices.Concat(corp.CertPEM, corp.KeyPEM), "holds a private key"},
		{wideKey, "holds a private key"},
		{keyAs(t, "pkey", "-outform", "DER"), "holds a private key"},
		{keyAs(t, "pkcs8", "-topk8", "-nocrypt", "-outform", "DER"), "holds a private key"},
		{keyAs(t, "pkcs8", "-topk8", "-passout", "pass:secret", "-outform", "DER"), "holds a private key"},
		{keyAs(t, "base64"), "holds a private key"},
		{keyAs(t, "genrsa", "-traditional")[32:1600], "holds a private key"},
		{base64.StdEncoding.AppendEncode(nil, keyAs(t, "base64", "-A")), "holds a private key"},
		{bytes.ToValidUTF8(corp.DER, []byte("\uFFFD")), "Helm spoiled"},
		{bytes.Repeat(corp.CertPEM, 900), "sources[0].configMap.name"},
	} {
		kubetest.Refused(t, render("--set-file=ca="+kubetest.WriteFile(t, "ca", test.file)).Err, test.fix)
	}
}

func TestTheChartRefusesWrongValues(t *testing.T) {
	for value, named := range map[string]string{
		"injection.target={env}": "target", "injection.targets={jvm}": "targets", "injection.mode=dry": "mode", "sources[0].secret.name=a": "key",
	} {
		kubetest.Refused(t, render("--set", value).Err, "schema", named)
	}
}

func TestTheChartRendersTheSameBytes(t *testing.T) {
	ca := "--set-file=ca=" + kubetest.WriteFile(t, "ca", corp.DER)
	first, second := render(ca), render(ca)
	kubetest.Must(t, first.Err)
	if first.Stdout != second.Stdout || strings.Contains(first.Stdout, "caBundle:") {
		t.Error("two renderings differ, or one sets caBundle")
	}
}

// cainjector owns a part of each entry, so Helm 4 could not take one out again.
func TestNoValueChangesTheRegistrationsEntries(t *testing.T) {
	entries := func(args ...string) []string {
		result := render(append(args, "--show-only=templates/registrations.yaml")...)
		kubetest.Must(t, result.Err)
		return regexp.MustCompile(`name: \S+\.trustloom\.dev\n`).FindAllString(result.Stdout, -1)
	}
	if usual, all := entries(), entries(releases.AllFeatures()...); len(usual) == 0 || !slices.Equal(usual, all) {
		t.Errorf("the entries are %q, and with all features %q; give one that is off no rules instead", usual, all)
	}
}

func TestTheChartRefusesAVariableThatTrustloomSets(t *testing.T) {
	for _, name := range []string{"SSL_CERT_FILE", "TLS_MIN_VERSION", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS"} {
		kubetest.Refused(t, render(fmt.Sprintf(`--set-json=injection.env=[{"name":%q,"value":"1"}]`, name)).Err, "injection.env", name)
	}
}
