package containers

import (
	"crypto/sha256"
	"fmt"

	"k8s.io/utils/lru"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/containers/merge"
)

// folderHits is a merge.FolderHits for the containers of one image that have the same namespace and mounts.
// A mount can hide an entry, so no others may share it.
type folderHits struct {
	cache *lru.Cache
	scope string
}

// folderHits returns nil if it is not known which image the container has.
func (c *container) folderHits() merge.FolderHits {
	if c.layer.Image == "" {
		return nil
	}
	return folderHits{c.plugin.hits, fmt.Sprint(c.layer.Image, c.Pod.Namespace, c.mounts)}
}

func (h folderHits) key(folder string, list certs.Distrust) lru.Key {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q", h.scope, folder, list.Header()))
}

func (h folderHits) Load(folder string, list certs.Distrust) ([]string, bool) {
	entry, found := h.cache.Get(h.key(folder, list))
	names, _ := entry.([]string)
	return names, found
}

func (h folderHits) Store(folder string, list certs.Distrust, names []string) {
	// An image decides how many there are.
	const most = 32
	if len(names) <= most {
		h.cache.Add(h.key(folder, list), names)
	}
}
