//go:build linux

package merge

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"k8s.io/utils/lru"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/containers/parser"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/inventory"
)

func certificateOf(ca *testca.CA) certs.Certificate { return must(certs.Read("test", ca.DER))[0] }

// distrust merges as for a volume with these CAs, whose header has the list.
func (i *image) distrust(list certs.Distrust, cas ...*testca.CA) {
	i.Helper()
	given := casOf(cas...)
	given.All = must(parser.Unconfined(context.Background(), parser.Request{IsBundle: true, Content: append([]byte(list.Header()), given.All.PEM()...)})).Bundle
	if err := i.Apply(i.Context(), given, time.Now().Add(time.Hour)); err != nil {
		i.Fatal(err)
	}
}

// holdersOf names the files and links through which a client would find the CA.
func (i *image) holdersOf(ca *testca.CA) (names []string) {
	for name := range i.files() {
		content, _ := ReadStore(i.Root, name)
		if slices.ContainsFunc(certs.Survey(content, nil), func(held certs.Certificate) bool { return bytes.Equal(held.Raw, ca.DER) }) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (i *image) expectHolders(ca *testca.CA, want ...string) {
	i.Helper()
	if got := i.holdersOf(ca); !slices.Equal(got, want) {
		i.Errorf("%s is in %q, and should be in %q", ca.Certificate.Subject, got, want)
	}
}

// withVendorBuiltIn is a Debian image that has the vendor's CA in every usual way.
func withVendorBuiltIn() files {
	return files{
		defaultBundle: roots + vendors, defaultAnchors + "/vendor.crt": vendors, defaultAnchors + "/more/unused.crt": vendors,
		defaultFolder + "/vendor.pem": "-> " + defaultAnchors + "/vendor.crt", defaultFolder + "/" + hashOf(vendor) + ".0": "-> vendor.pem",
		defaultSources + "/mozilla/Vendor.crt": vendors,
		"/jdk/lib/security/cacerts":            string(must(bundleOf(vendor, public).JKS())),
		"/app/truststore.p12":                  string(must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{vendor.Certificate, public.Certificate}, "changeit"))),
		"/app/ca.crt":                          vendors + string(public.CertPEM),
		"/pin.crt":                             vendors,
	}
}

func TestADistrustedCALeavesEveryStoreAndComesBack(t *testing.T) {
	i := newImage(t, withVendorBuiltIn(), []string{"SSL_CERT_FILE=/pin.crt"})
	i.merge(corp)
	hadVendor, hadPublic, hadCorp := i.holdersOf(vendor), i.holdersOf(public), i.holdersOf(corp)
	if len(hadVendor) != len(withVendorBuiltIn()) {
		t.Fatalf("the image has the CA only in %q", hadVendor)
	}

	i.distrust(certs.DistrustOf(certificateOf(vendor)), corp)
	i.expectHolders(vendor)
	i.expectHolders(public, hadPublic...)
	i.expectHolders(corp, hadCorp...)
	if findings := i.Findings(); len(findings) > 0 {
		t.Error(findings)
	}

	// The ledger outlasts the agent.
	saved := must(json.Marshal(i.Ledger))
	if i.Ledger = new(Ledger); json.Unmarshal(saved, i.Ledger) != nil {
		t.Fatal("the ledger cannot be read back")
	}
	i.merge(corp)
	i.expectHolders(vendor, hadVendor...)
	i.expectHolders(corp, hadCorp...)
	i.merge()
	i.expectHolders(vendor, hadVendor...)
	i.expectHolders(corp)
}

func TestATwinGoesWithABareFingerprint(t *testing.T) {
	renewed := testca.New("vendor", testca.WithKey(vendor.Key))
	crossSigned := testca.New("other name", testca.WithKey(vendor.Key), testca.IssuedBy(public))
	i := newImage(t, files{defaultBundle: roots + vendors + string(renewed.CertPEM), "/app/ca.crt": string(crossSigned.CertPEM)}, nil)
	i.distrust(certs.Distrust{{SHA256: certificateOf(vendor).SHA256()}}, corp)
	for _, ca := range []*testca.CA{vendor, renewed, crossSigned} {
		i.expectHolders(ca)
	}
	i.merge(corp)
	i.expectHolders(crossSigned, "/app/ca.crt")
}

