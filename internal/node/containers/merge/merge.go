//go:build linux

// Package merge adds CAs to the trust stores in one container's file system, as a rebuild of its
// image would have, and takes them out again. It knows nothing of runtimes or of Kubernetes.
package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"k8s.io/utils/lru"

	"github.com/trustloom/trustloom/internal/node/containers/parser"
	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
)

// mostAdditions bounds the CAs times the stores of one container, and so the size of its ledger.
const mostAdditions = 20_000

// ErrOutOfTime means that Apply stopped between two stores. The next call goes on from there.
var ErrOutOfTime = errors.New("some stores are still to be merged")

var (
	errEncrypted = errors.New("the container has encrypted a CA in it that has since left the bundle, and only a restart removes that")
	errChanged   = errors.New("the container has changed it meanwhile")
	errUnsaved   = errors.New("the agent cannot save its record")
)

// Merge is one visit to a container.
type Merge struct {
	*Ledger
	Root *rootfs.Root
	// Volumes has the emptyDirs in which the container may have installed stores.
	Volumes Roots
	// Parse reads and edits every file, so that this package looks into none.
	Parse parser.Func
	// ReadMounted is ReadStore for what the container sees, volumes included.
	ReadMounted func(ctx context.Context, name string) ([]byte, error)
	// Passwords are tried on Java stores.
	Passwords []string
	// Save must keep the ledger safe from a crash of this process.
	Save func() error
	// Mounts are the container's. A file that has one on it is never replaced.
	Mounts []Mount
	// HasStarted reports whether the container's program runs.
	HasStarted func() bool
	// Image is the same for containers that start with the same files, and that may share what is known of those.
	// It is "" if the image is not known.
	Image string
	// Hits remembers, for each Image, the entries of each folder that lead to a distrusted CA.
	// Looking at all of Debian's takes many times as long as the rest of a merge.
	Hits *lru.Cache
	// FirstWrites counts the stores that got CAs for the first time in this visit.
	FirstWrites int

	// singles has, by fingerprint, a file that this visit has written with that CA alone.
	singles map[string]single
	// folders has, by path, the open folders that those files are in.
	folders map[string]*rootfs.Folder
}

// CAs are what a container should trust besides its image's own.
type CAs struct {
	Own parser.Bundle
	// All is the bundle for an image that has none: Own, and the public roots if they are kept.
	// It may lack those roots unless the ledger SuppliesBundle. Its Distrust is what must leave every store.
	All parser.Bundle
}

type fingerprints map[string]bool

// editor is a store of some format, opened for one change.
type editor interface {
	holds(ca parser.CA) (bool, error)
	// apply adds the CAs that the store lacks, and removes those that are gone.
	apply(cas CAs, gone fingerprints) (wrote bool, err error)
}

// Apply merges each store that lacks this revision of the CAs. After the deadline it begins with no
// further store. What goes wrong with a store is left in the ledger.
func (m *Merge) Apply(ctx context.Context, cas CAs, deadline time.Time) error {
	m.singles, m.folders = make(map[string]single, len(cas.Own.CAs)), map[string]*rootfs.Folder{}
	defer func() {
		for _, opened := range m.folders {
			opened.Close()
		}
	}()
	m.Distrusts = len(cas.All.Distrust) > 0
	revision, begun := cas.Own.Revision+cas.All.Revision, false
	for _, store := range m.inOrder() {
		if store.Revision == revision || store.Kind == kindUnreachable {
			continue
		}
		if begun && time.Now().After(deadline) {
			return ErrOutOfTime
		}
		begun = true
		if err := m.applyTo(ctx, store, cas, revision); err != nil {
			return err
		}
	}
	return nil
}

// applyTo makes one attempt, and notes the outcome in the ledger.
func (m *Merge) applyTo(ctx context.Context, store *Store, cas CAs, revision string) error {
	within := m
	if store.Volume != "" {
		within = &Merge{Ledger: m.Ledger, Root: m.Volumes[store.Volume], Parse: m.Parse, Passwords: m.Passwords, Save: m.Save, HasStarted: m.HasStarted}
	}
	if within.Root == nil {
		store.Revision, store.Problem = revision, "its volume is out of reach"
		return nil
	}
	version := versionOf(within.Root, store.Path)
	if store.Problem == parser.ErrTooCostly.Error() && store.Faulty == version {
		// It has ended a parser, and is left alone until it changes.
		store.Revision = revision
		return nil
	}
	replaced := store.Version != "" && store.Version != version && !store.isFolder()
	if store.Version = version; replaced && !store.Always {
		within.forgetRemovedIfReplaced(store)
	}
	wrote, err := within.attempt(ctx, store, cas, replaced && !store.Pinned)
	if !errors.Is(err, context.Canceled) && !errors.Is(err, parser.ErrTooCostly) {
		encrypted := len(store.Encrypted)
		distrustErr := within.applyDistrust(ctx, store, cas.All.Distrust)
		if len(store.Encrypted) < encrypted {
			// A distrust also removes what the container has encrypted, so the first error may no longer hold.
			_, err = within.attempt(ctx, store, cas, false)
		}
		err = cmp.Or(err, distrustErr)
	}
	if errors.Is(err, context.Canceled) {
		return err
	}
	if wrote && !store.Merged {
		m.FirstWrites++
	}
	store.Revision, store.Problem, store.Faulty, store.JustWritten = revision, "", "", false
	switch deletedByContainer := errors.Is(err, fs.ErrNotExist); {
	case err == nil || deletedByContainer:
		store.Merged = true
	case errors.Is(err, errChanged):
		store.Revision = ""
	default:
		store.Problem = err.Error()
		if !mayPass(err) && store.editable() {
			store.Faulty = store.Version
		}
	}
	return nil
}

