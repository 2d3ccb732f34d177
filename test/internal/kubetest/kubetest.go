// Package kubetest drives a cluster as a user would, for integration and end-to-end tests alike.
package kubetest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/test/internal/process"
)

// Release is the name of the Helm release and of its namespace.
const Release = "trustloom"

// Patience is how long any wait lasts. It is generous, since no test is about speed.
// A developer who wants a failure sooner sets TRUSTLOOM_PATIENCE.
var Patience = patienceFromEnvironment()

func patienceFromEnvironment() time.Duration {
	text := cmp.Or(os.Getenv("TRUSTLOOM_PATIENCE"), "3m")
	patience, err := time.ParseDuration(text)
	if err != nil || patience <= 0 {
		fmt.Fprintf(os.Stderr, "TRUSTLOOM_PATIENCE is %q; give a duration above zero, such as 40s\n", text)
		os.Exit(2)
	}
	return patience
}

// API is an administrator's access to an API server.
type API struct {
	client.Client
	Config     *rest.Config
	Kubeconfig string
}

// Connect returns an API, and writes its kubeconfig file.
func Connect(config *rest.Config, kubeconfig string) (*API, error) {
	log.SetLogger(logr.Discard())
	config = rest.CopyConfig(config)
	config.QPS = -1
	c, err := client.New(config, client.Options{Scheme: kube.NewScheme()})
	if err != nil {
		return nil, err
	}
	return &API{c, config, kubeconfig}, WriteKubeconfig(config, kubeconfig)
}

// WriteKubeconfig writes a kubeconfig file for config's server and credentials.
func WriteKubeconfig(config *rest.Config, path string) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: config.BearerToken, ClientCertificateData: config.CertData, ClientKeyData: config.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, path)
}

// Try runs kubectl, helm or trustloom against the cluster.
func (a *API) Try(stdin, program string, args ...string) process.Result {
	return process.Run(stdin, append([]string{"env", "KUBECONFIG=" + a.Kubeconfig, program}, args...)...)
}

// Kubectl runs kubectl, which must succeed, and returns its output.
func (a *API) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	result := a.Try("", "kubectl", args...)
	Must(t, result.Err)
	return strings.TrimSpace(result.Stdout)
}

// ApplyYAML runs kubectl apply, which must succeed, and returns its warnings.
func (a *API) ApplyYAML(t testing.TB, manifest string, args ...string) string {
	t.Helper()
	result := a.Try(manifest, "kubectl", append([]string{"apply", "-f", "-"}, args...)...)
	Must(t, result.Err)
	return result.Stderr
}

// NewNamespace creates a namespace with annotations given as KEY=VALUE, less the prefix trustloom.dev/.
func (a *API) NewNamespace(t testing.TB, annotations ...string) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "team-", Annotations: Annotations(annotations...)}}
	Must(t, a.Create(t.Context(), namespace))
	// Pods need it, and the controller that makes it may be slow or not running.
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "default"}}
	Must(t, client.IgnoreAlreadyExists(a.Create(t.Context(), account)))
	return namespace.Name
}

// NewPod returns a pod for a cluster with no node, with annotations as NewNamespace takes them. It is not created yet.
func NewPod(namespace string, annotations ...string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "app-", Annotations: Annotations(annotations...)},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
}

// Annotations turns KEY=VALUE pairs into trustloom's annotations.
func Annotations(pairs ...string) map[string]string {
	annotations := map[string]string{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		annotations["trustloom.dev/"+key] = value
	}
	return annotations
}

type warningList []string

func (w *warningList) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	*w = append(*w, text)
}

// CreateWithWarnings creates an object, which must succeed, and returns admission's warnings.
func (a *API) CreateWithWarnings(t testing.TB, object client.Object, options ...client.CreateOption) string {
	t.Helper()
	var warnings warningList
	config := rest.CopyConfig(a.Config)
	config.WarningHandlerWithContext = &warnings
	c, err := client.New(config, client.Options{Scheme: a.Scheme(), Mapper: a.RESTMapper()})
	Must(t, err)
	Must(t, c.Create(t.Context(), object, options...))
	return strings.Join(warnings, "\n")
}

// AwaitCRDs waits until every CRD is served. kubectl wait alone fails on one that has no conditions yet.
func (a *API) AwaitCRDs(t testing.TB) {
	t.Helper()
	Eventually(t, func() error { return a.Try("", "kubectl", "wait", "crds", "--all", "--for=condition=Established").Err })
}

// Await calls check until it returns nil, and returns its last error if it never does.
func Await(check func() error) error {
	deadline := time.Now().Add(Patience)
	for {
		started := time.Now()
		err := check()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		// A costly check, such as one that starts kubectl, runs less often, so that it leaves the processor to the cluster.
		time.Sleep(min(max(2*time.Since(started), 100*time.Millisecond), 500*time.Millisecond))
	}
}

// Eventually fails the test unless check comes to return nil. It returns how long that took.
func Eventually(t testing.TB, check func() error) time.Duration {
	t.Helper()
	started := time.Now()
	Must(t, Await(check))
	return time.Since(started)
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Contains returns an error unless text holds every part.
func Contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from: %s", part, kube.Shorten(text, 3000))
		}
	}
	return nil
}

// Refused ends the test unless err is an error whose text holds every part.
func Refused(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("succeeded, but should have failed with %q", parts)
	}
	Must(t, Contains(err.Error(), parts...))
}

// WriteFile puts data in a file that lasts as long as the test, and returns its path.
func WriteFile(t testing.TB, name string, data []byte) string {
	t.Helper()
	// Not t.TempDir, whose name has the test's commas, at which Helm splits --set-file.
	folder, err := os.MkdirTemp("", "trustloom-")
	Must(t, err)
	t.Cleanup(func() { Must(t, os.RemoveAll(folder)) })
	path := filepath.Join(folder, name)
	Must(t, os.WriteFile(path, data, 0o600))
	return path
}

// Corpus returns the path of a public test file, and skips the test if there is no corpus.
func Corpus(t testing.TB, path ...string) string {
	t.Helper()
	folder := os.Getenv("TRUSTLOOM_CORPUS")
	if folder == "" {
		t.Skip("TRUSTLOOM_CORPUS is not set")
	}
	return filepath.Join(folder, filepath.Join(path...))
}
