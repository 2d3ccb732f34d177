//go:build linux

package merge

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/containers/parser"
	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
)

var (
	corp, vendor, public = testca.New("corp"), testca.New("vendor"), testca.New("public")
	vendors, corps       = string(vendor.CertPEM), string(corp.CertPEM)
	// roots make a store general.
	publicRoots = certs.NewBundle(certs.PublicRoots()[:fewestPublicRoots])
	roots       = string(publicRoots.PEM())
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func bundleOf(cas ...*testca.CA) certs.Bundle {
	var all [][]certs.Certificate
	for _, ca := range cas {
		all = append(all, must(certs.Read("test", ca.DER)))
	}
	return certs.NewBundle(all...)
}

func hashOf(ca *testca.CA) (hash string) {
	for name := range bundleOf(ca).HashedFiles() {
		hash = strings.TrimSuffix(name, ".0")
	}
	return hash
}

// files holds the content of each path, or "-> TARGET" for a link.
type files map[string]string

// image is a container's file system in a folder.
type image struct {
	*testing.T
	Merge
	folder string
}

func newImage(t *testing.T, content files, env []string, mounts ...Mount) *image {
	t.Helper()
	i := &image{T: t, folder: t.TempDir()}
	i.put(content)
	base := must(os.Open("/"))
	defer base.Close()
	i.Merge = Merge{Ledger: &Ledger{Since: time.Now()}, Root: must(rootfs.Open(t.Context(), base, i.folder)), Parse: parser.Unconfined, Save: func() error { return nil }}
	// The folder stands in for the volumes too.
	i.ReadMounted = func(_ context.Context, name string) ([]byte, error) { return ReadStore(i.Root, name) }
	i.HasStarted = func() bool { return false }
	t.Cleanup(i.Root.Close)
	i.place(ReadVariables(env, nil, nil, "/app"), mounts...)
	return i
}

func (i *image) place(named Named, mounts ...Mount) {
	i.Passwords = named.Passwords
	places := NewPlaces(i.Ledger, i.Root, mounts)
	places.AddKnown(named)
	places.AddFound(must(i.search()))
}

func (i *image) put(content files) {
	i.Helper()
	for name, text := range content {
		_ = os.Remove(i.folder + name)
		err := os.MkdirAll(filepath.Dir(i.folder+name), 0o755)
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			err = errors.Join(err, os.Symlink(target, i.folder+name))
		} else {
			err = errors.Join(err, os.WriteFile(i.folder+name, []byte(text), 0o644))
		}
		if err != nil {
			i.Fatal(err)
		}
	}
}

func (i *image) search() ([]string, error) {
	return Search(i.Context(), []*rootfs.Root{i.Root}, nil, func([]string) {})
}

func casOf(cas ...*testca.CA) CAs {
	parse := func(cas ...*testca.CA) parser.Bundle {
		return must(parser.Unconfined(context.Background(), parser.Request{IsBundle: true, Content: bundleOf(cas...).PEM()})).Bundle
	}
	return CAs{Own: parse(cas...), All: parse(append(cas, public)...)}
}

func (i *image) merge(cas ...*testca.CA) {
	i.Helper()
	if err := i.Apply(i.Context(), casOf(cas...), time.Now().Add(time.Hour)); err != nil {
		i.Fatal(err)
	}
}

func (i *image) files() files {
	i.Helper()
	got := files{}
	err := filepath.WalkDir(i.folder, func(path string, entry fs.DirEntry, err error) error {
		if name := strings.TrimPrefix(path, i.folder); err == nil && entry.Type() == fs.ModeSymlink {
			got[name] = "-> " + must(os.Readlink(path))
		} else if err == nil && !entry.IsDir() {
			got[name] = string(must(os.ReadFile(path)))
		}
		return err
	})
	if err != nil {
		i.Fatal(err)
	}
	return got
}

func (i *image) expect(want files, findings ...string) {
	i.Helper()
	if diff := cmp.Diff(want, i.files()); diff != "" {
		i.Errorf("-want +got:\n%s", diff)
	}
	found := i.Findings()
	if len(found) != len(findings) {
		i.Fatalf("the findings are %q, want %q", found, findings)
	}
	for n, part := range findings {
		if !strings.Contains(found[n].Reason+" "+found[n].Message, part) {
			i.Errorf("%q is missing from %+v", part, found[n])
		}
	}
}

