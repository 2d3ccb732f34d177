package parser

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/utils/lru"
)

const (
	cacheBytes  = 8 << 20
	mostSources = 4096
)

// ErrTooCostly is the error for a file over which a child ran out of time or memory.
var ErrTooCostly = errors.New("parsing it takes more than 1 s of CPU or 64 MiB of memory")

// Cache remembers the latest replies, so that the containers of one image and bundle cost one parse.
// Namespaces can share it, since a reply depends on nothing but its request.
type Cache struct {
	mutex   sync.Mutex
	entries *lru.Cache
	size    int
	// contents maps the checksum of a Source to the checksum of its content.
	contents *lru.Cache
}

// cacheKey has the checksums of a request's content, and of all else in it.
type cacheKey struct{ content, change checksum }

type checksum = [sha256.Size]byte

type cached struct {
	reply Reply
	err   error
}

func (c cached) size() int {
	const perEntry, perFingerprint = 1024, 64
	size := perEntry + len(c.reply.Edited) + perFingerprint*(len(c.reply.Held)+len(c.reply.Public))
	for _, ca := range slices.Concat(c.reply.Bundle.CAs, c.reply.Distrusted) {
		size += 4*perFingerprint + len(ca.PEM)
	}
	for _, der := range c.reply.Private {
		size += perFingerprint + len(der)
	}
	size += 3 * perFingerprint * len(c.reply.Bundle.Distrust)
	return size
}

// NewCache returns an empty cache.
func NewCache() *Cache {
	c := &Cache{contents: lru.New(mostSources)}
	c.entries = lru.NewWithEvictionFunc(0, func(_ lru.Key, entry any) { c.size -= entry.(cached).size() })
	return c
}

// Before returns a Func that asks parse only for what the cache lacks.
func (c *Cache) Before(parse Func) Func {
	return func(ctx context.Context, r Request) (Reply, error) {
		change := sha256.Sum256(fmt.Appendf(nil, "%t %t %t %q %q %q %q %d",
			r.IsBundle, r.IsSurvey, r.Decrypt, r.Add.Revision, r.Remove, r.Distrust.Header(), r.Passwords, r.MostRounds))
		source := sha256.Sum256([]byte(r.Source))
		if content, known := c.contents.Get(source); known {
			if entry, found := c.entries.Get(cacheKey{content.(checksum), change}); found {
				return entry.(cached).reply, entry.(cached).err
			}
		}
		if err := r.load(); err != nil {
			return Reply{}, err
		}
		key := cacheKey{sha256.Sum256(r.Content), change}
		if r.Source != "" {
			c.contents.Add(source, key.content)
		}
		if entry, found := c.entries.Get(key); found {
			return entry.(cached).reply, entry.(cached).err
		}
		reply, err := parse(ctx, r)
		if err == nil || errors.Is(err, ErrTooCostly) {
			c.add(key, cached{reply, err})
		}
		return reply, err
	}
}

func (c *Cache) add(key cacheKey, entry cached) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, entry)
	for c.size += entry.size(); c.size > cacheBytes; {
		c.entries.RemoveOldest()
	}
}
