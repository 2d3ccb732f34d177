//go:build linux

package merge

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/trustloom/trustloom/internal/node/containers/parser"
)

const (
	largestStore = 4 << 20
	// mostBytes bounds the files that are written in one container, and so the node's disk that it takes.
	mostBytes = 32 << 20
	// mostRounds bounds the key derivation that one change of the bundle costs in one container.
	mostRounds = 1_000_000
)

var (
	errTooManyBytes = errors.New("the container's stores together are larger than 32 MiB")
	errBeingWritten = errors.New("a process has it open for writing")
	// The kernel charges a file in a tmpfs to its writer for as long as it exists. So a pod that kept the
	// merged files could use up the agent's memory.
	errInMemory = errors.New("it is in an emptyDir with the medium Memory, which is never written")
)

// file is a store in a single file, with the edit that the parser has made of it.
type file struct {
	merge *Merge
	store *Store
	reply parser.Reply
	held  fingerprints
}

func (m *Merge) openFile(ctx context.Context, store *Store, cas CAs, gone fingerprints, decrypt bool) (editor, error) {
	store.Rounds = 0
	f := &file{merge: m, store: store, held: fingerprints{}}
	if content, untouched := m.readSupplied(store); untouched {
		f.reply.Size = len(content)
		return suppliedBundle{f, content}, nil
	}
	request := m.requestFor(store, func() ([]byte, error) {
		content, err := m.Root.Read(store.Path, largestStore)
		if err == nil && len(store.Added)+len(gone) == 0 && !f.fitsBudget(len(content)) {
			return nil, errTooManyBytes
		}
		return content, err
	})
	request.Passwords, request.MostRounds = m.Passwords, m.roundsLeft()
	request.Add, request.Remove, request.Decrypt = cas.Own, slices.Sorted(maps.Keys(gone)), decrypt
	var err error
	f.reply, err = m.Parse(ctx, request)
	store.Rounds = f.reply.Rounds
	switch {
	case err != nil:
		return nil, err
	case f.reply.Problem != "":
		return nil, errors.New(f.reply.Problem)
	}
	for _, id := range f.reply.Held {
		f.held[id] = true
	}
	return f, nil
}

// roundsLeft is the key derivation that the next store may take.
func (m *Merge) roundsLeft() int {
	left := mostRounds - m.total(func(s *Store) int { return s.Rounds })
	return max(0, min(left, parser.MostRounds))
}

// outOfSight returns those of the added CAs that may now be in an encrypted part of the file, as
// after keytool has rewritten it.
func (f *file) outOfSight(added []string) []string {
	if !f.reply.Encrypted {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(added), func(id string) bool { return f.held[id] })
}

func (f *file) holds(ca parser.CA) (bool, error) { return f.held[ca.ID], nil }

func (f *file) apply(CAs, fingerprints) (wrote bool, err error) {
	if f.reply.EditedFingerprint == "" {
		return false, nil
	}
	return f.write(f.reply.Edited, f.reply.EditedFingerprint)
}

func (f *file) fitsBudget(size int) bool {
	return f.merge.total(func(s *Store) int { return s.Size })-f.store.Size+size <= mostBytes
}

// write always lets a file shrink, so that the budget keeps no CA from being removed.
func (f *file) write(content []byte, fingerprint string) (wrote bool, err error) {
	switch {
	case f.store.Volume != "" && f.merge.Root.IsMemoryVolume():
		return false, errInMemory
	case len(content) > largestStore:
		return false, errors.New("with the CAs it would be larger than 4096 KiB")
	case len(content) > f.reply.Size && !f.fitsBudget(len(content)):
		return false, errTooManyBytes
	case versionOf(f.merge.Root, f.store.Path) != f.store.Version:
		return false, errChanged
	case f.merge.Root.IsBeingWritten(f.store.Path, 0):
		return false, errBeingWritten
	}
	f.store.Size, f.store.Written = len(content), fingerprint
	err = f.merge.Root.Write(f.store.Path, content)
	f.store.Version = versionOf(f.merge.Root, f.store.Path)
	return true, err
}

// suppliedBundle is written whole, so that it follows the public roots too. Once the container has
// changed it, as installing ca-certificates does, it is a file like any other.
type suppliedBundle struct {
	*file
	content []byte
}

// readSupplied reports whether a store is such a bundle, and is missing or as the agent has written it.
func (m *Merge) readSupplied(store *Store) (content []byte, untouched bool) {
	if store.Kind != kindSupplied {
		return nil, false
	}
	content, err := m.Root.Read(store.Path, largestStore)
	return content, errors.Is(err, fs.ErrNotExist) || err == nil && parser.Fingerprint(content) == store.Supplied
}

func (s suppliedBundle) apply(cas CAs, _ fingerprints) (wrote bool, err error) {
	content := cas.All.PEM()
	if s.content != nil && bytes.Equal(content, s.content) {
		return false, nil
	}
	if wrote, err = s.write(content, parser.Fingerprint(content)); err == nil {
		s.store.Supplied = s.store.Written
	}
	return wrote, err
}
