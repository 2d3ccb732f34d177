//go:build e2e

package upgrade

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

// loneDeployment never finishes a restart, since its new pod cannot share the only node with the old one.
const loneDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: lone}
spec:
  selector: &own {matchLabels: {app: lone}}
  template:
    metadata: {labels: {app: lone}}
    spec:
      affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: *own, topologyKey: kubernetes.io/hostname}]}}
      containers: [{name: probe, image: "` + node.ProbeImage + `"}]
`

// missAPod gives the controller a cause for a restart, which it begins some seconds later.
func (u *upgrade) missAPod(t *testing.T) {
	u.office = cluster.NewNamespace(t, "inject=false")
	cluster.ApplyYAML(t, loneDeployment, "--namespace", u.office)
	cluster.PodOf(t, u.office, "lone")
	cluster.Kubectl(t, "annotate", "namespace", u.office, "trustloom.dev/inject-")
}

func restartRecords() string {
	return cluster.Try("", "kubectl", "get", "configmap/trustloom-restarts", "--namespace", kubetest.Release, `--output=jsonpath={.data.restarts\.json}`).Stdout
}

func (u *upgrade) storeRestart(t *testing.T) {
	kubetest.Eventually(t, func() error { return kubetest.Contains(restartRecords(), `"lone"`, `"rolling"`) })
	// The phase and the message move on with time, and these must not.
	u.restartBefore = regexp.MustCompile(`"(uid|started)": ?"[^"]+"|"causes": ?\[[^]]+]`).FindAllString(restartRecords(), -1)
	if len(u.restartBefore) != 3 {
		t.Fatalf("the records should be of one restart: %s", restartRecords())
	}
	u.keep(u.office, "deployment/lone", "spec/template/metadata/annotations/kubectl.kubernetes.io/restartedAt")
}

func (u *upgrade) restartIsRemembered(t *testing.T) {
	kubetest.Must(t, kubetest.Contains(restartRecords(), u.restartBefore...))
	status := cluster.Try("", cluster.Binary, "status", "--namespace", u.office, "--output=json")
	kubetest.Must(t, kubetest.Contains(status.Stdout, `"restarts"`, `"started"`))
	if generation := cluster.Kubectl(t, "get", "deployment/lone", "--namespace", u.office, "--output=jsonpath={.metadata.generation}"); generation != "2" {
		t.Errorf("the Deployment should have been restarted once, and has the generation %s", generation)
	}

	// The new controller follows the restart to its end.
	cluster.Kubectl(t, "delete", "deployment/lone", "--namespace", u.office)
	kubetest.Eventually(t, func() error {
		if records := restartRecords(); strings.Contains(records, `"lone"`) {
			return fmt.Errorf("a deleted Deployment still has a record: %s", records)
		}
		return nil
	})
}
