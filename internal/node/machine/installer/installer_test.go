package installer

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"maps"
	"math/big"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/machine/systemstore"
	"github.com/trustloom/trustloom/internal/testkit/nodetest"
	"github.com/trustloom/trustloom/internal/testkit/testca"
)

const (
	config       = "/etc/containerd/config.toml"
	defaultCAs   = "/etc/containerd/certs.d/_default/trustloom.crt"
	systemBundle = "/etc/ssl/certs/ca-certificates.crt"
	sentinel     = "/run/trustloom/reboot-required"
	release      = "containerd://1.7.27"
	dropIns      = "/etc/kubelet.d"
)

var corp, lab = nodetest.CA("corp"), nodetest.CA("lab")

func configFor(configPath string) string {
	return "version = 2\n[plugins.\"io.containerd.grpc.v1.cri\".registry]\nconfig_path = \"" + configPath + "\"\n"
}

type fixture struct {
	*nodetest.Node
	options Options
	t       *testing.T
}

func newFixture(t *testing.T) *fixture {
	node := nodetest.New(t, map[string]string{"/etc/os-release": "ID=debian", config: configFor("/etc/containerd/certs.d"), systemBundle: ""})
	node.UpdateCommand("/usr/sbin/update-ca-certificates", "/usr/local/share/ca-certificates", systemBundle)
	node.Start(10, 100, "containerd")
	node.Start(20, 200, "kubelet", "--config-dir="+dropIns)
	return &fixture{node, Options{StoreAccess: true, RebootSentinel: sentinel}, t}
}

// open is called for every step, so that each shows that the state on disk is enough.
func (f *fixture) open() *Installer {
	installer, err := Open(f.Host, &systemstore.Linux{Host: f.Host}, f.options)
	if err != nil {
		f.t.Fatal(err)
	}
	return installer
}

// apply checks the reasons of the problems, followed by those of the restarts.
func (f *fixture) apply(wish Wish, reasons string) Outcome {
	f.t.Helper()
	outcome := f.open().Apply(f.t.Context(), wish)
	if findings := append(outcome.Findings(), outcome.Restarts...); nodetest.Reasons(findings) != reasons {
		f.t.Fatalf("want %q, got %q: %v", reasons, nodetest.Reasons(findings), findings)
	}
	if asked := f.Text(sentinel) == sentinelContent; asked != (len(outcome.Restarts) > 0) && f.Text(sentinel) != "theirs" {
		f.t.Fatalf("the sentinel is there: %t; restarts: %v", asked, outcome.Restarts)
	}
	return outcome
}

func (f *fixture) holds(file string, cas ...certs.Certificate) {
	f.t.Helper()
	held, _ := certs.Read(file, []byte(f.Text(file)))
	if nodetest.PEM(held...) != nodetest.PEM(cas...) {
		f.t.Fatalf("%s holds %d certificates, and not the %d expected", file, len(held), len(cas))
	}
}

func everywhere(runtime string, cas ...certs.Certificate) Wish {
	return Wish{Runtime: runtime, Grants: []Grant{{Bundle: "default", CAs: nodetest.PEM(cas...), Registries: []string{"*"}, SystemStore: true}}}
}

func forPulls(runtime, registry string) Wish {
	return Wish{Runtime: runtime, Grants: []Grant{{Bundle: "default", CAs: nodetest.PEM(corp), Registries: []string{registry}}}}
}

func TestAddingNeedsNoRestartButRemovingFromTheSystemStoreDoes(t *testing.T) {
	f := newFixture(t)
	f.apply(everywhere(release, corp, lab), "")
	f.holds(defaultCAs, corp, lab)
	f.holds(systemBundle, corp, lab)

	f.OnChange = func(action, name string) { t.Errorf("a second pass %s %s", action, name) }
	f.apply(everywhere(release, corp, lab), "")
	f.OnChange = nil

	for range 2 {
		if f.apply(everywhere(release, lab), "RuntimeRestartNeeded").PullsWait {
			t.Error("pulls have all that they need")
		}
	}
	f.holds(defaultCAs, lab)
	f.holds(systemBundle, lab)
	f.Start(10, 101, "containerd")
	f.apply(everywhere(release, lab), "")
}

func TestASentinelOfSomeoneElseStays(t *testing.T) {
	f := newFixture(t)
	f.Put(sentinel, "theirs")
	f.apply(everywhere(release, corp), "")
	f.apply(everywhere(release), "RuntimeRestartNeeded")
	f.Start(10, 101, "containerd")
	if f.apply(everywhere(release), ""); f.Text(sentinel) != "theirs" {
		t.Error("it was changed")
	}
}

func TestRuntimesWithNoFolderForAllRegistries(t *testing.T) {
	for _, runtime := range []string{"cri-o://1.33.0", "containerd://1.6.8", "docker://28.0.0"} {
		t.Run(runtime, func(t *testing.T) {
			f := newFixture(t)
			f.apply(forPulls(runtime, "*"), "NeedsSystemStore")
			if !f.apply(everywhere(runtime, corp), "RuntimeRestartNeeded").PullsWait {
				t.Error("pulls lack the CA until the restart")
			}
		})
	}
	f := newFixture(t)
	f.apply(forPulls("cri-o://1.33.0", "r:5000"), "")
	f.holds("/etc/containers/certs.d/r:5000/trustloom.crt", corp)
}