func with(base files, more files) files {
	all := maps.Clone(base)
	maps.Copy(all, more)
	return all
}

var (
	hashed = "/" + hashOf(corp) + ".0"
	anchor = "/trustloom-" + parser.Fingerprint(corp.DER) + ".crt"
	// debian is the least that counts as a store, and mergedDebian is that with corp.
	debian       = files{defaultBundle: vendors}
	mergedDebian = files{defaultBundle: vendors + corps, defaultFolder + hashed: corps, defaultAnchors + anchor: corps}
)

func TestEachFamilyGainsTheCAAndLosesItAgain(t *testing.T) {
	const extracted = "/etc/pki/ca-trust/extracted"
	trusted := strings.ReplaceAll(vendors, "CERTIFICATE", "TRUSTED CERTIFICATE")
	for name, test := range map[string]struct{ image, changes files }{
		"Debian": {with(debian, files{"/usr/lib/ssl/cert.pem": "-> " + defaultBundle}), mergedDebian},
		"Alpine": {with(debian, files{"/etc/ssl/cert.pem": "-> certs/ca-certificates.crt"}), mergedDebian},
		"RHEL": {
			files{
				rhelBundle: "# vendor\n" + vendors + "\n", extracted + "/openssl/ca-bundle.trust.crt": trusted,
				"/etc/pki/tls/certs/ca-bundle.crt": "-> " + rhelBundle, "/etc/ssl/certs": "-> ../pki/tls/certs",
			},
			files{
				rhelBundle: "# vendor\n" + vendors + "\n" + corps, extracted + "/openssl/ca-bundle.trust.crt": trusted + corps,
				"/etc/pki/tls/certs" + hashed: corps, "/etc/pki/ca-trust/source/anchors" + anchor: corps,
			},
		},
		"Fedora": {
			files{rhelBundle: vendors, extracted + "/pem/directory-hash/ca-certificates.crt": "-> ../tls-ca-bundle.pem", "/etc/ssl/certs": "-> " + extracted + "/pem/directory-hash"},
			files{rhelBundle: vendors + corps, extracted + "/pem/directory-hash" + hashed: corps, "/etc/pki/ca-trust/source/anchors" + anchor: corps},
		},
		"SUSE": {
			files{
				suseBundle: vendors, "/var/lib/ca-certificates/pem/vendor.pem": vendors,
				"/etc/ssl/ca-bundle.pem": "-> ../.." + suseBundle, "/etc/ssl/certs": "-> /var/lib/ca-certificates/pem",
			},
			files{suseBundle: vendors + corps, "/var/lib/ca-certificates/pem" + hashed: corps, "/etc/pki/trust/anchors" + anchor: corps},
		},
	} {
		t.Run(name, func(t *testing.T) {
			i := newImage(t, test.image, nil)
			i.merge(corp)
			i.expect(with(test.image, test.changes))
			i.merge()
			i.expect(test.image)
		})
	}
}

func TestAJavaStoreOpensWithThePasswordInTheVariables(t *testing.T) {
	store := encryptedStore("s3cret", append(certs.PublicRoots(), bundleOf(vendor).Certificates()...))
	original, option := with(debian, files{"/trust.p12": store}), "JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=/trust.p12"
	locked := newImage(t, original, []string{option})
	locked.merge(corp)
	locked.expect(with(original, mergedDebian), `StoreNotMerged cannot update "/trust.p12" (its password is unknown`)

	i := newImage(t, original, []string{option + " -Djavax.net.ssl.trustStorePassword=s3cret"})
	i.merge(corp)
	if out := must(exec.Command("openssl", "pkcs12", "-in", i.folder+"/trust.p12", "-passin", "pass:s3cret").Output()); !strings.Contains(string(out), vendors) || !strings.Contains(string(out), corps) {
		t.Errorf("OpenSSL reads:\n%s", out)
	}
}

