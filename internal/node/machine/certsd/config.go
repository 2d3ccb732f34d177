package certsd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/trustloom/trustloom/internal/node/host"
)

const defaultConfigFile = "/etc/containerd/config.toml"

// The names of the table with the settings for pulls, in versions 1, 2 and 3 of the config file.
const (
	shortTable  = "cri"
	oldTable    = "io.containerd.grpc.v1.cri"
	imagesTable = "io.containerd.cri.v1.images"
)

type configFile struct {
	name    string
	Version int
	Imports []string
	Plugins map[string]pullTable
}

// pullTable has nil for what a file does not set.
type pullTable struct {
	UseLocalImagePull      *bool `toml:"use_local_image_pull"`
	ImagePullWithSyncFS    *bool `toml:"image_pull_with_sync_fs"`
	MaxConcurrentDownloads *int  `toml:"max_concurrent_downloads"`
	layerSettings
	// Containerd is where the old table has the settings for layers.
	Containerd struct {
		layerSettings
		Runtimes map[string]struct{}
	}
	Registry *registryTable
}

type layerSettings struct {
	DiscardUnpackedLayers      *bool `toml:"discard_unpacked_layers"`
	DisableSnapshotAnnotations *bool `toml:"disable_snapshot_annotations"`
}

type registryTable struct {
	ConfigPath *string `toml:"config_path"`
	Mirrors    map[string]struct{}
	Auths      map[string]struct{}
	Configs    map[string]struct{ TLS *struct{} }
}

// pullSettings are the effective settings of a config file and its imports.
type pullSettings struct {
	// file and table are where config_path belongs.
	file, table string
	configPath  string
	// hasRegistry is set if any file has a registry table, and inline if that names a registry.
	hasRegistry, inline bool
	// excludesPath is set by the settings that containerd refuses beside a config_path.
	excludesPath bool

	useLocal, syncFS *bool
	downloads        *int
	layers           layerSettings
}

// pullsLocally reports whether containerd 2.1 and later pull without the transfer service.
// They do so if any setting is one that the service does not support.
func (s pullSettings) pullsLocally() bool {
	return s.inline || is(s.useLocal, true) || is(s.syncFS, true) || s.downloads != nil && *s.downloads != 3 ||
		is(s.layers.DiscardUnpackedLayers, true) || is(s.layers.DisableSnapshotAnnotations, false)
}

func is(setting *bool, value bool) bool { return setting != nil && *setting == value }

// add merges a later file's table, key by key.
func (s *pullSettings) add(file string, table pullTable, layers layerSettings) {
	s.useLocal, s.syncFS = cmp.Or(table.UseLocalImagePull, s.useLocal), cmp.Or(table.ImagePullWithSyncFS, s.syncFS)
	s.downloads, s.layers = cmp.Or(table.MaxConcurrentDownloads, s.downloads), layers.over(s.layers)
	registry := table.Registry
	if registry == nil {
		return
	}
	if registry.ConfigPath != nil {
		s.file, s.configPath = file, *registry.ConfigPath
	}
	s.hasRegistry = true
	s.inline = s.inline || len(registry.Mirrors)+len(registry.Auths)+len(registry.Configs) > 0
	s.excludesPath = s.excludesPath || len(registry.Mirrors) > 0
	for _, config := range registry.Configs {
		s.excludesPath = s.excludesPath || config.TLS != nil
	}
}

func (l layerSettings) over(earlier layerSettings) layerSettings {
	return layerSettings{
		cmp.Or(l.DiscardUnpackedLayers, earlier.DiscardUnpackedLayers), cmp.Or(l.DisableSnapshotAnnotations, earlier.DisableSnapshotAnnotations),
	}
}

// settingsOfContainerd1 lets a file that mentions the table at all replace what earlier files had in it.
func settingsOfContainerd1(files []configFile) pullSettings {
	settings := pullSettings{file: files[0].name, table: oldTable}
	if files[0].Version < 2 && len(files[0].Plugins) > 0 {
		settings.table = shortTable
	}
	for _, file := range files {
		name := oldTable
		if cmp.Or(file.Version, files[0].Version) < 2 {
			name = shortTable
		}
		if table, ok := file.Plugins[name]; ok {
			settings = pullSettings{file: file.name, table: name}
			settings.add(file.name, table, layerSettings{})
		}
	}
	return settings
}

// settingsOfContainerd2 merges each table by itself. If the last file that names its version has
// version 2, the old table is then moved into the new one, and its registry replaces the new one's.
func settingsOfContainerd2(files []configFile) pullSettings {
	old, images := pullSettings{file: files[0].name, table: oldTable}, pullSettings{file: files[0].name, table: imagesTable}
	lastVersion, hasRuntimes := 3, false
	for _, file := range files {
		table, hasOld := file.Plugins[oldTable]
		if file.Version >= 2 {
			lastVersion = file.Version
		} else if !hasOld {
			table = file.Plugins[shortTable]
		}
		old.add(file.name, table, table.Containerd.layerSettings)
		hasRuntimes = hasRuntimes || table.Containerd.Runtimes != nil
		images.add(file.name, file.Plugins[imagesTable], file.Plugins[imagesTable].layerSettings)
	}
	if lastVersion > 2 {
		return images
	}
	settings := images
	if old.hasRegistry {
		settings = old
	}
	settings.useLocal, settings.syncFS, settings.downloads = images.useLocal, cmp.Or(old.syncFS, images.syncFS), cmp.Or(old.downloads, images.downloads)
	// containerd forgets the old table's settings for layers unless that has runtimes too.
	if settings.layers = images.layers; hasRuntimes {
		settings.layers = old.layers.over(images.layers)
	}
	return settings
}

// readConfigFiles follows imports in containerd's order. With globsFromRoot, a relative pattern
// starts from the daemon's working folder, as in containerd 1.6.
func readConfigFiles(h *host.Host, main string, globsFromRoot bool) (files []configFile, err error) {
	queue := []string{main}
	for i := 0; i < len(queue); i++ {
		file := configFile{name: queue[i]}
		content, err := h.Read(file.name)
		if err != nil && (file.name != defaultConfigFile || !errors.Is(err, fs.ErrNotExist)) {
			return nil, fmt.Errorf("%s: %w", file.name, cmp.Or(errors.Unwrap(err), err))
		}
		if err := toml.Unmarshal([]byte(strings.TrimPrefix(string(content), byteOrderMark)), &file); err != nil {
			return nil, fmt.Errorf("%s: %w", file.name, err)
		}
		files = append(files, file)
		for _, imported := range expand(h, file.name, file.Imports, globsFromRoot) {
			if !slices.Contains(queue, imported) {
				queue = append(queue, imported)
			}
		}
	}
	return files, nil
}

func expand(h *host.Host, importer string, patterns []string, globsFromRoot bool) (files []string) {
	for _, pattern := range patterns {
		if globsFromRoot && strings.Contains(pattern, "*") {
			pattern = path.Join("/", pattern)
		} else if !path.IsAbs(pattern) {
			pattern = path.Join(path.Dir(importer), pattern)
		}
		files = append(files, glob(h, path.Clean(pattern))...)
	}
	return files
}

func glob(h *host.Host, pattern string) (files []string) {
	if !strings.Contains(pattern, "*") {
		return []string{pattern}
	}
	for _, folder := range glob(h, path.Dir(pattern)) {
		names, _ := h.List(folder)
		for _, name := range names {
			if matches, _ := path.Match(path.Base(pattern), name); matches {
				files = append(files, path.Join(folder, name))
			}
		}
	}
	return files
}
