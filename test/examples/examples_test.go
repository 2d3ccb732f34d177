// Package examples applies what is in docs/examples, through a real API server.
package examples

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/test/internal/controlplane"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

func files(t *testing.T, name string) []string {
	found, err := filepath.Glob(process.InRepo("docs", "examples", "*", name))
	if err != nil || len(found) == 0 {
		t.Fatalf("no example has a %s: %v", name, err)
	}
	return found
}

func TestEveryExampleDoesItsJob(t *testing.T) {
	cluster, err := controlplane.Start("examples")
	kubetest.Must(t, err)
	t.Cleanup(func() { kubetest.Must(t, cluster.Stop()) })
	corp := testca.New("corp root")
	args := []string{"--set-literal=ca=" + string(corp.CertPEM)}
	var signerNames []string
	for _, values := range files(t, "values.yaml") {
		kubetest.Must(t, process.Run("", "helm", "template", process.InRepo("charts", "trustloom"), "--values", values).Err)
		var given struct {
			Approver struct{ SignerNames []string }
		}
		text, err := os.ReadFile(values)
		kubetest.Must(t, errors.Join(err, yaml.Unmarshal(text, &given)))
		args, signerNames = append(args, "--values", values), append(signerNames, given.Approver.SignerNames...)
	}
	// Helm would keep only the last file's list.
	kubetest.Must(t, cluster.Install(t.Context(), append(args, "--set=approver.signerNames={"+strings.Join(signerNames, ",")+"}")...))

	csrtest.AddNode(t, cluster.API, "gpu1", "10.1.0.1", "203.0.113.9")
	cluster.Kubectl(t, "label", "node", "gpu1", "pool=gpu")
	cluster.Kubectl(t, "taint", "node", "gpu1", "nvidia.com/gpu=present:NoSchedule")
	kubetest.Must(t, cluster.Create(t.Context(), csrtest.SigningSecret("internal-ca", corp.CertPEM, corp.KeyPEM)))
	for _, manifests := range files(t, "manifests.yaml") {
		cluster.Kubectl(t, "apply", "-f", manifests)
	}

	for _, want := range []struct{ namespace, object, path, part string }{
		{"staging", "configmap/trustloom-ca", `{.metadata.annotations.trustloom\.dev/team-cas}`, "2f360e1a7287e48d"},
		{"gateways", "configmap/backend-ca", `{.data.ca\.crt}`, "BEGIN CERTIFICATE"},
		{"gpu-monitoring", "daemonset/exporter", "{.spec.template.spec.tolerations}", "nvidia.com/gpu"},
		{"gpu-monitoring", "daemonset/exporter", "{.spec.template.spec.containers[0].env}", "JAVA_TOOL_OPTIONS"},
		{"payments", "configmap/trustloom-tls", "{.data.TLS_MIN_VERSION}", "VersionTLS13"},
		{"trustloom", "daemonset/trustloom-node-agent", "{.spec.template.spec.containers[0]}", "--startup-taint=trustloom.dev/not-ready"},
	} {
		kubetest.Eventually(t, func() error {
			got := cluster.Try("", "kubectl", "get", "-n", want.namespace, want.object, "-o=jsonpath="+want.path)
			return errors.Join(got.Err, kubetest.Contains(got.Stdout, want.part))
		})
	}
	server := testcsr.Workload("example.com/internal", "shop", "web.shop.svc", "web.shop.svc.cluster.local").
		Named("web.shop.svc.cluster.local").Using("digital signature", "key encipherment", "server auth")
	csrtest.Issued(t, cluster.API, csrtest.Submit(t, cluster.API, server), corp)

	cluster.ApplyYAML(t, csrtest.Access)
	kubetest.Eventually(t, func() error {
		_, err := csrtest.Try(t, cluster.API, testcsr.Serving("gpu1", "10.1.0.1"))
		return err
	})
	_, err = csrtest.Try(t, cluster.API, testcsr.Serving("gpu1", "203.0.113.9"))
	kubetest.Refused(t, err, "kubelets", "203.0.113.9")
}
