package systemstore

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

// MachineStore is one of the stores of a Windows machine. Certificates are DER.
type MachineStore interface {
	Name() string
	List() ([][]byte, error)
	Add(certificate []byte) error
	Remove(certificate []byte) error
}

// Windows keeps roots in Root and intermediates in CA. Programs ask Windows on each handshake, so none misses a change.
type Windows struct {
	Root, CA MachineStore
}

// Installed returns nothing: only the journal tells trustloom's certificates from the others.
func (Windows) Installed() []certs.Certificate { return nil }

// Sync implements Store. A CA that was in a store before trustloom came is never removed.
func (w Windows) Sync(_ context.Context, want []certs.Certificate, journal *Journal, save func() error) (Change, policy.Findings) {
	var roots, intermediates []certs.Certificate
	for _, ca := range want {
		if ca.Subject == ca.Issuer {
			roots = append(roots, ca)
		} else {
			intermediates = append(intermediates, ca)
		}
	}
	findings := syncMachineStore(w.CA, intermediates, &journal.OwnedIntermediates, save)
	failed, issuers := findings.Refused(), w.issuers(want, journal.Owned)
	for _, ca := range intermediates {
		parsed, err := x509.ParseCertificate(ca.Raw)
		// Windows trusts an intermediate in the CA store only if it has its issuer, so one without goes in Root.
		isAnchor := err != nil || !hasIssuerAmong(parsed, issuers)
		// An earlier release has put intermediates in Root, where they stay until CA has them.
		if isAnchor || failed && slices.Contains(journal.Owned, ca.SHA256()) {
			roots = append(roots, ca)
		}
		if isAnchor {
			findings = append(findings, host.Warning(reason.IssuerNotInStore,
				fmt.Sprintf("%s is in the Root store too, since the machine lacks its issuer %s", ca.Subject, ca.Issuer), "add that CA to the bundle")...)
		}
	}
	return Change{}, append(findings, syncMachineStore(w.Root, roots, &journal.Owned, save)...)
}

// issuers returns want, the roots that the machine will keep, and those of its intermediates that lead to either.
func (w Windows) issuers(want []certs.Certificate, owned []string) []*x509.Certificate {
	// A failure to list is reported where the store is changed.
	roots, _ := listByHash(w.Root)
	inCA, _ := listByHash(w.CA)
	for _, hash := range owned {
		delete(roots, hash)
	}
	for _, ca := range want {
		roots[ca.SHA256()] = ca.Raw
	}
	issuers, others := parseAll(roots), parseAll(inCA)
	for {
		i := slices.IndexFunc(others, func(ca *x509.Certificate) bool { return hasIssuerAmong(ca, issuers) })
		if i < 0 {
			return issuers
		}
		issuers = append(issuers, others[i])
		others = slices.Delete(others, i, i+1)
	}
}

func parseAll(byHash map[string][]byte) (all []*x509.Certificate) {
	for _, der := range byHash {
		if parsed, err := x509.ParseCertificate(der); err == nil {
			all = append(all, parsed)
		}
	}
	return all
}

// hasIssuerAmong compares key identifiers too, since a CA with a new key often keeps its name.
// It checks no signature: Windows takes some that Go does not.
func hasIssuerAmong(ca *x509.Certificate, issuers []*x509.Certificate) bool {
	return slices.ContainsFunc(issuers, func(issuer *x509.Certificate) bool {
		otherKey := len(ca.AuthorityKeyId) > 0 && len(issuer.SubjectKeyId) > 0 && !bytes.Equal(ca.AuthorityKeyId, issuer.SubjectKeyId)
		return bytes.Equal(ca.RawIssuer, issuer.RawSubject) && !otherKey
	})
}

// syncMachineStore updates one store, and records in owned which certificates trustloom added.
func syncMachineStore(store MachineStore, want []certs.Certificate, owned *[]string, save func() error) (findings policy.Findings) {
	if len(want)+len(*owned) == 0 {
		return nil
	}
	present, err := listByHash(store)
	if err != nil {
		return machineStoreFailure(store, "read", err)
	}
	missing := slices.DeleteFunc(slices.Clone(want), func(ca certs.Certificate) bool { return present[ca.SHA256()] != nil })
	*owned = union(*owned, fingerprints(missing))
	if err := save(); err != nil {
		return host.Failure(reason.WriteFailed, fmt.Sprintf("cannot save the agent's state: %v", err), "check the node's free space")
	}

	for _, ca := range missing {
		findings = append(findings, machineStoreFailure(store, "add "+ca.Subject+" to", store.Add(ca.Raw))...)
	}
	kept, unwanted := partition(*owned, fingerprints(want))
	for _, hash := range unwanted {
		if present[hash] != nil {
			findings = append(findings, machineStoreFailure(store, "remove "+hash+" from", store.Remove(present[hash]))...)
		}
	}
	if findings != nil {
		return findings
	}

	if present, err = listByHash(store); err != nil {
		return machineStoreFailure(store, "read", err)
	}
	const hint = "check whether a group policy manages the store"
	for _, ca := range want {
		if present[ca.SHA256()] == nil {
			findings = append(findings, host.Failure(reason.UpdateFailed, fmt.Sprintf("%s is not in the %s store after it was added", ca.Subject, store.Name()), hint)...)
		}
	}
	for _, hash := range unwanted {
		if present[hash] != nil {
			kept = append(kept, hash)
			findings = append(findings, host.Warning(reason.StillTrusted,
				fmt.Sprintf("the CA with SHA-256 %s is still in the %s store after it was removed", hash, store.Name()), hint)...)
		}
	}
	*owned = union(kept, nil)
	return findings
}

func listByHash(store MachineStore) (map[string][]byte, error) {
	list, err := store.List()
	byHash := map[string][]byte{}
	for _, der := range list {
		byHash[certs.Certificate{Raw: der}.SHA256()] = der
	}
	return byHash, err
}

func machineStoreFailure(store MachineStore, action string, err error) policy.Findings {
	if err == nil {
		return nil
	}
	return host.Failure(reason.WriteFailed, fmt.Sprintf("cannot %s the machine's %s store: %v", action, store.Name(), err),
		`the agent must be a HostProcess container that runs as NT AUTHORITY\SYSTEM`)
}
