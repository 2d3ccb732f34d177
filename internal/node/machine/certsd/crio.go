package certsd

import (
	"path"
	"slices"

	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/policy"
)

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
