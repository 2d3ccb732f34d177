package containers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/containerd/nri/pkg/api"
	"golang.org/x/sys/unix"

	"github.com/trustloom/trustloom/internal/node/containers/merge"
	"github.com/trustloom/trustloom/internal/node/host"
)

func TestOnlyTheKubeletsOwnVolumeIsRead(t *testing.T) {
	const volumes = "/var/lib/kubelet/pods/uid-1/volumes/kubernetes.io~"
	for source, want := range map[string]bool{
		volumes + "configmap/trustloom-ca":                                         true,
		volumes + "projected/trustloom-ca":                                         true,
		volumes + "configmap/other":                                                false,
		volumes + "empty-dir/trustloom-ca":                                         false,
		volumes + "nfs/trustloom-ca":                                               false,
		"/var/lib/kubelet/pods/uid-2/volumes/kubernetes.io~configmap/trustloom-ca": false,
		"/var/lib/kubelet/pods/uid-1/volume-subpaths/trustloom-ca/app/0":           false,
		"/etc/trustloom-ca":                                                        false,
	} {
		described := &api.Container{Mounts: []*api.Mount{{Destination: "/etc/trustloom/", Source: source}}}
		for injected, hasTarget := range map[string]bool{"image": true, "env,image": true, "env": false, "": false} {
			pod := &api.PodSandbox{Uid: "uid-1", Annotations: map[string]string{"trustloom.dev/injected": injected}}
			if got := trustVolume(pod, described); (got == source) != (want && hasTarget) {
				t.Errorf("%s with the targets %q gave %q", source, injected, got)
			}
		}
	}
}

func TestAContainersOwnVariablesAreKept(t *testing.T) {
	for env, want := range map[string]string{
		"PATH=/bin": "NODE_EXTRA_CA_CERTS UV_SYSTEM_CERTS UV_NATIVE_TLS",
		"NODE_EXTRA_CA_CERTS= SSL_CERT_FILE=/own":     "NODE_EXTRA_CA_CERTS",
		"NODE_EXTRA_CA_CERTS=/own UV_NATIVE_TLS=0":    "",
		"NODE_EXTRA_CA_CERTS=/own UV_SYSTEM_CERTS=no": "",
	} {
		var got []string
		for _, variable := range missingVariables(&api.PodSandbox{}, &api.Container{Env: strings.Fields(env)}) {
			got = append(got, variable.GetKey())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("with %s it adds %q, want %q", env, got, want)
		}
	}
}

func TestANamespaceOfSlowImagesSoonHoldsTheRuntimeOnlyBriefly(t *testing.T) {
	slow, now := newTenant(), time.Now()
	if hold := slow.mayHold(now); hold != time.Second {
		t.Errorf("the first start may take %s", hold)
	}
	for range 100 {
		hold := slow.mayHold(now)
		now = now.Add(hold)
		slow.charge(hold, now)
	}
	if hold := slow.mayHold(now); hold > 120*time.Millisecond {
		t.Errorf("after many slow starts the next may take %s", hold)
	}
	if hold := slow.mayHold(now.Add(time.Minute)); hold != time.Second {
		t.Errorf("a minute later a start may take %s", hold)
	}

	quick := newTenant()
	for range 100 {
		quick.charge(50*time.Millisecond, now)
	}
	if hold := quick.mayHold(now); hold != time.Second {
		t.Errorf("after many quick starts the next may take %s", hold)
	}
}

func TestOnlyWhatARestartWouldFixIsCalledLate(t *testing.T) {
	damaged := merge.Ledger{Stores: []*merge.Store{{Path: "/a", Problem: "damaged"}}}
	for want, saved := range map[string]record{
		"":                          {Attended: true, Searched: true},
		"MergePending":              {Attended: true},
		"MergedLate":                {Attended: true, Searched: true, Late: true, NewImage: true},
		"ImageTooSlow":              {Attended: true, Searched: true, Late: true},
		"MergedLate StoreNotMerged": {Ledger: damaged},
		"SearchCutShort":            {Attended: true, Searched: true, SearchProblem: "too deep"},
	} {
		var got []string
		for _, finding := range saved.findings() {
			got = append(got, finding.Reason)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%+v gave %q, want %q", saved, got, want)
		}
	}
}

// fakeNode has a /proc in which process 20, a child of 10, has a folder that is named like CRI-O's as its root.
func fakeNode(t *testing.T, flags int) (c *container, layerFolder string) {
	t.Helper()
	node := t.TempDir()
	layerFolder = filepath.Join(node, "storage/overlay/abc/merged")
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, folder := range []string{layerFolder, node + "/storage/overlay/other/merged", node + "/proc/10", node + "/proc/20"} {
		must(os.MkdirAll(folder, 0o755))
	}
	info, err := os.Stat(layerFolder)
	must(err)
	device := identityOf(info).Device
	var table string
	for _, name := range []string{"other", "abc"} {
		table += fmt.Sprintf("30 1 %d:%d / /storage/overlay/%s/merged rw - overlay overlay rw,lowerdir=/l/%[3]s\n", unix.Major(device), unix.Minor(device), name)
	}
	must(errors.Join(
		os.WriteFile(node+"/proc/10/mountinfo", []byte(table), 0o644), os.Symlink(node, node+"/proc/10/root"),
		os.WriteFile(node+"/proc/20/stat", fmt.Appendf(nil, "20 (a) S 1 (b) S 10 20 20 0 -1 %d 0", flags), 0o644), os.Symlink(layerFolder, node+"/proc/20/root"),
	))
	made, err := New(host.New(node))
	must(err)
	c = newContainer(made.(*plugin), &api.PodSandbox{}, &api.Container{Pid: 20}, "")
	c.ID, c.Pod.Namespace = "id", "shop"
	must(c.attach(t.Context()))
	t.Cleanup(func() { must(c.runtimeRoot.Close()) })
	return c, layerFolder
}

