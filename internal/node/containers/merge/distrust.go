//go:build linux

package merge

import (
	"context"
	"errors"
	"slices"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/containers/parser"
)

const (
	// mostRemovedBytes bounds the CAs that a ledger keeps. One that does not fit is removed all the same, and returns only with a restart.
	mostRemovedBytes = 2 << 20
	// deepestSource is how many folders below an update command's own are looked into.
	deepestSource = 2
)

var errStillHolds = errors.New("it holds a distrusted CA in a form that cannot be edited")

// Removed is one of a store's own CAs that was taken out.
type Removed struct {
	parser.CA
	// WasInUse is set if the container's program may have read it before that.
	WasInUse bool `json:"wasInUse,omitempty"`
	// Hashed is set if a folder had it under its hashed name.
	Hashed bool `json:"hashed,omitempty"`
}

// distrustChange brings one store in line with what is distrusted.
type distrustChange struct {
	*Merge
	list certs.Distrust
	// mayBeInUse is false for a store that the container has only just made. A restart would not have that cleaned any sooner.
	mayBeInUse bool
}

// applyDistrust takes the distrusted CAs out of a store, be it general or pinned, and gives it back those that no longer are.
func (m *Merge) applyDistrust(ctx context.Context, store *Store, list certs.Distrust) error {
	if len(list)+len(store.Removed) == 0 || store.Kind == kindInVolume || store.Kind == kindBlocklist {
		return nil
	}
	// A CA that one store had shows the key of a bare fingerprint, and so its twins in the others.
	var seen []certs.Identity
	for _, ca := range m.removedCAs(list) {
		seen = append(seen, ca.Identity)
	}
	change := distrustChange{m, list.Identify(seen...), !store.JustWritten || store.Problem != ""}
	if store.isFolder() {
		return change.applyToFolder(ctx, store)
	}
	return change.applyToFile(ctx, store, false)
}

// forgetRemovedIfReplaced keeps a file that the container has put in a store's place from gaining the CAs that the store had.
func (m *Merge) forgetRemovedIfReplaced(store *Store) {
	if len(store.Removed) == 0 {
		return
	}
	if content, err := m.Root.Read(store.Path, largestStore); err == nil && parser.Fingerprint(content) != store.Written {
		store.Removed = nil
	}
}

// removedCAs returns, once each, the CAs that any store has lost and that the list still covers.
func (l *Ledger) removedCAs(list certs.Distrust) (cas []parser.CA) {
	seen := fingerprints{}
	for _, store := range l.Stores {
		for _, removed := range store.Removed {
			if !seen[removed.ID] && list.Covers(removed.Identity) {
				seen[removed.ID], cas = true, append(cas, removed.CA)
			}
		}
	}
	return cas
}

func (d distrustChange) survey(ctx context.Context, content []byte, rounds int) (parser.Reply, error) {
	return d.Parse(ctx, parser.Request{Content: content, IsSurvey: true, Distrust: d.list, Passwords: d.Passwords, MostRounds: rounds})
}

