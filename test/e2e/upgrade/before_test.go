//go:build e2e

package upgrade

import (
	"errors"
	"fmt"
	"testing"

	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

// resources takes the retired bundle's CA.
const resources = `
apiVersion: trustloom.dev/v1alpha1
kind: TrustBundle
metadata: {name: partners}
spec: {publicRoots: true, sources: [{configMap: {name: partners}}], nodes: {selector: {}, systemStore: true}}
---
apiVersion: trustloom.dev/v1alpha1
kind: TrustBundle
metadata: {name: retired}
spec: {sources: [{inline: %q}], nodes: {selector: {}, systemStore: true}}
---
apiVersion: trustloom.dev/v1alpha1
kind: TLSProfile
metadata: {name: edge}
spec: {type: Intermediate}
---
apiVersion: trustloom.dev/v1alpha1
kind: CSRPolicy
metadata: {name: shop}
spec:
  signerName: ` + signerName + `
  requesters: {groups: ["system:serviceaccounts:shop"]}
  allow: {ipRanges: [` + node.Address + `/32], usages: [digital signature, server auth]}
---
apiVersion: trustloom.dev/v1alpha1
kind: Signer
metadata: {name: internal}
spec: {signerName: ` + signerName + `, secretName: signing, trustBundles: [default]}
`

// daemonSet gains every kind of addition in the shop.
const daemonSet = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec: {containers: [{name: probe, image: "` + node.ProbeImage + `", env: [{name: JAVA_TOOL_OPTIONS, value: -Xmx64m}]}]}
`

func (u *upgrade) applyDaemonSet(t *testing.T) {
	t.Helper()
	cluster.ApplyYAML(t, daemonSet, "--namespace", u.shop, "--server-side")
	cluster.Kubectl(t, "rollout", "status", "daemonset/logs", "--namespace", u.shop, "--timeout", kubetest.Patience.String())
}

func (u *upgrade) install(t *testing.T) {
	u.helmOnRelease(t, "install", append(u.values(), setCA(t, first), fmt.Sprintf(`--set-json=sources=[{"inline":%q}]`, signing.CertPEM))...)
	awaitOnlyImage(t, u.from.Commit)
}

func (u *upgrade) storeTrust(t *testing.T) {
	cluster.ApplyYAML(t, csrtest.Access)
	kubetest.Must(t, cluster.Create(t.Context(), csrtest.SigningSecret("signing", signing.CertPEM, signing.KeyPEM)))
	cluster.Kubectl(t, "create", "configmap", "partners", "--namespace", kubetest.Release, "--from-literal=ca.crt="+string(partner.CertPEM))
	cluster.ApplyYAML(t, fmt.Sprintf(resources, retired.CertPEM))

	u.shop = cluster.NewNamespace(t, "targets=env,java", "tls-profile=edge", "tolerations=spot:NoSchedule")
	// The target java needs a ConfigMap, whatever the delivery.
	depotTargets := "targets=java,image"
	if u.isFirst {
		depotTargets = "targets=env"
	}
	u.depot = cluster.NewNamespace(t, "bundles=default,partners", depotTargets)
	cluster.Kubectl(t, "create", "configmap", "trustloom-extra-cas", "--namespace", u.shop, "--from-literal=ca.crt="+string(team.CertPEM))
	cluster.AwaitCAs(t, u.shop, first, signing, team)
	u.pod = cluster.StartPod(t, node.NewPod(u.shop))
	u.applyDaemonSet(t)
	kubetest.Eventually(t, func() error { return errors.Join(nodeTrusts(t, first), nodeTrusts(t, partner), nodeTrusts(t, retired)) })

	// A change of CA wakes the pods, and leaves containerd due for a restart.
	u.helmOnRelease(t, "upgrade", "--reuse-values", setCA(t, corp))
	kubetest.Eventually(t, func() error { return errors.Join(podTrusts(u.pod, corp), nodeTrusts(t, corp)) })
	cluster.AwaitCAs(t, u.depot, corp, signing, partner)

	cluster.Kubectl(t, "delete", "configmap/partners", "--namespace", kubetest.Release)
	cluster.Kubectl(t, "delete", "trustbundle/retired")
	cluster.Kubectl(t, "patch", "configmap/trustloom-extra-cas", "--namespace", u.shop, `--patch={"data":{"ca.crt":"damaged"}}`)
	cluster.AwaitStatus(t, "partners", "SourceMissing")
	cluster.AwaitEvent(t, u.shop, "trustloom-extra-cas", "BadSource")
	awaitReport(t, nodeMemory...)

	u.keep(u.shop, "configmap/trustloom-ca", "data/ca-certificates.crt", "data/private.crt", "binaryData/cacerts",
		"trustloom.dev/revision", "trustloom.dev/sources", "trustloom.dev/changed", "trustloom.dev/java-store", "trustloom.dev/team-cas")
	u.keep(u.shop, "configmap/trustloom-tls", "data/TLS_MIN_VERSION", "data/TLS_CIPHER_SUITES", "trustloom.dev/tls-source")
	u.keep(u.shop, "pod/"+u.pod.Name, "trustloom.dev/injected", "trustloom.dev/revision", "trustloom.dev/tls-source")
	u.keep(u.shop, "daemonset/logs", "trustloom.dev/added",
		"spec/template/metadata/annotations/trustloom.dev/injected", "spec/template/metadata/annotations/trustloom.dev/tls-source")
	u.keep(kubetest.Release, "configmap/trustloom-bundle-default", "data/private.crt")
	u.keep(kubetest.Release, "configmap/trustloom-bundle-partners", "data/private.crt", "data/publicRoots")
	u.keep(kubetest.Release, "secret/trustloom-webhook-tls", "data/tls.crt", "data/tls.key", "data/ca.crt")
	u.keep(kubetest.Release, "trustbundle/default", "trustloom.dev/first-source", "spec/sources/0/inline", "spec/sources/1/inline")
	u.keep(kubetest.Release, "trustbundle/partners", "spec/publicRoots")
	u.keep(kubetest.Release, "tlsprofile/edge", "spec/type")
	u.keep(kubetest.Release, "csrpolicy/shop", "spec/signerName")
	u.keep(kubetest.Release, "signer/internal", "spec/secretName")
}

func (u *upgrade) takeSnapshot(t *testing.T) {
	kubetest.Eventually(t, func() error {
		u.storedBefore = u.stored(t)
		return u.holdsEverything(u.storedBefore)
	})
	u.runningBefore, u.budgetBefore = u.running(t), writeBudget(t)
}
