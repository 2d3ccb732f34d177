//go:build !linux

package containers

import (
	"errors"

	"github.com/trustloom/trustloom/internal/node/host"
)

// New fails, since only Linux containers are merged.
func New(*host.Host) (Plugin, error) { return nil, errors.New("--merge-images needs a Linux node") }

// Remove has nothing to do, for the same reason.
func Remove(*host.Host) error { return nil }

// Programs is empty, for the same reason.
var Programs map[string]func() error
