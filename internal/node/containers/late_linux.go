package containers

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/containerd/nri/pkg/api"

	"github.com/trustloom/trustloom/internal/node/containers/merge"
	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
)

const mostEmptyDirs = 8

// emptyDirsOf returns the folder on the node of each whole emptyDir that the container can write, by its mount path.
func emptyDirsOf(pod *api.PodSandbox, described *api.Container) map[string]string {
	folders := map[string]string{}
	for _, mount := range described.GetMounts() {
		isEmptyDir := strings.HasSuffix(path.Dir(mount.GetSource()), "/"+pod.GetUid()+"/volumes/kubernetes.io~empty-dir")
		isRepeated := slices.Contains(slices.Collect(maps.Values(folders)), mount.GetSource())
		if isEmptyDir && !isRepeated && !slices.Contains(mount.GetOptions(), "ro") && len(folders) < mostEmptyDirs {
			folders[path.Clean(mount.GetDestination())] = mount.GetSource()
		}
	}
	return folders
}

// openEmptyDirs opens the container's, and any others in which its record has a store. It leaves out those that have gone.
// The caller must call closeAll.
func (c *container) openEmptyDirs(ctx context.Context, saved *record) (roots merge.Roots, closeAll func()) {
	opened := merge.Roots{}
	folders := maps.Clone(c.emptyDirs)
	maps.Copy(folders, saved.EmptyDirs)
	for at, folder := range folders {
		if root, err := rootfs.Open(ctx, c.runtimeRoot, folder); err == nil {
			opened[at] = root
		}
	}
	return maps.Clone(opened), func() {
		for _, root := range opened {
			root.Close()
		}
	}
}

func (c *container) newWatch() *merge.Watch {
	return merge.NewWatch(c.plugin.notifier, slices.Collect(maps.Keys(c.emptyDirs)), c.named)
}

// scan adds to c.appeared, and returns the time to wait before the next scan.
func (c *container) scan(ctx context.Context, watch *merge.Watch) time.Duration {
	found, pause := c.findWritten(ctx, watch)
	if len(found) == 0 {
		return pause
	}
	// This fails only if the container has ended. Nothing is open during the wait, so the runtime can unmount its layer.
	_ = c.inTurn(ctx, func() error {
		roots, closeAll := c.openEmptyDirs(ctx, &record{})
		defer closeAll()
		if root, err := c.openLayer(ctx); err == nil {
			defer root.Close()
			roots[""] = root
		}
		// What the agent has written itself needs no visit.
		saved := c.load()
		c.appeared = append(c.appeared, slices.DeleteFunc(found, func(at merge.Location) bool { return saved.IsUnchanged(at, roots) })...)
		return nil
	})
	return pause
}

// findWritten looks at an overlay's upper folder, which has only what has been written since the start.
func (c *container) findWritten(ctx context.Context, watch *merge.Watch) (found []merge.Location, pause time.Duration) {
	root, err := c.openLayer(ctx)
	if err != nil {
		return nil, volumeCheck
	}
	defer root.Close()
	// Kaniko builds an image in its own container's layer, and that image must not gain the CAs.
	if _, err := root.Stat("/kaniko/executor"); err == nil {
		return nil, volumeCheck
	}
	roots, closeAll := c.openEmptyDirs(ctx, &record{})
	defer closeAll()
	roots[""] = root
	if upper, err := rootfs.Open(ctx, c.runtimeRoot, c.layer.Upper); err == nil {
		defer upper.Close()
		roots[""] = upper
	}
	return watch.Scan(roots)
}
