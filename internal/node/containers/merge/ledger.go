//go:build linux

package merge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

// Ledger is what must be remembered of one container. Later releases must be able to read it.
type Ledger struct {
	// Since is when the container was first seen. A file that changed later is not the image's.
	Since  time.Time `json:"since"`
	Stores []*Store  `json:"stores,omitempty"`
	// Judged is set if the stores have their Always. Release 0.2.0 merged every store that it knew.
	Judged bool `json:"judged,omitempty"`
	// Distrusts is set while any CA is distrusted.
	Distrusts bool `json:"distrusts,omitempty"`
}

// Store is one place that holds CAs.
type Store struct {
	// Path has no links in it, if the store can be edited.
	Path string `json:"path"`
	Kind kind   `json:"kind"`
	// Volume is where the emptyDir that holds it is mounted, if one does. Path then starts from there.
	Volume string `json:"volume,omitempty"`
	// Late is set if the container has made it since its start.
	Late bool `json:"late,omitempty"`
	// JustWritten is set from when the container has written it until the attempt that follows.
	JustWritten bool `json:"justWritten,omitempty"`
	// Version is that of the file after the last attempt.
	Version string `json:"version,omitempty"`
	// Name is how a variable or an annotation names it, if one does.
	Name string `json:"name,omitempty"`
	// Always is set if it is merged whatever it holds. Any other store is merged only if it holds public roots.
	Always bool `json:"always,omitempty"`
	// Pinned is set if it is left alone for want of public roots.
	Pinned bool `json:"pinned,omitempty"`
	// Added has the fingerprints of the CAs that the store lacked. No other leaves it, unless that is distrusted.
	Added []string `json:"added,omitempty"`
	// Removed has its own CAs that were taken out because they are distrusted. They return when that ends.
	Removed []Removed `json:"removed,omitempty"`
	// Members are the files of a folder, or those that its links lead to, that have lost such a CA.
	Members []*Store `json:"members,omitempty"`
	// Revision names the CAs of the last attempt, and Problem says why that failed.
	Revision string `json:"revision,omitempty"`
	Problem  string `json:"problem,omitempty"`
	// Faulty is the version of the file, if the problem lies in its content.
	Faulty string `json:"faulty,omitempty"`
	// Encrypted has those of Added that the container has moved to where they cannot be removed.
	Encrypted []string `json:"encrypted,omitempty"`
	// Rounds is what its checksum takes in key derivation, if it is a PKCS#12 store.
	Rounds int `json:"rounds,omitempty"`
	// Size is that of the file, if it was written, and Written the fingerprint of its content.
	Size    int    `json:"size,omitempty"`
	Written string `json:"written,omitempty"`
	// Merged is set once an attempt has succeeded.
	Merged bool `json:"merged,omitempty"`
	// Supplied is the fingerprint of what was last written to a store of kindSupplied.
	Supplied string `json:"supplied,omitempty"`
}

type kind string

const (
	// kindFile is a PEM bundle or a Java store, as its content says.
	kindFile kind = "file"
	// kindMaybeFile was found by its name, and is passed over in silence if it is neither.
	kindMaybeFile kind = "maybeFile"
	// kindSupplied is the bundle for an image that has none.
	kindSupplied kind = "supplied"
	kindHashed   kind = "hashed"
	kindAnchors  kind = "anchors"
	// kindSources is where Debian's and Alpine's update command takes the public roots from. It only ever loses CAs.
	kindSources kind = "sources"
	// kindBlocklist is where RHEL's and SUSE's p11-kit looks for CAs to refuse. It gets those that other stores have lost.
	kindBlocklist kind = "blocklist"
	// kindInVolume is only read, and kindUnreachable only reported.
	kindInVolume    kind = "inVolume"
	kindUnreachable kind = "unreachable"
)

func (s *Store) editable() bool { return s.Kind != kindInVolume && s.Kind != kindUnreachable }

func (s *Store) isFolder() bool {
	return s.Kind == kindHashed || s.Kind == kindAnchors || s.Kind == kindSources || s.Kind == kindBlocklist
}

