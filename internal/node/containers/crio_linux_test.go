package containers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/containerd/nri/pkg/api"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/containers/parser"
	"github.com/trustloom/trustloom/internal/node/containers/tenant"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/testkit/testca"
)

const (
	overlays     = "/var/lib/containers/storage/overlay"
	systemBundle = "/etc/ssl/certs/ca-certificates.crt"
	certifi      = "/app/deep/in/certifi/cacert.pem"
	// These are a process's flags before and after its exec.
	waiting, running = 0x400140, 0x400100
)

var (
	corps = string(testca.New("corp").CertPEM)
	// vendors is a general store.
	vendors = string(certs.NewBundle(certs.PublicRoots()[:10]).PEM()) + string(testca.New("vendor").CertPEM)
)

// crio stands in for a node with CRI-O 1.30 to 1.35, and gives what its source gives: no PID, a pidfile
// in the container's run folder, conmon as the parent, and an overlay named merged whose layers are links.
type crio struct {
	*testing.T
	root  string
	pods  []*api.PodSandbox
	alive []*api.Container
	table string
}

func newCRIO(t *testing.T) *crio {
	// t.TempDir would fail the test if an agent wrote its last record while the folder was being removed.
	root, err := os.MkdirTemp("", "crio-")
	node := &crio{T: t, root: root}
	node.must(err)
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	node.link("/proc/1/root", node.root)
	node.link("/proc/10/root", node.root)
	node.link(overlays+"/l/IMAGE", "../image/diff")
	node.put(overlays+"/image/diff"+systemBundle, vendors)
	node.put(overlays+"/image/diff"+certifi, vendors)
	return node
}

func (n *crio) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n *crio) put(name, content string) {
	n.must(errors.Join(os.MkdirAll(filepath.Dir(n.root+name), 0o755), os.WriteFile(n.root+name, []byte(content), 0o644)))
}

// replace changes a file in one step, as the kernel and the kubelet do. An agent may be reading it.
func (n *crio) replace(name, content string) {
	n.put(name+".new", content)
	n.must(os.Rename(n.root+name+".new", n.root+name))
}

func (n *crio) link(name, target string) {
	n.must(errors.Join(os.MkdirAll(filepath.Dir(n.root+name), 0o755), os.Symlink(target, n.root+name)))
}

func (n *crio) text(name string) string {
	content, _ := os.ReadFile(n.root + name)
	return string(content)
}

func layerOf(id string) string { return overlays + "/layer-" + id + "/merged" }

// create makes a pod of one container, whose process has the given flags.
func (n *crio) create(namespace, id string, flags int) (*api.PodSandbox, *api.Container) {
	pid, volume := fmt.Sprint(100+len(n.pods)), "/var/lib/kubelet/pods/"+id+"/volumes/kubernetes.io~configmap/trustloom-ca"
	n.must(os.CopyFS(n.root+layerOf(id), os.DirFS(n.root+overlays+"/image/diff")))
	var stat unix.Stat_t
	n.must(unix.Stat(n.root+layerOf(id), &stat))
	n.table += fmt.Sprintf("30 1 %d:%d / %s rw - overlay overlay rw,lowerdir=%s/l/IMAGE,upperdir=%[4]s/layer-%s/diff\n",
		unix.Major(stat.Dev), unix.Minor(stat.Dev), layerOf(id), overlays, id)
	n.replace("/proc/10/mountinfo", n.table)
	n.put("/proc/"+pid+"/stat", fmt.Sprintf("%s (a) S 1 (b) S 10 20 20 0 -1 %d 0", pid, flags))
	n.link("/proc/"+pid+"/root", n.root+layerOf(id))
	n.put("/run/containers/storage/overlay-containers/"+id+"/userdata/pidfile", pid)
	n.put(volume+"/private.crt", corps)
	n.link(fmt.Sprintf("/var/log/containers/%s_%s_app-%[1]s.log", id, namespace), fmt.Sprintf("/var/log/pods/%s_%s_%[2]s/app/0.log", namespace, id))

	pod := &api.PodSandbox{Id: id, Uid: id, Name: id, Namespace: namespace, Annotations: map[string]string{"trustloom.dev/injected": "image"}}
	n.pods = append(n.pods, pod)
	return pod, &api.Container{
		Id: id, PodSandboxId: id, Name: "app", State: api.ContainerState_CONTAINER_RUNNING,
		Env:    []string{"NODE_EXTRA_CA_CERTS=/none", "UV_SYSTEM_CERTS=true", "PIXI_TLS_ROOT_CERTS=system", "DENO_TLS_CA_STORE=system"},
		Mounts: []*api.Mount{{Destination: trustFolder, Source: volume}},
		// A tenant may be able to set this.
		Annotations: map[string]string{"io.kubernetes.cri-o.MountPoint": overlays + "/image/diff"},
	}
}

