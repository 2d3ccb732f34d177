package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

func TestABundleCountsTheNodesThatItSelects(t *testing.T) {
	withChart(t)
	pool := map[string]string{"pool": "counted"}
	bundle := newBundle(t, inline(corp))
	forRegistry := func(registry string) func(*v1alpha1.TrustBundle) {
		return func(b *v1alpha1.TrustBundle) {
			b.Spec.Nodes = &v1alpha1.BundleNodes{Selector: &metav1.LabelSelector{MatchLabels: pool}, Registries: []string{registry}}
		}
	}
	kubetest.Refused(t, edit(t, bundle.DeepCopy(), forRegistry("https://harbor.corp/")), `write "harbor.corp"`)
	kubetest.Must(t, edit(t, bundle, forRegistry("harbor.corp")))
	cluster.AwaitStatus(t, bundle.Name, `"nodes":{"current":0,"pending":0,"failed":0}`)

	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{GenerateName: "counted-", Labels: pool}}
	kubetest.Must(t, cluster.Create(t.Context(), node))
	cluster.AwaitStatus(t, bundle.Name, `"nodes":{"current":0,"pending":1,"failed":0}`)
	kubetest.Must(t, cluster.Delete(t.Context(), node))
	cluster.AwaitStatus(t, bundle.Name, `"nodes":{"current":0,"pending":0,"failed":0}`)
}

func TestTheNodeAgentGetsOnlyTheHostAccessThatItsValuesNeed(t *testing.T) {
	const forPulls = "/etc/containerd/certs.d /etc/containers/certs.d /var/lib/trustloom"
	for values, want := range map[string]string{
		"systemStore=false": "reads [/etc /proc], writes [" + forPulls + "], may [CHOWN]",
		"systemStore=true": "reads [/etc /proc /usr /bin /sbin /lib], writes [" + forPulls +
			" /etc/ssl /etc/pki /usr/local /var/lib/ca-certificates /dev/null], may [CHOWN DAC_OVERRIDE SYS_CHROOT]",
		"hostPaths.programs={/usr,/lib64},nodeAgent.hostPaths.systemStore={/etc/pki}": "reads [/etc /proc /usr /lib64], writes [" + forPulls +
			" /etc/pki /dev/null], may [CHOWN DAC_OVERRIDE SYS_CHROOT]",
		"mergeImages=true,nodeAgent.kubeletTLS.enabled=true": "reads [/proc], writes [], may [CHOWN DAC_OVERRIDE SYS_CHROOT SYS_PTRACE LEASE]",
		"mergeImages=true,nodeAgent.kubeletTLS.enabled=true,nodeAgent.enabled=false": "reads [/proc], writes [/var/lib/trustloom], " +
			"may [CHOWN DAC_OVERRIDE SYS_PTRACE LEASE]",
		"systemStore=false,nodeAgent.kubeletTLS.enabled=true": "reads [/etc /proc], writes [" + forPulls + " /etc/kubernetes/kubelet.conf.d], may [CHOWN]",
	} {
		rendered := render("--show-only=templates/node-agent.yaml", "--set=nodeAgent.enabled=true,nodeAgent."+values)
		kubetest.Must(t, rendered.Err)
		pod := daemonSetIn(t, rendered.Stdout).Spec.Template.Spec
		container := pod.Containers[0]
		folders := map[bool][]string{}
		for i, mount := range container.VolumeMounts {
			if volume := pod.Volumes[i]; volume.HostPath != nil {
				folders[mount.ReadOnly] = append(folders[mount.ReadOnly], volume.HostPath.Path)
				if mount.ReadOnly && *volume.HostPath.Type != corev1.HostPathDirectory {
					t.Errorf("%s: %s is only read, and would be created", values, volume.HostPath.Path)
				}
			} else if slices.ContainsFunc(container.VolumeMounts[:i], func(earlier corev1.VolumeMount) bool { return earlier.MountPath == mount.MountPath }) {
				t.Errorf("%s: %s is mounted twice", values, mount.MountPath)
			}
		}
		got := fmt.Sprintf("reads %v, writes %v, may %v", folders[true], folders[false], container.SecurityContext.Capabilities.Add)
		if diff := cmp.Diff(want, got); diff != "" || pod.HostPID || container.SecurityContext.Privileged != nil {
			t.Errorf("%s: %s", values, diff)
		}
	}
}

func daemonSetIn(t *testing.T, manifests string) (daemonSet appsv1.DaemonSet) {
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		if strings.Contains(document, "\nkind: DaemonSet\n") {
			kubetest.Must(t, yaml.UnmarshalStrict([]byte(document), &daemonSet))
			return daemonSet
		}
	}
	t.Fatal("there is no DaemonSet")
	return daemonSet
}

func TestTheWindowsAgentNeedsItsImage(t *testing.T) {
	kubetest.Refused(t, render("--set=nodeAgent.enabled=true,nodeAgent.windows.enabled=true").Err, "nodeAgent.windows.image is empty")
}