// inOrder puts the bundles first, since nearly all clients read those and a folder takes a file for each CA.
func (l *Ledger) inOrder() []*Store {
	rank := map[kind]int{kindHashed: 1, kindAnchors: 2, kindSources: 3, kindBlocklist: 4, kindInVolume: 5}
	return slices.SortedStableFunc(slices.Values(l.Stores), func(a, b *Store) int { return rank[a.Kind] - rank[b.Kind] })
}

// store returns nil if the ledger has none at that path of the container's layer.
func (l *Ledger) store(path string) *Store { return l.storeAt(Location{Path: path}) }

func (l *Ledger) storeAt(at Location) *Store {
	if i := slices.IndexFunc(l.Stores, func(s *Store) bool { return s.Path == at.Path && s.Volume == at.Volume }); i >= 0 {
		return l.Stores[i]
	}
	return nil
}

// Versions has the Version of each store.
type Versions map[Location]string

// Versions returns the small part of the ledger that tells the agent's own writes from the container's.
func (l *Ledger) Versions() Versions {
	versions := Versions{}
	for _, store := range l.Stores {
		versions[Location{store.Volume, store.Path}] = store.Version
	}
	return versions
}

// IsUnchanged reports whether a file is a store that has not changed since the last attempt.
func (v Versions) IsUnchanged(at Location, roots Roots) bool {
	version, known := v[at]
	return known && roots[at.Volume] != nil && version == versionOf(roots[at.Volume], at.Path)
}

// SuppliesBundle reports whether a store takes all of CAs.All. The others need only its Distrust.
func (l *Ledger) SuppliesBundle() bool {
	return slices.ContainsFunc(l.Stores, func(store *Store) bool { return store.Kind == kindSupplied })
}

func (l *Ledger) total(of func(*Store) int) (sum int) {
	for _, store := range l.Stores {
		sum += of(store)
	}
	return sum
}

// Tried reports whether every store has had its first attempt.
func (l *Ledger) Tried() bool {
	return !slices.ContainsFunc(l.Stores, func(store *Store) bool { return store.editable() && store.Revision == "" })
}

// Failed reports whether there is something to Retry.
func (l *Ledger) Failed() bool {
	return slices.ContainsFunc(l.Stores, func(store *Store) bool { return store.Kind != kindUnreachable && store.Problem != "" })
}

// Retry has the next Apply try again where the last one failed, unless it would fail in the same
// way. Otherwise an image with many locked stores would keep the agent hashing passwords for ever.
func (l *Ledger) Retry(root *rootfs.Root) {
	for _, store := range l.Stores {
		if store.Problem != "" && (store.Faulty == "" || store.Faulty != versionOf(root, store.Path)) {
			store.Revision = ""
		}
	}
}

// PinnedStores returns the first few stores that are left alone, starting with those that variables name.
func (l *Ledger) PinnedStores() (names []string) {
	const most = 10
	for _, store := range l.Stores {
		if store.Pinned && len(names) < most {
			names = append(names, cmp.Or(store.Name, store.Volume+store.Path))
		}
	}
	return names
}

// Findings names the first few stores that lack the CAs.
func (l *Ledger) Findings() (findings policy.Findings) {
	var failed, inVolumes []string
	for _, store := range l.Stores {
		if store.Problem == "" {
			continue
		}
		if store.Kind == kindInVolume {
			inVolumes = append(inVolumes, fmt.Sprintf("%.120q", store.Path))
		} else {
			failed = append(failed, fmt.Sprintf("%.120q (%s)", store.Volume+store.Path, strings.ReplaceAll(store.Problem, "\n", ", ")))
		}
	}
	if len(failed) > 0 {
		hint := "fix that in the image"
		// Other targets would leave a distrusted CA in the image.
		if !l.Distrusts {
			hint += ", or use the targets env and java"
		}
		findings = host.Warning(reason.StoreNotMerged, "cannot update "+policy.ListSome(failed), hint)
	}
	if len(inVolumes) > 0 {
		findings = append(findings, host.Warning(reason.StoreInVolume, "a volume holds "+policy.ListSome(inVolumes)+" without the CAs, and such a store is never written",
			"take that mount away and make its CAs the team's own, or opt the container out")...)
	}
	return findings
}
