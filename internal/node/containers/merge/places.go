//go:build linux

package merge

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
)

// defaultBundle is Debian's and Alpine's, which nearly every client tries.
const (
	defaultFolder  = "/etc/ssl/certs"
	defaultBundle  = defaultFolder + "/ca-certificates.crt"
	defaultAnchors = "/usr/local/share/ca-certificates"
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

func (p *Places) add(at place, as kind) {
	store := &Store{Path: at.resolved, Kind: as}
	switch {
	case p.mounts[at.mountedAt].HasCAs:
		return
	case at.mountedAt != "":
		store = &Store{Path: at.name, Kind: kindInVolume}
	case at.err != nil:
		store = &Store{Path: at.name, Kind: kindUnreachable, Problem: at.err.Error()}
	}
	if !slices.ContainsFunc(p.ledger.Stores, func(other *Store) bool { return other.Path == store.Path }) {
		p.ledger.Stores = append(p.ledger.Stores, store)
	}
}

// AddSystem enters the operating system's stores, and a new one if the image has none.
func (p *Places) AddSystem() {
	hasBundle := false
	for _, name := range systemBundles {
		if at := p.find(name); !at.missing() {
			p.add(at, kindFile)
			hasBundle = true
		}
	}
	if !hasBundle {
		p.add(p.find(defaultBundle), kindSupplied)
	}
	for _, name := range systemFolders {
		if at := p.find(name); !at.missing() || !hasBundle && name == defaultFolder {
			p.add(at, kindHashed)
		}
	}
	// An image without a store gets anchors too, for when it installs ca-certificates.
	anchors := defaultAnchors
	if !p.find(rhelBundle).missing() {
		anchors = "/etc/pki/ca-trust/source/anchors"
	} else if !p.find(suseBundle).missing() {
		anchors = "/etc/pki/trust/anchors"
	}
	// No client reads the anchors, so a volume over them is no fault.
	if at := p.find(anchors); at.mountedAt == "" {
		p.add(at, kindAnchors)
	}
}

// AddNamed enters the files and folders that the container's variables name.
func (p *Places) AddNamed(names []string) {
	for _, name := range names {
		switch at := p.find(name); {
		case at.info != nil && at.info.IsDir():
			p.add(at, kindHashed)
		case !at.missing() || at.mountedAt != "":
			p.add(at, kindFile)
		}
	}
}

// AddFound enters the results of a Search.
func (p *Places) AddFound(names []string) {
	for _, name := range names {
		at := p.find(name)
		// A volume over a whole tree, such as /tmp, hides the program along with its store.
		hidden := at.mountedAt != "" && at.mountedAt != at.resolved && at.mountedAt != path.Dir(at.resolved)
		// Another pod's mount point can have made a folder look like conda's to the search.
		environment, ofConda := strings.CutSuffix(name, condaBundle)
		if at.missing() || hidden || ofConda && p.find(environment+"/"+condaMark).missing() {
			continue
		}
		// A file named cacerts is looked at wherever it is, and may be something else.
		if path.Base(name) != "cacerts" || isInUsualFolder(name) {
			p.add(at, kindFile)
		} else if at.info != nil && at.info.Mode().IsRegular() {
			p.add(at, kindMaybeFile)
		}
	}
}