func TestTheLayerIsTheMountThatIsTheProcesssRoot(t *testing.T) {
	c, folder := fakeNode(t, 0)
	if c.layer.Path != "/storage/overlay/abc/merged" || c.layer.Image == "" {
		t.Fatalf("got %+v", c.layer)
	}
	// When a container ends, its mount leaves an empty folder of the node's.
	if err := errors.Join(os.Rename(folder, folder+".old"), os.Mkdir(folder, 0o755)); err != nil {
		t.Fatal(err)
	}
	if _, err := c.openLayer(t.Context()); !errors.Is(err, errEnded) {
		t.Errorf("opening another folder in its place gave %v", err)
	}
}

func TestASearchServesOtherNamespacesOnlyIfTheProgramHadNotStarted(t *testing.T) {
	for flags, wantShared := range map[int]bool{0x400140: true, 0x400100: false} {
		c, _ := fakeNode(t, flags)
		root, err := c.openLayer(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer root.Close()
		c.searchAtStart(t.Context(), root, time.Now().Add(time.Minute))
		_, own := c.plugin.images.get(c.layer.Image, "shop")
		if _, shared := c.plugin.images.get(c.layer.Image, "other"); !own || shared != wantShared {
			t.Errorf("with the flags %#x: remembered %t, shared %t", flags, own, shared)
		}
	}
}

func TestSkippedVariablesAreNotAdded(t *testing.T) {
	for skipped, want := range map[string]int{"UV_SYSTEM_CERTS": 1, "NODE_EXTRA_CA_CERTS": 2, "NODE_EXTRA_CA_CERTS,UV_NATIVE_TLS": 0} {
		pod := &api.PodSandbox{Annotations: map[string]string{"trustloom.dev/image-skip-env": skipped}}
		if got := missingVariables(pod, &api.Container{}); len(got) != want {
			t.Errorf("without %s it adds %v", skipped, got)
		}
	}
}

func TestAContainerThatEndsBeforeItsTurnIsReported(t *testing.T) {
	t.Run("in its namespace", func(t *testing.T) { endBeforeTurn(t, func(c *container) lane { return c.tenant.starts }) })
	t.Run("on the node", func(t *testing.T) { endBeforeTurn(t, func(c *container) lane { return c.plugin.starts }) })
}

func TestSlowImagesOfOtherNamespacesDelayNoStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := fakeNode(t, 0)
		ctx, cancel := context.WithCancel(t.Context())
		c.cancel, c.tenant = cancel, newTenant()
		c.plugin.containers[c.ID], c.plugin.changed = c, func() {}
		for range cap(c.plugin.starts) {
			c.plugin.starts <- struct{}{}
		}
		attached, began := c.runtimeRoot, time.Now()
		c.hold(ctx, t.Context())
		// The bubble's clock moves only while all goroutines wait.
		waited := time.Since(began)
		c.plugin.end(c.ID)
		synctest.Wait()
		if c.runtimeRoot = attached; waited != 0 {
			t.Errorf("it waited for %s", waited)
		}
	})
}

func endBeforeTurn(t *testing.T, laneOf func(*container) lane) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := fakeNode(t, 0)
		ctx, cancel := context.WithCancel(t.Context())
		c.cancel, c.tenant, c.Findings = cancel, newTenant(), pending()
		c.plugin.containers[c.ID], c.plugin.changed = c, func() {}
		c.tenant.charge(mostCredit, time.Now())
		// Other containers are being merged, and go on for ever.
		for range cap(laneOf(c)) {
			laneOf(c) <- struct{}{}
		}
		attached := c.runtimeRoot
		c.hold(ctx, t.Context())
		c.plugin.end(c.ID)
		synctest.Wait()
		c.runtimeRoot = attached
		if findings := c.plugin.Report().Containers[0].Findings; len(findings) != 1 || findings[0].Reason != "ImageTooSlow" {
			t.Errorf("got %v", findings)
		}
	})
}

func TestASearchThatWasCutShortIsRepeatedLater(t *testing.T) {
	for age, wantFinal := range map[time.Duration]bool{0: true, time.Hour: false} {
		cache := newImageCache()
		cache.put("image", "shop", stores{paths: []string{"/a"}, final: true, problem: "too slow", searchedAt: time.Now().Add(-age)})
		if known, _ := cache.get("image", "shop"); known.final != wantFinal || len(known.paths) != 1 {
			t.Errorf("after %s it knows %+v", age, known)
		}
	}
}