// mayPass tells a fault of the moment, such as a full disk, from one in a store's content.
func mayPass(err error) bool {
	_, ofSystem := errors.AsType[syscall.Errno](err)
	passing := []error{errUnsaved, errBeingWritten, errChanged, parser.ErrNoChild, context.DeadlineExceeded}
	return ofSystem || slices.ContainsFunc(passing, func(cause error) bool { return errors.Is(err, cause) })
}

// isPassedOver reports whether an error only shows that a file which was found by its name is no store.
func (s *Store) isPassedOver(err error) bool {
	return err != nil && s.Kind == kindMaybeFile && !mayPass(err) &&
		!errors.Is(err, parser.ErrTooCostly) && !errors.Is(err, context.Canceled)
}

// isAsInImage reports whether the container has had no chance to change its files.
func (m *Merge) isAsInImage() bool { return m.Image != "" && !m.HasStarted() }

// requestFor names the content of a store, so that only the first container of an image has to read it.
func (m *Merge) requestFor(store *Store, read func() ([]byte, error)) parser.Request {
	if store.isFolder() || store.Version == "" || !m.isAsInImage() {
		return parser.Request{Load: read}
	}
	load := func() ([]byte, error) {
		content, err := read()
		// The container may have started by now, and what it writes must not pass for the image's.
		if err == nil && versionOf(m.Root, store.Path) != store.Version {
			return nil, errChanged
		}
		return content, err
	}
	return parser.Request{Load: load, Source: fmt.Sprintf("%q %q %s", m.Image, store.Path, store.Version)}
}

// versionOf differs after any change to a file.
func versionOf(root *rootfs.Root, name string) string {
	info, err := root.Stat(name)
	if err != nil {
		return ""
	}
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Ino, "-", stat.Size, "-", stat.Ctim.Nano())
}

func (m *Merge) mergeStore(ctx context.Context, store *Store, cas CAs) (wrote bool, err error) {
	gone := fingerprints{}
	for _, id := range store.Added {
		gone[id] = true
	}
	unnoted := make([]*parser.CA, 0, len(cas.Own.CAs))
	for i, ca := range cas.Own.CAs {
		if !gone[ca.ID] {
			unnoted = append(unnoted, &cas.Own.CAs[i])
		}
		delete(gone, ca.ID)
	}
	opened, err := m.open(ctx, store, cas, gone)
	if err != nil {
		return false, err
	}
	f, isFile := opened.(*file)
	if isFile && store.Merged {
		store.Encrypted = slices.Compact(slices.Sorted(slices.Values(append(store.Encrypted, f.outOfSight(store.Added)...))))
	}
	fresh := make([]string, 0, len(unnoted))
	for _, ca := range unnoted {
		held, err := opened.holds(*ca)
		if err != nil {
			return false, err
		}
		if !held {
			fresh = append(fresh, ca.ID)
		}
	}
	if err := m.noteAdded(store, fresh); err != nil {
		return false, err
	}
	if wrote, err = opened.apply(cas, gone); err != nil {
		// A file is replaced whole or not at all. The next try would take CAs that are noted and absent for encrypted.
		if isFile {
			store.Added = store.Added[:len(store.Added)-len(fresh)]
		}
		return wrote, err
	}
	store.Added = slices.DeleteFunc(store.Added, func(id string) bool { return gone[id] && !slices.Contains(store.Encrypted, id) })
	if slices.ContainsFunc(store.Encrypted, func(id string) bool { return gone[id] }) {
		return wrote, errEncrypted
	}
	return wrote, nil
}

// noteAdded comes before the write. Otherwise, after a crash, an added CA would pass for the image's own.
func (m *Merge) noteAdded(store *Store, fresh []string) error {
	if len(fresh) == 0 {
		return nil
	}
	if len(fresh)+m.total(func(s *Store) int { return len(s.Added) }) > mostAdditions {
		return errors.New("the container's stores times its CAs are more than 20,000")
	}
	before := store.Added
	store.Added = slices.Concat(before, fresh)
	err := m.save()
	if err != nil {
		store.Added = before
	}
	return err
}

func (m *Merge) save() error {
	if err := m.Save(); err != nil {
		// Not wrapped, so that a missing folder of the agent's is not taken for a deleted store.
		return fmt.Errorf("%w: %s", errUnsaved, err.Error())
	}
	return nil
}

func (m *Merge) open(ctx context.Context, store *Store, cas CAs, gone fingerprints) (editor, error) {
	switch store.Kind {
	case kindHashed:
		return hashedFolder{ctx, m.openFolder(store.Path)}, nil
	case kindAnchors, kindBlocklist:
		return anchorsFolder{m.openFolder(store.Path)}, nil
	}
	return m.openFile(ctx, store, cas, gone, false)
}
