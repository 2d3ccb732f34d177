package containers

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/trustloom/trustloom/internal/node/containers/merge"
	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
	"github.com/trustloom/trustloom/internal/node/containers/tenant"
	"github.com/trustloom/trustloom/internal/node/machine/installer"
)

const (
	// imagesFolder has a file for each image that has been searched.
	imagesFolder = installer.StateFolder + "/images"
	// searchVersion is part of an image's key. Raise it whenever a search would find more than before.
	searchVersion = 3
	mostImages    = 1024
	// quickSearch is enough for a small image, which then need not wait for its namespace's large ones.
	quickSearch   = tenant.LongestHold / 3
	longestSearch = 30 * time.Second
	// problemMemory is how long a search that was cut short is not repeated. The cause may pass, as a busy node does.
	problemMemory = 10 * time.Minute
)

// stores is what is known of where an image's stores are.
type stores struct {
	Paths []string `json:"paths,omitempty"`
	// Problem says why there may be more.
	Problem    string    `json:"problem,omitempty"`
	SearchedAt time.Time `json:"searchedAt"`
}

// images remembers the results of searches, on disk.
type images struct {
	folder string

	mutex   sync.Mutex
	running map[string]*search
}

// search is one image's. All containers of that image share it, and it outlasts them.
type search struct {
	ctx    context.Context
	key    string
	layers []*rootfs.Root
	// busy is held during an attempt.
	busy  sync.Mutex
	found atomic.Pointer[stores]
	done  chan struct{}
}

// result returns what has been found so far, and whether that is all.
func (s *search) result() (found stores, final bool) {
	final = isClosed(s.done)
	return *s.found.Load(), final
}

// searchImage returns the search of the container's image, which may be new, under way or long done.
// It looks at the image's read-only layers, which no container's program or mounts can have changed.
func (c *container) searchImage(ctx context.Context, lowerFolders []string) (*search, error) {
	s := &search{ctx: c.plugin.lifetime, done: make(chan struct{})}
	identity := s.openLayers(c.runtimeRoot, lowerFolders)
	shared := identity != ""
	if shared {
		s.key = imageKey(cmp.Or(c.imageDigest, identity))
	} else {
		// That leaves the container's own files. It may have changed them, so the result is for its namespace alone.
		root, err := c.openLayer(ctx)
		if err != nil {
			return nil, err
		}
		if s.ctx, s.layers = ctx, []*rootfs.Root{root}; c.imageDigest != "" {
			s.key = imageKey(c.imageDigest + " in " + c.Pod.Namespace)
		}
	}
	c.layer.Image = s.key
	if s = c.plugin.images.join(s, shared); isClosed(s.done) {
		return s, nil
	}
	// The search runs in the first turn of any namespace that waits for it.
	images, turns := c.plugin.images, c.tenant.Searches
	go func() {
		if len(turns) == cap(turns) {
			images.attempt(s, quickSearch)
		}
		attempt := func() error {
			images.attempt(s, longestSearch)
			return nil
		}
		if turns.Run(s.ctx, attempt) != nil {
			// This fails at once, and closes the layers.
			images.attempt(s, longestSearch)
		}
	}()
	return s, nil
}

func imageKey(identity string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, searchVersion, " ", identity)))
}

// openLayers returns what tells these layers from all others, or "" if they are out of reach.
// A path would not do alone, since a runtime uses it again once its data has been wiped.
func (s *search) openLayers(runtimeRoot *os.File, folders []string) (identity string) {
	for _, folder := range folders {
		layer, err := rootfs.Open(s.ctx, runtimeRoot, folder)
		var info os.FileInfo
		if err == nil {
			s.layers = append(s.layers, layer)
			info, err = layer.Stat("/")
		}
		if err != nil {
			s.closeLayers()
			return ""
		}
		stat := info.Sys().(*syscall.Stat_t)
		identity += fmt.Sprintln(folder, stat.Ino, stat.Ctim.Nano())
	}
	return identity
}

func (s *search) closeLayers() {
	for _, layer := range s.layers {
		layer.Close()
	}
	s.layers = nil
}

// join returns the image's running search if there is one, and otherwise s with what is on disk.
func (i *images) join(s *search, shared bool) *search {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	if running := i.running[s.key]; running != nil {
		s.closeLayers()
		return running
	}
	known, found := i.load(s.key)
	if found && (known.Problem == "" || time.Since(known.SearchedAt) < problemMemory) {
		s.closeLayers()
		close(s.done)
	} else if known.Problem = ""; shared {
		i.running[s.key] = s
	}
	s.found.Store(&known)
	return s
}

// attempt searches for a limited time, and ends the search unless a longer attempt is still to come.
func (i *images) attempt(s *search, limit time.Duration) {
	s.busy.Lock()
	defer s.busy.Unlock()
	if isClosed(s.done) {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, limit)
	defer cancel()
	paths, err := merge.Search(ctx, s.layers, s.found.Load().Paths, func(paths []string) { s.found.Store(&stores{Paths: paths}) })
	found := stores{Paths: paths, SearchedAt: time.Now()}
	switch {
	case errors.Is(err, context.DeadlineExceeded) && limit < longestSearch:
		return
	case errors.Is(err, context.DeadlineExceeded):
		found.Problem = "the search took more than " + longestSearch.String()
	case errors.Is(err, context.Canceled):
		found.Problem = "it ended before the search of its image did"
	case err != nil:
		found.Problem = err.Error()
	}
	s.closeLayers()
	s.found.Store(&found)
	i.mutex.Lock()
	defer i.mutex.Unlock()
	if s.key != "" && !errors.Is(err, context.Canceled) {
		i.save(s.key, found)
	}
	delete(i.running, s.key)
	close(s.done)
}

func (i *images) load(key string) (known stores, found bool) {
	file := filepath.Join(i.folder, key+".json")
	content, err := os.ReadFile(file)
	if err != nil || json.Unmarshal(content, &known) != nil {
		return stores{}, false
	}
	// The time tells save which images are still in use.
	_ = os.Chtimes(file, time.Time{}, time.Now())
	return known, true
}

// save may fail unnoticed: the image is then searched again. It drops the image that was used longest ago.
func (i *images) save(key string, found stores) {
	if entries, _ := os.ReadDir(i.folder); len(entries) >= mostImages {
		usedAt := func(entry os.DirEntry) (at time.Time) {
			if info, err := entry.Info(); err == nil {
				at = info.ModTime()
			}
			return at
		}
		oldest := slices.MinFunc(entries, func(a, b os.DirEntry) int { return usedAt(a).Compare(usedAt(b)) })
		_ = os.Remove(filepath.Join(i.folder, oldest.Name()))
	}
	if content, err := json.Marshal(found); err == nil && os.MkdirAll(i.folder, 0o700) == nil {
		_ = os.WriteFile(filepath.Join(i.folder, key+".json"), content, 0o600)
	}
}
