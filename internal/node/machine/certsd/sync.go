package certsd

import (
	"path"
	"slices"

	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// SyncContainerd makes trustloom's files under containerd's config_path hold exactly trust.
// In each root, containerd looks for the registry's folder and then for _default, and uses only the first it finds.
// So every folder also gets the CAs for all registries, and a new folder links to the files of the _default that it hides.
func SyncContainerd(h *host.Host, roots []string, trust Trust) policy.Findings {
	tree := tree{Host: h, trust: trust, readsHostsFiles: true}
	for _, root := range roots {
		tree.fallbacks = append(tree.fallbacks, path.Join(root, DefaultFolder))
	}
	theirDefault, lastRootInUse := "", roots[0]
	var reachable []string
	for _, root := range roots {
		theirs, err := tree.scan(root)
		if err != nil {
			return h.Failed(root, err)
		}
		if theirDefault != "" {
			continue
		}
		for _, folder := range theirs {
			lastRootInUse = root
			reachable = append(reachable, registryOf(path.Base(folder)))
			if path.Base(folder) == DefaultFolder {
				theirDefault = folder
			}
		}
	}

	if theirDefault == "" && size(trust.of()) > 0 {
		// In an earlier root it would hide the folders of the later ones.
		tree.need(path.Join(lastRootInUse, DefaultFolder), v1alpha1.AllRegistries, "")
	}
	for _, registry := range trust.named() {
		if size(trust.of(registry)) > size(trust.of()) && !slices.Contains(reachable, registry) {
			tree.need(path.Join(roots[0], registry), registry, theirDefault)
		}
	}
	return tree.sync()
}

const dockerRoot = "/etc/docker/certs.d"

// SyncCRIO makes trustloom's files under CRIORoot hold exactly trust. CRI-O has no folder for all
// registries, so the CAs for all reach only those that have a folder.
func SyncCRIO(h *host.Host, trust Trust) policy.Findings {
	tree := tree{Host: h, trust: trust, fallbacks: []string{path.Join(dockerRoot, "*")}}
	theirs, err := tree.scan(CRIORoot)
	if err != nil {
		return h.Failed(CRIORoot, err)
	}
	for _, registry := range trust.named() {
		if folder := path.Join(CRIORoot, registry); !slices.Contains(theirs, folder) {
			hidden := path.Join(dockerRoot, registry)
			if !h.IsFolder(hidden) {
				hidden = ""
			}
			tree.need(folder, registry, hidden)
		}
	}
	return tree.sync()
}
