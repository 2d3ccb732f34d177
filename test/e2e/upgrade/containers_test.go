//go:build e2e

package upgrade

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

const (
	vendorsImage = "e2e.test/vendor:e2e"
	publicRoots  = "clustertrustbundle/trustloom.dev:bundles:public-roots"
)

// loadVendorsImage makes an image of the probe, and of a system bundle with the vendor's CA.
func loadVendorsImage(t *testing.T) {
	folder := t.TempDir()
	stores := filepath.Join(folder, "etc", "ssl", "certs")
	kubetest.Must(t, errors.Join(
		os.Chmod(folder, 0o755), os.MkdirAll(stores, 0o755), os.WriteFile(filepath.Join(stores, "ca-certificates.crt"), vendor.CertPEM, 0o644),
		process.Run("", "install", "-D", process.InRepo(".build", "images", "probe"), filepath.Join(folder, "bin", "probe")).Err))
	node.LoadFolder(t, vendorsImage, folder)
}

// storeContainers starts a pod with a projection, and one that the agent merges for each way in which CAs are delivered.
func (u *upgrade) storeContainers(t *testing.T) {
	loadVendorsImage(t)
	kiosk := cluster.NewNamespace(t, "targets=env,image")
	newPod := func(namespace, name, target, image string) *corev1.Pod {
		pod := node.NewPod(namespace)
		pod.GenerateName, pod.Name, pod.Annotations = "", name, map[string]string{"trustloom.dev/targets": target}
		pod.Spec.Containers[0].Image, pod.Spec.Containers[0].Command = image, []string{"probe", "idle"}
		kubetest.Must(t, cluster.Create(t.Context(), pod))
		return pod
	}
	u.vendorsPod = newPod(kiosk, "merged", "image", vendorsImage)
	u.otherPods = []*corev1.Pod{u.vendorsPod, newPod(kiosk, "projected", "env", node.ProbeImage), newPod(u.depot, "storeless", "java,image", node.ProbeImage)}
	for _, pod := range u.otherPods {
		cluster.AwaitRunning(t, pod)
		kubetest.Eventually(t, func() error { return podTrusts(pod, corp) })
	}
	u.keep(kiosk, "pod/merged", "trustloom.dev/injected", "trustloom.dev/projected")
	u.keep(kiosk, "pod/projected", "trustloom.dev/injected", "trustloom.dev/projected")
	u.keep(u.depot, "pod/storeless", "trustloom.dev/injected")
	if volumes := u.otherPods[2].Spec.Volumes; !slices.ContainsFunc(volumes, func(v corev1.Volume) bool { return v.ConfigMap != nil }) {
		t.Errorf("the pod in the depot should have its CAs from a ConfigMap, and has the volumes %v", volumes)
	}
	u.keep(kubetest.Release, "clustertrustbundle/trustloom.dev:bundles:bundle-default", "spec/trustBundle", "trustloom.dev/revision", "trustloom.dev/changed")
	u.keep(kubetest.Release, publicRoots, "spec/signerName")
}

// containersFollow comes after the change from corp to next. Only the release's record on the node says
// that corp is not the image's own CA.
func (u *upgrade) containersFollow(t *testing.T) {
	for _, pod := range u.otherPods {
		kubetest.Eventually(t, func() error {
			if podTrusts(pod, corp) == nil {
				return errors.New("pod " + pod.Name + " still trusts the CA that was removed")
			}
			return podTrusts(pod, next)
		})
		kubetest.Refused(t, podTrusts(pod, corp), "unknown authority")
	}
	kubetest.Must(t, podTrusts(u.vendorsPod, vendor))
}
