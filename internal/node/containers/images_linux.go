package containers

import (
	"context"
	"errors"
	"time"

	"k8s.io/utils/lru"

	"github.com/trustloom/trustloom/internal/node/containers/merge"
	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
)

const (
	mostImages    = 256
	longestSearch = 30 * time.Second
	// problemMemory is how long a search that was cut short is not repeated. The cause may pass, as a busy node does.
	problemMemory = 10 * time.Minute
)

// stores is what is known of where an image's stores are.
type stores struct {
	paths []string
	// final is set once searching again would find no more, and problem says if a limit was the cause.
	final   bool
	problem string
	// searchedAt is when the search in a running container ended.
	searchedAt time.Time
}

// imageCache remembers the results of searches. One that a container's program or its mounts could
// have swayed is kept for that namespace alone, or a tenant could hide an image's stores from others.
type imageCache struct{ entries *lru.Cache }

type cacheKey struct{ image, namespace string }

func newImageCache() *imageCache { return &imageCache{lru.New(mostImages)} }

func (c *imageCache) get(image, namespace string) (known stores, seen bool) {
	for _, key := range []cacheKey{{image, ""}, {image, namespace}} {
		if entry, found := c.entries.Get(key); found {
			if known = entry.(stores); known.problem != "" && time.Since(known.searchedAt) > problemMemory {
				known = stores{paths: known.paths}
			}
			return known, true
		}
	}
	return stores{}, false
}

// put takes "" for an image that cannot be told from others, and for a result that holds in every namespace.
func (c *imageCache) put(image, namespace string, found stores) {
	if image != "" {
		c.entries.Add(cacheKey{image, namespace}, found)
	}
}

// searchAtStart searches an image that the agent has not seen, until the deadline.
func (c *container) searchAtStart(ctx context.Context, root *rootfs.Root, deadline time.Time) stores {
	known, seen := c.plugin.images.get(c.layer.Image, c.Pod.Namespace)
	if seen {
		return known
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	paths, err := merge.Search(root.WithContext(ctx), nil)
	found, namespace := stores{paths: paths, final: err == nil}, c.Pod.Namespace
	if found.final && c.process.waitsToStart() {
		namespace = ""
	}
	c.plugin.images.put(c.layer.Image, namespace, found)
	return found
}

// searchFully finishes the search while the container runs, unless another container's has done so.
func (c *container) searchFully(ctx context.Context) (found stores) {
	// It fails only when the container has ended, and then the result is not final.
	_ = c.tenant.searches.run(ctx, func() error {
		if found, _ = c.plugin.images.get(c.layer.Image, c.Pod.Namespace); found.final {
			return nil
		}
		limited, cancel := context.WithTimeout(ctx, longestSearch)
		defer cancel()
		root, err := c.openLayer(limited)
		if err == nil {
			defer root.Close()
			found.paths, err = merge.Search(root, found.paths)
		}
		switch {
		case ctx.Err() != nil || errors.Is(err, errEnded):
			return err
		case errors.Is(err, context.DeadlineExceeded):
			found.problem = "the search took more than " + longestSearch.String()
		case err != nil:
			found.problem = err.Error()
		}
		found.final, found.searchedAt = true, time.Now()
		c.plugin.images.put(c.layer.Image, c.Pod.Namespace, found)
		return nil
	})
	return found
}
