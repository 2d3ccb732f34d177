//go:build e2e

package upgrade

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/releases"
)

// nodeMemory is what a NodeTrust can say only from the node's state.json.
var nodeMemory = []string{`"name":"retired"`, `"state":"Retained"`, "may still trust CAs that were removed"}

func (u *upgrade) goneSourceDelivers(t *testing.T) {
	namespace := cluster.NewNamespace(t, "bundles=partners", "targets=env,java")
	files := cluster.AwaitCAs(t, namespace, partner)
	if files.Data["ca-certificates.crt"] == files.Data["private.crt"] {
		t.Error("the bundle has lost its public roots")
	}
	pod := cluster.StartPod(t, node.NewPod(namespace))
	kubetest.Must(t, podTrusts(pod, partner))
	cluster.AwaitStatus(t, "partners", "SourceMissing")
	cluster.Kubectl(t, "delete", "pod", pod.Name, "--namespace", namespace)
}

func (u *upgrade) nodeRemembers(t *testing.T) {
	// The report that comes back is the new agent's.
	cluster.Kubectl(t, "delete", "nodetrust", node.Name)
	awaitReport(t, nodeMemory...)
	kubetest.Must(t, errors.Join(nodeTrusts(t, corp), nodeTrusts(t, partner), nodeTrusts(t, retired)))
}

func (u *upgrade) nothingChanged(t *testing.T) {
	// As a GitOps sync would, which takes the DaemonSet through the new webhook.
	u.applyDaemonSet(t)
	expectKept(t, u.storedBefore, u.stored(t))
	expectKept(t, u.runningBefore, u.running(t))
	for _, pod := range u.shopPods(t) {
		file := cluster.Exec(&pod, "", "cat", "/etc/trustloom/ca-certificates.crt")
		if file.Stdout != u.storedBefore["configmap/trustloom-ca data/ca-certificates.crt"] {
			t.Errorf("pod %s has other CAs than before: %s%s", pod.Name, file.Stdout, file.Stderr)
		}
	}
}

func (u *upgrade) routesAndSignerAnswer(t *testing.T) {
	routes, err := releases.Routes(u.from.Chart())
	kubetest.Must(t, err)
	var serving corev1.Secret
	kubetest.Must(t, cluster.Get(t.Context(), client.ObjectKey{Namespace: kubetest.Release, Name: "trustloom-webhook-tls"}, &serving))
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "trustloom-webhook." + kubetest.Release + ".svc"}
	config.RootCAs.AppendCertsFromPEM(serving.Data["ca.crt"])
	caller := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	address := cluster.Kubectl(t, "get", "pods", "--namespace", kubetest.Release, "--selector=app.kubernetes.io/component=webhook", "--output=jsonpath={.items[0].status.podIP}")

	// Only a route that exists reads the body, and finds it malformed.
	statuses := map[string]int{"/validate/nothing": http.StatusNotFound}
	for _, path := range routes {
		statuses[path] = http.StatusBadRequest
	}
	for path, want := range statuses {
		response, err := caller.Post("https://"+address+":9443"+path, "application/json", strings.NewReader("{"))
		kubetest.Must(t, err)
		kubetest.Must(t, response.Body.Close())
		if response.StatusCode != want {
			t.Errorf("%s answers %s, not %d", path, response.Status, want)
		}
	}
	csrtest.Issued(t, cluster.API, csrtest.Submit(t, cluster.API, testcsr.Workload(signerName, "shop", node.Address)), signing)
}

func (u *upgrade) nextChangeArrives(t *testing.T) {
	budget := writeBudget(t)
	u.helmUpgrade(t, setCA(t, next))
	// The new ca takes the old one's place. The other source, and what only trustloom still holds, stay.
	cluster.AwaitCAs(t, u.shop, next, signing, team)
	cluster.AwaitCAs(t, u.depot, next, signing, partner)
	for _, pod := range u.shopPods(t) {
		kubetest.Eventually(t, func() error { return podTrusts(&pod, next) })
		kubetest.Refused(t, podTrusts(&pod, corp), "unknown authority")
	}
	kubetest.Eventually(t, func() error { return nodeTrusts(t, next) })
	kubetest.Must(t, errors.Join(nodeTrusts(t, partner), nodeTrusts(t, retired)))

	cluster.Kubectl(t, "patch", "tlsprofile/edge", "--type=merge", `--patch={"spec":{"type":"Modern"}}`)
	cluster.Kubectl(t, "wait", "configmap/trustloom-tls", "--namespace", u.shop, "--for=jsonpath={.data.TLS_MIN_VERSION}=VersionTLS13", "--timeout", kubetest.Patience.String())

	kubetest.Eventually(t, func() error {
		if maps.Equal(budget, writeBudget(t)) {
			return errors.New("the rollout is not in the write budget")
		}
		return nil
	})
	budget = writeBudget(t)
	for until, bytes := range u.budgetBefore {
		if until > time.Now().Unix() && budget[until] < bytes {
			t.Errorf("the write budget has forgotten %d bytes that count until %d: %v", bytes, until, budget)
		}
	}
}

func (u *upgrade) daemonSetOptsOut(t *testing.T) {
	expectKept(t, u.runningBefore, u.running(t))

	// Only the release's record says which parts of the template are trustloom's to take out.
	cluster.Kubectl(t, "patch", "daemonset/logs", "--namespace", u.shop, `--patch={"spec":{"template":{"metadata":{"annotations":{
		"trustloom.dev/inject":"false", "trustloom.dev/tolerations":"", "trustloom.dev/skip-containers":"probe"}}}}}`)
	var logs appsv1.DaemonSet
	kubetest.Must(t, cluster.Get(t.Context(), client.ObjectKey{Namespace: u.shop, Name: "logs"}, &logs))
	spec := logs.Spec.Template.Spec
	container := spec.Containers[0]
	if len(spec.Volumes)+len(spec.Tolerations)+len(container.VolumeMounts) > 0 || len(container.Env) != 1 || container.Env[0].Value != "-Xmx64m" {
		t.Errorf("the template is not the owner's again: %s", &spec)
	}
}
