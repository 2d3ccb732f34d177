package installer

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/node/machine/certsd"
	"github.com/trustloom/trustloom/policy/inventory"
)

// historyFile has a storeHistory.
const historyFile = StateFolder + "/system-store.json"

// systemBundles are where a Go program, and so the runtime, looks. It takes the first that exists.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
	"/etc/pki/tls/cacert.pem", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/cert.pem", "/etc/ssl/certs/ca-certificates",
}

// systemFolders are where it looks besides.
var systemFolders = []string{"/etc/ssl/certs", "/etc/pki/tls/certs"}

// storeHistory remembers the CAs that have left the system store, whoever removed them. The runtime reads that store only once.
type storeHistory struct {
	// Holds has the DER of each CA that the store had when it was last read.
	Holds   [][]byte    `json:"holds"`
	Removed []removedCA `json:"removed,omitempty"`
}

type removedCA struct {
	DER []byte    `json:"der"`
	At  time.Time `json:"at"`
}

// surveyed is the last survey, and the checksum of the files that it was made from.
type surveyed struct {
	checksum  [sha256.Size]byte
	inventory *inventory.Inventory
	at        time.Time
	// awaitsRestart is true while the runtime may still trust a removed CA.
	awaitsRestart bool
}

// Survey says which CAs the node's system store and its runtime trust. runtime is as a Node reports it.
// It returns nil on Windows.
func (i *Installer) Survey(runtime string) *inventory.Inventory {
	if i.Windows {
		return nil
	}
	files := i.host
	if !files.IsFolder("/etc") {
		// An agent that only merges has none of these folders mounted.
		files = host.New(filepath.Join(i.host.Root, "proc/1/root"))
	}
	system := systemBundles[max(0, slices.IndexFunc(systemBundles, func(name string) bool { return files.Stat(name) != nil }))]
	bundle, unread := files.Read(system)
	now := time.Now()
	changedAt := lastChange(files, append([]string{system, path.Dir(system)}, systemFolders...))
	roots := []string{certsd.ContainerdRoot, certsd.CRIORoot, "/etc/docker/certs.d"}
	for _, configPath := range i.state.ConfigPaths {
		roots = append(roots, certsd.Roots(configPath)...)
	}
	roots = slices.Compact(slices.Sorted(slices.Values(roots)))
	var forPulls [][]byte
	for _, root := range roots {
		forPulls = append(forPulls, registryCAs(files, root))
	}
	// The system's folders have hundreds of links, so they are read when they have changed, and otherwise once a minute.
	checksum := sha256.Sum256(fmt.Append(slices.Concat(bundle, bytes.Join(forPulls, []byte{0})), changedAt.UnixNano(), now.Truncate(time.Minute).Unix()))
	if i.surveyed.checksum == checksum && !i.surveyed.awaitsRestart {
		return i.surveyed.inventory
	}

	var survey inventory.Survey
	add := func(cas []certs.Certificate) (ids []inventory.ID) {
		for _, ca := range cas {
			if ids = append(ids, inventory.IDOf(ca.SHA256())); !ca.IsPublicRoot() {
				survey.AddCertificate(ca.Raw)
			}
		}
		return ids
	}
	holds := certs.Survey(bundle, nil)
	survey.Stores = []inventory.Store{{Path: system, Holds: add(holds)}}
	for _, folder := range systemFolders {
		more := slices.DeleteFunc(certs.Survey(joinFiles(files, folder, ""), nil), func(ca certs.Certificate) bool {
			return slices.ContainsFunc(holds, func(known certs.Certificate) bool { return bytes.Equal(known.Raw, ca.Raw) })
		})
		survey.Stores, holds = append(survey.Stores, inventory.Store{Path: folder, Holds: add(more)}), append(holds, more...)
	}
	for n, root := range roots {
		survey.Stores = append(survey.Stores, inventory.Store{Path: root, Holds: add(certs.Survey(forPulls[n], nil))})
	}
	store := &survey.Stores[0]
	if unread != nil {
		store.Unread = "the node agent finds no system store that it can read"
	} else {
		// An edit in place, or of a link's target, leaves no trace in those times. It came after the last survey all the same.
		if changedAt.Before(i.surveyed.at) || changedAt.After(now) {
			changedAt = cmp.Or(i.surveyed.at, now)
		}
		store.HeldUntilRestart = add(i.stillLoaded(holds, changedAt, runtime))
	}
	i.surveyed = surveyed{checksum, survey.Encode(), now, len(store.HeldUntilRestart) > 0}
	return i.surveyed.inventory
}

// lastChange takes folders too, since a file that is moved into place keeps its own time.
func lastChange(files *host.Host, names []string) (last time.Time) {
	for _, name := range names {
		if info := files.Stat(name); info != nil && info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return last
}

// registryCAs joins the CA files of all registries in a runtime's certs.d.
func registryCAs(files *host.Host, root string) (joined []byte) {
	registries, _ := files.List(root)
	for _, registry := range registries {
		joined = slices.Concat(joined, joinFiles(files, path.Join(root, registry), ".crt"), joinFiles(files, path.Join(root, registry), ".pem"))
	}
	return joined
}

// joinFiles passes over what cannot be read, as the runtime does. It reads a file once, however many links lead to it.
func joinFiles(files *host.Host, folder, suffix string) (joined []byte) {
	names, _ := files.List(folder)
	seen := map[string]bool{}
	for _, name := range names {
		file, err := files.Resolve(path.Join(folder, name))
		if err != nil || !strings.HasSuffix(name, suffix) || seen[file] {
			continue
		}
		seen[file] = true
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
			content, _ := os.ReadFile(file)
			joined = certs.JoinForSurvey(joined, content)
		}
	}
	return joined
}

// stillLoaded returns the CAs that have left the system store since the runtime started.
func (i *Installer) stillLoaded(holds []certs.Certificate, changedAt time.Time, runtime string) (loaded []certs.Certificate) {
	var history storeHistory
	// Without the file, or with a damaged one, the history begins now.
	content, _ := i.host.Read(historyFile)
	_ = json.Unmarshal(content, &history)
	for _, der := range history.Holds {
		history.Removed = append(history.Removed, removedCA{der, changedAt})
	}
	history.Holds = nil
	for _, ca := range holds {
		history.Holds = append(history.Holds, ca.Raw)
		history.Removed = slices.DeleteFunc(history.Removed, func(removed removedCA) bool { return bytes.Equal(removed.DER, ca.Raw) })
	}
	if len(history.Removed) > 0 {
		name, _, _ := strings.Cut(runtime, "://")
		started := i.host.Daemons(programOf(name))[programOf(name)].Started
		history.Removed = slices.DeleteFunc(history.Removed, func(removed removedCA) bool { return removed.At.Before(started) })
	}
	for _, removed := range history.Removed {
		loaded = append(loaded, certs.Certificate{Raw: removed.DER})
	}
	// If this fails, the node's state cannot be written either, and that is reported.
	if content, err := json.Marshal(history); err == nil {
		_ = i.host.Write(historyFile, content, 0o600)
	}
	return loaded
}
