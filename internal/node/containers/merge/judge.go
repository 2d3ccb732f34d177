//go:build linux

package merge

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/containers/parser"
	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
)

const (
	// fewestPublicRoots makes a store general. A pin to one cloud's or one vendor's roots has fewer.
	fewestPublicRoots = 10
	// smallestSealedList is the size from which a store that cannot be read is taken to hold the public roots.
	smallestSealedList = 64 << 10
)

var errLacksCAs = errors.New("it lacks the CAs")

// attempt merges a general store, and takes out of a pinned one whatever was added before.
// replaced says that the container has changed a general file since the last attempt.
func (m *Merge) attempt(ctx context.Context, store *Store, cas CAs, replaced bool) (wrote bool, err error) {
	store.Pinned = false
	switch store.Kind {
	case kindInVolume:
		return false, m.checkVolume(ctx, store, cas)
	case kindSources:
		return false, nil
	case kindBlocklist:
		return m.mergeStore(ctx, store, CAs{Own: parser.NewBundle(m.removedCAs(cas.All.Distrust), nil)})
	}
	general := store.Always
	if !general && store.Kind != kindAnchors {
		if _, untouched := m.readSupplied(store); untouched {
			// An earlier release gave this to a container that names its own store.
			store.Added = nil
			return false, m.Root.Remove(store.Path)
		}
		read := func() ([]byte, error) { return ReadStore(m.Root, store.Path) }
		_, general, err = m.judge(ctx, store, m.requestFor(store, read))
		if store.isPassedOver(err) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	if general {
		return m.mergeStore(ctx, store, cas)
	}
	if len(store.Added) > 0 && replaced {
		// The container has put a pin of its own in that place, so none of its CAs are the agent's to remove.
		store.Added = nil
		return m.attempt(ctx, store, cas, false)
	}
	if len(store.Added) > 0 {
		_, err = m.mergeStore(ctx, store, CAs{})
	}
	return false, err
}

// judge returns the fingerprints of a store's own certificates, and whether it should have the CAs.
func (m *Merge) judge(ctx context.Context, store *Store, file parser.Request) (own []string, general bool, err error) {
	store.Rounds = 0
	file.IsSurvey, file.Passwords, file.MostRounds = true, m.Passwords, m.roundsLeft()
	reply, err := m.Parse(ctx, file)
	if err != nil {
		return nil, false, err
	}
	store.Rounds = reply.Rounds
	notAdded := func(ids []string) []string {
		return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(store.Added, id) })
	}
	own = notAdded(reply.Held)
	publicRoots := len(notAdded(reply.Public))
	for _, removed := range store.Removed {
		// A distrust must not turn a general store into a pinned one.
		if removed.IsPublicRoot && !slices.Contains(reply.Held, removed.ID) {
			publicRoots++
		}
	}
	general = store.Always || publicRoots >= fewestPublicRoots || reply.Sealed && len(own) == 0 && reply.Size >= smallestSealedList
	store.Pinned = !general && (len(own) > 0 || reply.Sealed || store.Name != "")
	return own, general, nil
}

// checkVolume finds fault with a store in a volume only if that should have the CAs, and lacks one.
func (m *Merge) checkVolume(ctx context.Context, store *Store, cas CAs) error {
	content, err := m.ReadMounted(ctx, store.Path)
	if errors.Is(err, fs.ErrNotExist) && store.Always {
		return errLacksCAs
	} else if err != nil {
		return err
	}
	held, general, err := m.judge(ctx, store, parser.Request{Content: content})
	if general && slices.ContainsFunc(cas.Own.CAs, func(ca parser.CA) bool { return !slices.Contains(held, ca.ID) }) {
		return errLacksCAs
	}
	return err
}

// ReadStore returns the content of a file, or that of a folder's files one after another. It follows links.
func ReadStore(root *rootfs.Root, name string) ([]byte, error) {
	root = root.FollowingLinks()
	content, notAFile := root.Read(name, largestStore)
	if !errors.Is(notAFile, rootfs.ErrNotRegular) {
		return content, notAFile
	}
	if info, err := root.Stat(name); err != nil || !info.IsDir() {
		return nil, notAFile
	}
	count := 0
	err := root.List(name, func(entry fs.DirEntry) error {
		// A client too passes over an entry that it cannot read.
		part, _ := root.Read(name+"/"+entry.Name(), largestStore)
		content = certs.JoinForSurvey(content, part)
		if count++; count > mostEntries || len(content) > largestStore {
			return errors.New("it has more than 10,000 entries or 4096 KiB")
		}
		return nil
	})
	return content, err
}
