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
	root, err := c.openLayer(ctx)
	if err != nil {
		return volumeCheck
	}
	defer root.Close()
	// Kaniko builds an image in its own container's layer, and that image must not gain the CAs.
	if _, err := root.Stat("/kaniko/executor"); err == nil {
		return volumeCheck
	}
	roots, closeAll := c.openEmptyDirs(ctx, &record{})
	defer closeAll()
	roots[""] = root
	// An overlay's upper folder has only what has been written since the start.
	if upper, err := rootfs.Open(ctx, c.runtimeRoot, c.layer.Upper); err == nil {
		defer upper.Close()
		roots[""] = upper
	}
	found, pause := watch.Scan(roots)
	roots[""] = root
	for _, at := range found {
		// What the agent has written itself needs no visit.
		if !c.versions.IsUnchanged(at, roots) {
			c.appeared = append(c.appeared, at)
		}
	}
	return pause
}