// testAgent is a plugin that gets the runtime's calls directly.
type testAgent struct {
	*events
	node *crio
	stop func()
}

// connect returns an agent that has not taken over yet.
func (n *crio) connect() *testAgent {
	made, err := New(host.New(n.root))
	n.must(err)
	p := made.(*plugin)
	ctx, cancel := context.WithCancel(n.Context())
	p.lifetime, p.changed, p.lost, p.parseAtStart, p.parseLater = ctx, func() {}, nil, parser.Unconfined, parser.Unconfined
	a := &testAgent{events: &events{plugin: p, synchronized: make(chan snapshot, 1)}, node: n}
	a.stop = func() {
		cancel()
		// A real agent has the lock until its process ends. Here a visit may still be writing, so take every turn first.
		lanes := map[tenant.Lane]bool{p.updates: true}
		p.mutex.Lock()
		for _, c := range p.containers {
			lanes[c.tenant.Starts] = true
		}
		p.mutex.Unlock()
		for turns := range lanes {
			fill(turns)
		}
		_ = p.lock.Close()
	}
	_, err = a.Synchronize(ctx, n.pods, n.alive)
	n.must(err)
	return a
}

// fill waits for the work in a lane to end, and leaves no room for more.
func fill(turns tenant.Lane) {
	for range cap(turns) {
		turns <- struct{}{}
	}
}

func (n *crio) startAgent() *testAgent {
	a := n.connect()
	n.must(a.TakeOver(n.Context()))
	a.findEnded(<-a.synchronized)
	return a
}

func (a *testAgent) start(namespace, id string) {
	pod, described := a.node.create(namespace, id, waiting)
	a.node.must(a.StartContainer(a.lifetime, pod, described))
}

// await waits until a container is reported with these reasons, joined by spaces, and has ended or not.
func (a *testAgent) await(id, want string, ended bool) {
	a.node.Helper()
	got := "no such container"
	err := wait.PollUntilContextTimeout(a.lifetime, 5*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		a.mutex.Lock()
		defer a.mutex.Unlock()
		c := a.containers[id]
		if c == nil {
			return false, nil
		}
		var reasons []string
		for _, finding := range c.Findings {
			reasons = append(reasons, finding.Reason)
		}
		got = strings.Join(reasons, " ")
		return got == want && c.finishedAt.IsZero() != ended, nil
	})
	if err != nil {
		a.node.Fatalf("%s is reported as %q, want %q", id, got, want)
	}
}

func (n *crio) expectMerged(id string) {
	n.Helper()
	for _, store := range []string{systemBundle, certifi} {
		if n.text(layerOf(id)+store) != vendors+corps || n.text(overlays+"/image/diff"+store) != vendors {
			n.Errorf("%s should have the CA in the layer of %s alone", store, id)
		}
	}
}

// awaitMerged is for a container that was running already, which is reported before the search of its image has ended.
func (n *crio) awaitMerged(id string) {
	n.Helper()
	// If this runs out of time, expectMerged says what is missing.
	_ = wait.PollUntilContextTimeout(n.Context(), 5*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return n.text(layerOf(id)+systemBundle) == vendors+corps && n.text(layerOf(id)+certifi) == vendors+corps, nil
	})
	n.expectMerged(id)
}

