//go:build e2e

package image

import (
	"crypto/rand"
	"encoding/asn1"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

const gateFile = "/opt/nri/plugins/05-trustloom-gate"

// witness is a pod whose first instruction notes what its stores hold, and Node's variable, in a file on the node.
type witness struct {
	*corev1.Pod
	file string
}

// newWitness returns a pod that is not created yet. With RestartPolicyNever it ends at once.
func newWitness(t testing.TB, namespace, image string, restart corev1.RestartPolicy, stores ...string) witness {
	pod, folder := podOf(namespace, image), t.TempDir()
	pod.GenerateName, pod.Name, pod.Spec.RestartPolicy = "", "witness-"+strings.ToLower(rand.Text()), restart
	script := fmt.Sprintf(`{ cat %s; echo "$NODE_EXTRA_CA_CERTS;"; } >>/notes/starts`, strings.Join(append(stores, systemBundle), " "))
	if restart != corev1.RestartPolicyNever {
		script += "; exec sleep 1d"
	}
	pod.Spec.Containers[0].Command = []string{"sh", "-c", script}
	mountHostPath(pod, 0, folder, "/notes", false)
	return witness{pod, folder + "/starts"}
}

func (w witness) create(t testing.TB) witness {
	kubetest.Must(t, cluster.Create(t.Context(), w.Pod))
	return w
}

// awaitStart waits for the pod's nth start, which must be its last so far, and returns what it saw.
func (w witness) awaitStart(t testing.TB, n int) (saw string) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		starts := strings.Split(text(w.file), ";\n")
		if len(starts)-1 != n {
			return fmt.Errorf("%s has started %d times, and should have %d", w.Name, len(starts)-1, n)
		}
		saw = starts[n-1]
		return nil
	})
	return saw
}

const nodesFile = "/etc/trustloom/private.crt"

func expectOnTime(t *testing.T, n int, witnesses ...witness) {
	t.Helper()
	missed := 0
	for _, w := range witnesses {
		if w.awaitStart(t, n) != pemOf(vendor, corp)+nodesFile {
			missed++
		}
	}
	if t.Logf("%d of %d started without the CA or Node's variable", missed, len(witnesses)); missed > 0 {
		t.Fail()
	}
}

func awaitGate(t *testing.T, installed bool) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		if info, err := os.Stat(gateFile); (err == nil && info.Mode()&0o100 != 0) != installed {
			return fmt.Errorf("that the gate is installed should be %t", installed)
		}
		return nil
	})
}

func agentField(t *testing.T, path string) string {
	return cluster.Kubectl(t, "get", "pods", "--namespace", kubetest.Release, "--selector=app.kubernetes.io/component=node-agent",
		"--output=jsonpath={.items[*]."+path+"}")
}

func testHandover(t *testing.T) {
	namespace, _ := newTeam(t)
	old := agentField(t, "metadata.name")
	cluster.Kubectl(t, "rollout", "restart", "--namespace", kubetest.Release, "daemonset/trustloom-node-agent")
	var witnesses []witness
	// Two containers are starting at all times, until the old agent is gone.
	kubetest.Eventually(t, func() error {
		for range 2 {
			witnesses = append(witnesses, newWitness(t, namespace, "plain", corev1.RestartPolicyNever).create(t))
		}
		witnesses[max(0, len(witnesses)-3)].awaitStart(t, 1)
		if strings.Contains(agentField(t, "metadata.name"), old) || len(witnesses) < 20 {
			return fmt.Errorf("after %d pods, %s is still there", len(witnesses), old)
		}
		return nil
	})
	expectOnTime(t, 1, witnesses...)
	// Once the new agent reports a pod, it has reported all that it found.
	awaitStatus(t, start(t, podOf(namespace, "plain")), drift.PodCurrent, "")
	if events := cluster.Kubectl(t, "get", "events", "--namespace", namespace); strings.Contains(events, "Merged") {
		t.Errorf("a pod was warned:\n%s", events)
	}
}