func TestASuccessorWithTheSameSubjectTakesTheHashedName(t *testing.T) {
	successor, first := testca.New("vendor"), defaultFolder+"/"+hashOf(vendor)+".0"
	for name, entry := range map[string]string{"a link": "-> vendor.pem", "a file": vendors} {
		i := newImage(t, files{defaultBundle: roots, defaultFolder + "/vendor.pem": vendors, first: entry}, nil)
		i.distrust(certs.DistrustOf(certificateOf(vendor)), successor)
		i.expectHolders(vendor)
		if i.files()[first] != string(successor.CertPEM) {
			t.Errorf("where the first name is %s, OpenSSL would stop before the successor: %q", name, i.holdersOf(successor))
		}
	}
}

func TestTheBundlesCopyOfAReturningCAIsTheImagesOwn(t *testing.T) {
	i := newImage(t, files{defaultBundle: roots + vendors}, nil)
	i.distrust(certs.DistrustOf(certificateOf(vendor)), corp)
	i.merge(corp, vendor)
	i.merge(corp)
	i.expectHolders(vendor, defaultBundle)
}

func TestRHELsBlocklistGetsWhatItsBundleLoses(t *testing.T) {
	const blocklist = "/etc/pki/ca-trust/source/blocklist"
	i := newImage(t, files{rhelBundle: roots + vendors, blocklist + "/README": ""}, nil)
	i.distrust(certs.DistrustOf(certificateOf(vendor)), corp)
	i.expectHolders(vendor, blocklist+"/trustloom-"+parser.Fingerprint(vendor.DER)+".crt")
	i.merge(corp)
	i.expectHolders(vendor, rhelBundle)
}

func TestAStoreThatKeepsADistrustedCAIsReported(t *testing.T) {
	i := newImage(t, files{defaultBundle: roots, "/app/ca.crt": string(vendor.DER)}, nil)
	i.distrust(certs.DistrustOf(certificateOf(vendor)), corp)
	if findings := i.Findings().String(); !strings.Contains(findings, "/app/ca.crt") || !strings.Contains(findings, errStillHolds.Error()) {
		t.Errorf("the findings are %q", findings)
	}
}

func TestAMountedFileIsNeverReplacedForADistrust(t *testing.T) {
	const mounted = defaultFolder + "/mounted.pem"
	i := newImage(t, files{defaultBundle: roots, mounted: vendors}, nil, Mount{Path: mounted})
	i.Mounts = []Mount{{Path: mounted}}
	i.distrust(certs.DistrustOf(certificateOf(vendor)), corp)
	i.expectHolders(vendor, mounted)
}

func TestASurveyShowsTheImagesOwnCAsAndWhatARunningProgramHad(t *testing.T) {
	id := inventory.IDOf(certificateOf(vendor).SHA256())
	storesOf := func(i *image) (holds, held []string, name string) {
		i.Volumes = Roots{"": i.Root}
		survey := must(i.Survey(t.Context()))
		object := survey.Encode().Object
		for _, store := range inventory.StoresOf(object.Spec, func(other inventory.ID) bool { return other == id }) {
			holds, held = append(holds, slices.Repeat([]string{store.Path}, len(store.Holds))...), append(held, slices.Repeat([]string{store.Path}, len(store.HeldUntilRestart))...)
		}
		return holds, held, object.Name
	}
	content, all := files{defaultBundle: roots + vendors, "/app/ca.crt": vendors}, []string{"/app/ca.crt", defaultFolder, defaultBundle}
	running, other := newImage(t, content, nil), newImage(t, content, nil)
	running.merge(corp)
	other.merge(public)
	holds, _, name := storesOf(running)
	if _, _, othersName := storesOf(other); !slices.Equal(holds, all) || name != othersName {
		t.Errorf("the CA is in %q, and containers of one image have the inventories %s and %s", holds, name, othersName)
	}

	running.HasStarted = func() bool { return true }
	running.distrust(certs.DistrustOf(certificateOf(vendor)), corp)
	if holds, held, _ := storesOf(running); len(holds) > 0 || !slices.Equal(held, []string{"/app/ca.crt", defaultBundle}) {
		t.Errorf("a running container holds it in %q, and held it in %q", holds, held)
	}
	fresh := newImage(t, content, nil)
	fresh.distrust(certs.DistrustOf(certificateOf(vendor)), corp)
	if holds, held, _ := storesOf(fresh); len(holds)+len(held) > 0 {
		t.Errorf("a new container holds it in %q, and held it in %q", holds, held)
	}
}

