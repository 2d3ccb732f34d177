//go:build e2e

package image

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/cli/inventory"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

func fingerprintOf(ca *testca.CA) string { return certs.Certificate{Raw: ca.DER}.SHA256() }

// awaitHolders waits until inventory --ca prints every part and exits with that status.
func awaitHolders(t *testing.T, ca string, exit int, args []string, parts ...string) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		result := cluster.Try("", cluster.Binary, append([]string{"inventory", "--ca", ca}, args...)...)
		if result.ExitCode() != exit {
			return fmt.Errorf("inventory exits with %d, and should with %d: %s%s", result.ExitCode(), exit, result.Stdout, result.Stderr)
		}
		return kubetest.Contains(result.Stdout, parts...)
	})
}

func awaitScreen(t *testing.T, args []string, parts ...string) {
	t.Helper()
	kubetest.Eventually(t, func() error { return kubetest.Contains(cluster.Try("", cluster.Binary, args...).Stdout, parts...) })
}

// patchDistrust is the one edit.
func patchDistrust(t *testing.T, bundle string, entries ...string) {
	t.Helper()
	cluster.Kubectl(t, "patch", "trustbundle", bundle, "--type=merge", `--patch={"spec":{"distrust":[`+strings.Join(entries, ",")+`]}}`)
}

// aPublicRoot returns one that the image and Node.js have.
func aPublicRoot(t *testing.T) certs.Certificate {
	roots := certs.PublicRoots()
	i := slices.IndexFunc(roots, func(root certs.Certificate) bool { return strings.Contains(root.Subject, "CN=ISRG Root X1") })
	if i < 0 {
		t.Fatal("the public roots lack the one that this test goes by")
	}
	return roots[i]
}

// testDistrust has the cluster to itself, since it asks about all of it and edits the node's store.
func testDistrust(t *testing.T) {
	teams, root := testca.New("team's"), aPublicRoot(t)
	namespace := cluster.NewNamespace(t)
	cluster.Kubectl(t, "create", "configmap", "trustloom-extra-cas", "--namespace", namespace, "--from-file", kubetest.WriteFile(t, "ca.pem", teams.CertPEM))
	cluster.AwaitCAs(t, namespace, corp, teams)
	pod := start(t, clientsPod(namespace))
	underEnv := podOf(namespace, "plain")
	underEnv.Annotations = kubetest.Annotations("targets=env")
	start(t, underEnv)
	private, vendors, ofTeam := serve(t, corp), serve(t, vendor), serve(t, teams)
	rootFile := kubetest.WriteFile(t, "root.pem", root.PEM())
	stolen := []string{fingerprintOf(vendor), fingerprintOf(teams), rootFile}

	awaitHolders(t, stolen[0], 1, nil, pod.Name, imageName("clients"), systemBundle, javaStore, "/app/vendor.crt", underEnv.Name)
	awaitHolders(t, stolen[1], 1, nil, pod.Name, "/etc/trustloom")
	awaitHolders(t, stolen[2], 1, nil, pod.Name, sitePackages+"/certifi/cacert.pem", "Node  ", node.Name)
	var list inventory.List
	kubetest.Must(t, json.Unmarshal([]byte(cluster.Try("", cluster.Binary, "inventory", "--output=json").Stdout), &list))
	ours := slices.DeleteFunc(list.CAs, func(ca inventory.CA) bool {
		return ca.SHA256 != fingerprintOf(corp) && !slices.Contains(stolen, ca.SHA256)
	})
	kubetest.Must(t, kubetest.Contains(fmt.Sprint(ours),
		"[bundle/default] 2 1", "[team/"+namespace+"] 2 0", "[image/"+imageName("clients")+" image/"+imageName("plain")+"] 2 0"))
	awaitScreen(t, []string{"explain", "--namespace", namespace, pod.Name, "--server", strings.TrimPrefix(vendors, "https://")}, `yes, by "CN=vendor"`)

	entries := []string{fmt.Sprintf(`{"sha256":%q}`, stolen[0]), fmt.Sprintf(`{"sha256":%q}`, stolen[1]), fmt.Sprintf(`{"inline":%q}`, root.PEM())}
	patchDistrust(t, "default", entries...)
	t.Cleanup(func() { patchDistrust(t, "default") })
	t.Log("a distrust reached a running container after", awaitFile(t, pod, "clients", "/app/vendor.crt", pemOf(corp)))
	for _, ca := range stolen {
		awaitHolders(t, ca, 1, nil, pod.Name, "until it restarts")
	}
	expectOutput(t, pod, "", "clients.sh", vendors)
	expectOutput(t, pod, "", "clients.sh", ofTeam)
	expectOutput(t, pod, allClients, "clients.sh", private)
	awaitScreen(t, []string{"status"}, "still trusted: pod "+namespace+"/"+underEnv.Name+` has "CN=vendor"`, "had, when it started,", "still trusted: node "+node.Name)
	kubetest.Must(t, cluster.Exec(pod, "", "/usr/sbin/update-ca-certificates", "--fresh").Err)
	expectNowhere(t, pod, root)

	// The image also has a server's certificate from the vendor's CA, which stays until it is distrusted too.
	const ownServer = "/etc/ssl/certs/own-server.pem"
	awaitHolders(t, stolen[0], 1, nil, "It has issued CN=own.test", "distrust it too")
	patchDistrust(t, "default", append(entries, fmt.Sprintf(`{"inline":%q}`, fileOf(pod, "clients", ownServer)))...)
	awaitFile(t, pod, "clients", ownServer, "")

	// A pod under env keeps its image's CA however often it restarts.
	cluster.Kubectl(t, "delete", "pods", "--namespace", namespace, "--all")
	pod = start(t, clientsPod(namespace))
	expectNowhere(t, pod, root)
	awaitHolders(t, stolen[0], 0, nil, "Nothing that was seen trusts CN=vendor")
	awaitHolders(t, stolen[1], 0, nil, "Nothing that was seen trusts CN=team's")
	awaitHolders(t, stolen[2], 0, []string{"--namespace", namespace})

	// The node's own store is its administrator's to edit. In the sandbox, that is a throwaway layer.
	kubetest.Must(t, os.WriteFile(systemBundle, []byte(strings.ReplaceAll(text(systemBundle), string(root.PEM()), "")), 0o644))
	awaitHolders(t, stolen[2], 1, nil, node.Name, " /etc/ssl/certs\n")
	kubetest.Must(t, os.Remove("/etc/ssl/certs/ISRG_Root_X1.pem"))
	awaitHolders(t, stolen[2], 1, nil, node.Name, "until it restarts")
	kubetest.Must(t, cluster.Restart("containerd"))
	awaitHolders(t, stolen[2], 0, nil)
	kubetest.Eventually(t, func() error { return cluster.Try("", cluster.Binary, "status").Err })

	patchDistrust(t, "default")
	awaitFile(t, pod, "clients", "/app/vendor.crt", pemOf(corp, teams, vendor))
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(fileOf(pod, "clients", systemBundle), string(root.PEM()), pemOf(vendor))
	})
	expectOutput(t, pod, allClients, "clients.sh", vendors)
	cluster.Kubectl(t, "delete", "pods", "--namespace", namespace, "--all")
}

