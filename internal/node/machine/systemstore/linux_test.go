package systemstore

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/nodetest"
	"github.com/trustloom/trustloom/policy"
)

var corp, lab = nodetest.CA("corp"), nodetest.CA("lab")

const debianAnchors, debianBundle = "/usr/local/share/ca-certificates", "/etc/ssl/certs/ca-certificates.crt"

// kept is a store with its journal, which only save carries over a crash.
type kept struct {
	Store
	journal, saved Journal
}

func (k *kept) sync(want ...certs.Certificate) (Change, policy.Findings) {
	return k.Sync(context.Background(), want, &k.journal, func() error { k.saved = k.journal; return nil })
}

func debian(t *testing.T) (*nodetest.Node, *kept) {
	node := nodetest.New(t, map[string]string{"/etc/os-release": "ID=debian"})
	node.UpdateCommand("/usr/sbin/update-ca-certificates", debianAnchors, debianBundle)
	return node, &kept{Store: &Linux{Host: node.Host}}
}

func failsWith(findings policy.Findings, reason, says string) bool {
	return findings.Refused() && nodetest.Reasons(findings) == reason && strings.Contains(findings.String(), says)
}

func TestEachFamily(t *testing.T) {
	const rhelAnchor, rhelBundle = "/etc/pki/ca-trust/source/anchors/*.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
	for _, test := range []struct{ release, command, anchor, bundle string }{
		{"ID=ubuntu\nID_LIKE=debian", "/usr/sbin/update-ca-certificates", debianAnchors + "/*.crt", debianBundle},
		{"ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"", "/usr/bin/update-ca-trust", rhelAnchor, rhelBundle},
		{"ID=azurelinux", "/usr/bin/update-ca-trust", rhelAnchor, rhelBundle},
		{"ID=\"sle-micro\"\nID_LIKE=\"suse\"", "/usr/sbin/update-ca-certificates", "/etc/pki/trust/anchors/*.crt", "/var/lib/ca-certificates/ca-bundle.pem"},
		{"ID=flatcar\nID_LIKE=coreos", "/usr/sbin/update-ca-certificates", "/etc/ssl/certs/*.pem", debianBundle},
	} {
		t.Run(test.release, func(t *testing.T) {
			fileOf := func(stem string) string { return strings.Replace(test.anchor, "*", stem, 1) }
			theirs := nodetest.PEM(nodetest.CA("theirs"))
			node := nodetest.New(t, map[string]string{
				"/etc/os-release": "-> ../usr/lib/os-release", "/usr/lib/os-release": test.release, fileOf("trustloom-theirs"): theirs,
			})
			node.UpdateCommand(test.command, path.Dir(test.anchor), test.bundle)
			store := &kept{Store: &Linux{Host: node.Host}}

			if change, findings := store.sync(corp, lab); len(change.Added) != 2 || findings != nil {
				t.Fatalf("got %v and %v", change, findings)
			}
			for _, ca := range []certs.Certificate{corp, lab} {
				if node.Text(fileOf("trustloom-"+ca.SHA256()[:16])) != string(ca.PEM()) {
					t.Errorf("%s has no file of its own", ca.Subject)
				}
			}
			if change, _ := store.sync(corp, lab); change.Added != nil || !slices.Equal(node.Commands, []string{test.command}) {
				t.Errorf("a second pass gave %v, and ran %v", change, node.Commands)
			}
			if change, findings := store.sync(); len(change.Removed) != 2 || findings != nil || node.Text(test.bundle) != theirs {
				t.Errorf("removal gave %v and %v, and left %v", change, findings, node.Files())
			}
		})
	}
}

func TestStoresThatCannotBeKept(t *testing.T) {
	for release, want := range map[string]struct{ reason, says string }{
		"ID=rhcos\nID_LIKE=rhel":            {"StoreUnsupported", "proxy/cluster"},
		"ID=rhel\nOPENSHIFT_VERSION='4.19'": {"StoreUnsupported", "proxy/cluster"},
		"ID=bottlerocket":                   {"StoreUnsupported", "settings.pki"},
		"ID=talos":                          {"StoreUnsupported", "TrustedRootsConfig"},
		"ID=cos":                            {"StoreUnsupported", "privateRegistryAccessConfig"},
		"ID=nixos\nPRETTY_NAME=NixOS":       {"StoreUnsupported", "NixOS is not of the Debian"},
	} {
		node := nodetest.New(t, map[string]string{"/etc/os-release": release})
		store := &kept{Store: &Linux{Host: node.Host}}
		if _, findings := store.sync(corp); !failsWith(findings, want.reason, want.says) || len(node.Files()) != 1 {
			t.Errorf("%q: got %v and %v", release, findings, node.Files())
		}
		if _, findings := store.sync(); findings != nil {
			t.Errorf("%q, with nothing to install: %v", release, findings)
		}
	}
}

func TestDriftIsRepaired(t *testing.T) {
	anchor := Families[0].fileOf(corp)
	for _, damaged := range []string{anchor, debianBundle} {
		node, store := debian(t)
		store.sync(corp)
		node.Put(damaged, "damaged")
		if _, findings := store.sync(corp); findings != nil || node.Text(damaged) != nodetest.PEM(corp) {
			t.Errorf("%s: %v", damaged, findings)
		}
	}
}

func TestACommandThatDoesNotHelpIsReportedAndPaused(t *testing.T) {
	for _, test := range []struct {
		err          error
		reason, says string
	}{
		{nil, "UpdateFailed", "CN=corp is not in " + debianBundle},
		{errors.New("exit status 1"), "UpdateFailed", "failed (exit status 1): no openssl"},
	} {
		node, store := debian(t)
		runs := 0
		node.Run = func(context.Context, []string) ([]byte, error) { runs++; return []byte("no openssl\n"), test.err }
		for range 2 {
			if change, findings := store.sync(corp); change.Added != nil || !failsWith(findings, test.reason, test.says) {
				t.Errorf("got %v and %v", change, findings)
			}
		}
		if runs != 1 {
			t.Errorf("it ran %d times", runs)
		}
	}
}

func TestARemovalIsFinishedAfterACrash(t *testing.T) {
	node, store := debian(t)
	store.sync(corp)
	update := node.Run
	node.Run = func(context.Context, []string) ([]byte, error) { return nil, errors.New("killed") }
	store.sync()

	node.Run = update
	restarted := &kept{Store: &Linux{Host: node.Host}, journal: store.saved}
	if change, findings := restarted.sync(); len(change.Removed) != 1 || findings != nil || node.Text(debianBundle) != "" {
		t.Errorf("got %v and %v", change, findings)
	}
}

func TestACAThatOthersInstalledToo(t *testing.T) {
	node, store := debian(t)
	node.Put(debianAnchors+"/cloud.crt", nodetest.PEM(corp))
	node.Put(debianBundle, nodetest.PEM(corp))
	if change, _ := store.sync(corp); change.Added != nil {
		t.Error("it was trusted before, so nothing has missed it")
	}
	if change, findings := store.sync(); change.Removed != nil || nodetest.Reasons(findings) != "StillTrusted" {
		t.Errorf("got %v and %v", change, findings)
	}
}

func TestDeadLinksGoWithTheirAnchor(t *testing.T) {
	node, store := debian(t)
	store.sync(corp)
	node.Put("/etc/ssl/certs/"+AnchorName(corp)+".pem", "-> "+Families[0].fileOf(corp))
	node.Put("/etc/ssl/certs/0a1b2c3d.0", "-> "+AnchorName(corp)+".pem")
	node.Put("/etc/ssl/certs/theirs.pem", "-> /gone")
	store.sync()
	if names, _ := node.List("/etc/ssl/certs"); !slices.Equal(names, []string{"ca-certificates.crt", "theirs.pem"}) {
		t.Errorf("left %v", names)
	}
}

func TestNoUpdateRunsThatWouldDropSomeonesLinkedCA(t *testing.T) {
	node, store := debian(t)
	node.Put(debianAnchors+"/theirs.crt", "-> /opt/certs/theirs.crt")
	if _, findings := store.sync(corp); !failsWith(findings, "UpdateFailed", "theirs.crt leads to /opt/certs,") || node.Commands != nil {
		t.Errorf("got %v, and ran %v", findings, node.Commands)
	}
	node.Put("/opt/certs/theirs.crt", nodetest.PEM(lab))
	if _, findings := store.sync(corp); findings != nil || node.Text(debianBundle) != nodetest.PEM(lab)+nodetest.PEM(corp) {
		t.Errorf("once it is mounted: %v", findings)
	}
}
