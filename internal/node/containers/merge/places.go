//go:build linux

package merge

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"syscall"

	"github.com/trustloom/trustloom/internal/node/containers/parser"
	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
)

// defaultBundle is Debian's and Alpine's, which nearly every client tries.
const (
	defaultFolder  = "/etc/ssl/certs"
	defaultBundle  = defaultFolder + "/ca-certificates.crt"
	defaultAnchors = "/usr/local/share/ca-certificates"
	defaultSources = "/usr/share/ca-certificates"
	rhelBundle     = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
	suseBundle     = "/var/lib/ca-certificates/ca-bundle.pem"
)

// In most images, several of these are links to one.
var (
	systemBundles = []string{
		defaultBundle, rhelBundle, suseBundle,
		"/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/certs/ca-bundle.crt", "/usr/lib/ssl/cert.pem",
		"/etc/pki/tls/cert.pem", "/etc/pki/tls/cacert.pem", "/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/pki/ca-trust/extracted/openssl/ca-bundle.trust.crt",
	}
	systemFolders = []string{
		defaultFolder, "/etc/pki/tls/certs", "/etc/pki/ca-trust/extracted/pem/directory-hash",
		"/var/lib/ca-certificates/pem", "/var/lib/ca-certificates/openssl",
	}
)

// blocklists has each folder under its newer and its older name.
var blocklists = []string{
	"/etc/pki/ca-trust/source/blocklist", "/etc/pki/ca-trust/source/blacklist", "/etc/pki/trust/blocklist", "/etc/pki/trust/blacklist",
}

// Mount is something that is mounted into the container, and so hides a part of its image.
type Mount struct {
	Path string
	// HasCAs is set for trustloom's own volumes.
	HasCAs bool
}

// Places enters stores in a ledger, as the container sees them.
type Places struct {
	ledger *Ledger
	root   *rootfs.Root
	// mounts is by path, without links.
	mounts map[string]Mount
}

// NewPlaces needs all the container's mounts. Replacing a file that has one on it would undo that mount.
func NewPlaces(ledger *Ledger, root *rootfs.Root, mounts []Mount) *Places {
	p := &Places{ledger, root, map[string]Mount{}}
	for _, mount := range mounts {
		// What cannot be resolved here cannot be resolved as a store either.
		if resolved, err := root.Resolve(mount.Path, nil); err == nil {
			p.mounts[resolved] = mount
		}
	}
	return p
}

// place is where a name leads.
type place struct {
	name, resolved string
	// info is nil if the image has nothing there.
	info fs.FileInfo
	// mountedAt is the first mount on the way, or "".
	mountedAt string
	err       error
}

func (p *Places) find(name string) place {
	at := place{name: name}
	at.resolved, at.err = p.root.Resolve(name, func(step string) {
		if _, mounted := p.mounts[step]; mounted && at.mountedAt == "" {
			at.mountedAt = step
		}
	})
	if at.err == nil {
		at.info, at.err = p.root.Stat(at.resolved)
	}
	if errors.Is(at.err, fs.ErrNotExist) || errors.Is(at.err, syscall.ENOTDIR) {
		at.err = nil
	}
	return at
}

func (at place) missing() bool { return at.info == nil && at.err == nil }

// add enters a store, or adds to what the ledger says of it.
func (p *Places) add(at place, store Store) {
	store.Path = at.resolved
	switch {
	case p.mounts[at.mountedAt].HasCAs:
		return
	case at.mountedAt != "":
		store.Path, store.Kind = at.name, kindInVolume
	case at.err != nil:
		store.Path, store.Kind, store.Problem = at.name, kindUnreachable, at.err.Error()
	}
	known := p.ledger.store(store.Path)
	if known == nil {
		p.ledger.Stores = append(p.ledger.Stores, &store)
		return
	}
	if store.Always && !known.Always {
		known.Always, known.Revision = true, ""
	}
	known.Name = cmp.Or(known.Name, store.Name)
}

// AddKnown enters the stores that take no search: the system's, and those that the container names.
// The stores that an earlier release has entered are judged anew.
func (p *Places) AddKnown(named Named) {
	if !p.ledger.Judged {
		p.ledger.Stores = slices.DeleteFunc(p.ledger.Stores, func(store *Store) bool { return !store.editable() })
		for _, store := range p.ledger.Stores {
			store.Revision = ""
		}
		p.ledger.Judged = true
	}
	p.addSystem(slices.ContainsFunc(named.Paths, p.isOwnStore))
	p.addNamed(named)
}

// isOwnStore is false for trustloom's files, and for the place of the system's store in an image without one.
func (p *Places) isOwnStore(name string) bool {
	at := p.find(name)
	return !p.mounts[at.mountedAt].HasCAs && at.resolved != defaultBundle && (at.resolved != defaultFolder || !p.lacks(at))
}

// lacks reports whether the image has nothing there. The agent may have supplied it since.
func (p *Places) lacks(at place) bool {
	bundle := p.ledger.store(p.find(defaultBundle).resolved)
	supplied := bundle != nil && bundle.Kind == kindSupplied
	return at.missing() || supplied && (at.resolved == bundle.Path || at.resolved == path.Dir(bundle.Path))
}

