//go:build e2e

package image

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

const (
	allClients     = "apt curl git go java node php python requests ruby wget"
	readOnlyHabits = "session-verify hashed-folder git-sslcainfo java-options own-file"
)

// serve gives every path an empty answer, which git takes for an empty repository.
func serve(t *testing.T, ca *testca.CA) string {
	return node.ServeHandler(t, ca, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/HEAD") {
			fmt.Fprintln(w, "ref: refs/heads/main")
		} else if !strings.Contains(r.URL.Path, ".git/") {
			fmt.Fprintln(w, "hello")
		}
	}))
}

func expectOutput(t *testing.T, pod *corev1.Pod, want string, command ...string) {
	t.Helper()
	result := cluster.Exec(pod, "", command...)
	if got := strings.Join(strings.Fields(result.Stdout), " "); got != want || result.Err != nil {
		t.Errorf("%s printed %q, and should print %q: %v", command, got, want, result.Err)
	}
}

func testClients(t *testing.T) {
	namespace, _ := newTeam(t)
	private, vendors := serve(t, corp), serve(t, vendor)
	pod := clientsPod(namespace)
	// The CA must be there for the container's very first program.
	pod.Spec.Containers[0].Command = []string{"sh", "-c", "probe get " + private + " && exec sleep 1d"}
	start(t, pod)
	expectOutput(t, pod, allClients, "clients.sh", private)
	expectOutput(t, pod, allClients, "clients.sh", vendors)
	expectOutput(t, pod, readOnlyHabits+" store-writable", "habits.sh", vendors)
	// With no variable, requests reads certifi's file.
	expectOutput(t, pod, "hello", "env", "-u", "REQUESTS_CA_BUNDLE", "python3", "-c", "import requests; print(requests.get('"+private+"').text)")
	if !awaitStatus(t, pod, drift.PodCurrent, "") {
		t.Error("status does not find the namespace safe")
	}
}

// testOtherTargets holds the manual's comparison of the targets to what the clients do.
func testOtherTargets(t *testing.T) {
	private, vendors := serve(t, corp), serve(t, vendor)
	for _, test := range []struct{ targets, gain, keepVendor string }{
		{"env", "curl git go node python requests ruby", "apt git go java php wget"},
		{"env,java", "curl git go java node python requests ruby", "apt git go php wget"},
		{"env,system,java", allClients, ""},
	} {
		t.Run(test.targets, func(t *testing.T) {
			namespace, _ := newTeam(t, "targets="+test.targets)
			pod := startWithOwnSSLFolder(t, clientsPod(namespace))
			expectOutput(t, pod, test.gain, "clients.sh", private)
			expectOutput(t, pod, test.keepVendor, "clients.sh", vendors)
		})
	}
}

func testLockedDown(t *testing.T) {
	namespace, _ := newTeam(t)
	pod, vendors := clientsPod(namespace), serve(t, vendor)
	pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{ReadOnlyRootFilesystem: new(true), RunAsUser: new(int64(1000)), RunAsGroup: new(int64(1000))}
	start(t, pod)
	expectOutput(t, pod, allClients, "clients.sh", serve(t, corp))
	expectOutput(t, pod, allClients, "clients.sh", vendors)
	expectOutput(t, pod, readOnlyHabits, "habits.sh", vendors)
}

func testRotation(t *testing.T) {
	namespace, setCAs := newTeam(t)
	// A CA's successor often has its subject, and so its hashed name.
	next, private := testca.New("corp"), serve(t, corp)
	pod := start(t, clientsPod(namespace))
	// The bundle is made anew from the anchors, with links in place of the agent's hashed files.
	kubetest.Must(t, cluster.Exec(pod, "", "/usr/sbin/update-ca-certificates").Err)
	expectOutput(t, pod, "hello", "wget", "--quiet", "--output-document=-", private)

	// The vendor's CA comes and goes with the bundle too, and is the image's own all the same.
	setCAs(corp, next, vendor)
	t.Log("a new CA took", kubetest.Eventually(t, func() error { return kubetest.Contains(fileOf(pod, "clients", "/app/vendor.crt"), pemOf(next)) }))
	setCAs(next)
	t.Log("a removal took", awaitFile(t, pod, "clients", "/app/vendor.crt", pemOf(vendor, next)))
	certifi := sitePackages + "/certifi/cacert.pem"
	awaitFile(t, pod, "clients", certifi, text(clientsFolder("image")+certifi)+pemOf(next))

	expectOutput(t, pod, allClients, "clients.sh", serve(t, next))
	expectOutput(t, pod, "", "clients.sh", private)
	// update-ca-certificates has dropped the vendor's CA from the system bundle, as it does without trustloom.
	expectOutput(t, pod, "java node requests", "clients.sh", serve(t, vendor))
	expectOutput(t, pod, "", "find", "-L", "/etc/ssl/certs", "-type", "l")
	awaitStatus(t, pod, drift.PodStale, "StartedBeforeChange")
}

func testKindsOfContainer(t *testing.T) {
	namespace, _ := newTeam(t)
	fetch := "probe get " + serve(t, corp)
	container := func(name, script string) corev1.Container {
		// This image has no store at all.
		return corev1.Container{Name: name, Image: node.ProbeImage, Command: []string{"sh", "-c", script}}
	}
	pod := podOf(namespace)
	pod.Annotations = kubetest.Annotations("skip-containers=skipped")
	sidecar := container("sidecar", fetch+" && exec probe idle")
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	pod.Spec.InitContainers = []corev1.Container{container("init", fetch), sidecar}
	pod.Spec.Containers = []corev1.Container{container("main", fetch+" && exec probe idle"), container("skipped", "! "+fetch+" && exec probe idle")}
	start(t, pod)
	awaitStatus(t, pod, drift.PodCurrent, "")
	for _, status := range pod.Status.InitContainerStatuses {
		if status.RestartCount > 0 {
			t.Errorf("%s failed at first", status.Name)
		}
	}
	const variables = "echo $NODE_EXTRA_CA_CERTS $UV_SYSTEM_CERTS $SSL_CERT_FILE"
	expectOutput(t, pod, "/etc/trustloom/private.crt true", "sh", "-c", variables)
	if supplied := fileOf(pod, "main", systemBundle); supplied != cluster.Exec(pod, "", "cat", "/etc/trustloom/ca-certificates.crt").Stdout || len(supplied) < 100_000 {
		t.Error("the supplied store is not the bundle with its public roots")
	}

	cluster.Kubectl(t, "debug", "--namespace", namespace, pod.Name, "--profile=baseline", "--image", node.ProbeImage, "--container=debug", "--target=main", "--", "sh", "-c", fetch)
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(cluster.Try("", "kubectl", "logs", "--namespace", namespace, pod.Name, "--container=debug").Stdout, "hello")
	})

	// With env and system the webhook's mounts cover the system's stores, which is no fault.
	combined, _ := newTeam(t, "targets=env,system,java,image", "skip-env=NODE_EXTRA_CA_CERTS")
	pod = start(t, podOf(combined, "plain"))
	awaitStatus(t, pod, drift.PodCurrent, "")
	expectOutput(t, pod, "/etc/trustloom/ca-certificates.crt", "sh", "-c", variables)
}
