package certs_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
)

func TestAFingerprintAsToolsPrintIt(t *testing.T) {
	want := strings.Repeat("ab01", 16)
	withColons := strings.TrimSuffix(strings.Repeat("AB:01:", 16), ":")
	for _, given := range []string{want, " " + want + "\r\n", withColons, "sha256 Fingerprint=" + withColons, "SHA256: " + withColons, "sha256:" + want, strings.Repeat("AB 01 ", 16)} {
		if got, err := certs.ParseFingerprint(given); got != want {
			t.Errorf("%q gives %q: %v", given, got, err)
		}
	}
	for given, cause := range map[string]string{want[:40]: "SHA-1", want[:63]: "63 digits", "": "0 digits", want[:30] + "O" + want[31:]: "only the digits", want[:8] + "...": "only the digits"} {
		if _, err := certs.ParseFingerprint(given); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gives the error %v", given, err)
		}
	}
}

func TestDistrustCoversAKeyAndNotAName(t *testing.T) {
	stolen := testca.New("corp")
	twin, namesake := testca.New("renamed", testca.WithKey(stolen.Key), testca.IssuedBy(testca.New("other"))), testca.New("corp")
	all, err := certs.Read("test", slices.Concat(stolen.CertPEM, twin.CertPEM, namesake.CertPEM))
	if err != nil {
		t.Fatal(err)
	}
	fromHeader, rest := certs.CutHeader(append([]byte(certs.DistrustOf(all[0]).Header()), namesake.CertPEM...))
	for name, list := range map[string]certs.Distrust{"a fingerprint": {{SHA256: all[0].SHA256()}}, "a header": fromHeader} {
		if trusted, covered := list.Split(all); len(covered) != 2 || !bytes.Equal(trusted[0].Raw, namesake.DER) {
			t.Errorf("%s covers %d", name, len(covered))
		}
	}
	if !fromHeader.Covers(all[1].Identity()) || !bytes.Equal(rest, namesake.CertPEM) {
		t.Error("the header does not carry the key, or takes more than its own lines")
	}
}