// addSystem enters the operating system's stores. An image without any gets one, unless it has its own:
// Go reads the system's folder besides SSL_CERT_FILE, so a new store would undo the pin.
func (p *Places) addSystem(hasOwnStore bool) {
	hasBundle := false
	for _, name := range systemBundles {
		if at := p.find(name); !p.lacks(at) {
			p.add(at, Store{Kind: kindFile, Always: true})
			hasBundle = true
		}
	}
	if !hasBundle && hasOwnStore {
		return
	}
	if !hasBundle {
		p.add(p.find(defaultBundle), Store{Kind: kindSupplied, Always: true})
	}
	for _, name := range systemFolders {
		// A folder in a volume is judged by the bundle in it.
		if at := p.find(name); at.mountedAt == "" && (!at.missing() || !hasBundle && name == defaultFolder) {
			p.add(at, Store{Kind: kindHashed, Always: true})
		}
	}
	// An image without a store gets anchors too, for when it installs ca-certificates.
	anchors := defaultAnchors
	if !p.find(rhelBundle).missing() {
		anchors = "/etc/pki/ca-trust/source/anchors"
	} else if !p.find(suseBundle).missing() {
		anchors = "/etc/pki/trust/anchors"
	}
	// Few clients read the anchors, so a volume over them is no fault.
	if at := p.find(anchors); at.mountedAt == "" {
		p.add(at, Store{Kind: kindAnchors, Always: true})
	}
	if at := p.find(defaultSources); at.mountedAt == "" && at.info != nil {
		p.add(at, Store{Kind: kindSources})
	}
	for _, name := range blocklists {
		if at := p.find(name); at.mountedAt == "" && at.info != nil {
			p.add(at, Store{Kind: kindBlocklist})
		}
	}
}

func (p *Places) addNamed(named Named) {
	for _, name := range slices.Concat(named.Paths, named.Always) {
		at, store := p.find(name), Store{Kind: kindFile, Name: name, Always: slices.Contains(named.Always, name)}
		if at.info != nil && at.info.IsDir() {
			store.Kind = kindHashed
		}
		if !at.missing() || at.mountedAt != "" {
			p.add(at, store)
		}
	}
}

// AddFound enters the results of a Search.
func (p *Places) AddFound(names []string) {
	for _, name := range names {
		at := p.find(name)
		// A volume over a whole tree, such as /tmp, hides the program along with its store.
		hidden := at.mountedAt != "" && at.mountedAt != at.resolved && at.mountedAt != path.Dir(at.resolved)
		switch {
		case at.missing() || hidden:
		case isJDKsOwn(name):
			p.add(at, Store{Kind: kindFile, Always: true})
		case at.info != nil && at.info.Mode().IsRegular():
			p.add(at, Store{Kind: kindMaybeFile})
		}
	}
}

// AddLate enters what a Watch has found, has the stores that were replaced merged again, and drops the late ones that are gone.
func (p *Places) AddLate(found []Location, named Named, roots Roots) {
	earlier := slices.Clone(p.ledger.Stores)
	p.ledger.Stores = slices.DeleteFunc(p.ledger.Stores, func(store *Store) bool {
		root := roots[store.Volume]
		if !store.Late || root == nil {
			return false
		}
		_, err := root.Stat(store.Path)
		return errors.Is(err, fs.ErrNotExist)
	})
	before := len(p.ledger.Stores)
	p.addNamed(named)
	for _, at := range found {
		switch known, root := p.ledger.storeAt(at), roots[at.Volume]; {
		case root == nil || known != nil && known.Version == versionOf(root, at.Path):
		case known != nil:
			p.noteWritten(known)
		case !isInstalled(at.Path) || len(p.ledger.Stores) >= 2*mostFound:
		case at.Volume == "":
			p.AddFound([]string{at.Path})
		default:
			p.ledger.Stores = append(p.ledger.Stores, &Store{Volume: at.Volume, Path: at.Path, Kind: kindMaybeFile, Always: isJDKsOwn(at.Path)})
		}
	}
	for _, store := range p.ledger.Stores[before:] {
		// Its first write comes after the container's start, and that is no fault.
		store.Late, store.Merged, store.JustWritten = true, true, true
		if root := roots[store.Volume]; root != nil {
			store.inherit(root, earlier)
		}
	}
}

// noteWritten has a store merged again. An update command that writes a bundle may have put a distrusted CA in the folders too.
func (p *Places) noteWritten(written *Store) {
	for _, store := range p.ledger.Stores {
		if store == written || p.ledger.Distrusts && written.Always && store.isFolder() {
			store.Revision, store.JustWritten = "", true
		}
	}
}

// inherit takes over what the ledger says of the merged store that this one was copied or moved from, if there is one.
// Otherwise the CAs that the agent has added would pass for the copy's own, and stay for good.
func (s *Store) inherit(root *rootfs.Root, earlier []*Store) {
	content, err := root.Read(s.Path, largestStore)
	if err != nil {
		return
	}
	fingerprint := parser.Fingerprint(content)
	if i := slices.IndexFunc(earlier, func(other *Store) bool { return other.Written == fingerprint }); i >= 0 {
		s.Added, s.Removed, s.Written = slices.Clone(earlier[i].Added), slices.Clone(earlier[i].Removed), fingerprint
	}
}
