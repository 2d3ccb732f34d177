//go:build e2e

package image

import (
	"testing"

	"github.com/trustloom/trustloom/test/internal/kubetest"
)

// testRemediesUnderEnv runs what docs/pods.md advises to those who cannot use the target image.
// It is here since it needs this package's real clients.
func testRemediesUnderEnv(t *testing.T) {
	const everyHabit = readOnlyHabits + " store-writable"
	namespace, _ := newTeam(t, "targets=env")
	vendors := serve(t, vendor)
	// The image's own NODE_EXTRA_CA_CERTS names the vendor's CA.
	const withNode = `if /opt/node/bin/node -e 'require("https").get(process.argv[1], (answer) => answer.resume())' "$0" 2>/dev/null; then echo reached; fi`

	spared := clientsPod(namespace)
	spared.Annotations = kubetest.Annotations("skip-env=REQUESTS_CA_BUNDLE,CURL_CA_BUNDLE,GIT_SSL_CAINFO,NODE_EXTRA_CA_CERTS")
	expectOutput(t, start(t, spared), everyHabit, "habits.sh", vendors)
	expectOutput(t, spared, "reached", "sh", "-c", withNode, vendors)

	pod := start(t, clientsPod(namespace))
	// git loses its own setting, but Debian's also reads the image's hashed folder, which has the vendor's CA.
	expectOutput(t, pod, "hashed-folder git-sslcainfo java-options own-file store-writable", "habits.sh", vendors)
	expectOutput(t, pod, "", "sh", "-c", withNode, vendors)

	apiServers := cluster.Exec(pod, "", "cat", "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt").Stdout
	cluster.Kubectl(t, "create", "configmap", "trustloom-extra-cas", "--namespace", namespace, "--from-literal=vendor.pem="+pemOf(vendor), "--from-literal=api.pem="+apiServers)
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(cluster.Exec(pod, "", "cat", "/etc/trustloom/private.crt").Stdout, pemOf(vendor))
	})
	expectOutput(t, pod, everyHabit, "habits.sh", vendors)
	expectOutput(t, pod, "reached", "sh", "-c", withNode, vendors)
}
