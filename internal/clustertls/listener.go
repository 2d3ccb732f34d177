package clustertls

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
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
		governed.CurvePreferences = tlsprofile.CurvePreferences(settings.TLSSettings)
		var versionErr, suitesErr error
		governed.MinVersion, versionErr = cliflag.TLSVersion(settings.MinTLSVersion)
		governed.CipherSuites, suitesErr = cliflag.TLSCipherSuites(settings.CipherSuites)
		return governed, errors.Join(versionErr, suitesErr)
	}
}
