//go:build e2e

package operations

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

const (
	kubernetesDir  = "/etc/kubernetes/"
	bootstrapToken = "abcdef.0123456789abcdef"
	// configure is what kubeadm init does before there is an API server, less the kubelet's unit.
	configure = `
cat > init.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: ` + node.Address + `}
nodeRegistration: {name: ` + node.Name + `}
bootstrapTokens: [{token: ` + bootstrapToken + `}]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version -o short)
encryptionAlgorithm: ECDSA-P256
END
for phase in "certs all" "kubeconfig all" "etcd local" "control-plane all"; do kubeadm init phase $phase --config init.yaml; done
mv kubelet.conf bootstrap-kubelet.conf
cat > /var/lib/kubelet/instance-config.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
END`
	// standIns note what a command wants restarted. There is no systemd, and the control plane has no images.
	standIns = `
crictl() { echo "restart: control plane"; }
systemctl() { echo "$1: $2"; }
`
)

// kubeadmNode is a cluster whose files kubeadm has written, and whose programs the test starts from them.
type kubeadmNode struct {
	// prelude and steps are the manual's code blocks: the one before the first step, and each step's.
	prelude string
	steps   [][]string
}

func (k *kubeadmNode) readManual(t *testing.T) {
	_, section, found := strings.Cut(readFile(t, process.InRepo("docs", "rotation.md")), "\n## A kubeadm cluster's CA\n")
	if !found {
		t.Fatal("docs/rotation.md has no section on kubeadm")
	}
	section, _, _ = strings.Cut(section, "\n## ")
	for _, step := range regexp.MustCompile(`\n### \d`).Split(section, -1) {
		var blocks []string
		for _, block := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(step, -1) {
			blocks = append(blocks, block[1])
		}
		k.steps = append(k.steps, blocks)
	}
	k.prelude = k.steps[0][0]
}

func (k *kubeadmNode) try(commands string) process.Result {
	path := "PATH=" + process.InRepo(".build", "images") + ":" + os.Getenv("PATH")
	return process.Run("", "env", path, "HOME="+cluster.Folder, "bash", "-euo", "pipefail", "-c", standIns+k.prelude+commands)
}

// run runs each block of commands, and then restarts what it asked for.
func (k *kubeadmNode) run(t *testing.T, blocks ...string) (output string) {
	t.Helper()
	for _, commands := range blocks {
		result := k.try(commands)
		if output = result.Stdout; result.Err != nil {
			t.Fatal(result.Err, output)
		}
		if strings.Contains(output, "restart: control plane") {
			startControlPlane(t)
		}
		if strings.Contains(output, "restart: kubelet") {
			startKubelet(t)
		}
	}
	return output
}

// takeOver ends the package's cluster and starts kubeadm's on the same node.
func (k *kubeadmNode) takeOver(t *testing.T) {
	for name, running := range cluster.Processes {
		if name != "containerd" {
			running.Kill()
		}
	}
	k.run(t, configure)
	// The test's etcd is older than kubeadm's, and lacks these settings.
	etcd := slices.DeleteFunc(staticCommand(t, "etcd"), regexp.MustCompile(`^--(experimental-|feature-gates|watch-progress)`).MatchString)
	restart(t, "etcd", append(etcd, "--unsafe-no-fsync")...)
	startControlPlane(t)
	k.run(t, "kubeadm init phase bootstrap-token --config init.yaml")
	startKubelet(t)
	awaitKubelet(t)
	k.run(t, "rm bootstrap-kubelet.conf; kubeadm init phase upload-config all --config init.yaml")

	// kubeadm upgrade reads the API server's address from its mirror pod.
	mirror := node.NewPod("kube-system")
	mirror.Spec.NodeName, mirror.Labels = node.Name, map[string]string{"component": "kube-apiserver", "tier": "control-plane"}
	mirror.Annotations = map[string]string{"kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint": node.Address + ":6443"}
	kubetest.Eventually(t, func() error { return admin(t).Create(t.Context(), mirror) })
}

func restart(t *testing.T, name string, command ...string) {
	t.Helper()
	name = "kubeadm-" + name
	if running := cluster.Processes[name]; running != nil {
		running.Kill()
	}
	kubetest.Must(t, cluster.Run(name, command...))
}

func staticCommand(t *testing.T, name string) []string {
	var pod corev1.Pod
	kubetest.Must(t, yaml.Unmarshal([]byte(readFile(t, kubernetesDir, "manifests", name+".yaml")), &pod))
	return pod.Spec.Containers[0].Command
}

// startControllerManager has it skip the election, which would wait out the last one's lease.
func startControllerManager(t *testing.T) {
	const name = "kube-controller-manager"
	restart(t, name, append(staticCommand(t, name), "--leader-elect=false", "--kube-api-qps=200", "--kube-api-burst=400")...)
}

func startControlPlane(t *testing.T) {
	restart(t, "kube-apiserver", staticCommand(t, "kube-apiserver")...)
	api := kubernetes.NewForConfigOrDie(admin(t).Config)
	kubetest.Eventually(t, func() error { return api.RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() })
	startControllerManager(t)
}

func startKubelet(t *testing.T) {
	restart(t, "kubelet", "kubelet", "--config="+node.KubeletConfig, "--hostname-override="+node.Name, "--node-ip="+node.Address,
		"--bootstrap-kubeconfig="+kubernetesDir+"bootstrap-kubelet.conf", "--kubeconfig="+kubernetesDir+"kubelet.conf",
		"--client-ca-file="+kubernetesDir+"pki/ca.crt", "--anonymous-auth=false", "--rotate-certificates", "--rotate-server-certificates")
}

// awaitKubelet approves its serving request, and waits until the API server's call to it is accepted.
func awaitKubelet(t *testing.T) {
	t.Helper()
	api := admin(t)
	raw := kubernetes.NewForConfigOrDie(api.Config).RESTClient()
	kubetest.Eventually(t, func() error {
		var requests certificatesv1.CertificateSigningRequestList
		kubetest.Must(t, api.List(t.Context(), &requests, client.MatchingFields{"spec.signerName": certificatesv1.KubeletServingSignerName}))
		for _, csr := range requests.Items {
			if len(csr.Status.Conditions) == 0 {
				kubetest.Must(t, csrtest.Approve(api, &csr))
			}
		}
		return raw.Get().AbsPath("/api/v1/nodes", node.Name, "proxy/healthz").Do(t.Context()).Error()
	})
}

// admin connects with admin.conf as it is now.
func admin(t *testing.T) *kubetest.API {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubernetesDir+"admin.conf")
	kubetest.Must(t, err)
	api, err := kubetest.Connect(config, cluster.Path("kubeadm.kubeconfig"))
	kubetest.Must(t, err)
	return api
}
