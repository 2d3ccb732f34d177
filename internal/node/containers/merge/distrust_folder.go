//go:build linux

package merge

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/trustloom/trustloom/internal/node/containers/parser"
)

// mostHits bounds what Merge.Hits keeps for one folder, since an image decides how many there are.
const mostHits = 32

// folderChange is what one folder is about to lose.
type folderChange struct {
	distrustChange
	store  *Store
	places *Places
	// looked counts the entries. hits has those that lead to a distrusted CA, and found has those CAs.
	looked int
	hits   []string
	found  []parser.CA
	// toRemove has the hashed names that lead to nothing but a distrusted CA.
	toRemove []string
}

// applyToFolder edits the files that the folder's entries lead to, since an update command would link them again.
// It also removes their hashed names, since OpenSSL stops at an empty one and would miss a new CA with the same subject.
func (d distrustChange) applyToFolder(ctx context.Context, store *Store) error {
	f := &folderChange{distrustChange: d, store: store, places: NewPlaces(d.Ledger, d.Root, d.Mounts)}
	for _, member := range store.Members {
		d.forgetRemovedIfReplaced(member)
	}
	if err := f.lookAtHits(ctx); err != nil {
		return err
	}
	if err := (hashedFolder{ctx, d.openFolder(store.Path)}).removeEntries(f.toRemove); err != nil {
		return err
	}
	var failure error
	for _, member := range store.Members {
		member.Version = versionOf(d.Root, member.Path)
		// One file that cannot be edited must not keep the others as they are.
		if err := d.applyToFile(ctx, member, true); errors.Is(err, fs.ErrNotExist) {
			member.Removed = nil
		} else {
			failure = cmp.Or(failure, err)
		}
	}
	store.Members = slices.DeleteFunc(store.Members, func(member *Store) bool { return len(member.Removed) == 0 })
	if failure != nil {
		return failure
	}
	returning := d.returningTo(store)
	wereHashed := slices.DeleteFunc(slices.Clone(returning), func(ca parser.CA) bool { return !store.Removed[store.indexOfRemoved(ca.ID)].Hashed })
	if _, err := (hashedFolder{ctx, d.openFolder(store.Path)}).apply(CAs{Own: parser.Bundle{CAs: wereHashed}}, nil); err != nil {
		return err
	}
	d.recordAfterWrite(store, f.found, returning)
	return nil
}

func (f *folderChange) lookAtHits(ctx context.Context) error {
	if f.store.Merged || !f.isAsInImage() {
		return f.look(ctx, f.store.Path, 0)
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", f.Image, f.store.Path, f.list.Header()))
	remembered, known := f.Hits.Get(key)
	names, _ := remembered.([]string)
	for _, name := range names {
		if err := f.lookAt(ctx, name); err != nil {
			return err
		}
	}
	if known {
		return nil
	}
	err := f.look(ctx, f.store.Path, 0)
	if err == nil && f.isAsInImage() && len(f.hits) <= mostHits {
		f.Hits.Add(key, f.hits)
	}
	return err
}

func (f *folderChange) look(ctx context.Context, folder string, depth int) error {
	return f.Root.List(folder, func(entry fs.DirEntry) error {
		name := path.Join(folder, entry.Name())
		switch f.looked++; {
		case f.looked > mostEntries:
			return errTooManyEntries
		case !entry.IsDir():
			return f.lookAt(ctx, name)
		case f.store.Kind != kindHashed && depth < deepestSource:
			return f.look(ctx, name, depth+1)
		}
		return nil
	})
}

func (f *folderChange) lookAt(ctx context.Context, name string) error {
	at := f.places.find(name)
	if at.info == nil || at.mountedAt != "" {
		return ctx.Err()
	}
	// A client too passes over an entry that it cannot read.
	content, _ := f.Root.Read(at.resolved, largestStore)
	reply, err := f.survey(ctx, content, 0)
	if err != nil {
		return err
	}
	owner := f.ownerOf(at.resolved)
	cas := slices.Clone(reply.Distrusted)
	// The file may have lost them already, on the way through another store.
	for i := 0; owner != nil && len(reply.Held) == 0 && i < len(owner.Removed); i++ {
		if f.list.Covers(owner.Removed[i].Identity) {
			cas = append(cas, owner.Removed[i].CA)
		}
	}
	// In another container of the image, nothing else may lead to this file.
	if len(cas) > 0 || owner != nil && len(owner.Removed) > 0 {
		f.hits = append(f.hits, name)
	}
	losesName := f.store.Kind == kindHashed && hashedName.MatchString(path.Base(name)) && len(cas) > 0 && len(reply.Held) == len(reply.Distrusted)
	if losesName {
		f.toRemove, f.found = append(f.toRemove, path.Base(name)), append(f.found, cas...)
	} else {
		cas = reply.Distrusted
		f.found = append(f.found, cas...)
	}
	if goesWithItsName := losesName && at.resolved == name; len(reply.Distrusted) > 0 && owner == nil && !goesWithItsName {
		f.store.Members = append(f.store.Members, &Store{Path: at.resolved, Kind: kindFile})
	}
	return f.recordBeforeWrite(f.store, f.withoutAdded(cas, f.store, true), losesName)
}

// ownerOf returns the store or the member that keeps track of a file, or nil.
func (l *Ledger) ownerOf(name string) *Store {
	for _, store := range l.Stores {
		if i := slices.IndexFunc(store.Members, func(member *Store) bool { return member.Path == name }); i >= 0 {
			return store.Members[i]
		}
	}
	return l.store(name)
}
