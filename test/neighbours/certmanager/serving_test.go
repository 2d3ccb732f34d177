//go:build neighbours

package certmanager

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/releases"
)

const (
	byCertManager = "--set=webhook.servingCert.certManager=true,webhook.replicas=1"
	// allWebhooks turns on every entry of the registrations that a value can.
	allWebhooks = "--set=tolerations.follow=true,approver.signerNames={issuers.cert-manager.io/*,clusterissuers.cert-manager.io/corp}"
	byTrustloom = "trustloom: the request is for its own webhook"
)

var firewall = testca.New("firewall")

// awaitInjection shows that the API server trusts the certificate that the webhook serves.
func awaitInjection(t *testing.T) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		pod := node.NewPod("default")
		if err := cluster.Create(t.Context(), pod, client.DryRunAll); err != nil || kubetest.Injected(&pod.Spec) {
			return err
		}
		return errors.New("a pod is not injected")
	})
}

func install(t *testing.T) {
	cluster.Helm(t, "install", byCertManager, "--set-literal=ca="+string(firewall.CertPEM))
	awaitInjection(t)
	for _, request := range []string{"trustloom-webhook-ca-1", "trustloom-webhook-1"} {
		awaitConditions(t, kubetest.Release, "certificaterequest/"+request, byTrustloom)
	}
}

