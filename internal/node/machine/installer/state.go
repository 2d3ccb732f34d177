package installer

import (
	"encoding/json"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/machine/systemstore"
)

// StateFolder is trustloom's own folder on a node.
const StateFolder = "/var/lib/trustloom"

const (
	stateFile = StateFolder + "/state.json"
	// ContainersFolder has a record of each container with the target image.
	ContainersFolder = StateFolder + "/containers"
	// BootstrapScript is where first-boot configuration puts its script.
	BootstrapScript = StateFolder + "/bootstrap.sh"
)

// Wish is the desired state of a node.
type Wish struct {
	// Runtime is as a Node reports it, such as containerd://1.7.27.
	Runtime string `json:"runtime"`
	// OnGKE changes only the hints in findings.
	OnGKE  bool    `json:"onGKE,omitempty"`
	Grants []Grant `json:"grants,omitempty"`
	// Kubelet is nil to leave the kubelet, and any drop-in from before, alone.
	Kubelet *DropIn `json:"kubelet,omitempty"`
}

// Grant is some CAs and the places that should trust them.
type Grant struct {
	Bundle     string `json:"bundle,omitempty"`
	Revision   string `json:"revision,omitempty"`
	Generation int64  `json:"generation,omitempty"`
	// CAs is PEM.
	CAs         string   `json:"cas,omitempty"`
	Registries  []string `json:"registries,omitempty"`
	SystemStore bool     `json:"systemStore,omitempty"`
}

// Certificates returns the grant's CAs.
func (g Grant) Certificates() []certs.Certificate {
	cas, _ := certs.Read(g.Bundle, []byte(g.CAs)) // It was read before it became a grant; only "" fails.
	return cas
}

// state is what the agent knows without an API server. Later releases must be able to read it.
type state struct {
	Wish Wish `json:"wish"`
	// Unclaimed are the CAs that were in trustloom's files before the agent came, and that no bundle has had since.
	Unclaimed         []Grant `json:"unclaimed,omitempty"`
	AdoptedStore      bool    `json:"adoptedStore,omitempty"`
	AdoptedRegistries bool    `json:"adoptedRegistries,omitempty"`
	// ConfigPaths are the values of containerd's config_path under which there may be files.
	ConfigPaths []string `json:"configPaths,omitempty"`
	// Containerd is the config_path that was configured when the running containerd was first seen.
	Containerd observedConfig      `json:"containerd,omitzero"`
	Store      systemstore.Journal `json:"store,omitzero"`
	// Runtime and Kubelet are what those daemons have missed since they started.
	Runtime  missed `json:"runtime,omitzero"`
	Kubelet  missed `json:"kubelet,omitzero"`
	DropIn   string `json:"dropIn,omitempty"`
	Sentinel string `json:"sentinel,omitempty"`
}

type observedConfig struct {
	Process    string `json:"process"`
	ConfigPath string `json:"configPath"`
	// ReadAs is the release of containerd by whose rules the file was read. trustloom's first release left it out, and misread some files.
	ReadAs string `json:"readAs,omitempty"`
}

// missed lists the changes that a daemon has not loaded. It is valid until that process restarts.
type missed struct {
	Process string `json:"process"`
	// Added and Removed are CAs of the system store, by SHA-256.
	Added   []string `json:"added,omitempty"`
	Removed []string `json:"removed,omitempty"`
	// DropIn is the content that the kubelet started with.
	DropIn string `json:"dropIn,omitempty"`
}

func (i *Installer) save() error {
	content, err := json.MarshalIndent(i.state, "", "  ")
	if err != nil {
		return err
	}
	return i.host.Write(stateFile, append(content, '\n'), 0o600)
}
