package certs_test

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"strings"
	"testing"
	"time"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
)

func reasons(certificate certs.Certificate, now time.Time) string {
	var found []string
	for _, warning := range certificate.Warnings(now) {
		found = append(found, warning.Reason)
	}
	return strings.Join(found, " ")
}

func TestWarnings(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Now().Truncate(time.Second)
	with := func(option testca.Option) []byte { return testca.New("Corp", option).DER }
	valid := func(from, to time.Duration) []byte { return with(testca.Valid(now.Add(from), now.Add(to))) }
	usage := func(usage x509.KeyUsage) []byte {
		return with(testca.Edit(func(c *x509.Certificate) { c.KeyUsage = usage }))
	}
	lax := pkix.Extension{Id: asn1.ObjectIdentifier{2, 5, 29, 19}, Value: tagged(0x30, tagged(1, []byte{0xff}))}
	corp := testca.New("Corp")

	for _, test := range []struct {
		data []byte
		want string
	}{
		{corp.DER, ""},
		{valid(-day, 30*day+time.Second), ""},
		{valid(-day, 30*day), "ExpiresSoon"},
		{valid(-day, 0), "ExpiresSoon"},
		{valid(-day, -time.Second), "Expired"},
		{valid(day, 90*day), "NotYetValid"},
		{rootA.Server("Corp").DER, "NotCA"},
		{usage(x509.KeyUsageDigitalSignature), "NotCA"},
		{usage(0), "PythonRejects"},
		{with(testca.Edit(func(c *x509.Certificate) { c.ExtraExtensions = []pkix.Extension{lax} })), "PythonRejects"},
		{with(testca.WithKey(must(rsa.GenerateKey(rand.Reader, 1024)))), "WeakKey"},
		{with(testca.WithKey(must(rsa.GenerateKey(rand.Reader, 2048)))), ""},
		{bytes.Replace(testca.New("Corp", testca.IssuedBy(rootA)).DER, []byte{6, 3, 0x55, 0x1d, 14}, []byte{6, 3, 0x55, 0x1d, 99}, 1), "PythonRejects"},
		{bytes.Replace(with(testca.WithKey(must(rsa.GenerateKey(rand.Reader, 2048)))), []byte{0xf7, 0x0d, 1, 1, 1}, []byte{0xf7, 0x0d, 1, 1, 10}, 1), "GoCannotLoad"},
		{negativeSerial(corp.DER), "GoCannotLoad"},
		{withField(corp.DER, 3, tagged(0x30)), "JavaCannotLoad"},
		{bytes.Replace(corp.DER, corp.Certificate.SerialNumber.Bytes()[4:], make([]byte, len(corp.Certificate.SerialNumber.Bytes())-4), 1), "BadSignature"},
		{append(trusted(corp.DER, nil, []asn1.ObjectIdentifier{serverAuth}), rootA.CertPEM...), "Rejected"},
	} {
		certificate := must(certs.Read("in", test.data))[0]
		if got := reasons(certificate, now); got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
		for _, warning := range certificate.Warnings(now) {
			if !strings.HasPrefix(warning.Message, `"CN=Corp" (`+certificate.SHA256()[:8]) || warning.Hint == "" {
				t.Errorf("%+v does not name the certificate and a fix", warning)
			}
		}
	}
}