func controllerIsLimited(t *testing.T) {
	cluster.ApplyYAML(t, certificate(kubetest.Release, "intruder", "bank.example.com", "name: trustloom-webhook-ca"))
	cluster.AwaitEvent(t, kubetest.Release, "intruder-1", "WaitingForApproval")
	renew(t, "trustloom-webhook")
	if conditions := awaitConditions(t, kubetest.Release, "certificaterequest/intruder-1"); strings.Contains(conditions, "Approved") {
		t.Errorf("a request for another name has %s", conditions)
	}

	controller := csrtest.As(t, cluster.API, "system:serviceaccount:trustloom:trustloom-controller")
	request := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "cert-manager.io/v1", "kind": "CertificateRequest", "metadata": map[string]any{"namespace": kubetest.Release, "name": "intruder-1"},
	}}
	for _, status := range []string{
		fmt.Sprintf(`{"certificate": %q}`, base64.StdEncoding.EncodeToString(firewall.CertPEM)),
		`{"conditions": [{"type": "Denied", "status": "True"}]}`,
	} {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"status": `+status+`}`))
		kubetest.Refused(t, controller.Status().Patch(t.Context(), request, patch), "may only approve the requests of the chart's own issuers")
	}
	cluster.Kubectl(t, "delete", "certificate/intruder", "--namespace", kubetest.Release)
}

// renew does what cmctl renew does, and waits for the new certificate.
func renew(t *testing.T, name string) {
	t.Helper()
	object := []string{"--namespace", kubetest.Release, "certificate/" + name}
	revision, err := strconv.Atoi(cluster.Kubectl(t, append([]string{"get", "--output=jsonpath={.status.revision}"}, object...)...))
	kubetest.Must(t, err)
	const issuing = `[{"op": "add", "path": "/status/conditions/-", "value": {"type": "Issuing", "status": "True", "reason": "ManuallyTriggered"}}]`
	cluster.Kubectl(t, append([]string{"patch", "--subresource=status", "--type=json", "--patch", issuing}, object...)...)
	cluster.Kubectl(t, append([]string{"wait", fmt.Sprint("--for=jsonpath={.status.revision}=", revision+1), "--timeout=" + kubetest.Patience.String()}, object...)...)
}

func renewBoth(t *testing.T) {
	renew(t, "trustloom-webhook-ca")
	renew(t, "trustloom-webhook")
	var secret corev1.Secret
	kubetest.Must(t, cluster.Get(t.Context(), client.ObjectKey{Namespace: kubetest.Release, Name: "trustloom-webhook-tls"}, &secret))
	renewed, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	kubetest.Must(t, err)
	kubetest.Eventually(t, func() error { return webhookServes(t, renewed.Leaf) })
	awaitInjection(t)
}

// webhookServes makes a new connection, since the API server keeps its own, and trusts what the API server does.
func webhookServes(t *testing.T, want *x509.Certificate) error {
	address, port, _ := strings.Cut(cluster.Kubectl(t, "get", "pods", "--namespace", kubetest.Release, "--selector=app.kubernetes.io/component=webhook",
		"--output=jsonpath={.items[0].status.podIP} {.items[0].spec.containers[0].ports[0].containerPort}"), " ")
	caBundle, err := base64.StdEncoding.DecodeString(cluster.Kubectl(t, "get", "mutatingwebhookconfiguration/trustloom", "--output=jsonpath={.webhooks[0].clientConfig.caBundle}"))
	kubetest.Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(caBundle)
	connection, err := tls.Dial("tcp", net.JoinHostPort(address, port), &tls.Config{RootCAs: roots, ServerName: "trustloom-webhook.trustloom.svc"})
	if err != nil {
		return err
	}
	defer connection.Close()
	if !connection.ConnectionState().PeerCertificates[0].Equal(want) {
		return errors.New("the webhook serves another certificate")
	}
	return nil
}

func renewUnderAPolicy(t *testing.T) {
	cluster.Helm(t, "upgrade", byCertManager, allWebhooks)
	addIssuers(t)
	renewBoth(t)
}

func rollBack(revision int, args ...string) error {
	return cluster.Try("", "helm", append([]string{"rollback", kubetest.Release, fmt.Sprint(revision), "--namespace", kubetest.Release,
		"--wait", "--timeout", kubetest.Patience.String()}, args...)...).Err
}

func turnWebhooksOff(t *testing.T) {
	registrations := func(args ...string) string {
		return cluster.Kubectl(t, append([]string{"get", "mutatingwebhookconfiguration/trustloom", "validatingwebhookconfiguration/trustloom"}, args...)...)
	}
	wantRules := func(want bool) {
		t.Helper()
		resources := registrations("--output=jsonpath={.items[*].webhooks[*].rules[*].resources}")
		if strings.Contains(resources, "certificaterequests") != want || strings.Contains(resources, "certificatesigningrequests") != want {
			t.Errorf("the rules are for %s", resources)
		}
		awaitInjection(t)
	}
	owned := registrations("--show-managed-fields", `--output=jsonpath={.items[*].metadata.managedFields[?(@.manager=="cert-manager-cainjector")]}`)
	kubetest.Must(t, kubetest.Contains(owned, `"operation":"Apply"`, "csrs.trustloom.dev", "certificaterequests.trustloom.dev", "forged-records.trustloom.dev"))

	cluster.Helm(t, "upgrade", byCertManager)
	wantRules(false)
	kubetest.Must(t, rollBack(2))
	wantRules(true)
	kubetest.Must(t, rollBack(1))
	wantRules(false)
}

func changeIssuer(t *testing.T) {
	cluster.Helm(t, "upgrade", "--set=webhook.replicas=1")
	awaitInjection(t)
	// The controller then issues a pair of its own, and takes caBundle over.
	cluster.Kubectl(t, "delete", "secret/trustloom-webhook-tls", "--namespace", kubetest.Release)
	cluster.Kubectl(t, "wait", "--for=create", "secret/trustloom-webhook-tls", "--namespace", kubetest.Release, "--timeout="+kubetest.Patience.String())
	awaitInjection(t)
	cluster.Helm(t, "upgrade", byCertManager)
	awaitReady(t, kubetest.Release, "certificate/trustloom-webhook")
	awaitInjection(t)
	// Only cainjector can give new registrations their caBundle.
	cluster.Kubectl(t, "delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", "trustloom")
	cluster.Helm(t, "upgrade", byCertManager)
	awaitInjection(t)
}

// rollBackToRelease takes entries out, since the earliest release's chart has fewer. The changelog has a flag for that.
func rollBackToRelease(t *testing.T) {
	all, err := releases.All()
	kubetest.Must(t, err)
	release := all[0]
	kubetest.Must(t, node.LoadImage("trustloom-"+release.Commit))
	cluster.Uninstall(t)
	values := []string{byCertManager, "--set-literal=ca=" + string(firewall.CertPEM)}
	kubetest.Must(t, cluster.Try("", "helm", node.HelmArgsFor(release.Chart(), "install", append(values, "--set-string=image.tag="+release.Commit)...)...).Err)
	cluster.Helm(t, "upgrade", values...)
	awaitInjection(t)
	kubetest.Refused(t, rollBack(1), "webhooks[", "Required value")
	kubetest.Must(t, rollBack(1, "--server-side=false"))
	awaitInjection(t)
}
