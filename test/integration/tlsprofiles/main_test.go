// Package tlsprofiles has a control plane of its own, since it adds OpenShift's kinds and changes
// which TLS versions the webhook speaks.
package tlsprofiles

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"testing"

	"github.com/trustloom/trustloom/test/internal/controlplane"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

var cluster *controlplane.ControlPlane

func TestMain(m *testing.M) {
	controlplane.Main(m, &cluster, controlplane.Options{
		Name:    "tlsprofiles",
		Prepare: func() error { return cluster.Install(context.Background()) },
	})
}

func profile(name, spec string) string {
	return fmt.Sprintf("{apiVersion: trustloom.dev/v1alpha1, kind: TLSProfile, metadata: {name: %s}, spec: %s}", name, spec)
}

// try applies YAML in flow style, which kubectl would take for JSON without the first line.
func try(manifest string, args ...string) process.Result {
	return cluster.Try("---\n"+manifest, "kubectl", append([]string{"apply", "-f", "-"}, args...)...)
}

// apply returns the warnings.
func apply(t *testing.T, manifest string) string {
	t.Helper()
	result := try(manifest)
	kubetest.Must(t, result.Err)
	return result.Stderr
}

func deleteProfilesAfter(t *testing.T) {
	t.Cleanup(func() { cluster.Kubectl(t, "delete", "tlsprofiles", "--all") })
}

func reinstall(t *testing.T, values string) {
	t.Helper()
	kubetest.Must(t, cluster.Install(t.Context(), "--set", values))
	t.Cleanup(func() { kubetest.Must(t, cluster.Install(context.Background())) })
}

// whileDown stops one of trustloom's programs for as long as run takes.
func whileDown(t *testing.T, verb string, run func()) {
	t.Helper()
	role := cluster.Roles[verb]
	kubetest.Must(t, role.Stop())
	defer func() { kubetest.Must(t, errors.Join(role.Start(), role.AwaitReady())) }()
	run()
}

func awaitOutput(t *testing.T, want string, kubectlArgs ...string) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		result := cluster.Try("", "kubectl", kubectlArgs...)
		return errors.Join(result.Err, kubetest.Contains(result.Stdout, want))
	})
}

// handshake offers the webhook one version and, if any are given, only those suites.
func handshake(version uint16, suites ...uint16) error {
	// Who signed the certificate is not what is tested.
	config := &tls.Config{InsecureSkipVerify: true, MinVersion: version, MaxVersion: version, CipherSuites: suites}
	connection, err := tls.Dial("tcp", fmt.Sprint("127.0.0.1:", cluster.WebhookPort), config)
	if err != nil {
		return err
	}
	return connection.Close()
}

// awaitMinimum waits until the webhook takes a version and refuses the one before it.
func awaitMinimum(t *testing.T, version uint16) {
	t.Helper()
	took := kubetest.Eventually(t, func() error {
		if err := handshake(version); err != nil || version == tls.VersionTLS10 {
			return err
		}
		return kubetest.Contains(fmt.Sprint(handshake(version-1)), "remote error: tls: protocol version not supported")
	})
	t.Logf("the minimum was %s after %s", tls.VersionName(version), took)
}
