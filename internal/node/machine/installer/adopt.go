package installer

import (
	"maps"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/node/machine/certsd"
	"github.com/trustloom/trustloom/internal/reason"
)

// adopt records the CAs that `trustloom bootstrap`, or an agent that lost its state, has installed.
// It reads each location only once. After that, an unknown file there is drift.
func (p *pass) adopt() {
	s := &p.state
	if !s.AdoptedStore && p.StoreAccess {
		s.Unclaimed, s.AdoptedStore = append(s.Unclaimed, Grant{CAs: pemOf(p.store.Installed()), SystemStore: true}), true
	}
	if s.AdoptedRegistries || p.Windows {
		return
	}
	var trust certsd.Trust
	switch p.runtime {
	case containerd:
		configPath, _ := p.readConfigPath()
		trust = certsd.Installed(p.host, append(certsd.Roots(configPath), certsd.ContainerdRoot)...)
	case crio:
		trust = certsd.Installed(p.host, certsd.CRIORoot)
	default:
		return
	}
	for _, registry := range slices.Sorted(maps.Keys(trust)) {
		s.Unclaimed = append(s.Unclaimed, Grant{CAs: pemOf(trust[registry]), Registries: []string{registry}})
	}
	s.AdoptedRegistries = true
}

// withoutClaimed returns the adopted CAs that no bundle has. Once a bundle has one, that bundle decides where it is installed.
func withoutClaimed(unclaimed, grants []Grant) (left []Grant) {
	claimed := map[string]bool{}
	for _, grant := range grants {
		for _, ca := range grant.Certificates() {
			claimed[ca.SHA256()] = true
		}
	}
	for _, grant := range unclaimed {
		grant.CAs = pemOf(slices.DeleteFunc(grant.Certificates(), func(ca certs.Certificate) bool { return claimed[ca.SHA256()] }))
		if grant.CAs != "" {
			left = append(left, grant)
		}
	}
	return left
}

func (p *pass) reportUnclaimed() {
	var subjects []string
	for _, ca := range p.casOf(func(grant Grant) bool { return grant.Bundle == "" }) {
		subjects = append(subjects, ca.Subject)
	}
	if len(subjects) > 0 {
		p.Other = append(p.Other, host.Warning(reason.NotInAnyBundle,
			"kept from before the agent came, though in no bundle for this node: "+strings.Join(subjects, "; "),
			"add them to such a bundle; taking them out of it again removes them")...)
	}
}

func pemOf(cas []certs.Certificate) string { return string(certs.NewBundle(cas).PEM()) }
