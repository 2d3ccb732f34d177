//go:build neighbours

// Package argocd has Argo CD's own servers sync the chart and an injected DaemonSet, set up as docs/operating.md says.
package argocd

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

var cluster *node.Cluster

func TestMain(m *testing.M) { node.Main(m, &cluster, node.Options{}) }

// settings is the least that Argo CD starts with.
const settings = `
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, labels: {app.kubernetes.io/part-of: argocd}}
---
apiVersion: v1
kind: Secret
metadata: {name: argocd-secret, labels: {app.kubernetes.io/part-of: argocd}}
stringData: {server.secretkey: unused}
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: default}
spec:
  sourceRepos: ["*"]
  destinations: [{server: "*", namespace: "*"}]
  clusterResourceWhitelist: [{group: "*", kind: "*"}]
`

// startArgoCD runs its servers as processes on the node. The command line's binary is also each of them.
func startArgoCD(t *testing.T) {
	cluster.Kubectl(t, "create", "-f", kubetest.Corpus(t, "crds", "argocd-applications.yaml"), "-f", kubetest.Corpus(t, "crds", "argocd-appprojects.yaml"))
	cluster.AwaitCRDs(t)
	cluster.Kubectl(t, "create", "namespace", "argocd")
	cluster.ApplyYAML(t, settings, "--namespace=argocd")
	cluster.Kubectl(t, "patch", "configmap/argocd-cm", "--namespace=argocd", "--patch", kubetest.ManualBlocks(t, "operating.md", "### Health checks", "yaml")[0])

	home := cluster.Path("argocd")
	kubetest.Must(t, os.Mkdir(home, 0o700))
	helm3, err := exec.LookPath("helm3")
	kubetest.Must(t, err)
	kubetest.Must(t, os.Symlink(helm3, filepath.Join(home, "helm")))
	config, err := clientcmd.LoadFromFile(cluster.Kubeconfig)
	kubetest.Must(t, err)
	config.Contexts[config.CurrentContext].Namespace = "argocd"
	kubetest.Must(t, clientcmd.WriteToFile(*config, filepath.Join(home, "kubeconfig")))

	env := []string{"env", "HOME=" + home, "TMPDIR=" + home, "PATH=" + home + ":" + os.Getenv("PATH"), "KUBECONFIG=" + filepath.Join(home, "kubeconfig"),
		"ARGOCD_FAKE_IN_CLUSTER=true", "ARGOCD_GPG_ENABLED=false", "ARGOCD_APPLICATION_CONTROLLER_PERSIST_RESOURCE_HEALTH=true",
		"ARGOCD_ASK_PASS_SOCK=" + filepath.Join(home, "ask.sock")}
	for _, data := range []string{"TLS", "SSH", "GPG"} {
		env = append(env, "ARGOCD_"+data+"_DATA_PATH="+t.TempDir())
	}
	kubetest.Must(t, cluster.Run("redis", "redis-server", "--bind", "127.0.0.1", "--save", "", "--dir", home))
	for name, flag := range map[string]string{"argocd-repo-server": "--address=127.0.0.1", "argocd-application-controller": "--repo-server=127.0.0.1:8081"} {
		kubetest.Must(t, cluster.Run(name, slices.Concat(env, []string{"ARGOCD_BINARY_NAME=" + name, "argocd", "--redis=127.0.0.1:6379", flag})...))
	}
}

// repository is the folder of a Git repository.
type repository string

func (r repository) git(t *testing.T, args ...string) string {
	t.Helper()
	result := process.Run("", append([]string{"git", "-C", string(r), "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	kubetest.Must(t, result.Err)
	return strings.TrimSpace(result.Stdout)
}

func (r repository) commit(t *testing.T, path, content string) {
	t.Helper()
	path = filepath.Join(string(r), path)
	kubetest.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	kubetest.Must(t, os.WriteFile(path, []byte(content), 0o644))
	r.git(t, "add", "--all")
	r.git(t, "commit", "--message=Change "+filepath.Base(path))
}

type resource struct {
	Kind, Name, Status string
	Health             struct{ Status, Message string }
}

// application is what the tests read of an Application.
type application struct {
	Metadata struct{ Annotations map[string]string }
	Status   struct {
		Sync           struct{ Status, Revision string }
		Health         struct{ Status string }
		Conditions     []struct{ Message string }
		OperationState struct {
			Phase, Message, StartedAt string
			Operation                 struct {
				Sync struct{ AutoHealAttemptsCount int }
			}
		}
		Resources []resource
	}
}

// await tells Argo CD of the last commit once, as a Git webhook would, and waits for a state such as "Synced Healthy".
func (r repository) await(t *testing.T, name, state string) (app application) {
	t.Helper()
	const refresh = "argocd.argoproj.io/refresh"
	want := state + " at " + r.git(t, "rev-parse", "HEAD")
	// The parent Application may not have created this one yet.
	kubetest.Eventually(t, func() error {
		return cluster.Try("", "kubectl", "annotate", "--namespace=argocd", "--overwrite", "application/"+name, refresh+"=normal").Err
	})
	kubetest.Eventually(t, func() error {
		app = application{}
		time.Sleep(time.Second) // Argo CD needs the processor more than kubectl does.
		kubetest.Must(t, json.Unmarshal([]byte(cluster.Kubectl(t, "get", "--raw=/apis/argoproj.io/v1alpha1/namespaces/argocd/applications/"+name)), &app))
		status := app.Status
		got := fmt.Sprintf("%s %s at %s", status.Sync.Status, status.Health.Status, status.Sync.Revision)
		if got != want || app.Metadata.Annotations[refresh] != "" || status.OperationState.Phase == "Running" {
			status.Resources = slices.DeleteFunc(status.Resources, func(r resource) bool {
				return r.Status == "Synced" && (r.Health.Status == "" || r.Health.Status == "Healthy")
			})
			return fmt.Errorf("%s should be %s: %+v", name, want, status)
		}
		return nil
	})
	return app
}
