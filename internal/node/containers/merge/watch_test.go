//go:build linux

package merge

import (
	"fmt"
	"os"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
)

const lateCertifi = "/home/app/v/lib/python3.13/site-packages/certifi/cacert.pem"

type watched struct {
	*image
	watch *Watch
}

func newWatched(t *testing.T, share int) watched {
	notifier := NewNotifier()
	notifier.share = share
	w := watched{newImage(t, debian, nil), NewWatch(notifier, nil, Named{})}
	t.Cleanup(w.watch.Close)
	w.step()
	return w
}

// step waits for a change, and does what the agent then does.
func (w watched) step() {
	w.Helper()
	select {
	case <-w.watch.Changed:
	case <-time.After(20 * time.Second):
		w.Fatal("no change was noticed")
	}
	roots := Roots{"": w.Root}
	found, _ := w.watch.Scan(roots)
	NewPlaces(w.Ledger, w.Root, nil).AddLate(found, Named{}, roots)
	w.merge(corp)
}

func (w watched) await(name, want string) {
	w.Helper()
	for string(must(os.ReadFile(w.folder+name))) != want {
		w.step()
	}
}

func TestWhatAContainerInstallsIsMergedAndItsDataIsNot(t *testing.T) {
	const jdk, stripe = "/opt/tools/Java/21/x64/lib/security/cacerts", "/home/app/v/lib/python3.13/site-packages/stripe/data/ca-certificates.crt"
	w, cacerts := newWatched(t, 512), must(bundleOf(vendor).JKS())
	untouched := files{
		"/download/cacert.pem": roots, "/var/lib/docker/overlay2/1/diff" + lateCertifi: roots, "/conda/pkgs/ca/ssl/cacert.pem": roots,
		"/pinned/certifi/cacert.pem": vendors,
	}
	w.put(with(untouched, files{lateCertifi: roots, stripe: roots, jdk: string(cacerts)}))
	want := files{lateCertifi: roots + corps, stripe: roots + corps, jdk: mergedJavaStore(cacerts)}
	for name, content := range want {
		w.await(name, content)
	}
	w.expect(with(with(mergedDebian, untouched), want))

	// An upgrade moves the old package aside.
	if err := os.Rename(w.folder+"/home/app/v", w.folder+"/home/app/node_modules"); err != nil {
		t.Fatal(err)
	}
	w.put(files{lateCertifi: "# newer\n" + roots})
	w.await(lateCertifi, "# newer\n"+roots+corps)
	if w.store(stripe) != nil {
		t.Error("the ledger keeps a store that has gone")
	}
}

func TestAHalfWrittenStoreIsNotReplaced(t *testing.T) {
	w := newWatched(t, 512)
	w.put(files{lateCertifi: roots})
	file := must(os.OpenFile(w.folder+lateCertifi, os.O_WRONLY|os.O_APPEND, 0))
	for range 5 {
		w.step()
	}
	must(file.WriteString(vendors))
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
	w.await(lateCertifi, roots+vendors+corps)
}

func TestManyFoldersNeitherUseUpTheWatchesNorHideAStore(t *testing.T) {
	const share = 32
	w := newWatched(t, share)
	for n := range 200 {
		w.put(files{fmt.Sprintf("/data/%d/file", n): ""})
	}
	w.step()
	w.put(files{lateCertifi: ""})
	w.step()
	w.put(files{lateCertifi: roots})
	w.await(lateCertifi, roots+corps)
	w.watch.notifier.mutex.Lock()
	defer w.watch.notifier.mutex.Unlock()
	if count := len(w.watch.notifier.watched); count > share {
		t.Errorf("it has %d watches", count)
	}
}

func TestAStoreThatIsOpenedAfterItWasFoundIsNotReplaced(t *testing.T) {
	i := newImage(t, with(debian, files{lateCertifi: roots}), nil)
	file := must(os.OpenFile(i.folder+lateCertifi, os.O_WRONLY|os.O_APPEND, 0))
	i.merge(corp)
	i.expect(with(mergedDebian, files{lateCertifi: roots}), "open for writing")
	must(file.WriteString(vendors))
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
	i.Retry(i.Root)
	i.merge(corp)
	i.expect(with(mergedDebian, files{lateCertifi: roots + vendors + corps}))
}

func TestAStoreInAMemoryVolumeIsReportedAndNotWritten(t *testing.T) {
	const tmpfs = "/dev/shm"
	folder, err := os.MkdirTemp(tmpfs, "trustloom")
	if err != nil {
		t.Skip("there is no tmpfs to write to:", err)
	}
	defer os.RemoveAll(folder)
	base := must(os.Open("/"))
	defer base.Close()
	root := must(rootfs.Open(t.Context(), base, tmpfs))
	defer root.Close()
	volume := &image{T: t, folder: folder}
	volume.put(files{lateCertifi: roots})

	i := newImage(t, debian, nil)
	i.Volumes = Roots{"/tmp": root}
	NewPlaces(i.Ledger, i.Root, nil).AddLate([]Location{{"/tmp", "/" + path.Base(folder) + lateCertifi}}, Named{}, i.Volumes)
	i.merge(corp)
	i.expect(mergedDebian, "the medium Memory")
	if volume.files()[lateCertifi] != roots {
		t.Error("it was written")
	}
}

func TestPastTheNodesLimitOnWatchesAStoreIsStillFound(t *testing.T) {
	const most = 4
	w := newWatched(t, 512)
	notifier := w.watch.notifier
	w.watch.Close()
	notifier.most = most
	w.watch = NewWatch(notifier, nil, Named{})
	defer w.watch.Close()
	w.put(files{lateCertifi: ""})
	w.step()
	w.put(files{lateCertifi: roots})
	w.await(lateCertifi, roots+corps)
	notifier.mutex.Lock()
	count := len(notifier.watched)
	notifier.mutex.Unlock()
	if count > most {
		t.Errorf("it has %d watches", count)
	}
}

func TestAStoreIsUnchangedUntilTheContainerWritesIt(t *testing.T) {
	merged := newImage(t, debian, nil)
	merged.merge(corp)
	watch, layer := NewWatch(NewNotifier(), nil, Named{}), Roots{"": merged.Root}
	defer watch.Close()
	found, _ := watch.Scan(layer)
	if len(found) == 0 || slices.ContainsFunc(found, func(at Location) bool { return !merged.Versions().IsUnchanged(at, layer) }) {
		t.Errorf("the scan found %v, and should find just the stores that were merged", found)
	}
	merged.put(files{defaultBundle: roots})
	if merged.Versions().IsUnchanged(Location{Path: defaultBundle}, layer) {
		t.Error("a store that the container has replaced counts as unchanged")
	}
}