func TestAMovedStoreStillLosesARemovedCA(t *testing.T) {
	const before, after = "/a/site-packages/certifi/cacert.pem", "/b/site-packages/certifi/cacert.pem"
	i := newImage(t, files{defaultBundle: roots, before: roots}, nil)
	i.merge(corp)
	if err := os.Rename(i.folder+"/a", i.folder+"/b"); err != nil {
		t.Fatal(err)
	}
	NewPlaces(i.Ledger, i.Root, nil).AddLate([]Location{{Path: after}}, Named{}, Roots{"": i.Root})
	i.merge()
	i.expectHolders(corp)
}

func TestAPinThatLosesItsLastCAHoldsThePlaceholder(t *testing.T) {
	i := newImage(t, files{defaultBundle: roots, "/app/ca.crt": vendors}, nil)
	i.distrust(certs.DistrustOf(certificateOf(vendor)), corp)
	if pin := i.files()["/app/ca.crt"]; pin != string(certs.Placeholder().PEM()) {
		t.Errorf("it is %q", pin)
	}
	// A new mode is no new file.
	if err := os.Chmod(i.folder+"/app/ca.crt", 0o600); err != nil {
		t.Fatal(err)
	}
	if i.merge(corp); i.files()["/app/ca.crt"] != vendors {
		t.Errorf("afterwards it is %q", i.files()["/app/ca.crt"])
	}
}

func TestAPinThatTheContainerHasReplacedGainsNothing(t *testing.T) {
	i := newImage(t, files{defaultBundle: roots, "/app/ca.crt": vendors, "/pins/a.pem": vendors}, []string{"SSL_CERT_DIR=/pins"})
	i.distrust(certs.DistrustOf(certificateOf(vendor)), corp)
	i.put(files{"/app/ca.crt": string(public.CertPEM), "/pins/a.pem": string(public.CertPEM)})
	i.merge(corp)
	i.expectHolders(vendor)
}

func TestACAThatTheAgentAddedNeverReturnsAsTheImagesOwn(t *testing.T) {
	const store = "/jdk/lib/security/cacerts"
	i := newImage(t, files{defaultBundle: roots, store: string(must(bundleOf(public).PKCS12()))}, nil)
	i.merge(corp)
	// keytool encrypts the whole store when it writes one.
	i.put(files{store: string(must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{public.Certificate, corp.Certificate}, "changeit")))})
	i.distrust(certs.DistrustOf(certificateOf(corp)))
	i.expectHolders(corp)
	if findings := i.Findings(); len(findings) > 0 {
		t.Error(findings)
	}
	i.merge()
	i.expectHolders(corp)
}

func TestAStoreStaysGeneralWhenItLosesAPublicRoot(t *testing.T) {
	const store = "/lib/certifi/cacert.pem"
	i := newImage(t, files{defaultBundle: roots, store: roots}, nil)
	list := certs.DistrustOf(publicRoots.Certificates()[0])
	i.distrust(list, corp)
	i.distrust(list, corp, vendor)
	if got := i.files()[store]; !strings.Contains(got, corps) || !strings.Contains(got, vendors) {
		t.Error("it has turned into a pinned store")
	}
}

