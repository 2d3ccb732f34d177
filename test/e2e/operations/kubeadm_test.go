//go:build e2e

package operations

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cert-manager/cert-manager/pkg/util/pki"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authentication "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/client-go/rest"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

const (
	signingFlag = "--cluster-signing-cert-file=" + kubernetesDir + "pki/split/signing.crt"
	// join does a new control-plane node's discovery, pinned to the new CA alone, and writes its manifests.
	join = `
hash=$(openssl x509 -in rotation/new/ca.crt -noout -pubkey | openssl pkey -pubin -outform der | sha256sum | cut -c-64)
cat > join.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
controlPlane: {localAPIEndpoint: {advertiseAddress: ` + node.Address + `}}
discovery: {bootstrapToken: {apiServerEndpoint: "` + node.Address + `:6443", token: ` + bootstrapToken + `, caCertHashes: ["sha256:$hash"]}}
END
rm manifests/kube-controller-manager.yaml
kubeadm join phase control-plane-prepare control-plane --config join.yaml
cat manifests/kube-controller-manager.yaml`
)

// kubeadmRotation runs the commands for kubeadm in docs/rotation.md, and looks at the cluster between them.
func kubeadmRotation(t *testing.T) {
	k := &kubeadmNode{}
	k.readManual(t)
	k.takeOver(t)
	oldCA := loadCA(t, "pki")

	t.Log("1. signing gets a file of its own")
	fetch, flag, upload, split := k.steps[1][0], k.steps[1][1], k.steps[1][2], k.steps[1][3]
	k.run(t, fetch)
	edited := strings.Replace(readFile(t, kubernetesDir, "rotation/cluster.yaml"), "controllerManager: {}\n", flag, 1)
	kubetest.Must(t, os.WriteFile(kubernetesDir+"rotation/cluster.yaml", []byte(edited), 0o644))
	kubetest.Must(t, kubetest.Contains(k.run(t, upload, `kubeadm upgrade diff "$(kubeadm version -o short)"`), "+    - "+signingFlag))
	k.run(t, split)
	startControllerManager(t)

	t.Log("2. the new CA is not trusted yet")
	k.run(t, k.steps[2]...)
	newCA := loadCA(t, "rotation/new")
	early := testca.New("alice", testca.IssuedBy(newCA), testca.Edit(func(c *x509.Certificate) {
		c.IsCA, c.KeyUsage, c.ExtKeyUsage = false, x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	})).Pair
	kubetest.Refused(t, logIn(t, early), "Unauthorized")

	t.Log("3. both are trusted, and the old one signs")
	k.run(t, k.steps[3]...)
	oldClient := requestClient(t, oldCA)
	kubetest.Must(t, logIn(t, oldClient))
	kubetest.Must(t, logIn(t, early))
	k.awaitTrust(t, oldCA, newCA)

	t.Log("4. the new one signs, and clients of both are accepted")
	k.run(t, k.steps[4]...)
	newClient := requestClient(t, newCA)
	kubetest.Must(t, logIn(t, newClient))
	kubetest.Must(t, logIn(t, oldClient))
	k.awaitTrust(t, oldCA, newCA)
	awaitKubelet(t)
	kubetest.Must(t, kubetest.Contains(k.run(t, join), signingFlag))

	t.Log("5. the kubelet changes its certificates")
	renew, verify := k.steps[5][0], k.steps[5][1]
	kubetest.Refused(t, k.try(verify).Err, "verification failed")
	k.run(t, renew)
	awaitKubelet(t)
	kubetest.Eventually(t, func() error { return k.try(verify).Err })
	k.run(t, "openssl verify -CAfile rotation/new/ca.crt /var/lib/kubelet/pki/kubelet-server-current.pem")

	t.Log("6. the old one is dropped")
	k.run(t, k.steps[6]...)
	kubetest.Refused(t, logIn(t, oldClient), "Unauthorized")
	kubetest.Must(t, logIn(t, requestClient(t, newCA)))
	k.awaitTrust(t, newCA)
	awaitKubelet(t)
	pod := node.NewPod("default")
	pod.Spec.NodeName = node.Name
	(&node.Cluster{API: admin(t)}).StartPod(t, pod)
}

func loadCA(t *testing.T, folder string) *testca.CA {
	pair, err := tls.LoadX509KeyPair(kubernetesDir+folder+"/ca.crt", kubernetesDir+folder+"/ca.key")
	kubetest.Must(t, err)
	return &testca.CA{Pair: testca.Pair{Certificate: pair.Leaf, Key: pair.PrivateKey.(crypto.Signer)}}
}

// requestClient returns a client certificate from kube-controller-manager, which must have used this CA.
func requestClient(t *testing.T, ca *testca.CA) testca.Pair {
	t.Helper()
	api, own := admin(t), testca.New("only its key is used")
	csr := testcsr.Request{Signer: "kubernetes.io/kube-apiserver-client", CommonName: "alice", Key: own.Key}.Using("client auth").Object()
	kubetest.Must(t, api.Create(t.Context(), csr))
	kubetest.Must(t, csrtest.Approve(api, csr))
	csrtest.Issued(t, api, csr, ca)
	return testca.Pair{CertPEM: csr.Status.Certificate, KeyPEM: own.KeyPEM}
}

func logIn(t *testing.T, alice testca.Pair) error {
	config := rest.AnonymousClientConfig(admin(t).Config)
	config.CertData, config.KeyData = alice.CertPEM, alice.KeyPEM
	api, err := authentication.NewForConfig(config)
	kubetest.Must(t, err)
	review, err := api.SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return kubetest.Contains(review.Status.UserInfo.Username, "alice")
}

// awaitTrust waits until every place that tells a client whom to trust has exactly these CAs.
func (k *kubeadmNode) awaitTrust(t *testing.T, cas ...*testca.CA) {
	t.Helper()
	embedded := regexp.MustCompile(`certificate-authority-data: (\S+)`)
	for _, command := range []string{
		"cat admin.conf", "cat super-admin.conf", "cat controller-manager.conf", "cat scheduler.conf", "cat kubelet.conf",
		"kubectl get configmap -n kube-public cluster-info -o jsonpath={.data.kubeconfig}",
		`kubectl get configmap -n default kube-root-ca.crt -o 'jsonpath={.data.ca\.crt}'`,
		"kubectl get configmap -n kube-system extension-apiserver-authentication -o jsonpath={.data.client-ca-file}",
	} {
		kubetest.Eventually(t, func() (err error) {
			bundle := []byte(k.try(command).Stdout)
			if match := embedded.FindSubmatch(bundle); match != nil {
				bundle, err = base64.StdEncoding.DecodeString(string(match[1]))
				kubetest.Must(t, err)
			}
			held, err := pki.DecodeX509CertificateSetBytes(bundle)
			lacks := func(ca *testca.CA) bool { return !slices.ContainsFunc(held, ca.Certificate.Equal) }
			if err != nil || len(held) != len(cas) || slices.ContainsFunc(cas, lacks) {
				return fmt.Errorf("%s gives %d CAs, which are not the %d that it should: %w", command, len(held), len(cas), err)
			}
			return nil
		})
	}
}
