package certs_test

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"golang.org/x/crypto/x509roots/fallback/bundle"
	"pgregory.net/rapid"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
)

// TestMain fixes the seed of the property tests, unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// someCertificates draws from a pool in which different certificates share a subject.
func someCertificates() *rapid.Generator[[][]byte] {
	var pool [][]byte
	for i := range 12 {
		pool = append(pool, testca.New(fmt.Sprint("Root ", i%4)).DER)
	}
	return rapid.SliceOfN(rapid.SampledFrom(pool), 1, 8)
}

func drawFrom[F any](t *rapid.T, choices map[string]F, label string) F {
	return choices[rapid.SampledFrom(slices.Sorted(maps.Keys(choices))).Draw(t, label)]
}

func readInAnyForm(t *rapid.T, ders [][]byte) []certs.Certificate {
	data := drawFrom(t, containers, "container")(ders...)
	if bytes.HasPrefix(data, []byte("-----")) {
		data = drawFrom(t, respellings, "respelling")(data)
	}
	read, err := certs.Read("in", drawFrom(t, wrappings, "wrapping")(data))
	if err != nil {
		t.Fatal(err)
	}
	return read
}

func outputs(b certs.Bundle) [][]byte {
	return [][]byte{b.PEM(), must(b.JKS()), must(b.PKCS12())}
}

func TestEveryFormRoundTrips(t *testing.T) {
	certificates := someCertificates()
	rapid.Check(t, func(t *rapid.T) {
		ders := certificates.Draw(t, "certificates")
		var got [][]byte
		for _, certificate := range certs.NewBundle(readInAnyForm(t, ders)).Certificates() {
			got = append(got, certificate.Raw)
		}
		want := slices.CompactFunc(slices.SortedFunc(slices.Values(ders), bytes.Compare), bytes.Equal)
		if !slices.EqualFunc(slices.SortedFunc(slices.Values(got), bytes.Compare), want, bytes.Equal) {
			t.Fatalf("got %d certificates that are not the %d distinct ones written", len(got), len(want))
		}
	})
}

func TestOrderAndGroupingChangeNoByte(t *testing.T) {
	certificates := someCertificates()
	rapid.Check(t, func(t *rapid.T) {
		ders := certificates.Draw(t, "certificates")
		var sets [][]certs.Certificate
		for group := range slices.Chunk(rapid.Permutation(ders).Draw(t, "order"), rapid.IntRange(1, 4).Draw(t, "group")) {
			sets = append(sets, readInAnyForm(t, group))
		}
		if !slices.EqualFunc(outputs(certs.NewBundle(sets...)), outputs(bundleOf(ders...)), bytes.Equal) {
			t.Fatal("the same set gave other bytes")
		}
	})
}

func TestBundlingABundleChangesNoByte(t *testing.T) {
	certificates := someCertificates()
	rapid.Check(t, func(t *rapid.T) {
		first := outputs(bundleOf(certificates.Draw(t, "certificates")...))
		for _, output := range first {
			if !slices.EqualFunc(outputs(certs.NewBundle(must(certs.Read("in", output)))), first, bytes.Equal) {
				t.Fatal("the second pass gave other bytes")
			}
		}
	})
}

func TestPublicRootsAreTheUnconstrainedOnes(t *testing.T) {
	roots := certs.PublicRoots()
	if len(roots) < 100 {
		t.Fatalf("only %d public roots", len(roots))
	}
	for root := range bundle.Roots() {
		included := slices.ContainsFunc(roots, func(c certs.Certificate) bool { return c.IsCA && bytes.Equal(c.Raw, root.Certificate) })
		if included != (root.Constraint == nil) {
			t.Errorf("a root whose being constrained is %t has being included %t", root.Constraint != nil, included)
		}
	}
	roots[0] = certs.Certificate{}
	if certs.PublicRoots()[0].Raw == nil {
		t.Error("a caller changed the shared list")
	}
}

// Earlier releases wrote with keystore-go. The bytes must stay the same, or an upgrade would rewrite every store.
func TestJKSHasTheBytesThatKeystoreGoWrites(t *testing.T) {
	for _, cas := range []certs.Bundle{{}, certs.NewBundle(certs.PublicRoots())} {
		store := keystore.New(keystore.WithOrderedAliases())
		for _, ca := range cas.Certificates() {
			certificate := keystore.Certificate{Type: "X.509", Content: ca.Raw}
			entry := keystore.TrustedCertificateEntry{CreationTime: time.Unix(0, 0), Certificate: certificate}
			if err := store.SetTrustedCertificateEntry(ca.SHA256(), entry); err != nil {
				t.Fatal(err)
			}
		}
		var want bytes.Buffer
		if err := store.Store(&want, []byte("changeit")); err != nil || !bytes.Equal(must(cas.JKS()), want.Bytes()) {
			t.Errorf("the stores of %d certificates differ: %v", len(cas.Certificates()), err)
		}
	}
}