func TestAContainersKeystoresShareOneLimitOnHashing(t *testing.T) {
	slow := string(must(pkcs12.Modern2023.WithIterations(200_000).EncodeTrustStore([]*x509.Certificate{vendor.Certificate}, "changeit")))
	original := with(debian, files{"/z.jks": string(must(bundleOf(vendor).JKS())), "/z.p12": string(must(bundleOf(vendor).PKCS12()))})
	var options []string
	for _, name := range []string{"/1", "/2", "/3", "/4", "/5", "/6", "/z.jks", "/z.p12"} {
		if original[name] == "" {
			original[name] = slow
		}
		options = append(options, "JAVA_OPTS=-Djavax.net.ssl.trustStore="+name)
	}
	i := newImage(t, original, options)
	i.place(ReadVariables(nil, nil, slices.Collect(maps.Keys(original)), "/"))
	// A second change gets as far as the first.
	for _, ca := range []*testca.CA{corp, public} {
		i.merge(ca)
		for _, store := range i.Stores {
			refused := strings.Contains(store.Problem, "1,000,000 rounds")
			if refused != (store.Path == "/6") || !refused && !slices.Equal(store.Added, []string{parser.Fingerprint(ca.DER)}) {
				t.Errorf("got %+v", store)
			}
		}
	}
}

func TestABundleAsPeopleSaveItKeepsItsBytes(t *testing.T) {
	bare := strings.TrimSpace(vendors)
	for before, between := range map[string]string{
		"": "", bare: "\n", "\ufeff" + vendors: "", strings.ReplaceAll(vendors, "\n", "\r\n"): "", bare + vendors: "",
		"# Caf\xe9\n" + vendors + "the end": "\n", string(vendor.KeyPEM) + vendors: "",
		strings.ReplaceAll(vendors, "\n", " \n\t") + "\n": "",
	} {
		i := newImage(t, files{defaultBundle: before}, nil)
		i.merge(corp)
		i.expect(with(mergedDebian, files{defaultBundle: before + between + corps}))
	}
	for before, problem := range map[string]string{
		vendors + vendors[:100]: "damaged", "root:x:0:0::/root:/bin/sh\n": "neither", "\xff\xfe-\x00-\x00": "neither", string(vendor.DER): "neither",
	} {
		i := newImage(t, files{defaultBundle: before}, nil)
		i.merge(corp)
		i.expect(with(mergedDebian, files{defaultBundle: before}), problem)
	}
}

func TestTheImagesOwnCopyOfACAStays(t *testing.T) {
	original := files{
		defaultBundle: strings.ReplaceAll(corps, "\n", "\r\n"), defaultFolder + "/corp.pem": corps,
		"/jdk/lib/security/cacerts": string(must(bundleOf(corp).JKS())), "/venv/certifi/cacert.pem": roots,
	}
	i := newImage(t, original, nil)
	i.merge(corp)
	i.merge()
	i.expect(original)
}

func TestACAThatLeavesMakesNoGapAmongItsNamesakes(t *testing.T) {
	own, second, third := testca.New("corp"), testca.New("corp"), testca.New("corp")
	original := with(debian, files{defaultFolder + hashed: "-> own.pem", defaultFolder + "/own.pem": string(own.CertPEM)})
	i := newImage(t, original, nil)
	i.merge(corp)
	i.merge(corp, second)
	i.merge(corp, second, third)
	i.merge(third)
	for ca, want := range map[*testca.CA]bool{own: true, corp: false, second: false, third: true} {
		verify := exec.Command("openssl", "verify", "-no-CAfile", "-no-CAstore", "-CApath", i.folder+defaultFolder)
		verify.Stdin = strings.NewReader(string(ca.Server("shop.test").CertPEM))
		if out, err := verify.CombinedOutput(); (err == nil) != want {
			t.Errorf("trusted should be %t: %s", want, out)
		}
	}
	i.merge()
	i.expect(original)
}

func TestACALeavesWhatAnUpdateCommandMadeOfIt(t *testing.T) {
	i := newImage(t, debian, nil)
	i.merge(corp)
	// A file's time of change is only as fine as the kernel's tick.
	time.Sleep(20 * time.Millisecond)
	alpine := "ca-cert-" + strings.TrimSuffix(anchor[1:], ".crt") + ".pem"
	i.put(files{
		defaultBundle: corps + vendors, defaultFolder + hashed: "-> " + alpine, defaultFolder + "/" + alpine: "-> " + defaultAnchors + anchor,
		// As p11-kit does.
		defaultFolder + "/corp.pem": corps, defaultFolder + "/0123abcd.0": "-> corp.pem",
	})
	i.merge()
	i.expect(debian)
}