func TestCRIOsContainersAreMergedWithoutAPID(t *testing.T) {
	node := newCRIO(t)
	_, early := node.create("shop", "early", running)
	_, starting := node.create("shop", "starting", running)
	// CRI-O has started this one while the plugin was registering.
	starting.State = api.ContainerState_CONTAINER_CREATED
	node.alive = []*api.Container{early, starting}
	agent := node.startAgent()
	agent.start("shop", "new")
	for id, want := range map[string]string{"new": "", "early": "MergedLate", "starting": "MergedLate"} {
		agent.await(id, want, false)
		node.awaitMerged(id)
	}

	// When a container ends, its mount leaves an empty folder of the node's.
	node.must(errors.Join(os.Rename(node.root+layerOf("new"), node.root+"/old"), os.Mkdir(node.root+layerOf("new"), 0o755)))
	node.replace("/var/lib/kubelet/pods/new/volumes/kubernetes.io~configmap/trustloom-ca/private.crt", vendors)
	agent.await("new", "", true)
	if left, _ := os.ReadDir(node.root + layerOf("new")); len(left) > 0 {
		t.Errorf("the agent has written %v to the node", left)
	}
}

func TestTheNextAgentNarrowsWhatAnEarlierReleaseHasWidened(t *testing.T) {
	node := newCRIO(t)
	pinned := string(testca.New("pinned").CertPEM)
	node.put(overlays+"/image/diff/pin.crt", pinned)
	agent := node.startAgent()
	pod, described := node.create("shop", "old", waiting)
	described.Env = append(described.Env, "SSL_CERT_FILE=/pin.crt")
	pod.Annotations["trustloom.dev/image-merge-stores"] = "/none,/pin.crt"
	node.must(agent.StartContainer(t.Context(), pod, described))
	agent.await("old", "", false)
	agent.stop()
	if node.text(layerOf("old")+"/pin.crt") != pinned+corps {
		t.Fatal("the store was opted in, and lacks the CA")
	}
	// That leaves the files and the record of release 0.2.0.
	delete(pod.Annotations, "trustloom.dev/image-merge-stores")
	saved := node.text(strings.TrimPrefix(agent.records.file("old"), node.root))
	saved = strings.NewReplacer(`"always":true`, `"always":false`, `"judged":true`, `"judged":false`).Replace(saved)
	node.must(os.WriteFile(agent.records.file("old"), []byte(saved), 0o600))

	node.alive = []*api.Container{described}
	agent = node.startAgent()
	agent.await("old", "", false)
	node.awaitMerged("old")
	var listed []string
	err := wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		all := agent.Report().Containers
		listed = all[slices.IndexFunc(all, func(c Container) bool { return c.ID == "old" })].Pinned
		return node.text(layerOf("old")+"/pin.crt") == pinned && len(listed) == 1 && listed[0] == "/pin.crt", nil
	})
	if err != nil {
		t.Errorf("the store should be as it was, and listed as pinned: %q", listed)
	}
}

func TestAStoreThatAppearsLaterIsMergedAndIsNoFault(t *testing.T) {
	const emptyDir, store = "/var/lib/kubelet/pods/job/volumes/kubernetes.io~empty-dir/", "/v/lib/python3.13/site-packages/certifi/cacert.pem"
	node := newCRIO(t)
	agent := node.startAgent()
	pod, described := node.create("shop", "job", waiting)
	node.put(emptyDir+"read-only"+store, vendors)
	node.put(emptyDir+"work/README", "")
	described.Mounts = append(described.Mounts, &api.Mount{Destination: "/work", Source: emptyDir + "work"},
		&api.Mount{Destination: "/tools", Source: emptyDir + "read-only", Options: []string{"ro"}})
	node.must(agent.StartContainer(t.Context(), pod, described))
	agent.await("job", "", false)
	node.replace("/proc/100/stat", fmt.Sprintf("100 (a) S 10 20 20 0 -1 %d 0", running))

	awaitText := func(name, want string) {
		t.Helper()
		node.must(wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			return node.text(name) == want, nil
		}))
	}
	late := []string{layerOf("job") + store, emptyDir + "work" + store, layerOf("job") + certifi}
	for _, name := range late {
		node.put(name, vendors)
		awaitText(name, vendors+corps)
	}
	next := string(testca.New("next").CertPEM)
	node.replace("/var/lib/kubelet/pods/job/volumes/kubernetes.io~configmap/trustloom-ca/private.crt", next)
	for _, name := range late {
		awaitText(name, vendors+next)
	}
	agent.await("job", "", false)
	if agent.stop(); node.text(emptyDir+"read-only"+store) != vendors {
		t.Error("a volume that the container cannot write was written")
	}
}

