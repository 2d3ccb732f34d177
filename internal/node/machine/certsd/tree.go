package certsd

import (
	"bytes"
	"path"
	"slices"

	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/policy"
)

// tree is one runtime's certs.d folders during one sync. It recognises trustloom's files by looking at them,
// and keeps no record of them, which a crash could leave out of date.
type tree struct {
	*host.Host
	trust           Trust
	readsHostsFiles bool
	// fallbacks are patterns for the folders that the runtime stops reading once trustloom creates a registry's own.
	// trustloom's folders may have links into them.
	fallbacks []string

	roots   []string
	folders []*folder
	// ours are the folders that trustloom made and that hold nothing of anyone else's.
	ours []string
}

// folder is a folder that should hold the CAs of its registries.
type folder struct {
	path string
	// registries has several entries if links give the folder several names.
	registries []string
	// inherits is the folder that the runtime would use if this one were not there.
	inherits string
}

// scan records trustloom's own folders under root, and returns those that belong to others.
func (t *tree) scan(root string) (theirs []string, err error) {
	t.roots = append(t.roots, root)
	paths, err := foldersIn(t.Host, root)
	if err != nil {
		return nil, err
	}
	byPlace := map[string]*folder{}
	for _, name := range paths {
		names, err := t.List(name)
		if err != nil {
			return nil, err
		}
		isTheirs := func(entry string) bool { return !t.isOurs(name, entry) }
		if slices.Contains(names, MarkerFile) && !slices.ContainsFunc(names, isTheirs) && t.LinkTarget(name) == "" {
			t.ours = append(t.ours, name)
			continue
		}
		theirs = append(theirs, name)
		place, err := t.Resolve(name)
		if err != nil {
			return nil, err
		}
		if byPlace[place] == nil {
			byPlace[place] = &folder{path: name}
			t.folders = append(t.folders, byPlace[place])
		}
		byPlace[place].registries = append(byPlace[place].registries, registryOf(path.Base(name)))
	}
	return theirs, nil
}

func (t *tree) isOurs(folder, entry string) bool {
	name := path.Join(folder, entry)
	if entry == hostsFile {
		content, _ := t.Read(name)
		return bytes.HasPrefix(content, []byte(copyHeader))
	}
	if entry == MarkerFile || entry == host.TempName || isCAFile(entry) {
		return true
	}
	target := t.LinkTarget(name)
	return path.Base(target) == entry && t.Stat(path.Join(folder, MarkerFile)) != nil &&
		slices.ContainsFunc(t.fallbacks, func(pattern string) bool {
			matches, _ := path.Match(pattern, path.Dir(target))
			return matches
		})
}

// need records that trustloom must have a folder of its own for a registry.
func (t *tree) need(name, registry, inherits string) {
	t.folders = append(t.folders, &folder{path: name, registries: []string{registry}, inherits: inherits})
	t.ours = slices.DeleteFunc(t.ours, func(ours string) bool { return ours == name })
}

// sync fills every folder, and then removes those of trustloom's that are no longer needed.
func (t *tree) sync() (findings policy.Findings) {
	for _, root := range t.roots {
		findings = append(findings, t.Failed(root, t.Remove(path.Join(root, host.TempName)))...)
	}
	for _, f := range t.folders {
		fill := func(place string) error {
			problems, err := t.fill(place, f)
			findings = append(findings, problems...)
			return err
		}
		var err error
		if t.IsFolder(f.path) {
			err = fill(f.path)
		} else {
			err = t.CreateFolder(f.path, func(place string) error {
				if err := t.Write(path.Join(place, MarkerFile), nil, 0o644); err != nil {
					return err
				}
				return fill(place)
			})
		}
		findings = append(findings, t.Failed(f.path, err)...)
	}
	for _, unneeded := range t.ours {
		findings = append(findings, t.Failed(unneeded, t.Remove(unneeded))...)
	}
	return findings
}
