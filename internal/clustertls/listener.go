package clustertls

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	cliflag "k8s.io/component-base/cli/flag"

	"github.com/trustloom/trustloom/policy/tlsprofile"
)

// profilePatience is how long a handshake waits in a process that is still reading the cluster.
const profilePatience = 2 * time.Second

// Govern makes every handshake of a server follow the cluster's profile as it is at that moment.
func (s *Source) Govern(config *tls.Config) {
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		ctx, cancel := context.WithTimeout(hello.Context(), profilePatience)
		defer cancel()
		profiles, err := s.Profiles(ctx)
		if err != nil {
			return nil, fmt.Errorf("reading the cluster's TLS profile: %w", err)
		}
		settings, governed := profiles.ForCluster(), config.Clone()
		governed.CurvePreferences = reachableByAPIServer(tlsprofile.CurvePreferences(settings.TLSSettings))
		var versionErr, suitesErr error
		governed.MinVersion, versionErr = cliflag.TLSVersion(settings.MinTLSVersion)
		governed.CipherSuites, suitesErr = cliflag.TLSCipherSuites(settings.CipherSuites)
		return governed, errors.Join(versionErr, suitesErr)
	}
}

// reachableByAPIServer adds secp256r1 to a list of groups that has none of the NIST curves. Only those are in every
// API server: older ones lack the post-quantum groups, and FIPS builds lack X25519. A caller that has a listed
// post-quantum group still gets that one. No version or cipher can shut an API server out, since all speak TLS 1.3.
func reachableByAPIServer(groups []tls.CurveID) []tls.CurveID {
	isNIST := func(group tls.CurveID) bool {
		return group == tls.CurveP256 || group == tls.CurveP384 || group == tls.CurveP521
	}
	if len(groups) == 0 || slices.ContainsFunc(groups, isNIST) {
		return groups
	}
	return append(groups, tls.CurveP256)
}