// expectNowhere stands in for a server under a public root, whose key no test has. It reads each store that the clients read.
func expectNowhere(t *testing.T, pod *corev1.Pod, root certs.Certificate) {
	t.Helper()
	for _, store := range []string{systemBundle, javaStore, "/app/bundle.crt", sitePackages + "/certifi/cacert.pem", "/etc/ssl/certs/*.0", "/etc/ssl/certs/*.pem"} {
		held := certs.Survey([]byte(cluster.Exec(pod, "", "sh", "-c", "cat "+store).Stdout), nil)
		if _, found := certs.DistrustOf(root).Split(held); len(found) > 0 || len(held) < 100 {
			t.Errorf("%s has %d CAs, of which distrusted: %d", store, len(held), len(found))
		}
	}
}

// testNodeJSLosesADistrustedRoot has a server claim the root as its issuer. Node.js gets as far as the signature only if it has that root.
func testNodeJSLosesADistrustedRoot(t *testing.T) {
	root := aPublicRoot(t)
	parsed, err := x509.ParseCertificate(root.Raw)
	kubetest.Must(t, err)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	kubetest.Must(t, err)
	impostor := serve(t, testca.New("", testca.WithKey(key), testca.Edit(func(c *x509.Certificate) { c.RawSubject, c.SubjectKeyId = parsed.RawSubject, parsed.SubjectKeyId })))
	namespace, _ := newTeam(t)
	node.LoadFolder(t, imageName("node"), clientsFolder("image"), "NODE_OPTIONS=--no-warnings")
	const script = `require("https").get(process.argv[1], (answer) => { console.log(answer.statusCode); answer.resume() }).on("error", (e) => console.log(e.code))`
	expect := func(ofImpostor string) {
		t.Helper()
		pod := clientsPod(namespace)
		pod.Spec.Containers[0].Image = imageName("node")
		expectOutput(t, start(t, pod), ofImpostor, "/opt/node/bin/node", "-e", script, impostor)
		expectOutput(t, pod, "200", "/opt/node/bin/node", "-e", script, serve(t, corp))
	}
	expect("CERT_SIGNATURE_FAILURE")
	bundle := cluster.Kubectl(t, "get", "namespace", namespace, `--output=jsonpath={.metadata.annotations.trustloom\.dev/bundles}`)
	patchDistrust(t, bundle, fmt.Sprintf(`{"sha256":%q}`, root.SHA256()))
	t.Cleanup(func() { patchDistrust(t, bundle) })
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(cluster.AwaitCAs(t, namespace, corp).Data["ca-certificates.crt"], root.SHA256())
	})
	expect("UNABLE_TO_VERIFY_LEAF_SIGNATURE")
}

// testStoreOfAnInitContainer has one container make a store in an emptyDir, and another, which may not write there, outlive it.
func testStoreOfAnInitContainer(t *testing.T) {
	const store = "/venv/site-packages/certifi/cacert.pem"
	namespace, setCAs := newTeam(t)
	pod, next := podOf(namespace, "plain"), testca.New("next")
	pod.Spec.Volumes = []corev1.Volume{{Name: "venv"}}
	maker := pod.Spec.Containers[0]
	maker.Name, maker.VolumeMounts = "maker", []corev1.VolumeMount{{Name: "venv", MountPath: "/venv"}}
	maker.Env = []corev1.EnvVar{{Name: "ROOTS", Value: publicRoots}, {Name: "MERGED", Value: strings.TrimSpace(publicRoots + pemOf(corp))}}
	maker.Command = []string{"sh", "-c", `busybox mkdir -p "${0%/*}" && printf %s "$ROOTS" >"$0" && until [ "$(cat "$0")" = "$MERGED" ]; do sleep 0.1; done`, store}
	pod.Spec.InitContainers = []corev1.Container{maker}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "venv", MountPath: "/venv", ReadOnly: true}}
	start(t, pod)
	setCAs(next)
	kubetest.Eventually(t, func() error {
		if got := cluster.Exec(pod, "", "cat", store).Stdout; got != publicRoots+pemOf(next) {
			return fmt.Errorf("the store has the removed CA: %t, and the new one: %t", strings.Contains(got, pemOf(corp)), strings.Contains(got, pemOf(next)))
		}
		return nil
	})
}
