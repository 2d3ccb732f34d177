//go:build e2e

package upgrade

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

// backendBundle takes a CA, and a namespace.
const backendBundle = `
apiVersion: trustloom.dev/v1alpha1
kind: TrustBundle
metadata: {name: backend}
spec:
  publicRoots: false
  sources: [{inline: %q}]
  outputs:
  - configMap: backend-ca
    namespaceSelector: &edge {matchLabels: {kubernetes.io/metadata.name: %s}}
    keys: {ca.crt: pem, truststore.p12: pkcs12, truststore.jks: jks}
  - {secret: backend-ca, namespaceSelector: *edge}
  - {configMap: handed-over, namespaceSelector: *edge}
`

// egressBundle leaves publicRoots out, which in 0.2.0 gave its output the public roots.
const egressBundle = `
apiVersion: trustloom.dev/v1alpha1
kind: TrustBundle
metadata: {name: egress}
spec:
  sources: [{inline: %q}]
  outputs: [{configMap: egress-ca, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}}]
`

func (u *upgrade) storeOutputs(t *testing.T) {
	u.edge = cluster.NewNamespace(t, "inject=false")
	cluster.Kubectl(t, "create", "configmap", "handed-over", "--namespace", u.edge, "--from-literal=ca.crt="+string(vendor.CertPEM))
	cluster.Kubectl(t, "annotate", "configmap/handed-over", "--namespace", u.edge, "trustloom.dev/hand-over=backend")
	cluster.ApplyYAML(t, fmt.Sprintf(backendBundle+"---", corp.CertPEM, u.edge)+fmt.Sprintf(egressBundle, corp.CertPEM, u.edge))
	u.awaitOutputs(t, corp)
	u.keep(u.edge, "configmap/backend-ca", "data/ca.crt", "binaryData/truststore.p12", "binaryData/truststore.jks",
		"trustloom.dev/revision", "trustloom.dev/layout", "trustloom.dev/written")
	u.keep(u.edge, "secret/backend-ca", "data/ca.crt")
	u.keep(u.edge, "configmap/handed-over", "data/ca.crt", "trustloom.dev/hand-over")
	u.keep(kubetest.Release, "trustbundle/backend", "spec/outputs/1/secret")
	u.keep(kubetest.Release, "trustbundle/egress", "spec/publicRoots")
}

// awaitOutputs waits until the backend's outputs hold this CA alone, and the egress's holds it among the public roots.
func (u *upgrade) awaitOutputs(t *testing.T, ca *testca.CA) {
	t.Helper()
	want := string(ca.CertPEM)
	kubetest.Eventually(t, func() error {
		var secret corev1.Secret
		var own, handedOver, egress corev1.ConfigMap
		for object, name := range map[client.Object]string{&secret: "backend-ca", &own: "backend-ca", &handedOver: "handed-over", &egress: "egress-ca"} {
			if err := cluster.Get(t.Context(), client.ObjectKey{Namespace: u.edge, Name: name}, object); err != nil {
				return err
			}
		}
		for _, got := range []string{string(secret.Data["ca.crt"]), own.Data["ca.crt"], handedOver.Data["ca.crt"]} {
			if !strings.Contains(got, want) || strings.Count(got, "BEGIN") != 1 {
				return fmt.Errorf("an output of the bundle backend holds %q", got)
			}
		}
		if got := egress.Data["ca.crt"]; !strings.Contains(got, want) || strings.Count(got, "BEGIN") < 50 {
			return fmt.Errorf("egress-ca has %d certificates, and should have the CA and the public roots", strings.Count(got, "BEGIN"))
		}
		return nil
	})
}

func (u *upgrade) outputsFollow(t *testing.T) {
	u.awaitOutputs(t, corp)
	for _, bundle := range []string{"backend", "egress"} {
		cluster.Kubectl(t, "patch", "trustbundle", bundle, "--type=merge", fmt.Sprintf(`--patch={"spec":{"sources":[{"inline":%q}]}}`, next.CertPEM))
	}
	u.awaitOutputs(t, next)

	// Only what the release wrote on each object says whether it is trustloom's to delete.
	cluster.Kubectl(t, "patch", "trustbundle/backend", "--type=merge", `--patch={"spec":{"outputs":null}}`)
	cluster.Kubectl(t, "wait", "--for=delete", "configmap/backend-ca", "secret/backend-ca", "--namespace", u.edge, "--timeout", kubetest.Patience.String())
	var handedBack corev1.ConfigMap
	kubetest.Eventually(t, func() error {
		kubetest.Must(t, cluster.Get(t.Context(), client.ObjectKey{Namespace: u.edge, Name: "handed-over"}, &handedBack))
		if bundle := handedBack.Labels["trustloom.dev/output-of"]; bundle != "" {
			return fmt.Errorf("the ConfigMap handed-over is still an output of %s", bundle)
		}
		return nil
	})
	kubetest.Must(t, kubetest.Contains(handedBack.Data["ca.crt"], string(next.CertPEM)))
}
