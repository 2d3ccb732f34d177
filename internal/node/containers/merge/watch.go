//go:build linux

package merge

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
)

// The work of a Watch is counted in entries that it lists. A container that has used up mostWork is scanned less often.
const (
	statWork, folderWork, storeWork = 5, 30, 500
	workPerSecond, mostWork         = 5_000, 100_000
	shortestPause                   = 10 * time.Millisecond
	// clockTick is how far a file's time may lag behind the clock.
	clockTick = 20 * time.Millisecond
)

var errTooMuchWork = errors.New("the scan has done its most")

// Location is a path in the container's own layer, or in one of the pod's emptyDirs.
type Location struct {
	// Volume is where that emptyDir is mounted, or "".
	Volume, Path string
}

// Roots has the container's layer under "", and each emptyDir under its Volume.
type Roots map[string]*rootfs.Root

// Watch finds the stores that a running container makes or replaces. One goroutine may use it.
type Watch struct {
	// Changed receives when there is something to Scan.
	Changed chan struct{}

	notifier *Notifier
	named    []string
	folders  map[Location]*watchedFolder
	limiter  *rate.Limiter
	// What the current scan has come to.
	work  int
	found []Location
}

type watchedFolder struct {
	Location
	watch   *Watch
	changed atomic.Bool
	// number is that of its last inotify watch.
	number    int
	inode     uint64
	scannedAt time.Time
	// kept is set for a folder near the root, which is watched however long it is quiet.
	kept bool
	// versions has the files that have been passed on, by name.
	versions map[string]string
}

func (f *watchedFolder) markChanged() {
	f.changed.Store(true)
	select {
	case f.watch.Changed <- struct{}{}:
	default:
	}
}

// NewWatch watches a layer and the emptyDirs at these paths, from its first Scan on.
func NewWatch(notifier *Notifier, volumes []string, named Named) *Watch {
	w := &Watch{
		Changed: make(chan struct{}, 1), notifier: notifier, named: slices.Concat(named.Paths, named.Always),
		folders: map[Location]*watchedFolder{}, limiter: rate.NewLimiter(workPerSecond, mostWork),
	}
	for _, volume := range append([]string{""}, volumes...) {
		if !slices.ContainsFunc(strings.Split(volume, "/"), isOffLimits) {
			w.enter(Location{volume, "/"}).markChanged()
		}
	}
	return w
}

// Close gives the node its watches back.
func (w *Watch) Close() {
	for _, f := range w.folders {
		w.forget(f)
	}
}

// Scan looks at the folders that have changed. It returns the files that may be stores and are new or
// different, and the time to wait before the next Scan.
func (w *Watch) Scan(roots Roots) (found []Location, pause time.Duration) {
	w.work, w.found = folderWork, nil
	for _, f := range w.folders {
		if root := roots[f.Volume]; root != nil && f.changed.Load() {
			w.scan(root, f)
		}
	}
	return w.found, max(shortestPause, w.limiter.ReserveN(time.Now(), min(w.work, mostWork)).Delay())
}

func (w *Watch) scan(root *rootfs.Root, f *watchedFolder) {
	if w.work += folderWork; w.work > mostWork {
		f.markChanged()
		return
	}
	f.changed.Store(false)
	info, err := root.Stat(f.Path)
	if err != nil || !info.IsDir() {
		w.forget(f)
		return
	}
	// The watch comes before the listing, so that nothing falls between them.
	w.notifier.watch(root, f)
	inode, since := info.Sys().(*syscall.Stat_t).Ino, f.scannedAt.Add(-clockTick)
	isNew, earlier := inode != f.inode, f.versions
	f.inode, f.scannedAt, f.versions = inode, time.Now(), nil
	var below []string
	// If the listing fails, the folder has gone or is too large to follow.
	_ = root.List(f.Path, func(entry fs.DirEntry) error {
		if w.work++; w.work > 2*mostWork {
			return errTooMuchWork
		}
		if entry.IsDir() && mayLeadToInstalled(f.Path, entry.Name()) {
			below = append(below, path.Join(f.Path, entry.Name()))
		} else if entry.Type().IsRegular() {
			w.lookAt(root, f, entry.Name(), earlier[entry.Name()])
		}
		return nil
	})
	for _, name := range below {
		at := Location{f.Volume, name}
		// A folder that has its own watch needs no look, nor does one that lost it and has been quiet since.
		if w.work <= mostWork && (isNew || w.folders[at] == nil && w.changedSince(root, name, since)) {
			w.scan(root, w.enter(at))
		}
	}
}

func (w *Watch) changedSince(root *rootfs.Root, name string, since time.Time) bool {
	w.work += statWork
	info, err := root.Stat(name)
	return err == nil && rootfs.ChangedAt(info).After(since)
}

func (w *Watch) lookAt(root *rootfs.Root, f *watchedFolder, file, earlier string) {
	isNamed := func(name string) bool { return strings.HasSuffix(name, file) && path.Base(name) == file }
	if len(f.versions) == mostFound || !mayBeStore(root, f.Path, file) && !slices.ContainsFunc(w.named, isNamed) {
		return
	}
	w.work += statWork
	name := path.Join(f.Path, file)
	version := versionOf(root, name)
	if version != earlier {
		// Replacing a file that is half written would lose the rest of it.
		if root.IsBeingWritten(name, time.Second) {
			f.markChanged()
			return
		}
		w.work, w.found = w.work+storeWork, append(w.found, Location{f.Volume, name})
	}
	if f.versions == nil {
		f.versions = map[string]string{}
	}
	f.versions[file] = version
}

// enter makes room for a new folder by forgetting the one that has been quiet for longest.
func (w *Watch) enter(at Location) *watchedFolder {
	if known := w.folders[at]; known != nil {
		return known
	}
	var quietest *watchedFolder
	kept := 0
	for _, f := range w.folders {
		if f.kept {
			kept++
		} else if quietest == nil || f.scannedAt.Before(quietest.scannedAt) {
			quietest = f
		}
	}
	if len(w.folders) >= w.notifier.share {
		w.forget(quietest)
	}
	w.folders[at] = &watchedFolder{Location: at, watch: w, kept: strings.Count(at.Path, "/") <= 3 && kept < w.notifier.share/2}
	return w.folders[at]
}

func (w *Watch) forget(f *watchedFolder) {
	w.notifier.unwatch(f)
	delete(w.folders, f.Location)
}
