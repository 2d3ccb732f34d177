//go:build e2e

package release

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

var cluster *node.Cluster

func TestMain(m *testing.M) { node.Main(m, &cluster, node.Options{}) }

func run(t *testing.T, command ...string) string {
	t.Helper()
	result := cluster.Try("", command[0], command[1:]...)
	kubetest.Must(t, result.Err)
	return strings.TrimSpace(result.Stdout)
}

func one(t *testing.T, pattern string) string {
	t.Helper()
	files, _ := filepath.Glob(pattern)
	if len(files) != 1 {
		t.Fatalf("%s matches %q", pattern, files)
	}
	return files[0]
}

// TestRelease uses only what make dist gives, outside the checkout, on a node with no way out.
func TestRelease(t *testing.T) {
	dist, corp := t.TempDir(), testca.New("corp root")
	run(t, "make", "-C", process.InRepo(), "dist", "DIST="+dist, "PLATFORMS=linux/"+runtime.GOARCH)
	t.Chdir(dist)
	if checked := run(t, "sha256sum", "--check", "SHA256SUMS"); strings.Count(checked, ": OK") != 3 {
		t.Errorf("the checksums cover: %s", checked)
	}
	chart, trustloom := one(t, "*.tgz"), "./"+one(t, "*-linux-*")
	digest := importImage(t, one(t, "*-image.tar"))
	values := []string{
		kubetest.Release, chart, "--namespace", kubetest.Release, "--set=image.repository=e2e.test/release,image.digest=" + digest,
		"--set=approver.signerNames={kubernetes.io/kubelet-serving}", "--set-literal=ca=" + string(corp.CertPEM),
	}
	install := []string{"helm", "install", "--create-namespace", "--wait", "--timeout", kubetest.Patience.String()}
	works := func(t *testing.T) {
		pod := cluster.StartPod(t, node.NewPod(cluster.NewNamespace(t)))
		kubetest.Must(t, cluster.Exec(pod, "", "probe", "get", node.ServeHTTPS(t, corp)).Err)
		run(t, trustloom, "status", "--wait", "--timeout", kubetest.Patience.String())
	}

	t.Run("by default the packaged chart merges a pod", func(t *testing.T) {
		run(t, append(install, values...)...)
		pod := cluster.StartPod(t, node.NewPod(cluster.NewNamespace(t)))
		kubetest.Must(t, kubetest.Contains(cluster.Exec(pod, "", "cat", "/etc/ssl/certs/ca-certificates.crt").Stdout, strings.TrimSpace(string(corp.CertPEM))))
		kubetest.Must(t, cluster.Exec(pod, "", "probe", "get", node.ServeHTTPS(t, corp)).Err)
		cluster.Kubectl(t, "delete", "pods", "--namespace", pod.Namespace, "--all")
		cluster.Uninstall(t)
		cluster.Kubectl(t, "delete", "nodetrusts", "--all")
	})
	values = append(values, "--set=injection.targets={env}")
	cluster.Kubectl(t, "label", "namespace", kubetest.Release, "pod-security.kubernetes.io/enforce=restricted")
	t.Run("it installs under Pod Security restricted", func(t *testing.T) {
		run(t, append(install, values...)...)
		works(t)
		cluster.Uninstall(t)
	})
	t.Run("what helm template gives can be applied again and again", func(t *testing.T) {
		template := append([]string{"helm", "template"}, values...)
		manifests := run(t, template...)
		if run(t, template...) != manifests {
			t.Fatal("two renderings differ")
		}
		cluster.ApplyYAML(t, manifests, "--server-side")
		cluster.Kubectl(t, "wait", "-n", kubetest.Release, "deployments", "--all", "--for=condition=Available", "--timeout", kubetest.Patience.String())
		works(t)
		// A generation counts every change to a spec, or to a registration's webhooks.
		state := func() string {
			return cluster.Kubectl(t, "get", "-n", kubetest.Release, "replicasets,pods,networkpolicies,trustbundles,mutatingwebhookconfigurations,validatingwebhookconfigurations",
				`-o=jsonpath={range .items[*]}{.kind} {.metadata.name} {.metadata.generation}{"\n"}{end}`)
		}
		before := state()
		for _, serverSide := range []bool{true, false, false} {
			cluster.ApplyYAML(t, manifests, fmt.Sprint("--server-side=", serverSide))
			if after := state(); after != before {
				t.Errorf("with server-side=%t, the generations went from\n%s\nto\n%s", serverSide, before, after)
			}
		}
		works(t)
	})
}

// importImage returns the digest of the archive's index of platforms.
func importImage(t *testing.T, archive string) string {
	run(t, "ctr", "--namespace=k8s.io", "images", "import", "--digests", "--base-name=e2e.test/release", archive)
	for image := range strings.Lines(run(t, "ctr", "--namespace=k8s.io", "images", "list", "--quiet")) {
		if digest, found := strings.CutPrefix(strings.TrimSpace(image), "e2e.test/release@"); found {
			return digest
		}
	}
	t.Fatal("the archive holds no image")
	return ""
}
