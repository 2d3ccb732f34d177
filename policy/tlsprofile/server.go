package tlsprofile

import (
	"crypto/tls"
	"fmt"
	"slices"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/ciphers"
)

// Server holds the TLS versions, cipher suites and groups that a server accepts, as protocol numbers.
type Server struct {
	Versions, CipherSuites, Groups []uint16
}

// Acceptance is one thing that a server accepts.
type Acceptance struct {
	// Kind is version, cipher or group.
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Forbidden bool   `json:"forbidden"`
}

// Against lists what the server accepts, and marks what the profile forbids.
func (s Server) Against(settings Effective) (all []Acceptance) {
	minimum := tls.VersionTLS10 + slices.Index(policy.TLSVersions, settings.MinTLSVersion)
	for _, version := range s.Versions {
		all = append(all, Acceptance{"version", tls.VersionName(version), int(version) < minimum})
	}

	for _, id := range s.CipherSuites {
		cipher := Acceptance{"cipher", fmt.Sprintf("0x%04X", id), true}
		if i := slices.IndexFunc(ciphers.All, func(suite ciphers.Suite) bool { return suite.ID == id }); i >= 0 {
			suite := ciphers.All[i]
			isListed := slices.Contains(settings.CipherSuites, suite.IANA) || slices.Contains(settings.listed, suite)
			// Every profile allows Go's suites for TLS 1.3, since a Go server cannot turn them off.
			isAllowed := suite.TLS13() && (suite.InGo() || isListed) || isListed && minimum < tls.VersionTLS13
			cipher.Name, cipher.Forbidden = suite.IANA, !isAllowed
		}
		all = append(all, cipher)
	}

	for _, id := range s.Groups {
		name := ciphers.GroupName(tls.CurveID(id))
		all = append(all, Acceptance{"group", name, len(settings.Groups) > 0 && !slices.Contains(settings.Groups, name)})
	}
	return all
}
