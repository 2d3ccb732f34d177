package explain

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
)

func TestWhatIsWrongWithAServer(t *testing.T) {
	const host = "127.0.0.1"
	root, stranger := testca.New("root"), testca.New("stranger")
	ours, theirs := testca.New("ours", testca.IssuedBy(root)), testca.New("theirs", testca.IssuedBy(stranger))
	expired := testca.New("expired", testca.IssuedBy(root), testca.Valid(time.Now().Add(-time.Hour), time.Now().Add(-time.Minute)))
	repository := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(map[string][]byte{"/ours": ours.DER, "/theirs": theirs.DER}[r.URL.Path])
	}))
	defer repository.Close()
	naming := func(ca *testca.CA, path string) *testca.Pair {
		return ca.ServerWith(host, testca.Edit(func(c *x509.Certificate) { c.IssuingCertificateURL = []string{repository.URL + path} }))
	}
	oldRoot := testca.New("old root", testca.Valid(time.Now().Add(-time.Hour), time.Now().Add(-time.Minute)))
	rootless := testca.New("rootless", testca.IssuedBy(testca.New("absent")))
	lax := testca.New("lax", testca.IssuedBy(root), testca.Edit(func(c *x509.Certificate) { c.KeyUsage = 0 }))
	// crypto/x509 names an issuer's key only if that issuer has an identifier.
	unnamed := &testca.CA{Pair: root.Pair}
	unnamed.Certificate = new(*root.Certificate)
	unnamed.Certificate.SubjectKeyId = nil
	oldTwin := testca.New("renewed", testca.Valid(time.Now().Add(-time.Hour), time.Now().Add(-time.Minute)))
	renewed, odd := testca.New("renewed", testca.WithKey(oldTwin.Key)), testca.New("odd")
	// Another last number in the identifier of id-ecPublicKey makes a key that Go does not know, as it does not know RSA-PSS.
	oddKey := certs.Certificate{Raw: bytes.Replace(odd.DER, []byte{0xce, 0x3d, 2, 1}, []byte{0xce, 0x3d, 2, 9}, 1)}
	bundle, err := certs.Read("bundle", slices.Concat(root.CertPEM, oldRoot.CertPEM, rootless.CertPEM, oldTwin.CertPEM, renewed.CertPEM, oddKey.PEM()))
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		leaf  *testca.Pair
		above []*testca.CA
		want  string
	}{
		"whole chain":                 {ours.Server(host), []*testca.CA{ours}, "verified by CN=root."},
		"no authority key identifier": {unnamed.Server(host), nil, `verified by CN=root PythonRejects.`},
		"a lax intermediate":          {lax.Server(host), []*testca.CA{lax}, `verified by CN=root PythonRejects.`},
		"no root in the bundle":       {rootless.Server(host), nil, `verified by CN=rootless NoRoot.`},
		"an expired twin comes first": {renewed.Server(host), nil, `verified by CN=renewed Expired.`},
		"a key that Go cannot use":    {odd.Server(host), nil, `GoCannotLoad the bundle's "CN=odd"`},
		"no intermediate":             {naming(ours, "/ours"), nil, `ServerOmitsIntermediate the bundle has the root, but the server omits its intermediate "CN=ours"`},
		"nor an address for it":       {ours.Server(host), nil, `ServerCAUnknown the server sends only its own certificate, and the bundle lacks its issuer "CN=ours"`},
		"the address has another":     {naming(ours, "/theirs"), nil, "ServerCAUnknown"},
		"unknown root":                {theirs.Server(host), []*testca.CA{theirs}, `ServerCAUnknown the bundle lacks the CA "CN=stranger"`},
		"sent in the wrong order":     {theirs.Server(host), []*testca.CA{stranger, theirs}, `ServerCAUnknown the bundle lacks the CA "CN=stranger"`},
		"unknown root, found by us":   {naming(theirs, "/theirs"), nil, `ServerCAUnknown the bundle lacks the CA "CN=stranger"`},
		"an expired root":             {oldRoot.Server(host), nil, `ServerCertificateBad the bundle's CA "CN=old root" cannot be used`},
		"another name":                {root.Server("192.0.2.9"), nil, "ServerCertificateBad x509: certificate is valid for 192.0.2.9"},
		"an expired intermediate":     {expired.Server(host), []*testca.CA{expired}, "ServerCertificateBad x509: certificate has expired"},
	} {
		t.Run(name, func(t *testing.T) {
			pair := tls.Certificate{Certificate: [][]byte{c.leaf.DER}, PrivateKey: c.leaf.Key}
			for _, ca := range c.above {
				pair.Certificate = append(pair.Certificate, ca.DER)
			}
			listener := httptest.NewUnstartedServer(nil)
			listener.Config.ErrorLog = log.New(io.Discard, "", 0)
			listener.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12}
			listener.StartTLS()
			defer listener.Close()
			server, err := checkServer(t.Context(), listener.Listener.Addr().String(), bundle)
			if err != nil {
				t.Fatal(err)
			}
			got := "verified by " + server.Root
			for _, finding := range server.RefusedBy {
				got += " " + finding.Reason
			}
			if got += "."; !server.Verified {
				got = server.Problem.Reason + " " + server.Problem.Message
			}
			if !strings.HasPrefix(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
