package integration

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

func TestANamespaceGetsTheBundlesThatExist(t *testing.T) {
	withChart(t)
	namespace := cluster.NewNamespace(t, "inject=false")
	annotated := cluster.Try("", "kubectl", "annotate", "namespace", namespace, "trustloom.dev/inject-", "trustloom.dev/bundles=default,partner")
	kubetest.Must(t, errors.Join(annotated.Err, kubetest.Contains(annotated.Stderr, `there is no TrustBundle "partner"`)))
	cluster.AwaitCAs(t, namespace, corp)
	cluster.AwaitEvent(t, namespace, v1alpha1.ConfigMapName, "NoBundle", "partner")
	awaitAdmission(t, namespace, true, `there is no TrustBundle "partner", so its CAs are left out`)

	partner := testca.New("partner")
	bundle := &v1alpha1.TrustBundle{ObjectMeta: metav1.ObjectMeta{Name: "partner"}, Spec: v1alpha1.TrustBundleSpec{Sources: []v1alpha1.Source{inline(partner)}}}
	kubetest.Must(t, cluster.Create(t.Context(), bundle))
	cluster.AwaitCAs(t, namespace, corp, partner)
	// A deleted bundle stays, and is no cause for a warning.
	cluster.ForceDeleteBundle(t, bundle.Name)
	kubetest.Eventually(t, func() error {
		if warnings := cluster.CreateWithWarnings(t, kubetest.NewPod(namespace), client.DryRunAll); warnings != "" {
			return errors.New(warnings)
		}
		return nil
	})
}

func TestHashedNamesComeAndGoWithTheCAs(t *testing.T) {
	withChart(t)
	first, second := testca.New("first"), testca.New("second")
	bundle := newBundle(t, inline(first))
	plain, system := cluster.NewNamespace(t, "bundles="+bundle.Name, "targets=env,java"), cluster.NewNamespace(t, "bundles="+bundle.Name, "targets=system")
	for _, ca := range []*testca.CA{first, second} {
		kubetest.Must(t, edit(t, bundle, func(b *v1alpha1.TrustBundle) { b.Spec.Sources[0] = inline(ca) }))
		name := strings.TrimSpace(process.Run(string(ca.CertPEM), "openssl", "x509", "-noout", "-subject_hash").Stdout) + ".0"
		if files := cluster.AwaitCAs(t, system, ca).Data; len(files) != 3 || files[name] != string(ca.CertPEM) {
			t.Errorf("the keys are %q, and should be two and %s", slices.Collect(maps.Keys(files)), name)
		}
		if files := cluster.AwaitCAs(t, plain, ca).Data; len(files) != 2 {
			t.Errorf("a namespace without system has %d keys", len(files))
		}
	}
}

func TestTheControllerCanChangeNeitherARegistrationsMetadataNorARecord(t *testing.T) {
	withChart(t, "--set=tolerations.follow=true")
	namespace := cluster.NewNamespace(t)
	cluster.AwaitCAs(t, namespace, corp)
	cluster.ApplyYAML(t, agentManifest, "-n", namespace)
	refused := func(object, metadata string, parts ...string) {
		t.Helper()
		kubetest.Eventually(t, func() error {
			return kubetest.Contains(cluster.Try("", "kubectl", "patch", object, "-n", namespace, "--dry-run=server", "--type=merge",
				`--patch={"metadata":`+metadata+"}", "--as=system:serviceaccount:trustloom:trustloom-controller").Stderr, parts...)
		})
	}
	for _, metadata := range []string{
		`{"ownerReferences":[{"apiVersion":"v1","kind":"Namespace","name":"gone","uid":"1"}]}`, `{"finalizers":["a.example/b"]}`,
		`{"labels":{"a":"b"}}`, `{"annotations":{"cert-manager.io/inject-ca-from":"a/b"}}`,
	} {
		refused("mutatingwebhookconfiguration/trustloom", metadata, "only caBundle")
		refused("validatingwebhookconfiguration/trustloom", metadata, "only caBundle")
	}
	const forged = `{"annotations":{"trustloom.dev/added":"{\"volumes\":[\"own\"]}"}}`
	refused("daemonset/agent", forged, "only admission may write")
	stopRole(t, "webhook")
	refused("daemonset/agent", forged, "forged-records.trustloom.dev")
}

func TestATenantsTextStaysOnItsLine(t *testing.T) {
	withChart(t)
	namespace := cluster.NewNamespace(t, "inject=false")
	pod := kubetest.NewPod(namespace)
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Job", Name: "a\nrestarted everything\x1b[2J", UID: "1", Controller: new(true)}}
	kubetest.Must(t, cluster.Create(t.Context(), pod))
	cluster.Kubectl(t, "annotate", "namespace", namespace, "trustloom.dev/inject-")
	cluster.AwaitCAs(t, namespace, corp)
	kubetest.Eventually(t, func() error {
		result := cluster.Try("", cluster.Binary, "restart", "--dry-run", "-n", namespace)
		return errors.Join(result.Err, kubetest.Contains(result.Stdout, `Job a\nrestarted everything\x1b[2J; replace`))
	})
}

func TestWithAClientCAOnlyItsHoldersAreServed(t *testing.T) {
	forClients := testca.Edit(func(c *x509.Certificate) {
		c.IsCA, c.ExtKeyUsage = false, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	})
	issuer := testca.New("API servers")
	installed = nil
	// This API server has no such certificate, so the controller would never report ready.
	kubetest.Must(t, cluster.Deploy(t.Context(), "--set-literal=ca="+string(corp.CertPEM), "--set-literal=webhook.clientCA="+string(issuer.CertPEM)))
	kubetest.Must(t, cluster.Roles["webhook"].AwaitReady())
	call := func(pairs ...tls.Certificate) string {
		// The serving certificate has tests of its own.
		caller := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: pairs}}}
		response, err := caller.Post(fmt.Sprintf("https://127.0.0.1:%d/mutate/probe", cluster.WebhookPort), "application/json",
			strings.NewReader(`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {}}`))
		if err != nil {
			return "no handshake"
		}
		defer response.Body.Close()
		return response.Status
	}
	got := []string{
		call(testca.New("apiserver", testca.IssuedBy(issuer), forClients).TLS()), call(),
		call(testca.New("apiserver", testca.IssuedBy(testca.New("API servers")), forClients).TLS()),
	}
	if want := []string{"200 OK", "401 Unauthorized", "no handshake"}; !slices.Equal(got, want) {
		t.Errorf("with the right certificate, none and a wrong one: got %q, want %q", got, want)
	}
}
