//go:build linux

package merge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"

	"github.com/trustloom/trustloom/internal/node/containers/parser"
	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
)

const (
	largestEntry = 64 << 10
	// mostNamesakes bounds the certificates in one folder whose subjects have the same hash.
	mostNamesakes = 64
	mostEntries   = 10_000
)

var errTooManyEntries = errors.New("it has more than 10,000 entries")

var (
	hashedName = regexp.MustCompile(`^([0-9a-f]{8})\.[0-9]+$`)
	// Update commands name their links after an anchor: trustloom-X.pem, or on Alpine ca-cert-trustloom-X.pem.
	anchorInName = regexp.MustCompile(`trustloom-([0-9a-f]{20})\.`)
)

// single is a file that holds one CA alone.
type single struct {
	folder *rootfs.Folder
	name   string
}

// folder is a store with a file for each CA, opened for one change.
type folder struct {
	*Merge
	path string
	// names has at least all its entries, which saves looking for each CA's. It is nil if they are not known.
	names map[string]bool
}

func (m *Merge) openFolder(name string) folder {
	names := map[string]bool{}
	err := m.Root.List(name, func(entry fs.DirEntry) error {
		if names[entry.Name()] = true; len(names) > mostEntries {
			return errTooManyEntries
		}
		return nil
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		names = nil
	}
	return folder{m, name, names}
}

// hasContent takes an empty file for a missing one, since that is what a crash in addSingle leaves.
func (f folder) hasContent(name string) (bool, error) {
	if f.names != nil && !f.names[name] {
		return false, nil
	}
	info, err := f.Root.Stat(path.Join(f.path, name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && (info.Size() > 0 || !info.Mode().IsRegular()), err
}

// addSingle gives a CA a file of its own. Further names for it are hard links, which take a fraction of the time.
func (f folder) addSingle(name string, ca parser.CA) (err error) {
	opened := f.folders[f.path]
	if opened == nil {
		if opened, err = f.Root.MakeFolder(f.path); err != nil {
			return err
		}
		f.folders[f.path] = opened
	}
	if f.names != nil {
		f.names[name] = true
	}
	if first, written := f.singles[ca.ID]; written && opened.Link(first.folder, first.name, name) == nil {
		return nil
	}
	if err = opened.Add(name, ca.PEM); err == nil {
		f.singles[ca.ID] = single{opened, name}
	}
	return err
}

// anchorsFolder is where the image's update command takes added CAs from.
type anchorsFolder struct{ folder }

// anchor names one file to a CA, since Debian makes no hashed name for a file with several.
func (a anchorsFolder) anchor(id string) string { return "trustloom-" + id + ".crt" }

func (a anchorsFolder) holds(ca parser.CA) (bool, error) {
	return a.hasContent(a.anchor(ca.ID))
}

func (a anchorsFolder) apply(cas CAs, gone fingerprints) (wrote bool, err error) {
	for id := range gone {
		if err := a.Root.Remove(path.Join(a.path, a.anchor(id))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
	}
	for _, ca := range cas.Own.CAs {
		held, err := a.holds(ca)
		if err == nil && !held {
			wrote, err = true, a.addSingle(a.anchor(ca.ID), ca)
		}
		if err != nil {
			return wrote, err
		}
	}
	return wrote, nil
}

// hashedFolder is one in which OpenSSL tries HASH.0, HASH.1 and so on, up to the first that is missing.
type hashedFolder struct {
	ctx context.Context
	folder
}

func (h hashedFolder) holds(ca parser.CA) (bool, error) {
	free, err := h.placeFor(ca)
	return free == "", err
}

// placeFor returns the name that a CA should get, or "" if the folder has it.
func (h hashedFolder) placeFor(ca parser.CA) (string, error) {
	taken, err := h.namesakes(ca.SubjectHash)
	if err != nil {
		return "", err
	}
	for _, name := range taken {
		if id, err := h.onlyCertificate(name, ca); err != nil || id == ca.ID {
			return "", err
		}
	}
	return ca.SubjectHash + "." + strconv.Itoa(len(taken)), nil
}

func (h hashedFolder) namesakes(hash string) (names []string, err error) {
	for len(names) < mostNamesakes {
		name := hash + "." + strconv.Itoa(len(names))
		if found, err := h.hasContent(name); !found {
			return names, err
		}
		names = append(names, name)
	}
	return nil, fmt.Errorf("it has %d certificates with one subject", mostNamesakes)
}

// onlyCertificate returns the fingerprint of what an entry leads to, or "" if that is not one certificate.
// An entry that is just as the expected CA would be written needs no parser.
func (h hashedFolder) onlyCertificate(name string, expected parser.CA) (string, error) {
	content, err := h.Root.FollowingLinks().Read(path.Join(h.path, name), largestEntry)
	switch {
	case err != nil:
		return "", h.ctx.Err()
	case bytes.Equal(content, expected.PEM):
		return expected.ID, nil
	}
	reply, err := h.Parse(h.ctx, parser.Request{Content: content})
	return reply.Only, err
}

func (h hashedFolder) apply(cas CAs, gone fingerprints) (wrote bool, err error) {
	if len(gone) > 0 {
		if err := h.remove(gone); err != nil {
			return false, err
		}
	}
	for _, ca := range cas.Own.CAs {
		free, err := h.placeFor(ca)
		if err == nil && free != "" {
			wrote, err = true, h.addSingle(free, ca)
		}
		if err != nil {
			return wrote, err
		}
	}
	return wrote, nil
}

// remove looks at every entry, since the image's update command may have made files and links of its
// own for a CA, and Go trusts all that is in the folder.
func (h hashedFolder) remove(gone fingerprints) error {
	var doomed []string
	count := 0
	err := h.Root.List(h.path, func(entry fs.DirEntry) error {
		if count++; count > mostEntries {
			return errTooManyEntries
		}
		name := entry.Name()
		if anchor := anchorInName.FindStringSubmatch(name); anchor != nil && gone[anchor[1]] {
			doomed = append(doomed, name)
			return nil
		}
		// The agent makes no links, so the image's hundreds need not be followed.
		mayBeTheAgents := entry.Type().IsRegular() && hashedName.MatchString(name)
		if !mayBeTheAgents && !h.madeByContainer(name) {
			return nil
		}
		id, err := h.onlyCertificate(name, parser.CA{})
		// The system bundle is in this folder too, and the ledger knows which of its CAs are the image's own.
		if gone[id] && h.store(path.Join(h.path, name)) == nil {
			doomed = append(doomed, name)
		}
		return err
	})
	if err != nil {
		return err
	}
	return h.removeEntries(doomed)
}

func (h hashedFolder) removeEntries(names []string) error {
	// Higher numbers go first, so that no entry that must go is moved into a gap.
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(b, a)) })
	for _, name := range names {
		if err := h.removeEntry(name); err != nil {
			return err
		}
	}
	return nil
}

// madeByContainer goes by the time of the last change, which an image cannot set.
func (h hashedFolder) madeByContainer(name string) bool {
	info, err := h.Root.Stat(path.Join(h.path, name))
	return err == nil && rootfs.ChangedAt(info).After(h.Since)
}

// removeEntry puts the last namesake in the place of a hashed name, since a gap would hide those after it.
func (h hashedFolder) removeEntry(name string) error {
	if hashed := hashedName.FindStringSubmatch(name); hashed != nil {
		names, err := h.namesakes(hashed[1])
		if err != nil {
			return err
		}
		if i := slices.Index(names, name); i >= 0 && i < len(names)-1 {
			return h.Root.Rename(h.path, names[len(names)-1], name)
		}
	}
	return h.Root.Remove(path.Join(h.path, name))
}
