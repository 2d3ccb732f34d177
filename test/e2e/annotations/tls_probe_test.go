//go:build e2e

package annotations

import (
	"testing"

	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

func TestProbeFindsThatTheKubeletAndTheAPIServerTakeTLS12(t *testing.T) {
	for _, port := range []string{":10250", ":443"} {
		probed := process.Run("", cluster.Binary, "tls-profile", "Modern", "--probe", node.Address+port)
		t.Log("\n" + probed.Stdout)
		kubetest.Refused(t, probed.Err, "exit status 1")
		kubetest.Must(t, kubetest.Contains(probed.Stdout, "FORBIDDEN  version  TLS 1.2", "allowed    version  TLS 1.3", "FORBIDDEN  cipher   TLS_ECDHE_", "allowed    group    X25519"))
	}
}