func TestADistrustedCAThatAnEntrypointInstallsLeavesTheFoldersToo(t *testing.T) {
	i, list := newImage(t, files{defaultBundle: roots}, nil), certs.DistrustOf(certificateOf(vendor))
	i.distrust(list, corp)
	i.HasStarted = func() bool { return true }
	i.put(files{
		defaultBundle: roots + vendors, defaultAnchors + "/vendor.crt": vendors,
		defaultFolder + "/vendor.pem": "-> " + defaultAnchors + "/vendor.crt", defaultFolder + "/" + hashOf(vendor) + ".0": "-> vendor.pem",
	})
	NewPlaces(i.Ledger, i.Root, nil).AddLate([]Location{{Path: defaultBundle}}, Named{}, Roots{"": i.Root})
	i.distrust(list, corp)
	i.expectHolders(vendor)
}

func TestTheSecondStartOfAnImageLooksOnlyWhereTheFirstFoundSomething(t *testing.T) {
	content, hits := withVendorBuiltIn(), lru.New(0)
	for n := range 100 {
		content[fmt.Sprint(defaultSources, "/mozilla/", n, ".crt")] = string(public.CertPEM)
	}
	var requests [2]int
	for start := range requests {
		i := newImage(t, content, []string{"SSL_CERT_FILE=/pin.crt"})
		i.Image, i.Hits = "vendor", hits
		i.Parse = func(ctx context.Context, request parser.Request) (parser.Reply, error) {
			requests[start]++
			return parser.Unconfined(ctx, request)
		}
		i.distrust(certs.DistrustOf(certificateOf(vendor)), corp)
		i.expectHolders(vendor)
	}
	if requests[1] > requests[0]-100 {
		t.Errorf("the two starts take %v requests", requests)
	}
}

// Kafka's guides put a broker's key and its CAs in one keystore.
func TestADistrustedCALeavesAKeystoreThatAlsoHasAKey(t *testing.T) {
	const name, password = "/kafka/truststore.jks", "changeit"
	store, content := keystore.New(keystore.WithOrderedAliases()), new(bytes.Buffer)
	err := errors.Join(
		store.SetPrivateKeyEntry("broker", keystore.PrivateKeyEntry{PrivateKey: []byte("a key")}, []byte(password)),
		store.SetTrustedCertificateEntry("vendor", keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X.509", Content: vendor.DER}}),
		store.Store(content, []byte(password)))
	if err != nil {
		t.Fatal(err)
	}
	i := newImage(t, files{defaultBundle: roots, name: content.String()}, nil)
	i.expectHolders(vendor, name)
	i.distrust(certs.DistrustOf(certificateOf(vendor)), corp)
	if bytes.Contains(must(os.ReadFile(i.folder+name)), vendor.DER) {
		t.Error("the keystore still has the CA")
	}

	// It now has only its key and the placeholder, which must not pass for a store that could not be read.
	i.Volumes = Roots{"": i.Root}
	for _, surveyed := range must(i.Survey(t.Context())).Stores {
		if surveyed.Unread != "" {
			t.Errorf("%s counts as unread: %s", surveyed.Path, surveyed.Unread)
		}
	}
}

func TestACAInAKeysChainIsReportedAndNeverBecomesATrustedEntry(t *testing.T) {
	const name, password = "/kafka/truststore.jks", "changeit"
	entry := keystore.PrivateKeyEntry{PrivateKey: []byte("a key"), CertificateChain: []keystore.Certificate{{Type: "X.509", Content: vendor.DER}}}
	store, jks := keystore.New(), new(bytes.Buffer)
	if err := errors.Join(store.SetPrivateKeyEntry("broker", entry, []byte(password)), store.Store(jks, []byte(password))); err != nil {
		t.Fatal(err)
	}
	server := vendor.Server("broker").TLS()
	p12 := must(pkcs12.Modern.Encode(server.PrivateKey, must(x509.ParseCertificate(server.Certificate[0])), []*x509.Certificate{vendor.Certificate}, password))
	for format, original := range map[string]string{"JKS": jks.String(), "PKCS#12": string(p12)} {
		i := newImage(t, files{defaultBundle: roots, name: original}, nil)
		i.distrust(certs.DistrustOf(certificateOf(vendor)), corp)
		if findings := i.Findings().String(); !strings.Contains(findings, errStillHolds.Error()) {
			t.Errorf("%s: the findings are %q", format, findings)
		}
		if i.merge(corp); i.files()[name] != original {
			t.Errorf("%s: the keystore has changed", format)
		}
	}
}
