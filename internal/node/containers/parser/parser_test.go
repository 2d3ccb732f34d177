package parser

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/x509"
	"runtime"
	"slices"
	"strings"
	"testing"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
)

var corp, vendor = testca.New("corp"), testca.New("vendor")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func bundleOf(texts ...[]byte) Bundle { return must(readBundle(slices.Concat(texts...), Bundle{})) }

func TestARevisionComesFromTheCertificatesAlone(t *testing.T) {
	both := bundleOf(corp.CertPEM, vendor.CertPEM)
	shuffled := bundleOf([]byte("# a comment\r\n"), vendor.CertPEM, corp.CertPEM, vendor.CertPEM)
	if both.Revision != shuffled.Revision || both.Revision == bundleOf(corp.CertPEM).Revision || bundleOf().Revision == "" {
		t.Errorf("got %s and %s", both.Revision, shuffled.Revision)
	}
}

func TestEqualRequestsAreParsedOnce(t *testing.T) {
	calls, cache := 0, NewCache()
	parse := cache.Before(func(ctx context.Context, request Request) (Reply, error) {
		calls++
		return Unconfined(ctx, request)
	})
	different := []Request{
		{Content: corp.CertPEM}, {Content: vendor.CertPEM}, {Content: corp.CertPEM, IsBundle: true},
		{Content: corp.CertPEM, Add: bundleOf(vendor.CertPEM)}, {Content: corp.CertPEM, Remove: []string{"a"}},
		{Content: corp.CertPEM, Passwords: []string{"a"}}, {Content: corp.CertPEM, MostRounds: 1},
		{Content: corp.CertPEM, IsSurvey: true},
	}
	for _, request := range slices.Repeat(different, 3) {
		must(parse(t.Context(), request))
	}
	if calls != len(different) {
		t.Errorf("%d different requests took %d calls", len(different), calls)
	}
	for lines := range 20 {
		large := slices.Concat(corp.CertPEM, bytes.Repeat([]byte("\n"), 1<<20+lines))
		must(parse(t.Context(), Request{Content: large, Add: bundleOf(vendor.CertPEM)}))
	}
	if cache.size > cacheBytes || cache.entries.Len() != 7 {
		t.Errorf("it holds %d bytes in %d entries", cache.size, cache.entries.Len())
	}
}

func TestABundleOfManyWordsTakesLittleMemory(t *testing.T) {
	const size = 4 << 20
	content := []byte("-----BEGIN CERTIFICATE-----" + strings.Repeat("a ", size/2))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := pemCertificates(content)
	runtime.ReadMemStats(&after)
	if ratio := (after.TotalAlloc - before.TotalAlloc) / size; err == nil || ratio > 2 {
		t.Errorf("it took %d times its size, and gave %v", ratio, err)
	}
}

// checkEdit adds a CA to a store that the editor accepts, and takes it out again. Both results must
// read back as they should, and the vendor's CA must stay. It returns the store with the CA.
func checkEdit(t *testing.T, store []byte) []byte {
	added, own := bundleOf(corp.CertPEM), bundleOf(vendor.CertPEM)
	change := func(content []byte, add Bundle, remove ...string) ([]byte, string) {
		reply := answer(Request{Content: content, Add: add, Remove: remove, Passwords: []string{"changeit"}, MostRounds: MostRounds})
		if reply.EditedFingerprint != "" {
			content = reply.Edited
		}
		return content, reply.Problem
	}
	holds := func(content []byte, bundle Bundle) bool {
		// Only the reading counts, so the error of an edit without a password does not.
		reply, _ := editStore(Request{Content: content, Add: bundle, MostRounds: MostRounds})
		return len(reply.Held) == 1
	}
	merged, problem := change(store, added)
	if problem != "" || holds(store, added) {
		return nil
	}
	if again, problem := change(merged, added); problem != "" || !bytes.Equal(again, merged) || !holds(merged, added) {
		t.Fatalf("the merged store does not read back as having the CA: %s", problem)
	}
	undone, problem := change(merged, Bundle{}, added.CAs[0].ID)
	if problem != "" || holds(undone, added) {
		t.Fatalf("the CA cannot be taken out again: %s", problem)
	}
	if had := holds(store, own); holds(merged, own) != had || holds(undone, own) != had {
		t.Fatal("the store's own CA has come or gone")
	}
	return merged
}

func FuzzEditPEM(f *testing.F) {
	f.Add(slices.Concat(vendor.CertPEM, []byte("# text\r\n"), bytes.ReplaceAll(vendor.CertPEM, []byte("CERT"), []byte("TRUSTED CERT"))))
	f.Add(slices.Concat(vendor.KeyPEM, vendor.CertPEM))
	f.Fuzz(func(t *testing.T, store []byte) {
		store = bytes.ReplaceAll(store, []byte{0}, nil)
		if merged := checkEdit(t, store); merged != nil && !bytes.HasPrefix(merged, store) {
			t.Fatal("the merged bundle does not start with the old one")
		}
	})
}

func vendorsBundle() certs.Bundle { return certs.NewBundle(must(certs.Read("vendor", vendor.DER))) }

func FuzzEditPKCS12(f *testing.F) {
	own := []*x509.Certificate{vendor.Certificate}
	f.Add(must(vendorsBundle().PKCS12()))
	f.Add(must(pkcs12.Modern2023.WithIterations(1).EncodeTrustStore(own, "changeit")))
	f.Add(must(pkcs12.LegacyDES.WithIterations(1).EncodeTrustStore(own, "changeit")))
	f.Fuzz(func(t *testing.T, store []byte) { checkEdit(t, store) })
}

// FuzzEditJKS gives each input its checksum, without which nearly all would be refused unedited.
func FuzzEditJKS(f *testing.F) {
	const magic = "\xfe\xed\xfe\xed"
	seed := must(vendorsBundle().JKS())
	f.Add(seed[len(magic) : len(seed)-sha1.Size])
	// One private key, named k, with a chain of one certificate.
	f.Add([]byte("\x00\x00\x00\x02\x00\x00\x00\x01\x00\x00\x00\x01\x00\x01k12345678\x00\x00\x00\x03key\x00\x00\x00\x01\x00\x05X.509\x00\x00\x00\x01c"))
	f.Fuzz(func(t *testing.T, entries []byte) {
		sum := sha1.Sum(slices.Concat([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"+magic), entries))
		checkEdit(t, slices.Concat([]byte(magic), entries, sum[:]))
	})
}
