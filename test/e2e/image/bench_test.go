//go:build e2e

package image

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

// BenchmarkMerge measures what the target image costs.
//
//	make e2e E2E=./test/e2e/image TESTFLAGS='-run NONE -bench Merge -benchtime 1x'
func BenchmarkMerge(b *testing.B) {
	install(b)
	loadClientsImage(b)
	b.Run("ManyCAs", benchmarkManyCAs)
	b.Run("LargeImage", benchmarkLargeImage)
	// This comes last, since the node takes long to remove its pods.
	b.Run("FullNode", benchmarkFullNode)
}

// benchmarkFullNode fills a node with 100 pods of the clients' image, and then changes their bundles.
// The first 85 start at once. The last 15 are timed, in turn with others that opt out.
func benchmarkFullNode(b *testing.B) {
	const pods, timed = 100, 15
	// The crowd uses up its namespace's right to have starts wait. Without that right a slow merge would not show.
	crowd, setCrowdsCAs := newTeam(b)
	namespace, setCAs := newTeam(b)
	agent := cluster.ReadyAgent(b)
	peak := watchAnonymous(b, agent)

	var merged []*corev1.Pod
	for i := range pods - timed {
		merged = append(merged, clientsPod(crowd))
		kubetest.Must(b, cluster.Create(b.Context(), merged[i]))
	}
	for _, pod := range merged {
		awaitContainers(b, pod)
	}

	var with, without []time.Duration
	for range timed {
		plain, pod := clientsPod(namespace), clientsPod(namespace)
		plain.Annotations = kubetest.Annotations("inject=false")
		without = append(without, timeStart(b, plain))
		with, merged = append(with, timeStart(b, pod)), append(merged, pod)
	}
	awaitMergedInTime(b, merged[pods-timed:])
	b.ReportMetric(median(with)*1000, "ms-merged")
	b.ReportMetric(median(without)*1000, "ms-opted-out")
	b.ReportMetric((median(with)-median(without))*1000, "ms-more")
	b.ReportMetric(median(with)/median(without), "ratio")

	timeChange(b, merged, agent, func(cas ...*testca.CA) {
		setCrowdsCAs(cas...)
		setCAs(cas...)
	})
	b.ReportMetric(float64(peak.Load())/1e6, "MB-anonymous")
	b.ReportMetric(0, "ns/op")
}

// benchmarkManyCAs starts 15 pods with a bundle of 200 CAs, one after another, while every core is busy.
func benchmarkManyCAs(b *testing.B) {
	const pods = 15
	namespace, setCAs := newTeam(b)
	var cas []*testca.CA
	for i := range 200 {
		cas = append(cas, testca.New(fmt.Sprint("partner ", i)))
	}
	setCAs(cas...)
	cluster.AwaitCAs(b, namespace, cas...)
	for range runtime.NumCPU() {
		go func() {
			for b.Context().Err() == nil {
				runtime.Gosched()
			}
		}()
	}
	agent := cluster.ReadyAgent(b)
	// used has the CPU time before the first start, and after each.
	used, missed := []time.Duration{usageWithParsers(agent).CPU}, 0
	for range pods {
		pod := newWitness(b, namespace, "clients", corev1.RestartPolicyNever, "/app/bundle.crt", sitePackages+"/certifi/cacert.pem")
		mountHostPath(pod.Pod, 0, clientsFolder("lib"), "/usr/lib", true)
		saw := pod.create(b).awaitStart(b, 1)
		if slices.ContainsFunc(cas, func(ca *testca.CA) bool { return strings.Count(saw, pemOf(ca)) != 3 }) {
			missed++
		}
		used = append(used, usageWithParsers(agent).CPU)
	}
	b.ReportMetric(float64(missed), "missed")
	b.ReportMetric((used[pods]-used[0]).Seconds()*1000/pods, "ms-CPU-per-start")
	// The first start also searches the image, and parses the bundle and the stores.
	b.ReportMetric((used[1]-used[0]).Seconds()*1000, "ms-CPU-first-start")
	b.ReportMetric((used[pods]-used[1]).Seconds()*1000/(pods-1), "ms-CPU-per-later-start")
	b.ReportMetric(0, "ns/op")
}

// benchmarkLargeImage runs ten short pods of an image with 200,000 files, in turn in two namespaces.
// Three of its stores are where only a whole search finds them.
func benchmarkLargeImage(b *testing.B) {
	var stores []string
	loadSmallImage(b, "large", func(image tree) {
		withVendorsBundle(image)
		for i := range 10_000 {
			folder := fmt.Sprintf("/srv/app/modules/%d/%d/", i/100, i%100)
			image.file(folder+"0", "")
			for name := 1; name < 20; name++ {
				kubetest.Must(b, os.Link(image.folder+folder+"0", fmt.Sprint(image.folder, folder, name)))
			}
			if i%4000 == 0 {
				stores = append(stores, folder+"certifi/cacert.pem")
				image.file(folder+"certifi/cacert.pem", publicRoots)
			}
		}
	})
	first, _ := newTeam(b)
	second, _ := newTeam(b)
	var missedFirst, missedLater float64
	for i, namespace := range slices.Repeat([]string{first, second}, 5) {
		pod := newWitness(b, namespace, "large", corev1.RestartPolicyNever, stores...).create(b)
		if strings.Count(pod.awaitStart(b, 1), pemOf(corp)) == len(stores)+1 {
			continue
		}
		cluster.AwaitEvent(b, namespace, pod.Name, "MergedLate", "new to the node")
		if i == 0 {
			missedFirst++
		} else {
			missedLater++
		}
	}
	b.ReportMetric(missedFirst, "missed-first")
	b.ReportMetric(missedLater, "missed-later")
	b.ReportMetric(0, "ns/op")
}