// applyToFile leaves the placeholder in a store that loses its last CA. A folder's member is left empty, so that no update command links it.
func (d distrustChange) applyToFile(ctx context.Context, store *Store, isMember bool) error {
	content, err := d.Root.Read(store.Path, largestStore)
	switch {
	case store.isPassedOver(err):
		return nil
	case err != nil:
		return err
	case store.Kind == kindSupplied && parser.Fingerprint(content) == store.Supplied:
		return nil
	}
	store.Rounds = 0
	rounds := d.roundsLeft()
	found, err := d.survey(ctx, content, rounds)
	store.Rounds = found.Rounds
	returning := d.returningTo(store)
	if err != nil || len(found.Distrusted)+len(returning) == 0 {
		return err
	}

	add, gone := returning, fingerprints{}
	for _, ca := range found.Distrusted {
		gone[ca.ID] = true
	}
	if len(returning) > 0 {
		gone[parser.Placeholder().ID] = true
	} else if len(found.Held) == len(found.Distrusted) && !isMember {
		add = []parser.CA{parser.Placeholder()}
	}
	opened, err := d.openFile(ctx, store, CAs{Own: parser.NewBundle(add, nil)}, gone, len(found.Distrusted) > 0)
	if err != nil {
		return errors.Join(errStillHolds, err)
	}
	edit, writtenBefore := opened.(*file), store.Written
	// A certificate in a key's chain cannot be taken out, and so must not return as a trusted entry.
	leaving := slices.DeleteFunc(slices.Clone(found.Distrusted), func(ca parser.CA) bool { return !edit.held[ca.ID] })
	if len(leaving)+len(returning) == 0 {
		return errStillHolds
	}
	if edit.reply.EditedFingerprint != "" {
		content, store.Written = edit.reply.Edited, edit.reply.EditedFingerprint
	}
	own := d.withoutAdded(leaving, store, isMember)
	if err := d.recordBeforeWrite(store, own, false); err != nil {
		return err
	}
	if _, err := edit.apply(CAs{}, gone); err != nil {
		store.Written = writtenBefore
		return err
	}
	d.recordAfterWrite(store, own, returning)
	left, err := d.survey(ctx, content, rounds)
	if err == nil && len(left.Distrusted) > 0 {
		return errStillHolds
	}
	isGone := func(id string) bool { return gone[id] }
	store.Added, store.Encrypted = slices.DeleteFunc(store.Added, isGone), slices.DeleteFunc(store.Encrypted, isGone)
	return err
}

// withoutAdded leaves out the CAs that the agent itself has put in a store, since those must not return.
// An update command moves them between folders, so there it goes by what the hashed folders lacked.
func (d distrustChange) withoutAdded(cas []parser.CA, store *Store, inFolder bool) []parser.CA {
	return slices.DeleteFunc(slices.Clone(cas), func(ca parser.CA) bool {
		return slices.Contains(store.Added, ca.ID) || inFolder && slices.ContainsFunc(d.Stores, func(other *Store) bool {
			return other.Kind == kindHashed && slices.Contains(other.Added, ca.ID)
		})
	})
}

// returningTo returns the CAs that a store has lost, and that are no longer distrusted.
func (d distrustChange) returningTo(store *Store) (cas []parser.CA) {
	for _, removed := range store.Removed {
		if !d.list.Covers(removed.Identity) {
			cas = append(cas, removed.CA)
		}
	}
	return cas
}

// recordBeforeWrite saves the CAs that are about to go, so that they can return even after a crash of the agent.
func (d distrustChange) recordBeforeWrite(store *Store, cas []parser.CA, hashed bool) error {
	room, changed := mostRemovedBytes-d.total((*Store).removedBytes), false
	for _, ca := range cas {
		if i := store.indexOfRemoved(ca.ID); i >= 0 {
			changed = changed || hashed && !store.Removed[i].Hashed
			store.Removed[i].Hashed = store.Removed[i].Hashed || hashed
		} else if room -= len(ca.PEM); room >= 0 {
			store.Removed, changed = append(store.Removed, Removed{CA: ca, Hashed: hashed}), true
		}
	}
	if !changed {
		return nil
	}
	return d.save()
}

func (d distrustChange) recordAfterWrite(store *Store, removed, returned []parser.CA) {
	wasInUse := len(removed) > 0 && d.mayBeInUse && d.HasStarted()
	for _, ca := range removed {
		if i := store.indexOfRemoved(ca.ID); i >= 0 && wasInUse {
			store.Removed[i].WasInUse = true
		}
	}
	for _, ca := range returned {
		store.Removed = slices.DeleteFunc(store.Removed, func(other Removed) bool { return other.ID == ca.ID })
		// The bundle may have brought it a moment earlier. It is the store's own all the same.
		store.Added = slices.DeleteFunc(store.Added, func(id string) bool { return id == ca.ID })
	}
}

func (s *Store) indexOfRemoved(id string) int {
	return slices.IndexFunc(s.Removed, func(removed Removed) bool { return removed.ID == id })
}

func (s *Store) removedBytes() (size int) {
	for _, removed := range s.Removed {
		size += len(removed.PEM)
	}
	for _, member := range s.Members {
		size += member.removedBytes()
	}
	return size
}
