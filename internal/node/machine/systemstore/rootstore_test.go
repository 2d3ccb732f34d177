package systemstore

import (
	"bytes"
	"crypto/x509"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/nodetest"
	"github.com/trustloom/trustloom/internal/testkit/testca"
)

type fakeStore struct {
	name         string
	certificates [][]byte
	// locked makes changes do nothing, and return err.
	locked bool
	err    error
}

func (f *fakeStore) Name() string { return f.name }

func (f *fakeStore) List() ([][]byte, error) { return slices.Clone(f.certificates), nil }

func (f *fakeStore) Add(certificate []byte) error {
	if !f.locked {
		f.certificates = append(f.certificates, certificate)
	}
	return f.err
}

func (f *fakeStore) Remove(certificate []byte) error {
	if !f.locked {
		f.certificates = slices.DeleteFunc(f.certificates, func(held []byte) bool { return bytes.Equal(held, certificate) })
	}
	return f.err
}

func TestWindowsRemovesOnlyWhatItAdded(t *testing.T) {
	root := &fakeStore{name: "Root", certificates: [][]byte{corp.Raw}}
	store := &kept{Store: Windows{Root: root, CA: &fakeStore{}}}
	for _, step := range []string{"install", "repeat", "repair"} {
		if step == "repair" {
			root.certificates = root.certificates[:1]
		}
		if _, findings := store.sync(corp, lab); findings != nil || !reflect.DeepEqual(root.certificates, [][]byte{corp.Raw, lab.Raw}) {
			t.Fatalf("%s: %v, with %d certificates", step, findings, len(root.certificates))
		}
	}
	restarted := &kept{Store: store.Store, journal: store.saved}
	if _, findings := restarted.sync(); findings != nil || !reflect.DeepEqual(root.certificates, [][]byte{corp.Raw}) || len(restarted.journal.Owned) > 0 {
		t.Errorf("removal: %v, with %d certificates and %v", findings, len(root.certificates), restarted.journal)
	}
}

func TestWindowsVerifiesItsChanges(t *testing.T) {
	root := &fakeStore{name: "Root"}
	store := &kept{Store: Windows{Root: root, CA: &fakeStore{}}}
	store.sync(corp)

	root.locked = true
	if _, findings := store.sync(lab); nodetest.Reasons(findings) != "UpdateFailed StillTrusted" {
		t.Errorf("with changes ignored: %v", findings)
	}
	root.err = errors.New("access is denied")
	if _, findings := store.sync(lab); !strings.Contains(findings.String(), "cannot add CN=lab to the machine's Root store: access is denied") {
		t.Errorf("with changes refused: %v", findings)
	}
	root.locked, root.err = false, nil
	if _, findings := store.sync(lab); findings != nil || !reflect.DeepEqual(root.certificates, [][]byte{lab.Raw}) {
		t.Errorf("once allowed: %v, with %d certificates", findings, len(root.certificates))
	}
}

func TestWindowsTakesNoIssuerThatLeadsToNoRoot(t *testing.T) {
	top := testca.New("root")
	// Older company CAs sign with SHA-1.
	middle := testca.New("middle", testca.IssuedBy(top), testca.Edit(func(c *x509.Certificate) { c.SignatureAlgorithm = x509.ECDSAWithSHA1 }))
	issuing, err := certs.Read("issuing", testca.New("issuing", testca.IssuedBy(middle)).CertPEM)
	if err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		roots [][]byte
		want  string
	}{
		"no root":                 {nil, "IssuerNotInStore"},
		"its root":                {[][]byte{top.DER}, ""},
		"a root with another key": {[][]byte{testca.New("root").DER}, "IssuerNotInStore"},
	} {
		store := &kept{Store: Windows{Root: &fakeStore{name: "Root", certificates: test.roots}, CA: &fakeStore{name: "CA", certificates: [][]byte{middle.DER}}}}
		if _, findings := store.sync(issuing...); nodetest.Reasons(findings) != test.want {
			t.Errorf("with %s: %v", name, findings)
		}
	}
}

func TestWindowsKeepsIntermediatesOutOfRoot(t *testing.T) {
	issuer := testca.New("root")
	read, err := certs.Read("chain", slices.Concat(issuer.CertPEM, testca.New("issuing", testca.IssuedBy(issuer)).CertPEM))
	if err != nil {
		t.Fatal(err)
	}
	top, issuing := read[0], read[1]
	// An earlier release has put it there.
	root, ca := &fakeStore{name: "Root", certificates: [][]byte{issuing.Raw}}, &fakeStore{name: "CA"}
	store := &kept{Store: Windows{Root: root, CA: ca}, journal: Journal{Owned: []string{issuing.SHA256()}}}
	ca.locked = true
	if _, findings := store.sync(top, issuing); !findings.Refused() || len(root.certificates) != 2 {
		t.Errorf("while CA takes nothing: %v, with %d in Root", findings, len(root.certificates))
	}
	ca.locked = false
	if _, findings := store.sync(top, issuing); findings != nil || !reflect.DeepEqual(root.certificates, [][]byte{top.Raw}) || !reflect.DeepEqual(ca.certificates, [][]byte{issuing.Raw}) {
		t.Errorf("got %v, with %d in Root and %d in CA", findings, len(root.certificates), len(ca.certificates))
	}
	if _, findings := store.sync(issuing); nodetest.Reasons(findings) != "IssuerNotInStore" || !reflect.DeepEqual(root.certificates, [][]byte{issuing.Raw}) {
		t.Errorf("without its root: %v", findings)
	}
	if _, findings := store.sync(); findings != nil || len(root.certificates)+len(ca.certificates) > 0 {
		t.Errorf("removal gave %v, and left %d in CA", findings, len(ca.certificates))
	}
}
