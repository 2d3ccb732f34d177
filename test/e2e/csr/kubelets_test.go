//go:build e2e

package csr

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

func awaitRequest(t *testing.T, signerName, user string) (found *csrtest.CSR) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		var list certificatesv1.CertificateSigningRequestList
		if err := cluster.List(t.Context(), &list, client.MatchingFields{"spec.signerName": signerName}); err != nil {
			return err
		}
		for i := range list.Items {
			if found = &list.Items[i]; found.Spec.Username == user {
				return nil
			}
		}
		return fmt.Errorf("%s has asked nothing of %s", user, signerName)
	})
	return found
}

// The node here also runs the API server, so its address is that of the kubernetes Service's endpoint.
func servingRequestIsApproved(t *testing.T) {
	pending := awaitRequest(t, servingSigner, "system:node:"+node.Name)
	if fate := csrtest.Fate(t, cluster.API, pending); fate != "Pending" {
		t.Fatalf("before the install the request is %s", fate)
	}
	cluster.Helm(t, "install", "--set=webhook.replicas=1", "--set=approver.signerNames={"+servingSigner+"}")
	csrtest.AwaitFate(t, cluster.API, pending, "Approved")

	var pods corev1.PodList
	kubetest.Must(t, cluster.List(t.Context(), &pods, client.MatchingLabels{"app.kubernetes.io/component": "approver"}))
	started := pods.Items[0].Status.ContainerStatuses[0].State.Running.StartedAt
	t.Logf("the kubelet's request was approved %s after the approver started, in whole seconds", pending.Status.Conditions[0].LastUpdateTime.Sub(started.Time))

	asked := time.Now()
	csrtest.AwaitFate(t, cluster.API, csrtest.Submit(t, cluster.API, testcsr.Serving(node.Name, node.Address)), "Approved")
	t.Logf("a new request was approved in %s", time.Since(asked))
}

const (
	bootstrapToken = "abcdef.0123456789abcdef"
	// secondNode runs in a mount namespace of its own, since some of a kubelet's paths are fixed.
	secondNode = `set -e
for folder in /var/lib/kubelet /var/lib/containerd /var/log; do
  mkdir -p "$1$folder"
  mount --bind "$1$folder" "$folder"
done
mount -t tmpfs node2 /run
mount --make-rshared /
ip address add 192.0.2.2/24 dev node0
containerd &
until ctr --namespace=k8s.io images import "$2"; do sleep 1; done
exec kubelet --config=` + node.KubeletConfig + ` --hostname-override=node2 --node-ip=192.0.2.2 --port=10260 --healthz-port=0 \
  --bootstrap-kubeconfig="$3" --kubeconfig=/var/lib/kubelet/kubeconfig --rotate-certificates --register-with-taints=second:NoSchedule`
)

func secondKubeletJoins(t *testing.T) {
	id, secret, _ := strings.Cut(bootstrapToken, ".")
	cluster.Kubectl(t, "create", "secret", "generic", "bootstrap-token-"+id, "--namespace=kube-system", "--type=bootstrap.kubernetes.io/token",
		"--from-literal=token-id="+id, "--from-literal=token-secret="+secret, "--from-literal=usage-bootstrap-authentication=true")
	config := rest.AnonymousClientConfig(cluster.Config)
	config.BearerToken = bootstrapToken
	kubetest.Must(t, kubetest.WriteKubeconfig(config, cluster.Path("bootstrap.kubeconfig")))

	started := time.Now()
	kubetest.Must(t, cluster.Run("node2", "unshare", "--mount", "sh", "-c", secondNode, "node2",
		cluster.Path("node2"), process.InRepo(".build", "images", "probe.tar"), cluster.Path("bootstrap.kubeconfig")))
	for _, request := range []struct{ signerName, user string }{{clientSigner, "system:bootstrap:" + id}, {servingSigner, "system:node:node2"}} {
		csr := awaitRequest(t, request.signerName, request.user)
		csrtest.Issued(t, cluster.API, csr, cluster.CA)
		kubetest.Must(t, kubetest.Contains(csr.Status.Conditions[0].Message, "trustloom"))
		csrtest.AwaitEvent(t, cluster.API, csr.Name, "Signed")
	}
	cluster.Kubectl(t, "wait", "node/node2", "--for=condition=Ready", "--timeout="+kubetest.Patience.String())
	t.Logf("node2 had both certificates and was Ready after %s", time.Since(started))

	pod := node.NewPod(cluster.NewNamespace(t))
	pod.Spec.NodeName, pod.Spec.HostNetwork = "node2", true
	pod.Spec.Containers[0].Command = []string{"sh", "-c", "echo hello from node2; exec probe idle"}
	cluster.StartPod(t, pod)
	kubetest.Eventually(t, func() error {
		logs := cluster.Try("", "kubectl", "logs", "--namespace", pod.Namespace, pod.Name)
		return kubetest.Contains(logs.Stdout+logs.Stderr, "hello from node2")
	})
}

func TestDocumentedRecoveryCertificateIsANodesIdentity(t *testing.T) {
	page, err := os.ReadFile(process.InRepo("docs", "certificates.md"))
	kubetest.Must(t, err)
	commands := regexp.MustCompile("(?s)openssl req -x509.*?\n *```").Find(page)
	folder := t.TempDir()
	script := fmt.Sprintf("set -e; cd %s; cp %s signing.crt; cp %s .; NODE=lost\n%s", folder, cluster.Path("ca.crt"), cluster.Path("ca.key"), strings.TrimSuffix(string(commands), "```"))
	kubetest.Must(t, process.Run(script, "sh").Err)

	config := rest.AnonymousClientConfig(cluster.Config)
	config.CertFile = folder + "/kubelet-client-recovery.pem"
	config.KeyFile = config.CertFile
	asNode, err := client.New(config, client.Options{Scheme: cluster.Scheme()})
	kubetest.Must(t, err)
	var review authenticationv1.SelfSubjectReview
	kubetest.Must(t, asNode.Create(t.Context(), &review))
	kubetest.Must(t, kubetest.Contains(review.Status.UserInfo.String(), "system:node:lost", "system:nodes"))
}