func TestACAThatRuntimesCannotLoadIsLeftOutForPulls(t *testing.T) {
	// Go, in which the runtimes are written, refuses a negative serial number.
	serial := big.NewInt(0x0123456789)
	odd := testca.New("odd", testca.Edit(func(c *x509.Certificate) { c.SerialNumber = serial }))
	odd.DER[bytes.Index(odd.DER, serial.Bytes())] |= 0x80

	f := newFixture(t)
	wish := forPulls(release, "*")
	wish.Grants[0].CAs += string(certs.Certificate{Raw: odd.DER}.PEM())
	if findings := f.apply(wish, "GoCannotLoad").Findings(); findings.Refused() {
		t.Errorf("the other CA is in effect, so this should only warn: %v", findings)
	}
	f.holds(defaultCAs, corp)
}

func TestWindowsHasOnlyItsStore(t *testing.T) {
	f := newFixture(t)
	f.options.Windows = true
	f.apply(forPulls(release, "*"), "NeedsSystemStore")
	f.holds(defaultCAs)
}

func TestAMissingConfigPathIsInEffectOnlyAfterARestart(t *testing.T) {
	f := newFixture(t)
	f.Put(config, "version = 2")
	f.apply(Wish{Runtime: release}, "")
	f.apply(forPulls(release, "*"), "ConfigPathUnusable")

	f.Put(config, configFor("/etc/hosts.d"))
	if !f.apply(forPulls(release, "*"), "RuntimeRestartNeeded").PullsWait {
		t.Error("the running containerd has no config_path")
	}
	f.Start(10, 101, "containerd")
	f.apply(forPulls(release, "*"), "")
	f.holds("/etc/hosts.d/_default/trustloom.crt", corp)
	f.holds(defaultCAs)
}

func TestWithoutAConfigPathPullsGetTheCAsFromTheSystemStore(t *testing.T) {
	f := newFixture(t)
	f.Put(config, "version = 2")
	if outcome := f.apply(everywhere(release, corp), "ConfigPathUnusable RuntimeRestartNeeded"); !outcome.PullsWait || outcome.Findings().Refused() {
		t.Errorf("before the restart: %+v", outcome)
	}
	f.Start(10, 101, "containerd")
	if outcome := f.apply(everywhere(release, corp), "ConfigPathUnusable"); outcome.PullsWait || outcome.Findings().Refused() {
		t.Errorf("after the restart: %+v", outcome)
	}
}

func TestAFileThatTheFirstReleaseMisreadNeedsNoRestart(t *testing.T) {
	const runtime = "containerd://2.0.0"
	f := newFixture(t)
	f.Put(config, "version = 2\n[plugins.'io.containerd.cri.v1.images'.registry]\nconfig_path = '/etc/containerd/certs.d'")
	f.Put(stateFile, `{"containerd": {"process": "/100", "configPath": ""}, "runtime": {"process": "/100", "added": ["`+corp.SHA256()+`"]}}`)
	if f.Daemons("containerd")["containerd"].ID != "/100" {
		t.Fatal("the state is about another process")
	}
	if f.apply(everywhere(runtime, corp), "").PullsWait {
		t.Error("pulls have worked all along")
	}
}

func TestOnGKENobodyIsToldToEditContainerdsFile(t *testing.T) {
	f := newFixture(t)
	f.Put(config, "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.registry.mirrors.'docker.io']\nendpoint = ['https://mirror.test']")
	wish := forPulls(release, "*")
	wish.OnGKE = true
	if problem := f.apply(wish, "ConfigPathUnusable").Findings().Refusals()[0]; !strings.Contains(problem.Hint, "privateRegistryAccessConfig") || strings.Contains(problem.Hint, config) {
		t.Errorf("got %v", problem)
	}
}

func TestAnUpdateCommandThatHangsIsReportedAndHoldsUpNoRepair(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		runs, repaired := 0, false
		f.Run = func(ctx context.Context, _ []string) ([]byte, error) {
			runs++
			f.Delete(defaultCAs)
			time.Sleep(15 * time.Second)
			repaired = f.Text(defaultCAs) == nodetest.PEM(corp)
			<-ctx.Done()
			return []byte("Running hooks\n"), errors.New("signal: killed")
		}
		installer := f.open()
		for range 2 {
			findings := installer.Apply(t.Context(), everywhere(release, corp)).Findings()
			if nodetest.Reasons(findings) != "UpdateTimedOut" || !strings.Contains(findings.String(), `stopped after 2m0s; it had printed "Running hooks"`) {
				t.Errorf("got %v", findings)
			}
			time.Sleep(5 * time.Minute)
		}
		if !repaired || runs != 1 {
			t.Errorf("repaired meanwhile: %t; it ran %d times", repaired, runs)
		}
	})
}