func TestAnImageWithoutAStoreGetsTheWholeBundle(t *testing.T) {
	i := newImage(t, nil, nil)
	i.merge(corp)
	i.expect(with(mergedDebian, files{defaultBundle: string(bundleOf(corp, public).PEM())}))
	i.merge()
	i.expect(files{defaultBundle: string(public.CertPEM)})
	// Once the container installs a store of its own, that is only added to.
	i.put(debian)
	i.merge(corp)
	i.expect(mergedDebian)
}

func TestAFileKeepsItsOwnerAndModeAndIsReplacedWhole(t *testing.T) {
	i := newImage(t, debian, nil)
	file, owner := i.folder+defaultBundle, os.Getuid()
	if owner == 0 {
		owner = 1234
	}
	if err := errors.Join(os.Chmod(file, 0o440), os.Chown(file, owner, -1), os.Link(file, i.folder+"/hardlink")); err != nil {
		t.Fatal(err)
	}
	i.merge(corp)
	i.expect(with(mergedDebian, files{"/hardlink": vendors}))
	if info := must(os.Stat(file)); info.Mode() != 0o440 || int(info.Sys().(*syscall.Stat_t).Uid) != owner {
		t.Errorf("it has the mode %s and the owner %d", info.Mode(), info.Sys().(*syscall.Stat_t).Uid)
	}
}

func TestWhatAVolumeHidesIsLeftAlone(t *testing.T) {
	original := with(debian, files{"/tmp/build/certifi/cacert.pem": roots, "/secrets/ca.crt": roots, "/jdk/lib/security/cacerts": "", "/java": "-> jdk"})
	i := newImage(t, original, []string{"SSL_CERT_FILE=/etc/trustloom/ca-certificates.crt", "PIP_CERT=/secrets/ca.crt"},
		Mount{Path: "/tmp"}, Mount{Path: "/var/lib"}, Mount{Path: "/secrets"}, Mount{Path: "/java/lib/security/cacerts"}, Mount{Path: "/etc/trustloom", HasCAs: true})
	i.merge(corp)
	i.expect(with(original, mergedDebian), `StoreInVolume a volume holds "/secrets/ca.crt", "/jdk/lib/security/cacerts" without the CAs`)
}

func TestALinkThatAppearsLaterIsNotFollowed(t *testing.T) {
	decoy := newImage(t, debian, nil)
	i := newImage(t, debian, nil)
	if err := os.RemoveAll(i.folder + "/etc"); err != nil {
		t.Fatal(err)
	}
	links := files{"/etc": "-> " + decoy.folder + "/etc", "/usr": "-> " + decoy.folder}
	i.put(links)
	i.merge(corp)
	i.expect(links, "too many levels of symbolic links")
	decoy.expect(debian)
}

func TestAfterACrashNoAddedCAPassesForTheImagesOwn(t *testing.T) {
	original := with(debian, files{"/venv/certifi/cacert.pem": roots + corps})
	for stores := range 4 {
		i := newImage(t, original, nil)
		var saved []byte
		i.Save = func() (err error) {
			saved, err = json.Marshal(i.Ledger)
			return err
		}
		// With its time up, each call merges one store.
		for range stores + 1 {
			if err := i.Apply(i.Context(), casOf(corp), time.Time{}); err != nil && !errors.Is(err, ErrOutOfTime) {
				t.Fatal(err)
			}
		}
		i.Ledger = nil
		if err := json.Unmarshal(saved, &i.Ledger); err != nil {
			t.Fatal(err)
		}
		i.merge()
		i.expect(original)
	}

	i := newImage(t, debian, nil)
	i.Save = func() error { return fs.ErrNotExist }
	i.merge(corp)
	i.expect(debian, "cannot save its record")
	i.Save = func() error { return nil }
	i.Retry(i.Root)
	i.merge(corp)
	i.expect(mergedDebian)
}

func TestASearchEndsAtItsLimits(t *testing.T) {
	many := files{}
	for n := range 300 {
		many[fmt.Sprintf("/opt/%d/certifi/cacert.pem", n)] = ""
	}
	for want, content := range map[error]files{errTooMany: many, errTooDeep: {strings.Repeat("/a", 50): "", "/z/certifi/cacert.pem": ""}} {
		i := newImage(t, nil, nil)
		i.put(content)
		if found, err := i.search(); !errors.Is(err, want) || len(found) == 0 || len(found) > 256 {
			t.Errorf("found %d and %v, want %v", len(found), err, want)
		}
	}
}

