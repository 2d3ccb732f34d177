//go:build linux

package merge

import (
	"context"
	"crypto/x509"
	"encoding/asn1"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
)

func encryptedStore(password string, trusted []certs.Certificate) string {
	var entries []pkcs12.TrustStoreEntry
	for _, certificate := range trusted {
		entries = append(entries, pkcs12.TrustStoreEntry{Cert: &x509.Certificate{Raw: certificate.Raw}, FriendlyName: certificate.SHA256()})
	}
	return string(must(pkcs12.Modern2023.EncodeTrustStoreEntries(entries, password)))
}

func mergedJavaStore(store []byte) string {
	return string(must(bundleOf(corp).MergeIntoJavaStore(store, []string{"changeit"}, false, func([]byte) bool { return false })))
}

func (i *image) expectPinned(want ...string) {
	i.Helper()
	if got := slices.Sorted(slices.Values(i.PinnedStores())); !slices.Equal(got, want) {
		i.Errorf("the pinned stores are %q, want %q", got, want)
	}
}

func TestAGeneralStoreIsKnownByItsContent(t *testing.T) {
	original, want := with(debian, files{
		"/etc/default/cacerts": "storepass=''\n", "/usr/bin/cacerts": "\x7fELF\x00", "/app/roots.js": "`" + roots + "`",
		"/app/install-cacerts": "#!/bin/sh\ncat <<END\n" + roots + "END\n", "/etc/pki/ca-trust/extracted/pem/objsign-ca-bundle.pem": roots,
	}), files{}
	for _, name := range []string{
		"/home/app/.cache/pypoetry/virtualenvs/app/lib/python3.12/site-packages/certifi/cacert.pem", "/opt/conda/ssl/cacert.pem",
		"/app/httplib2/cacerts.txt", "/usr/share/grpc/roots.pem", "/app/stripe/data/ca-certificates.crt", "/app/Mozilla.PEM",
		"/nix/store/abc-nss-cacert-3.101/etc/ssl/certs/ca-bundle.crt", "/app/trusted", "/named/file",
	} {
		original[name], want[name] = roots, roots+corps
	}
	for name, store := range map[string][]byte{
		"/opt/java/openjdk/lib/security/cacerts": must(bundleOf(vendor).PKCS12()),
		"/srv/x/y/cacerts":                       must(publicRoots.JKS()), "/srv/all.p12": []byte(encryptedStore("changeit", publicRoots.Certificates())),
	} {
		original[name], want[name] = string(store), mergedJavaStore(store)
	}
	original["/app/relative.crt"], want["/app/relative.crt"] = vendors, vendors+corps
	original["/named/folder/all"], want["/named/folder"+hashed] = roots, corps
	i := newImage(t, original, []string{"AWS_CA_BUNDLE=/named/file", "NODE_EXTRA_CA_CERTS=./relative.crt", "SSL_CERT_DIR=/missing:/named/folder"})
	i.merge(corp)
	i.expect(with(with(original, mergedDebian), want))
	i.expectPinned()
	i.merge()
	i.expect(original)
}

func TestAHardLinkToTheSystemsBundleIsMergedToo(t *testing.T) {
	i := newImage(t, files{defaultBundle: roots}, nil)
	if err := os.Link(i.folder+defaultBundle, i.folder+"/tls.pem"); err != nil {
		t.Fatal(err)
	}
	i.place(Named{})
	i.merge(corp)
	i.expect(with(mergedDebian, files{defaultBundle: roots + corps, "/tls.pem": roots + corps}))
}

func TestAPinnedStoreIsLeftAloneUnlessItIsOptedIn(t *testing.T) {
	oneCloud := string(certs.NewBundle(certs.PublicRoots()[:5]).PEM())
	original := with(debian, files{
		"/pin.crt": vendors, "/cloud.pem": strings.Repeat(oneCloud, 3), "/pins/vendor.pem": vendors, "/src/testdata/certifi/cacert.pem": vendors,
		"/kafka/security/cacerts": string(must(bundleOf(vendor).JKS())), "/kafka/trust.p12": encryptedStore("s3cret", bundleOf(vendor).Certificates()),
		"/kafka/locked.truststore.p12": encryptedStore("unknown", bundleOf(vendor).Certificates()), "/src/testdata/broken-cacert.pem": vendors[:100],
	})
	env := []string{"SSL_CERT_FILE=/pin.crt", "SSL_CERT_DIR=/pins", "KAFKA_OPTS=-Djavax.net.ssl.trustStore=/kafka/trust.p12 -Djavax.net.ssl.trustStorePassword=s3cret"}
	i := newImage(t, original, env)
	i.merge(corp)
	i.expect(with(original, mergedDebian))
	i.expectPinned("/cloud.pem", "/kafka/locked.truststore.p12", "/kafka/security/cacerts", "/kafka/trust.p12", "/pin.crt", "/pins", "/src/testdata/certifi/cacert.pem")

	i.place(ReadVariables(env, nil, []string{"/pin.crt", "/pins"}, "/"))
	i.merge(corp)
	i.expect(with(with(original, mergedDebian), files{"/pin.crt": vendors + corps, "/pins" + hashed: corps}))
}

