//go:build e2e

package image

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

// newDecoy makes a folder on the node that looks like a store, and fails the test if anything in it changes.
func newDecoy(t *testing.T, ca *testca.CA) string {
	decoy := tree{t, t.TempDir()}
	decoy.file("/ca-certificates.crt", pemOf(ca))
	decoy.file("/private.crt", pemOf(ca))
	state := func() string {
		return process.Run("", "find", decoy.folder, "-printf", "%p %i %s %C@\n").Stdout
	}
	before := state()
	t.Cleanup(func() {
		if after := state(); after != before || strings.Count(before, "\n") != 3 {
			t.Errorf("the decoy was:\n%sand is:\n%s", before, after)
		}
	})
	return decoy.folder
}

func testHostileImages(t *testing.T) {
	namespace, setCAs := newTeam(t)
	nodes := testca.New("the node's")
	onNode, inVolume := newDecoy(t, nodes), newDecoy(t, nodes)
	linkTo := func(target string) func(tree) { return func(image tree) { image.link(systemBundle, target) } }
	images := map[string]struct {
		fill func(tree)
		// event is empty for an image that can be merged, since its link leads to a place in its own layer.
		event string
	}{
		"absolute-link": {linkTo(onNode + "/ca-certificates.crt"), ""},
		"climbing-link": {linkTo(strings.Repeat("../", 20) + onNode + "/ca-certificates.crt"), ""},
		"folder-link":   {func(image tree) { image.link("/etc/ssl/certs", onNode); image.link("/usr/local/share", onNode) }, ""},
		"proc-link":     {linkTo("/proc/1/root" + onNode + "/ca-certificates.crt"), "StoreInVolume"},
		"volume-link":   {linkTo("/data/ca-certificates.crt"), "StoreInVolume"},
		"mounted-over":  {withVendorsBundle, "StoreInVolume"},
		"loop":          {linkTo("ca-certificates.crt"), "too many levels"},
		"fifo":          {func(image tree) { kubetest.Must(t, unix.Mkfifo(image.place(systemBundle), 0o644)) }, "not a regular file"},
		"device": {func(image tree) {
			kubetest.Must(t, unix.Mknod(image.place(systemBundle), unix.S_IFCHR|0o666, int(unix.Mkdev(1, 5)))) // as /dev/zero
		}, "not a regular file"},
		"huge":     {func(image tree) { image.file(systemBundle, strings.Repeat(pemOf(vendor), 20_000)) }, "larger than 4096 KiB"},
		"keystore": {func(image tree) { image.file(javaStore, "\xfe\xed\xfe\xed\x00\x00\x00\x02\xff\xff\xff\xff\x00") }, "cut short"},
		"deep":     {func(image tree) { image.file(strings.Repeat("/a", 60)+"/certifi/cacert.pem", "") }, "SearchCutShort"},
	}
	pod := podOf(namespace)
	for name, image := range images {
		loadSmallImage(t, name, image.fill)
		pod.Spec.Containers = append(pod.Spec.Containers, podOf(namespace, name).Spec.Containers...)
		last := len(pod.Spec.Containers) - 1
		mountHostPath(pod, last, inVolume, "/data", false)
		if name == "mounted-over" {
			mountHostPath(pod, last, inVolume+"/ca-certificates.crt", systemBundle, false)
		}
	}
	start(t, pod)
	for name, image := range images {
		if image.event != "" {
			cluster.AwaitEvent(t, namespace, pod.Name, "container "+name+": ", image.event)
		}
	}
	if report := cluster.Try("", cluster.Binary, "status", "--namespace", namespace); report.Err == nil || !strings.Contains(report.Stdout, "0 current") {
		t.Errorf("status finds nothing wrong:\n%s", report.Stdout)
	}

	// A change makes the agent go through them all once more.
	next := testca.New("next")
	setCAs(next)
	kubetest.Eventually(t, func() (err error) {
		for _, name := range []string{"absolute-link", "climbing-link", "folder-link"} {
			err = errors.Join(err, kubetest.Contains(fileOf(pod, name, onNode+"/ca-certificates.crt"), pemOf(next)))
		}
		return err
	})
	if strings.Contains(fileOf(pod, "absolute-link", onNode+"/ca-certificates.crt"), pemOf(nodes)) {
		t.Error("the node's file was read into a container")
	}
	if seen := cluster.Kubectl(t, "exec", "--namespace", namespace, pod.Name, "--container=mounted-over", "--", "cat", systemBundle); seen+"\n" != pemOf(nodes) {
		t.Error("the container has lost its own mount")
	}
}

