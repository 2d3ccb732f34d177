//go:build linux

package merge

import (
	"context"
	"encoding/pem"
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/containers/parser"
	"github.com/trustloom/trustloom/policy/inventory"
)

// Survey reads what the ledger's stores hold now, and writes nothing.
// It leaves out the CAs that the agent has added, so that all containers of an image give the same result.
func (m *Merge) Survey(ctx context.Context) (survey inventory.Survey, err error) {
	// A folder shows what was added to the bundles in it too.
	var addedToAny []string
	for _, store := range m.Stores {
		addedToAny = append(addedToAny, store.Added...)
	}
	rounds := 0
	for _, store := range m.inOrder() {
		if store.Kind == kindSources || store.Kind == kindBlocklist {
			continue
		}
		reply, err := m.surveyStore(ctx, store, min(parser.MostRounds, mostRounds-rounds))
		if ctx.Err() != nil {
			return survey, ctx.Err()
		}
		rounds += reply.Rounds
		added := store.Added
		if store.isFolder() {
			added = addedToAny
		}
		// After a failure it may still hold a CA that has left the pod's bundle.
		if store.Problem != "" {
			added = nil
		}
		survey.Stores = append(survey.Stores, describe(store, reply, err, added))
		for _, der := range reply.Private {
			if !slices.Contains(added, parser.Fingerprint(der)) {
				survey.AddCertificate(der)
			}
		}
		for _, removed := range store.Removed {
			if block, _ := pem.Decode(removed.PEM); block != nil && !(certs.Certificate{Raw: block.Bytes}).IsPublicRoot() {
				survey.AddCertificate(block.Bytes)
			}
		}
	}
	return survey, nil
}

func (m *Merge) surveyStore(ctx context.Context, store *Store, rounds int) (reply parser.Reply, err error) {
	var content []byte
	switch root := m.Volumes[store.Volume]; {
	case store.Kind == kindUnreachable:
		return reply, errors.New(store.Problem)
	case store.Kind == kindInVolume || store.isFolder() && store.hasMountIn(m.Mounts):
		content, err = m.ReadMounted(ctx, store.Path)
	case root == nil:
		return reply, errors.New("its volume is out of reach")
	default:
		content, err = ReadStore(root, store.Path)
	}
	if err != nil {
		return reply, err
	}
	return m.Parse(ctx, parser.Request{Content: content, IsSurvey: true, Passwords: m.Passwords, MostRounds: rounds})
}

// hasMountIn reports whether a file is mounted into the folder, as pods often do with a CA.
func (s *Store) hasMountIn(mounts []Mount) bool {
	return slices.ContainsFunc(mounts, func(mount Mount) bool { return path.Dir(mount.Path) == s.Path })
}

func describe(store *Store, reply parser.Reply, readErr error, added []string) inventory.Store {
	entry := inventory.Store{Path: store.Volume + store.Path, Merged: store.Merged && !store.Pinned && store.Problem == ""}
	switch {
	case errors.Is(readErr, fs.ErrNotExist), store.isPassedOver(readErr):
	case readErr != nil:
		entry.Unread = readErr.Error()
	case reply.Sealed:
		entry.Unread = "it is a keystore whose password or format is not known"
	}
	for _, id := range reply.Held {
		if !slices.Contains(added, id) {
			entry.Holds = append(entry.Holds, inventory.IDOf(parser.HashIn(id)))
		}
	}
	for _, removed := range store.Removed {
		if removed.WasInUse {
			entry.HeldUntilRestart = append(entry.HeldUntilRestart, inventory.IDOf(removed.SHA256))
		}
	}
	return entry
}
