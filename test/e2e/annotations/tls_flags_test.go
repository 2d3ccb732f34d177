//go:build e2e

package annotations

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

const schedulerPort = "10359"

// candidates returns manifests of all four kinds, good and bad, that between them name every suite that Go has.
func candidates() (manifests []string) {
	var everyGoSuite []string
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		everyGoSuite = append(everyGoSuite, suite.Name)
	}
	profiles := []string{"{type: Old, old: {}}", "{type: Intermediate, intermediate: {}}", "{type: Modern, modern: {}}"}
	for _, version := range []string{"VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"} {
		for _, ciphers := range []string{
			"", "TLS_AES_128_GCM_SHA256", "DHE-RSA-AES128-GCM-SHA256", "ECDHE-RSA-AES256-GCM-SHA384",
			"ECDHE-ECDSA-AES128-GCM-SHA256",
			"DES-CBC3-SHA, AES256-SHA256, TLS_AES_128_CCM_SHA256, TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305, ECDHE-RSA-AES128-GCM-SHA256",
			"RC4-SHA, ECDHE-RSA-AES256-SHA384, ECDHE-RSA-AES128-GCM-SHA256",
			strings.Join(everyGoSuite, ", "),
		} {
			profiles = append(profiles, fmt.Sprintf("{type: Custom, custom: {minTLSVersion: %s, ciphers: [%s]}}", version, ciphers))
		}
	}
	for _, profile := range profiles {
		for _, kind := range []string{
			"trustloom.dev/v1alpha1\nkind: TLSProfile\nspec:",
			"config.openshift.io/v1\nkind: APIServer\nspec:\n  tlsSecurityProfile:",
			"machineconfiguration.openshift.io/v1\nkind: KubeletConfig\nspec:\n  tlsSecurityProfile:",
			"operator.openshift.io/v1\nkind: IngressController\nspec:\n  tlsSecurityProfile:",
		} {
			manifests = append(manifests, "apiVersion: "+kind+" "+profile)
		}
	}
	return manifests
}

func TestKubeSchedulerServesWithTheFlagsOfEveryProfileThatPasses(t *testing.T) {
	ca := testca.New("serving")
	pair := ca.Server("127.0.0.1")
	command := []string{"kube-scheduler", "--kubeconfig=" + cluster.Kubeconfig, "--bind-address=127.0.0.1", "--secure-port=" + schedulerPort,
		"--tls-cert-file=" + kubetest.WriteFile(t, "tls.crt", pair.CertPEM), "--tls-private-key-file=" + kubetest.WriteFile(t, "tls.key", pair.KeyPEM)}
	// serve returns the scheduler's log if it exits before a handshake for HTTP/2 succeeds.
	serve := func(flags string) (exited error) {
		scheduler, err := process.Start(filepath.Join(t.TempDir(), "log"), slices.Concat(command, strings.Fields(flags))...)
		kubetest.Must(t, err)
		defer scheduler.Kill()
		kubetest.Eventually(t, func() error {
			select {
			case <-scheduler.Exited():
				log, err := os.ReadFile(scheduler.Log)
				exited = errors.Join(errors.New(string(log)), err)
				return nil
			default:
			}
			connection, err := tls.Dial("tcp", "127.0.0.1:"+schedulerPort, &tls.Config{RootCAs: ca.Pool(), NextProtos: []string{"h2"}})
			if err != nil {
				return err
			}
			return errors.Join(kubetest.Contains(connection.ConnectionState().NegotiatedProtocol, "h2"), connection.Close())
		})
		return exited
	}

	manifests, passed, served := candidates(), 0, map[string]bool{}
	for _, manifest := range manifests {
		printed := process.Run(manifest, cluster.Binary, "tls-profile", "-f", "-", "-o", "flags")
		if printed.Err != nil {
			kubetest.Refused(t, printed.Err, "exit status 1", "error: spec.")
			continue
		}
		if passed++; !served[printed.Stdout] {
			served[printed.Stdout] = true
			if err := serve(printed.Stdout); err != nil {
				t.Errorf("%s gives %s, with which the scheduler exits: %v", manifest, printed.Stdout, err)
			}
		}
	}
	t.Logf("%d of %d profiles passed, with %d different sets of flags", passed, len(manifests), len(served))
	if len(served) < 10 {
		t.Error("too few passed to show anything")
	}

	// These are what the refused profiles would have come to.
	kubetest.Refused(t, serve("--tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"), "HTTP/2-required")
	kubetest.Refused(t, serve("--tls-cipher-suites=TLS_DHE_RSA_WITH_AES_128_GCM_SHA256"), "not supported")
}