func TestANodeMergesImagesOnlyIfAContainerCanBeReached(t *testing.T) {
	node := newCRIO(t)
	_, own := node.create("trustloom", "agent", running)
	agent, listed := node.connect(), snapshot{alive: map[string]*api.Container{"agent": own}}
	node.must(agent.tryMerging(t.Context(), listed))
	expect := func(cause string) {
		t.Helper()
		agent.unable = agent.tryMerging(t.Context(), listed)
		if got := agent.Report().Unable.String(); !strings.Contains(got, cause) {
			t.Errorf("got %q, want %q", got, cause)
		}
	}
	node.put("/proc/10/mountinfo", "")
	expect("does not run in the file system")
	node.must(os.RemoveAll(node.root + "/run/containers"))
	expect("has no pidfile")
	listed.alive = nil
	expect("not the kubelet's")
	agent.parseAtStart = func(context.Context, parser.Request) (parser.Reply, error) { return parser.Reply{}, parser.ErrNoChild }
	expect("cannot start its parser")
}

func TestAnImageIsSearchedOnceOnANode(t *testing.T) {
	node := newCRIO(t)
	first := node.startAgent()
	// The first container hides the store, and has ended before the search gets anywhere.
	pod, described := node.create("shop", "hiding", waiting)
	node.must(os.RemoveAll(node.root + layerOf("hiding") + "/app"))
	ctx, c := first.add(pod, described)
	node.must(c.attach(ctx))
	first.end("hiding")
	<-c.search.done
	first.stop()

	// Another search would find this one too.
	const later = "/app/later/certifi/cacert.pem"
	node.put(overlays+"/image/diff"+later, vendors)
	second := node.startAgent()
	second.start("bank", "other")
	second.await("other", "", false)
	if node.expectMerged("other"); node.text(layerOf("other")+later) != vendors {
		t.Error("the image was searched again")
	}
}

func TestWithoutLayersTheContainersOwnFilesAreSearched(t *testing.T) {
	node := newCRIO(t)
	node.must(os.Remove(node.root + overlays + "/l/IMAGE"))
	agent := node.startAgent()
	agent.start("shop", "own")
	agent.await("own", "", false)
	node.expectMerged("own")
	if kept, _ := os.ReadDir(node.root + imagesFolder); len(kept) > 0 {
		t.Error("the result is kept for others")
	}
}

func TestASearchThatWasCutShortIsRepeatedLater(t *testing.T) {
	for age, wantFinal := range map[time.Duration]bool{0: true, time.Hour: false} {
		cache := &images{folder: t.TempDir(), running: map[string]*search{}}
		cache.save("image", stores{Paths: []string{"/a"}, Problem: "too slow", SearchedAt: time.Now().Add(-age)})
		if known, final := cache.join(&search{key: "image", done: make(chan struct{})}, true).result(); final != wantFinal || len(known.Paths) != 1 {
			t.Errorf("after %s it knows %+v", age, known)
		}
	}
}

func TestAContainerThatEndsBeforeItsTurnIsReported(t *testing.T) {
	for name, onNode := range map[string]bool{"in its namespace": false, "on the node": true} {
		t.Run(name, func(t *testing.T) {
			node := newCRIO(t)
			agent := node.startAgent()
			ctx, c := agent.add(node.create("shop", "short", waiting))
			c.tenant.Charge(time.Minute, time.Now())
			// Other containers are being merged, and go on for ever.
			fill(map[bool]tenant.Lane{false: c.tenant.Starts, true: agent.starts}[onNode])
			c.hold(ctx, t.Context())
			agent.end("short")
			agent.await("short", "MergedLate", true)

			// The slow images of one namespace keep no other from being merged.
			agent.start("bank", "other")
			agent.await("other", "", false)
		})
	}
}