func TestSwitchesAndMountedAnchorsAreNoFault(t *testing.T) {
	i := newImage(t, debian, []string{"CONDA_SSL_VERIFY=True", "MAMBA_SSL_VERIFY=<system>", "JAVA_OPTS=-Djavax.net.ssl.trustStore=NONE"},
		Mount{Path: "/app"}, Mount{Path: defaultAnchors})
	i.merge(corp)
	i.expect(files{defaultBundle: vendors + corps, defaultFolder + hashed: corps})
}

func TestJavasOptionsCountOnTheCommandLineToo(t *testing.T) {
	named := ReadVariables(nil, []string{"sh", "-c", "java -Djavax.net.ssl.trustStore=trust.jks", "-Djavax.net.ssl.trustStorePassword=s3cret"}, nil, "/app")
	if !slices.Equal(named.Paths, []string{"/app/trust.jks"}) || !slices.Contains(named.Passwords, "s3cret") {
		t.Errorf("got %+v", named)
	}
}

func TestACAThatTheContainerHasEncryptedIsNotCalledRemoved(t *testing.T) {
	const cacerts = "/jdk/lib/security/cacerts"
	encrypted := func(cas ...*x509.Certificate) files {
		return with(debian, files{cacerts: string(must(pkcs12.Modern2023.EncodeTrustStore(cas, "changeit")))})
	}
	original := encrypted(vendor.Certificate)
	i := newImage(t, original, nil)
	i.merge(corp)
	i.merge()
	i.expect(original)

	i.merge(corp)
	// The agent reads it while it is half written.
	i.put(files{cacerts: original[cacerts][:100]})
	i.merge(corp, vendor)
	// As keytool -importcert does.
	rewritten := encrypted(vendor.Certificate, corp.Certificate)
	i.put(files{cacerts: rewritten[cacerts]})
	i.merge()
	i.expect(rewritten, "only a restart removes that")
}

func TestAFailedWriteIsNotTakenForEncryption(t *testing.T) {
	const cacerts = "/jdk/lib/security/cacerts"
	original := with(debian, files{cacerts: string(must(pkcs12.Modern2023.EncodeTrustStore([]*x509.Certificate{vendor.Certificate}, "changeit")))})
	i := newImage(t, original, nil)
	i.merge()
	inTheWay := filepath.Join(i.folder, filepath.Dir(cacerts), ".trustloom.tmp")
	if err := os.Mkdir(inTheWay, 0o755); err != nil {
		t.Fatal(err)
	}
	i.merge(corp)
	if err := os.Remove(inTheWay); err != nil || len(i.Findings()) != 1 {
		t.Fatalf("the write was to fail, and the findings are %q: %v", i.Findings(), err)
	}
	i.Retry(i.Root)
	i.merge(corp)
	i.merge()
	i.expect(original)
}

func TestASystemBundleOfOneCAOutlastsThatCAsRemoval(t *testing.T) {
	i := newImage(t, debian, nil)
	i.merge(corp, vendor)
	i.merge()
	i.expect(debian)
}

func TestAFaultyStoreIsTriedAgainOnlyOnceItHasChanged(t *testing.T) {
	i := newImage(t, files{defaultBundle: vendors[:100]}, nil)
	i.merge(corp)
	if i.Retry(i.Root); i.Stores[0].Problem == "" || i.Stores[0].Revision == "" {
		t.Errorf("got %+v", i.Stores[0])
	}
	i.put(debian)
	i.Retry(i.Root)
	i.merge(corp)
	i.expect(mergedDebian)
}

