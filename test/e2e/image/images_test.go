//go:build e2e

package image

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

const (
	systemBundle = "/etc/ssl/certs/ca-certificates.crt"
	javaStore    = "/etc/ssl/certs/java/cacerts"
	sitePackages = "/opt/venv/lib/python3/site-packages"
)

// publicRoots are enough of them to make a store general.
var publicRoots = string(certs.NewBundle(certs.PublicRoots()[:10]).PEM())

func imageName(name string) string { return "e2e.test/" + name + ":e2e" }

// tree is the folder from which an image is made.
type tree struct {
	testing.TB
	folder string
}

// place returns where a path of the image is, and makes its folder.
func (t tree) place(name string) string {
	kubetest.Must(t, os.MkdirAll(filepath.Dir(t.folder+name), 0o755))
	return t.folder + name
}

func (t tree) file(name, content string) {
	kubetest.Must(t, os.WriteFile(t.place(name), []byte(content), 0o644))
}

func (t tree) link(name, target string) { kubetest.Must(t, os.Symlink(target, t.place(name))) }

// loadSmallImage makes an image of a shell and whatever fill adds.
func loadSmallImage(t testing.TB, name string, fill func(tree), variables ...string) {
	t.Helper()
	image := tree{t, t.TempDir()}
	node.CopyPrograms(t, image.folder, "busybox")
	for _, applet := range []string{"sh", "sleep", "cat", "env", "chroot"} {
		image.link("/usr/bin/"+applet, "busybox")
	}
	fill(image)
	kubetest.Must(t, os.Chmod(image.folder, 0o755))
	node.LoadFolder(t, imageName(name), image.folder, variables...)
}

func withVendorsBundle(image tree) { image.file(systemBundle, pemOf(vendor)) }

func clientsFolder(name string) string { return filepath.Join(os.Getenv("TOOLS"), "clients", name) }

// loadClientsImage builds the vendor's CA in, in the ways that Dockerfiles commonly do.
func loadClientsImage(t testing.TB) {
	t.Helper()
	image := tree{t, t.TempDir()}
	kubetest.Must(t, errors.Join(
		process.Run("", "cp", "-a", clientsFolder("image")+"/.", image.folder).Err,
		process.Run("", "install", "testdata/clients.sh", "testdata/habits.sh", process.InRepo(".build", "images", "probe"), image.folder+"/usr/bin").Err,
	))
	bundle := text(image.folder+systemBundle) + pemOf(vendor)
	all, err := certs.Read(systemBundle, []byte(bundle))
	kubetest.Must(t, err)
	store, err := certs.NewBundle(all).JKS()
	kubetest.Must(t, err)
	image.file(systemBundle, bundle)
	image.file(javaStore, string(store))
	image.file("/app/bundle.crt", bundle)
	image.file("/app/vendor.crt", pemOf(vendor))
	image.file("/etc/ssl/certs/own-server.pem", string(vendor.Server("own.test").CertPEM))
	node.LoadFolder(t, imageName("clients"), image.folder, "PYTHONPATH="+sitePackages,
		"NODE_EXTRA_CA_CERTS=/app/vendor.crt", "REQUESTS_CA_BUNDLE=/app/bundle.crt", "JAVA_TOOL_OPTIONS=-Dapp.flag=kept")
}

func clientsPod(namespace string) *corev1.Pod {
	pod := podOf(namespace, "clients")
	mountHostPath(pod, 0, clientsFolder("lib"), "/usr/lib", true)
	mountHostPath(pod, 0, clientsFolder("node"), "/opt/node", true)
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "tmp"})
	pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "tmp", MountPath: "/tmp"})
	return pod
}

// startWithOwnSSLFolder mounts /usr/lib in parts, since the target system steps aside for a mount that covers /usr/lib/ssl.
func startWithOwnSSLFolder(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	container := &pod.Spec.Containers[0]
	i := slices.IndexFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == "/usr/lib" })
	whole := container.VolumeMounts[i]
	container.VolumeMounts = slices.Delete(container.VolumeMounts, i, i+1)
	folders, err := os.ReadDir(clientsFolder("lib"))
	kubetest.Must(t, err)
	for _, folder := range folders {
		if name := folder.Name(); name != "ssl" {
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: whole.Name, SubPath: name, MountPath: "/usr/lib/" + name, ReadOnly: true})
		}
	}
	const debiansLinks = "mkdir /usr/lib/ssl && ln -s /etc/ssl/certs /usr/lib/ssl/certs && ln -s " + systemBundle + " /usr/lib/ssl/cert.pem"
	kubetest.Must(t, cluster.Exec(start(t, pod), "", "sh", "-c", debiansLinks).Err)
	return pod
}
