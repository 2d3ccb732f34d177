package projection

import (
	"fmt"
	"testing"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

func TestASwitchWaitsForAPodWhoseProjectionLacksTheBundle(t *testing.T) {
	kubetest.Must(t, install(byProjection, "--set=approver.signerNames={example.com/internal}"))
	t.Cleanup(func() { kubetest.Must(t, install(byProjection)) })
	old, next := testca.New("old"), testca.New("next")
	bundle, namespace := newBundle(t, old.CertPEM, next.CertPEM), cluster.NewNamespace(t)
	pod := createPod(t, namespace, v1alpha1.DefaultBundle, projection.PublicRoots)
	cluster.Kubectl(t, "annotate", "namespace", namespace, v1alpha1.AnnotationBundles+"=default,"+bundle)
	for name, ca := range map[string]*testca.CA{"old": old, "next": next} {
		kubetest.Must(t, cluster.Create(t.Context(), csrtest.SigningSecret(name, ca.CertPEM, ca.KeyPEM)))
	}
	kubetest.Must(t, cluster.Create(t.Context(), csrtest.Signer("internal", "example.com/internal", "old")))
	trySwitch := func() error {
		return cluster.Try("", "kubectl", "patch", "signer/internal", "--dry-run=server", "--type=merge", "-p", `{"spec":{"secretName":"next"}}`).Err
	}
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(fmt.Sprint(trySwitch()), pod.Name+" is missed: its projection lacks TrustBundle "+bundle)
	})
	kubetest.Must(t, cluster.Delete(t.Context(), pod))
	kubetest.Eventually(t, trySwitch)
	cluster.Kubectl(t, "delete", "--namespace", kubetest.Release, "signer/internal", "secret/old", "secret/next")
}