func usageWithParsers(agent int) (total process.Usage) {
	for _, pid := range append(node.Children(agent), agent) {
		// A parser that has just ended counts for nothing.
		usage, _ := process.UsageOf(pid)
		total.CPU, total.Anonymous = total.CPU+usage.CPU, total.Anonymous+usage.Anonymous
	}
	return total
}

// watchAnonymous keeps the most anonymous memory that the agent and its parsers were seen to take together.
func watchAnonymous(b *testing.B, agent int) *atomic.Int64 {
	var peak atomic.Int64
	go func() {
		for ; b.Context().Err() == nil; time.Sleep(250 * time.Millisecond) {
			peak.Store(max(peak.Load(), usageWithParsers(agent).Anonymous))
		}
	}()
	return &peak
}

func awaitMergedInTime(b *testing.B, pods []*corev1.Pod) {
	for _, pod := range pods {
		awaitContainers(b, pod)
	}
	kubetest.Eventually(b, func() error {
		var reports v1alpha1.NodeTrustList
		kubetest.Must(b, cluster.List(b.Context(), &reports))
		for _, pod := range pods {
			inTime := func(c v1alpha1.NodeContainer) bool {
				return strings.Contains(pod.Status.ContainerStatuses[0].ContainerID, c.ID) && c.Reason == ""
			}
			if !slices.ContainsFunc(reports.Items[0].Status.Containers, inTime) {
				return fmt.Errorf("the agent does not report pod %s as merged in time", pod.Name)
			}
		}
		return nil
	})
}

// timeChange replaces the CA, and reports when the last pod had passed each step on the way to its stores.
func timeChange(b *testing.B, pods []*corev1.Pod, agent int, setCAs func(...*testca.CA)) {
	// The agent comes to this bundle last.
	const certifi = sitePackages + "/certifi/cacert.pem"
	original, next := text(clientsFolder("image")+certifi), testca.New("next")
	for _, pod := range pods {
		awaitContainers(b, pod)
		awaitFile(b, pod, "clients", certifi, original+pemOf(corp))
	}
	watcher, err := client.NewWithWatch(cluster.Config, client.Options{Scheme: cluster.Scheme()})
	kubetest.Must(b, err)
	// Version 0 takes what the API server has cached. With none, it waits for the newest and may give up.
	changes, err := watcher.Watch(b.Context(), kube.MetadataList("Pod"),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0", TimeoutSeconds: new(int64(kubetest.Patience.Seconds()))}})
	kubetest.Must(b, err)
	defer changes.Stop()
	before := usageWithParsers(agent)

	changed := time.Now()
	setCAs(next)
	revisionOf := func(pod client.Object) string { return pod.GetAnnotations()[v1alpha1.AnnotationRevision] }
	unprompted := map[types.UID]string{}
	for _, pod := range pods {
		unprompted[pod.UID] = revisionOf(pod)
	}
	for len(unprompted) > 0 {
		change := <-changes.ResultChan()
		pod, isPod := change.Object.(client.Object)
		if !isPod {
			b.Fatalf("the watch of the pods has ended: %v", change.Object)
		}
		if revisionOf(pod) != unprompted[pod.GetUID()] {
			delete(unprompted, pod.GetUID())
		}
	}
	b.ReportMetric(time.Since(changed).Seconds(), "s-all-prompted")

	written := func(file string) time.Duration {
		info, err := os.Stat(file)
		kubetest.Must(b, err)
		return info.ModTime().Sub(changed)
	}
	var volumes, stores, lags []time.Duration
	for _, pod := range pods {
		awaitFile(b, pod, "clients", certifi, original+pemOf(next))
		volume := written("/var/lib/kubelet/pods/" + string(pod.UID) + "/volumes/kubernetes.io~configmap/" + v1alpha1.ConfigMapName + "/" + v1alpha1.KeyPrivate)
		store := written(pathOf(pod, "clients", certifi))
		volumes, stores, lags = append(volumes, volume), append(stores, store), append(lags, store-volume)
	}
	after := usageWithParsers(agent)
	b.ReportMetric(slices.Max(volumes).Seconds(), "s-all-volumes")
	b.ReportMetric(slices.Max(stores).Seconds(), "s-all-stores")
	b.ReportMetric(slices.Max(lags).Seconds(), "s-longest-from-volume-to-stores")
	b.ReportMetric((after.CPU - before.CPU).Seconds(), "s-agent-CPU-for-change")
}

// median is in seconds.
func median(times []time.Duration) float64 {
	return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
}

// timeStart creates a pod, and reads from containerd's log how long it took to create and to start
// its container. No other may be starting.
func timeStart(b *testing.B, pod *corev1.Pod) time.Duration {
	log := cluster.Processes["containerd"].Log
	earlier := len(text(log))
	kubetest.Must(b, cluster.Create(b.Context(), pod))
	timeOf := func(message string) (logged time.Time) {
		pattern := regexp.MustCompile(`time="([^"]+)" level=info msg="` + message)
		kubetest.Eventually(b, func() (err error) {
			line := pattern.FindStringSubmatch(text(log)[earlier:])
			if line == nil {
				return fmt.Errorf("containerd has not logged %s", message)
			}
			logged, err = time.Parse(time.RFC3339Nano, line[1])
			return err
		})
		return logged
	}
	return timeOf(`StartContainer for \S+ returns successfully`).Sub(timeOf(`CreateContainer within sandbox \S+ for container `))
}
