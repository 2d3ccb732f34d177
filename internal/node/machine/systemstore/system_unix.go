//go:build unix

package systemstore

import "github.com/trustloom/trustloom/internal/node/host"

// System returns the store of the node that this program runs on.
func System(h *host.Host) Store { return &Linux{Host: h} }