func TestTheRunningConfigPathKeepsItsCAs(t *testing.T) {
	f := newFixture(t)
	f.Put("/etc/other.toml", configFor("/old"))
	f.Start(10, 100, "containerd", "--config", "/etc/other.toml")
	f.apply(forPulls(release, "*"), "")

	f.Put("/etc/other.toml", "half written [")
	f.apply(forPulls(release, "*"), "ConfigUnreadable")
	f.holds("/old/_default/trustloom.crt", corp)

	f.Put("/etc/other.toml", configFor("/new"))
	f.apply(forPulls(release, "*"), "RuntimeRestartNeeded")
	f.holds("/old/_default/trustloom.crt", corp)
	f.holds("/new/_default/trustloom.crt", corp)
}

func TestLostStateRemovesNothingUntilABundleHasHadTheCA(t *testing.T) {
	f := newFixture(t)
	f.apply(everywhere(release, corp, lab), "")
	f.Put(stateFile, "{damaged")

	f.options.StoreAccess = false
	f.apply(Wish{Runtime: release}, "NotInAnyBundle")
	f.apply(everywhere(release, corp), "NoStoreAccess NotInAnyBundle")
	f.options.StoreAccess = true
	f.apply(everywhere(release, corp), "NotInAnyBundle")
	f.holds(systemBundle, corp, lab)

	f.apply(everywhere(release), "NotInAnyBundle RuntimeRestartNeeded")
	f.holds(defaultCAs, lab)
	f.holds(systemBundle, lab)
}

func withProfile(version string, suites ...string) Wish {
	return Wish{Runtime: release, Kubelet: &DropIn{Folder: dropIns, Profile: "TLSProfile/cluster", MinVersion: version, CipherSuites: suites}}
}

func TestADropInWaitsForTheKubeletsRestart(t *testing.T) {
	f := newFixture(t)
	f.apply(withProfile("VersionTLS13"), "KubeletRestartNeeded")
	if got := f.Text(dropIns + "/90-trustloom-tls.conf"); !strings.HasSuffix(got, "tlsMinVersion: VersionTLS13\ntlsCipherSuites: []\n") {
		t.Errorf("the drop-in is %q", got)
	}
	f.Start(20, 201, "kubelet", "--config-dir", dropIns+"/")
	f.apply(withProfile("VersionTLS13"), "")
	f.apply(withProfile("VersionTLS12", "A", "B"), "KubeletRestartNeeded")
	f.apply(withProfile("VersionTLS13"), "")
}

func TestADropInThatWouldNotWorkAsksForNoRestart(t *testing.T) {
	for args, reason := range map[string]string{
		"":                  "DropInNotRead",
		"--config-dir=/far": "DropInNotRead",
		"--config-dir=" + dropIns + " --tls-cipher-suites=A": "ProfileOverridden",
	} {
		f := newFixture(t)
		f.Start(20, 200, strings.Fields("kubelet "+args)...)
		f.apply(withProfile("VersionTLS13"), reason)
	}
	f := newFixture(t)
	f.Put(dropIns+"/10-earlier.conf", "tlsMinVersion: VersionTLS10")
	f.Put(dropIns+"/99-later.conf", "tlsCipherSuites: []")
	f.apply(withProfile("VersionTLS13"), "ProfileOverridden")
}

func TestADropInIsWrittenThoughNoKubeletIsFound(t *testing.T) {
	f := newFixture(t)
	f.Delete("/proc/20")
	outcome := f.apply(withProfile("VersionTLS13"), "DropInNotRead KubeletRestartNeeded")
	if outcome.Findings().Refused() || f.Text(dropIns+"/90-trustloom-tls.conf") == "" {
		t.Errorf("got %v and %v", outcome, f.Files())
	}
}

func TestRemoveLeavesTheNodeAsItWas(t *testing.T) {
	for _, stateIsLost := range []bool{false, true} {
		f := newFixture(t)
		f.Put("/etc/containerd/certs.d/r/hosts.toml", "[host.m]\n")
		before := f.Files()
		wish := everywhere(release, corp)
		if stateIsLost {
			f.apply(wish, "")
			f.Delete(stateFile)
		} else {
			wish.Kubelet = withProfile("VersionTLS13").Kubelet
			f.apply(wish, "KubeletRestartNeeded")
		}
		if maps.Equal(before, f.Files()) {
			t.Fatal("nothing was installed")
		}
		if _, err := f.open().Remove(t.Context()); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(before, f.Files()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestNothingChangesIfTheWishCannotBeSaved(t *testing.T) {
	f := newFixture(t)
	installer := f.open()
	f.Put(StateFolder, "not a folder")
	if outcome := installer.Apply(t.Context(), everywhere(release, corp)); nodetest.Reasons(outcome.Findings()) != "WriteFailed" {
		t.Errorf("got %v", outcome)
	}
	f.holds(defaultCAs)
}