func TestWhatRanWhileTheAgentWasAwayIsReportedUntilItIsRemoved(t *testing.T) {
	node := newCRIO(t)
	node.create("shop", "first", running)
	agent := node.startAgent()
	agent.await("first", "NeverMerged", true)
	agent.start("shop", "merged")
	agent.await("merged", "", false)
	agent.end("merged")
	agent.await("merged", "", true)
	agent.stop()

	node.create("shop", "second", running)
	agent = node.startAgent()
	for id, want := range map[string]string{"first": "NeverMerged", "merged": "", "second": "NeverMerged"} {
		agent.await(id, want, true)
		agent.containers[id].finishedAt = time.Now().Add(-time.Hour)
	}
	agent.remove("first")
	if left := agent.Report().Containers; len(left) != 1 || left[0].ID != "second" || agent.records.load("first") != nil {
		t.Errorf("it reports %+v", left)
	}
}

func TestWhatAnAgentThatKeptNoRecordsHasMergedIsNotCalledMissed(t *testing.T) {
	node := newCRIO(t)
	node.create("shop", "job", running)
	const folder = "/var/lib/trustloom/containers"
	node.must(errors.Join(os.MkdirAll(node.root+folder, 0o700), os.Chtimes(node.root+folder, time.Time{}, time.Now().Add(time.Second))))
	node.startAgent().await("job", "", true)
}

func TestANewAgentWritesNothingUntilTheOldOneHasEnded(t *testing.T) {
	node := newCRIO(t)
	old, next := node.startAgent(), node.connect()
	tookOver := make(chan error)
	go func() { tookOver <- next.TakeOver(t.Context()) }()

	pod, described := node.create("shop", "both", waiting)
	node.must(errors.Join(old.StartContainer(t.Context(), pod, described), next.StartContainer(t.Context(), pod, described)))
	old.await("both", "", false)
	next.start("shop", "unheard")
	if node.text(layerOf("unheard")+systemBundle) != vendors {
		t.Error("the new agent has written beside the old one")
	}
	old.stop()
	node.must(<-tookOver)
	for _, id := range []string{"both", "unheard"} {
		next.await(id, "", false)
		node.awaitMerged(id)
	}
}

func TestTheGateIsInstalledWholeOrReported(t *testing.T) {
	node := newCRIO(t)
	agent := node.connect()
	node.put(gateFile, "an earlier release")
	node.must(agent.installGate())
	installed, _ := os.ReadDir(filepath.Dir(node.root + gateFile))
	if _, _, err := api.ParsePluginName(installed[0].Name()); err != nil || len(installed) != 1 || checksumOf(node.root+gateFile) != checksumOf(os.Args[0]) {
		t.Errorf("the folder has %v: %v", installed, err)
	}
	if node.must(Remove(agent.host)); node.text(gateFile) != "" {
		t.Error("the gate is still there")
	}

	node.must(os.RemoveAll(node.root + "/opt"))
	node.put("/opt", "no folder")
	agent.noGate = agent.installGate()
	if report := agent.Report(); len(report.NoGate) != 1 || len(report.Unable) > 0 {
		t.Errorf("it reports %+v", report)
	}
}

func TestTheFileWithThePublicRootsIsReadWhereItMatters(t *testing.T) {
	const all = "/var/lib/kubelet/pods/app/volumes/kubernetes.io~configmap/trustloom-ca/ca-certificates.crt"
	root := certs.PublicRoots()[0]
	for name, test := range map[string]struct {
		header             string
		hasStore, wantRoot bool
	}{
		"an image without a store gets them": {wantRoot: true},
		"an image with a store keeps them":   {hasStore: true, wantRoot: true},
		"a distrusted one leaves the store":  {header: certs.DistrustOf(root).Header(), hasStore: true},
	} {
		node := newCRIO(t)
		if !test.hasStore {
			node.must(os.RemoveAll(node.root + overlays + "/image/diff/etc"))
		}
		node.put(all, test.header+vendors)
		agent := node.startAgent()
		agent.start("shop", "app")
		agent.await("app", "", false)
		agent.stop()
		got := node.text(layerOf("app") + systemBundle)
		if !strings.Contains(got, corps) || strings.Contains(got, string(root.PEM())) != test.wantRoot {
			t.Errorf("%s: the store is\n%s", name, got)
		}
	}
}
