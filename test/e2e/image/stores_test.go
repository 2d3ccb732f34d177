//go:build e2e

package image

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

func testPinnedStores(t *testing.T) {
	const general = "/app/stripe/data/ca-certificates.crt"
	own, err := certs.Read("vendor", vendor.CertPEM)
	kubetest.Must(t, err)
	kafka, err := certs.NewBundle(own).JKS()
	kubetest.Must(t, err)
	pinned := map[string]string{"/pin.crt": pemOf(vendor), "/kafka/truststore.jks": string(kafka), "/src/testdata/certifi/cacert.pem": pemOf(vendor)}
	server := vendor.Server("pinned.test")
	loadSmallImage(t, "pinned", func(image tree) {
		for name, content := range pinned {
			image.file(name, content)
		}
		image.file(general, publicRoots)
		image.file("/server.pem", string(server.CertPEM)+string(server.KeyPEM))
		kubetest.Must(t, process.Run("", "install", process.InRepo(".build", "images", "probe"), image.folder+"/usr/bin").Err)
	}, "SSL_CERT_FILE=/pin.crt", "KAFKA_OPTS=-Djavax.net.ssl.trustStore=/kafka/truststore.jks")

	namespace, _ := newTeam(t)
	pod, optedIn := podOf(namespace, "pinned"), podOf(namespace, "pinned")
	optedIn.Annotations = kubetest.Annotations("merge-stores=/pin.crt")
	for _, pod := range []*corev1.Pod{pod, optedIn} {
		pod.Spec.Containers[0].Command = []string{"probe", "serve", "/server.pem"}
		start(t, pod)
	}
	awaitStatus(t, pod, drift.PodCurrent, "")
	awaitFile(t, pod, "pinned", general, publicRoots+pemOf(corp))
	explained := cluster.Try("", cluster.Binary, "explain", "--namespace", namespace, pod.Name).Stdout
	for name, content := range pinned {
		if fileOf(pod, "pinned", name) != content || !strings.Contains(explained, name) {
			t.Errorf("%s has changed, or explain does not list it:\n%s", name, explained)
		}
	}
	if fileOf(pod, "pinned", systemBundle) != "" {
		t.Error("it has been given a system store")
	}

	connect := func(pod *corev1.Pod, ca *testca.CA) error {
		forClients := testca.Edit(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} })
		config := &tls.Config{RootCAs: vendor.Pool(), ServerName: "pinned.test", Certificates: []tls.Certificate{ca.ServerWith("client.test", forClients).TLS()}}
		response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config}}).Get("https://" + pod.Status.PodIP + ":8443")
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	kubetest.Eventually(t, func() error { return connect(pod, vendor) })
	kubetest.Eventually(t, func() error { return connect(optedIn, corp) })
	if connect(pod, corp) == nil {
		t.Error("the pinned server admits the company's client")
	}
}

func testCopiedStore(t *testing.T) {
	namespace, _ := newTeam(t)
	copying := func(script string) *corev1.Pod {
		pod := podOf(namespace, "plain")
		pod.Spec.Volumes = []corev1.Volume{{Name: "store"}}
		pod.Spec.InitContainers = []corev1.Container{{
			Name: "copy", Image: imageName("plain"), Command: []string{"sh", "-c", script + " >/out/ca-certificates.crt"},
			VolumeMounts: []corev1.VolumeMount{{Name: "store", MountPath: "/out"}},
		}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "store", MountPath: "/etc/ssl/certs"}}
		return start(t, pod)
	}
	merged, empty := copying("cat "+systemBundle), copying("echo")
	awaitStatus(t, merged, drift.PodCurrent, "")
	awaitStatus(t, empty, drift.PodUnmerged, "StoreInVolume")
}