func testForgedVolumes(t *testing.T) {
	namespace, _ := newTeam(t)
	kubetest.Must(t, cluster.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "forged"},
		Data:       map[string]string{"private.crt": strings.Repeat("no certificate\n", 60_000)},
	}))
	forge := func(source corev1.VolumeSource) *corev1.Pod {
		pod := podOf(namespace, "plain")
		pod.Annotations = kubetest.Annotations("inject=false", "injected=image")
		pod.Spec.Volumes = []corev1.Volume{{Name: "trustloom-ca", VolumeSource: source}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "trustloom-ca", MountPath: "/etc/trustloom"}}
		return start(t, pod)
	}
	from := func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} }
	onNode := forge(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: newDecoy(t, testca.New("the node's"))}})
	garbage := forge(corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: from("forged")}})
	projected := forge(corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
		Sources: []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: from("trustloom-ca")}}},
	}})
	cluster.AwaitEvent(t, namespace, garbage.Name, "BundleUnreadable", "no certificate")
	awaitFile(t, projected, "plain", systemBundle, pemOf(vendor, corp))
	for _, pod := range []*corev1.Pod{onNode, garbage} {
		awaitFile(t, pod, "plain", systemBundle, pemOf(vendor))
		awaitStatus(t, pod, drift.PodSurplus, "NoLongerGiven")
	}
}

func testAgentsLimits(t *testing.T) {
	config := rest.CopyConfig(cluster.Config)
	config.Impersonate = rest.ImpersonationConfig{
		UserName: "system:serviceaccount:" + kubetest.Release + ":trustloom-node-agent",
		Extra:    map[string][]string{"authentication.kubernetes.io/node-name": {node.Name}},
	}
	agent, err := client.New(config, client.Options{Scheme: cluster.Scheme(), DryRun: new(true)})
	kubetest.Must(t, err)
	record := func(kind, eventType, host string) error {
		return agent.Create(t.Context(), &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "made-up"}, InvolvedObject: corev1.ObjectReference{Kind: kind, Namespace: "default", Name: "any"},
			Type: eventType, Source: corev1.EventSource{Component: "trustloom-node-agent", Host: host},
		})
	}
	kubetest.Must(t, record("Pod", "Warning", node.Name))
	for _, refused := range []error{record("Pod", "Warning", "node2"), record("Pod", "Normal", node.Name), record("Deployment", "Warning", node.Name)} {
		kubetest.Refused(t, refused, "may record Events only")
	}

	// What one node has added to the inventory, no other can change or take away.
	facts := &v1alpha1.CAInventory{ObjectMeta: metav1.ObjectMeta{Name: "made-up"}}
	kubetest.Must(t, agent.Create(t.Context(), facts.DeepCopy()))
	kubetest.Refused(t, agent.Patch(t.Context(), facts, client.RawPatch(types.MergePatchType, []byte("{}"))), "cannot patch")
	kubetest.Refused(t, agent.Update(t.Context(), facts), "cannot update")
	kubetest.Refused(t, agent.Delete(t.Context(), facts), "cannot delete")
	facts.Finalizers = []string{"example.com/keep"}
	kubetest.Refused(t, agent.Create(t.Context(), facts), "nothing but a name and a spec")
}
