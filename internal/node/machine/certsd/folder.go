package certsd

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

const (
	hostsFile  = "hosts.toml"
	copyHeader = "# trustloom keeps this copy of _default/hosts.toml. To take the file over, delete this line.\n"
	// A mirror's own CAs are not in a .crt, which the runtime could load for the registry itself.
	mirrorPrefix, mirrorSuffix = "trustloom-mirror-", ".pem"
)

func isCAFile(name string) bool {
	return name == CAFile || strings.HasPrefix(name, mirrorPrefix) && strings.HasSuffix(name, mirrorSuffix)
}

// fill brings a folder up to date. place is where the folder is now, which may be a temporary path.
// A pull fails if hosts.toml names a missing file, so files are written before it and removed after it.
func (t *tree) fill(place string, f *folder) (policy.Findings, error) {
	files := map[string][]byte{}
	own := t.trust.of(f.registries...)
	if size(own) > 0 {
		files[CAFile] = own.PEM()
	}
	fileFor := func(endpoint string) string {
		if cas := t.trust.of(append([]string{endpoint}, f.registries...)...); size(cas) > size(own) {
			name := mirrorPrefix + endpoint + mirrorSuffix
			files[name] = cas.PEM()
			return name
		} else if size(own) > 0 {
			return CAFile
		}
		return ""
	}
	var hosts hostsUpdate
	if t.readsHostsFiles {
		var err error
		if hosts, err = t.planHosts(place, f, fileFor); err != nil {
			return nil, err
		}
	}

	keep := []string{MarkerFile}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := t.Write(path.Join(place, name), files[name], 0o644); err != nil {
			return nil, err
		}
		keep = append(keep, name)
	}
	links, err := t.inherit(place, f)
	if err != nil {
		return nil, err
	}
	keep = append(keep, links...)
	if hosts.content != nil {
		if err := t.Write(path.Join(place, hostsFile), hosts.content, hosts.mode); err != nil {
			return nil, err
		}
		keep = append(keep, hostsFile)
	}
	if hosts.findings.Refused() {
		return hosts.findings, nil
	}
	return hosts.findings, t.removeOthers(place, keep)
}

// inherit links to the entries of the hidden folder, so that its CAs and client certificates still apply.
func (t *tree) inherit(place string, f *folder) (links []string, err error) {
	if f.inherits == "" {
		return nil, nil
	}
	names, err := t.List(f.inherits)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if name == hostsFile || t.isOurs(f.inherits, name) {
			continue
		}
		if err := t.Link(path.Join(place, name), path.Join(f.inherits, name)); err != nil {
			return nil, err
		}
		links = append(links, name)
	}
	return links, nil
}

func (t *tree) removeOthers(place string, keep []string) error {
	names, err := t.List(place)
	if err != nil {
		return err
	}
	for _, name := range append([]string{hostsFile}, names...) {
		if !slices.Contains(keep, name) && t.isOurs(place, name) {
			if err := t.Remove(path.Join(place, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// hostsUpdate is what a folder's hosts.toml should become. Without content, nothing is written.
type hostsUpdate struct {
	content  []byte
	mode     fs.FileMode
	findings policy.Findings
}

func (t *tree) planHosts(place string, f *folder, fileFor func(endpoint string) string) (hostsUpdate, error) {
	source, header := path.Join(place, hostsFile), ""
	if f.inherits != "" {
		source, header = path.Join(f.inherits, hostsFile), copyHeader
	} else if t.isOurs(place, hostsFile) {
		return hostsUpdate{}, nil
	}
	info := t.Stat(source)
	if info == nil || info.Size() == 0 {
		return hostsUpdate{}, nil
	}
	original, err := t.Read(source)
	if err != nil {
		return hostsUpdate{}, err
	}

	edited, err := setCAFiles(original, fileFor)
	var invalid invalidTOML
	switch {
	case errors.As(err, &invalid) && fileFor("") == "":
		return hostsUpdate{}, nil
	case errors.As(err, &invalid):
		return hostsUpdate{findings: host.Warning(reason.HostsFileNotEditable,
			fmt.Sprintf("%s is not valid (%v), so containerd ignores it and uses the CAs beside it", source, err), "correct the file")}, nil
	case err != nil:
		return hostsUpdate{findings: host.Failure(reason.HostsFileNotEditable,
			fmt.Sprintf("cannot add the CAs to %s: %v", source, err), `give each mirror a [host."URL"] table of its own`)}, nil
	case header == "" && bytes.Equal(edited, original):
		return hostsUpdate{}, nil
	case header == "" && t.LinkTarget(source) != "":
		return hostsUpdate{findings: host.Failure(reason.HostsFileNotEditable,
			source+" is a link, and its target may serve other registries", "replace the link with a copy of the file")}, nil
	}
	if header != "" {
		edited = append([]byte(header), bytes.TrimPrefix(edited, []byte(byteOrderMark))...)
	}
	return hostsUpdate{content: edited, mode: info.Mode().Perm()}, nil
}