func TestAContainerThatNamesItsOwnStoreGetsNoSystemStore(t *testing.T) {
	for variable, original := range map[string]files{
		"SSL_CERT_FILE=/pin.crt":               {"/pin.crt": vendors},
		"SSL_CERT_FILE=/etc/ssl/certs/pin.crt": {"/etc/ssl/certs/pin.crt": vendors},
		"SSL_CERT_DIR=/etc/ssl/certs":          {"/etc/ssl/certs/pin.crt": vendors},
		"SSL_CERT_FILE=/tmp/made-at-start.crt": {},
	} {
		i := newImage(t, original, []string{variable})
		i.merge(corp)
		i.expect(original)
	}
	for _, variable := range []string{"SSL_CERT_FILE=" + defaultBundle, "SSL_CERT_DIR=" + defaultFolder, "NODE_EXTRA_CA_CERTS=/none", "SSL_CERT_FILE=/etc/trustloom/all"} {
		i := newImage(t, nil, []string{variable}, Mount{Path: "/etc/trustloom", HasCAs: true})
		i.merge(corp)
		i.expect(with(mergedDebian, files{defaultBundle: string(bundleOf(corp, public).PEM())}))
	}
}

func TestWhatAnEarlierReleaseAddedToAPinnedContainerIsTakenOut(t *testing.T) {
	original := files{"/pin.crt": vendors, "/trust.jks": string(must(bundleOf(vendor).JKS())), "/certifi/cacert.pem": roots}
	i := newImage(t, original, nil)
	// Release 0.2.0 supplied a system store, and merged all that was named.
	i.place(ReadVariables(nil, nil, []string{"/pin.crt", "/trust.jks"}, "/"))
	i.merge(corp)
	if got := i.files(); got["/pin.crt"] != vendors+corps || got[defaultBundle] == "" {
		t.Fatalf("it should be widened by now, and has %v", got)
	}
	i.Judged = false
	for _, store := range i.Stores {
		store.Always, store.Name = false, ""
	}

	i.place(ReadVariables([]string{"SSL_CERT_FILE=/pin.crt", "JAVA_OPTS=-Djavax.net.ssl.trustStore=/trust.jks"}, nil, nil, "/"))
	i.merge(corp)
	i.expect(with(original, files{"/certifi/cacert.pem": roots + corps}))
	i.expectPinned("/pin.crt", "/trust.jks")
}

func TestAGeneralStoreThatCannotBeMergedIsReported(t *testing.T) {
	// Like a BCFKS store, this is a SEQUENCE whose content is encrypted.
	sealed := "\x30\x83\x01\x00\x05\x04\x83\x01\x00\x00" + strings.Repeat("x", 1<<16)
	for name, content := range map[string]string{"/etc/ssl/certs/java/cacerts.bcfks": sealed[:100], "/app/all.bcfks": sealed, "/app/cut.pem": roots + vendors[:100]} {
		original := with(debian, files{name: content})
		i := newImage(t, original, nil)
		i.merge(corp)
		i.expect(with(original, mergedDebian), `StoreNotMerged cannot update "`+name)
	}
}

func TestALargeLockedStoreStaysGeneralOnceItIsMerged(t *testing.T) {
	const name = "/app/truststore.p12"
	// Reading only the first two fields drops the checksum, so the store can be extended without its password.
	var store struct{ Version, Content asn1.RawValue }
	must(asn1.Unmarshal([]byte(encryptedStore("unknown", certs.PublicRoots())), &store))
	i := newImage(t, files{defaultBundle: roots, name: string(must(asn1.Marshal(store)))}, nil)
	i.merge(corp)
	i.merge(corp, vendor)
	i.expectPinned()
	if holders := i.holdersOf(vendor); !slices.Contains(holders, name) {
		t.Errorf("the second CA is only in %q", holders)
	}
}