// costlyStore is a PKCS#12 store of two million empty entries, whose checksum fits no password.
func costlyStore() string {
	wrap := func(class, tag int, parts ...[]byte) []byte {
		encoded, _ := asn1.Marshal(asn1.RawValue{Class: class, Tag: tag, IsCompound: tag != asn1.TagOctetString, Bytes: slices.Concat(parts...)})
		return encoded
	}
	sequence := func(parts ...[]byte) []byte { return wrap(asn1.ClassUniversal, asn1.TagSequence, parts...) }
	octets := func(content []byte) []byte { return wrap(asn1.ClassUniversal, asn1.TagOctetString, content) }
	data := func(list []byte) []byte {
		return sequence([]byte("\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01"), wrap(asn1.ClassContextSpecific, 0, octets(sequence(list))))
	}
	const sha512, rounds = "\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x03", "\x02\x03\x03\x0d\x40"
	checksum := sequence(sequence(sequence([]byte(sha512)), octets(nil)), octets([]byte("salt")), []byte(rounds))
	return string(sequence([]byte("\x02\x01\x03"), data(slices.Repeat(data(slices.Repeat(sequence(), 65_000)), 31)), checksum))
}

func testCostlyImages(t *testing.T) {
	namespace, _ := newTeam(t)
	bystanders, _ := newTeam(t)
	loadSmallImage(t, "costly", func(image tree) { image.file(javaStore, costlyStore()) })
	loadSmallImage(t, "linked", func(image tree) {
		image.file("/store", publicRoots+strings.Repeat(pemOf(vendor), 2000))
		for i := range 250 {
			kubetest.Must(t, os.Link(image.place("/store"), image.place(fmt.Sprintf("/opt/%d/certifi/cacert.pem", i))))
		}
	})
	agent, restarts := cluster.ReadyAgent(t), agentField(t, "status.containerStatuses[*].restartCount")
	pod := start(t, podOf(namespace, "costly", "linked"))
	expectOnTime(t, 1, newWitness(t, bystanders, "plain", corev1.RestartPolicyNever).create(t))
	cluster.AwaitEvent(t, namespace, pod.Name, "container costly: ", "cannot update", javaStore)
	cluster.AwaitEvent(t, namespace, pod.Name, "container linked: ", "larger than 32 MiB")
	t.Log(cluster.Kubectl(t, "get", "events", "--namespace", namespace, "--field-selector=type=Warning"))

	// Whatever ends a parser costs the next start nothing but a new one.
	for round := range 2 {
		parsers := node.Children(agent)
		if len(parsers) == 0 {
			t.Fatal("the agent has no parser")
		}
		for _, parser := range parsers {
			kubetest.Must(t, kubetest.Contains(text(fmt.Sprintf("/proc/%d/status", parser)), "CapPrm:\t0000000000000000"))
			kubetest.Must(t, syscall.Kill(parser, syscall.SIGKILL))
		}
		// The agent has no answer for this store in its cache.
		name, own := fmt.Sprint("new-", round), strings.Repeat("\n", round+1)+pemOf(vendor)
		loadSmallImage(t, name, func(image tree) { image.file(systemBundle, own) })
		if newWitness(t, bystanders, name, corev1.RestartPolicyNever).create(t).awaitStart(t, 1) != own+pemOf(corp)+nodesFile {
			t.Error("a container has started without the CA")
		}
	}
	if cluster.ReadyAgent(t) != agent || agentField(t, "status.containerStatuses[*].restartCount") != restarts {
		t.Error("the agent has restarted")
	}
}