func TestHardLinksToOneStoreCannotFillTheNodesDisk(t *testing.T) {
	i := newImage(t, debian, nil)
	large := roots + strings.Repeat("#\n", 1<<19)
	i.put(files{"/large": large})
	var names []string
	for n := range 250 {
		names = append(names, fmt.Sprintf("/%d/certifi/cacert.pem", n))
		if err := errors.Join(os.MkdirAll(filepath.Dir(i.folder+names[n]), 0o755), os.Link(i.folder+"/large", i.folder+names[n])); err != nil {
			t.Fatal(err)
		}
	}
	i.Parse = parser.NewCache().Before(parser.Unconfined)
	NewPlaces(i.Ledger, i.Root, nil).AddFound(names)
	written := func() (total int) {
		for _, name := range names {
			if size := int(must(os.Stat(i.folder + name)).Size()); size != len(large) {
				total += size
			}
		}
		return total
	}
	i.merge(corp)
	if total := written(); total == 0 || total > 32<<20 || !strings.Contains(i.Findings().String(), "larger than 32 MiB") {
		t.Errorf("it wrote %d bytes, and reports %s", total, i.Findings())
	}
	if i.merge(); written() != 0 {
		t.Error("the budget has kept a CA from being removed")
	}
}

func TestBundlesAreMergedBeforeHashedNamesAndAnchors(t *testing.T) {
	original := with(debian, files{"/venv/certifi/cacert.pem": roots})
	i := newImage(t, original, nil)
	for _, next := range []files{{defaultBundle: vendors + corps}, {"/venv/certifi/cacert.pem": roots + corps}, {defaultFolder + hashed: corps}} {
		if err := i.Apply(t.Context(), casOf(corp), time.Time{}); !errors.Is(err, ErrOutOfTime) {
			t.Fatal(err)
		}
		original = with(original, next)
		i.expect(original)
	}
}

func TestAStoreThatEndedTheParserIsLeftAloneUntilItChanges(t *testing.T) {
	i, tries := newImage(t, files{defaultBundle: "costly"}, nil), 0
	i.Parse = func(ctx context.Context, request parser.Request) (parser.Reply, error) {
		if request.Load != nil && string(must(request.Load())) == "costly" {
			tries++
			return parser.Reply{}, parser.ErrTooCostly
		}
		return parser.Unconfined(ctx, request)
	}
	i.merge(public)
	i.Retry(i.Root)
	i.merge(corp)
	if i.expect(with(mergedDebian, files{defaultBundle: "costly"}), "more than 1 s of CPU"); tries != 1 {
		t.Errorf("it was tried %d times", tries)
	}
	i.put(debian)
	i.Retry(i.Root)
	i.merge(corp)
	i.expect(mergedDebian)
}

func TestAnEmptyFileFromACrashIsFilled(t *testing.T) {
	i := newImage(t, with(debian, files{defaultFolder + hashed: "", defaultAnchors + anchor: ""}), nil)
	i.merge(corp)
	i.expect(mergedDebian)
}

func TestOnlyAContainerThatHasNotStartedSharesWhatItsStoresHold(t *testing.T) {
	for _, started := range []bool{false, true} {
		i := newImage(t, files{defaultBundle: roots, "/lib/certifi/cacert.pem": roots}, nil)
		sources := map[string]bool{}
		i.Image, i.HasStarted = "shop", func() bool { return started }
		i.Parse = func(ctx context.Context, request parser.Request) (parser.Reply, error) {
			sources[request.Source] = true
			return parser.Unconfined(ctx, request)
		}
		i.merge(corp)
		if delete(sources, ""); len(sources) != map[bool]int{false: 2, true: 0}[started] {
			t.Errorf("started is %t, and the sources are %v", started, sources)
		}
	}
}

func TestWhatAContainerWritesDuringItsMergeIsNotTakenForTheImages(t *testing.T) {
	const certifi = "/lib/certifi/cacert.pem"
	i, rewritten := newImage(t, files{defaultBundle: roots, certifi: roots}, nil), false
	i.Image = "shop"
	i.Parse = func(ctx context.Context, request parser.Request) (parser.Reply, error) {
		if !rewritten && strings.Contains(request.Source, certifi) {
			rewritten = true
			i.put(files{certifi: roots + vendors})
			if content, err := request.Load(); err == nil {
				t.Errorf("%d bytes of the container's own would be kept under the image's name", len(content))
			}
		}
		return parser.Unconfined(ctx, request)
	}
	i.merge(corp)
	i.merge(corp)
	if got := string(must(os.ReadFile(i.folder + certifi))); !rewritten || got != roots+vendors+corps {
		t.Errorf("the next visit left %d bytes in the store", len(got))
	}
}