func TestAStoreInAVolumeIsJudgedByWhatItHolds(t *testing.T) {
	original := files{defaultBundle: vendors + corps, "/secret/ca.crt": "-> ..data/ca.crt", "/secret/..data/ca.crt": vendors}
	i := newImage(t, original, []string{"PIP_CERT=/secret/ca.crt", "CURL_CA_BUNDLE=/secret/none"}, Mount{Path: defaultFolder}, Mount{Path: "/secret"}, Mount{Path: defaultAnchors})
	i.merge(corp)
	i.expect(original)
	i.expectPinned("/secret/ca.crt")

	i.merge(corp, public)
	i.expect(original, `StoreInVolume a volume holds "`+defaultBundle+`" without`)
	renewed := with(original, files{defaultBundle: corps + string(public.CertPEM)})
	i.put(renewed)
	i.Retry(i.Root)
	i.merge(corp, public)
	i.expect(renewed)
}

func TestARenewedCAComesBeforeItsExpiredTwin(t *testing.T) {
	// Fingerprints decide the order otherwise, so one pair could be right by chance.
	for range 8 {
		expired, renewed := testca.New("twin", testca.Valid(time.Now().AddDate(-2, 0, 0), time.Now().AddDate(-1, 0, 0))), testca.New("twin")
		old, want := string(expired.CertPEM), string(renewed.CertPEM)+string(expired.CertPEM)
		if both := bundleOf(expired, renewed); string(both.PEM()) != want || string(both.HashedFiles()[hashOf(expired)+".1"]) != old {
			t.Fatal("a bundle has the expired one first")
		}
		i := newImage(t, files{defaultBundle: vendors, "/has-twin.crt": vendors + old}, []string{"NODE_EXTRA_CA_CERTS=/has-twin.crt"})
		i.merge(expired, renewed)
		if got := i.files(); got[defaultBundle] != vendors+want || got["/has-twin.crt"] != vendors+want {
			t.Fatalf("a store has the expired one first: %v", got)
		}
		i.merge()
		i.expect(files{defaultBundle: vendors, "/has-twin.crt": vendors + old})
	}
}

func TestAPinThatAContainerPutsOverAMergedStoreKeepsItsCAs(t *testing.T) {
	const certifi = "/certifi/cacert.pem"
	for _, pin := range []string{corps, vendors + corps, vendors} {
		i := newImage(t, with(debian, files{certifi: roots}), nil)
		i.merge(corp)
		i.put(files{certifi: pin})
		NewPlaces(i.Ledger, i.Root, nil).AddLate([]Location{{Path: certifi}}, Named{}, Roots{"": i.Root})
		i.merge(corp)
		i.expect(with(mergedDebian, files{certifi: pin}))
		i.expectPinned(certifi)
	}
}

func TestAStoreIsReadThroughLinksThatCannotLeaveTheContainer(t *testing.T) {
	outside := newImage(t, files{"/ca.pem": corps}, nil).folder + "/ca.pem"
	i := newImage(t, files{
		"/store":             "-> /real/store",
		"/real/store/up":     "-> ../vendor.pem",
		"/real/vendor.pem":   vendors,
		"/real/store/node":   "-> " + outside,
		"/real/store/climbs": "-> " + strings.Repeat("../", 20) + outside,
		"/real/store/loop":   "-> loop",
	}, nil)
	if got := strings.TrimSpace(string(must(ReadStore(i.Root, "/store")))); got != strings.TrimSpace(vendors) {
		t.Errorf("the folder reads as\n%s", got)
	}
}

func TestRenamesElsewhereHideNoLinkedStore(t *testing.T) {
	i := newImage(t, files{"/a/ca.pem": vendors, "/link": "-> " + strings.Repeat("a/../", 40) + "a/ca.pem", "/busy": ""}, nil)
	ctx, stop := context.WithCancel(t.Context())
	var renames sync.WaitGroup
	renames.Go(func() {
		for ctx.Err() == nil {
			_, _ = os.Rename(i.folder+"/busy", i.folder+"/moved"), os.Rename(i.folder+"/moved", i.folder+"/busy")
		}
	})
	defer renames.Wait()
	defer stop()
	for range 500 {
		if got, err := ReadStore(i.Root, "/link"); string(got) != vendors {
			t.Fatalf("it gave %d bytes and %v", len(got), err)
		}
	}
}