// testReboots boots once without the agent, so that the gate is sure to hold pods, and then with it.
func testReboots(t *testing.T) {
	namespace, _ := newTeam(t)
	var servers []witness
	for range 10 {
		servers = append(servers, newWitness(t, namespace, "plain", corev1.RestartPolicyAlways).create(t))
	}
	optedOut := newWitness(t, namespace, "plain", corev1.RestartPolicyAlways)
	optedOut.Annotations = kubetest.Annotations("inject=false")
	optedOut.create(t).awaitStart(t, 1)
	expectOnTime(t, 1, servers...)
	awaitGate(t, true)

	cluster.SetAgentRunning(t, false)
	// With no kubelet, these two first run after the boot.
	cluster.Processes["kubelet"].Kill()
	job, prepared := newWitness(t, namespace, "plain", corev1.RestartPolicyNever).create(t), podOf(namespace, "plain")
	prepared.Annotations = kubetest.Annotations("skip-containers=plain,skipped")
	for _, name := range []string{"init", "skipped"} {
		prepared.Spec.InitContainers = append(prepared.Spec.InitContainers, corev1.Container{Name: name, Image: imageName("plain"), Command: []string{"env"}})
	}
	kubetest.Must(t, cluster.Create(t.Context(), prepared))
	cluster.Reboot(t)
	booted := time.Now()
	optedOut.awaitStart(t, 2)
	cluster.AwaitEvent(t, namespace, job.Name, "waiting for trustloom's node agent")
	job.awaitStart(t, 1)
	for _, server := range servers {
		server.awaitStart(t, 2)
	}
	t.Log("with no agent, all pods had started after", time.Since(booted).Round(time.Second))
	awaitGate(t, false)
	awaitContainers(t, prepared)

	cluster.SetAgentRunning(t, true)
	cluster.AwaitEvent(t, namespace, job.Name, "NeverMerged")
	cluster.AwaitEvent(t, namespace, prepared.Name, "NeverMerged", "container init")
	awaitStatus(t, prepared, drift.PodStale, "NeverMerged")
	events := cluster.Kubectl(t, "get", "events", "--namespace", namespace)
	if strings.Contains(events, "container skipped: ") || strings.Contains(cluster.Kubectl(t, "get", "events", "--namespace", namespace,
		"--field-selector=involvedObject.name="+optedOut.Name), "waiting for trustloom") {
		t.Errorf("a container without the target was held or warned:\n%s", events)
	}
	awaitGate(t, true)
	awaitWebhook(t, namespace)

	cluster.Processes["kubelet"].Kill()
	next := newWitness(t, namespace, "plain", corev1.RestartPolicyNever).create(t)
	cluster.Reboot(t)
	booted = time.Now()
	expectOnTime(t, 3, servers...)
	expectOnTime(t, 1, next)
	t.Log("with the agent, all pods had started after", time.Since(booted).Round(time.Second))
	for _, once := range []witness{job, next} {
		kubetest.Eventually(t, func() error {
			kubetest.Must(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(once.Pod), once.Pod))
			return kubetest.Contains(string(once.Status.Phase), string(corev1.PodSucceeded))
		})
		once.awaitStart(t, 1)
	}
	awaitWebhook(t, namespace)
}

// awaitWebhook waits until pods are injected again, since a reboot ends the webhook too.
func awaitWebhook(t *testing.T, namespace string) {
	kubetest.Eventually(t, func() error {
		trial := podOf(namespace, "plain")
		if err := cluster.Create(t.Context(), trial, client.DryRunAll); err != nil {
			return err
		}
		return kubetest.Contains(trial.Annotations[v1alpha1.AnnotationInjected], "image")
	})
}

func testCleanup(t *testing.T) {
	awaitGate(t, true)
	cluster.Uninstall(t)
	cluster.Kubectl(t, "delete", "trustbundles", "--all")
	kubetest.Must(t, cluster.Try("", cluster.Binary, "cleanup").Err)
	awaitGate(t, false)
	if left, _ := os.ReadDir("/var/lib/trustloom"); len(left) > 0 {
		t.Errorf("the node still has %v", left)
	}
}
