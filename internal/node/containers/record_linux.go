package containers

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/trustloom/trustloom/internal/node/containers/merge"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

// record is what the agent must still know of a container after its own restart. Later releases must be able to read it.
type record struct {
	merge.Ledger
	Layer layer `json:"layer"`
	// Placed is set once the ledger has the system's stores and those that variables name.
	Placed bool `json:"placed,omitempty"`
	// Searched is set once it has all others too, unless SearchProblem says why not.
	Searched      bool   `json:"searched,omitempty"`
	SearchProblem string `json:"searchProblem,omitempty"`
	// Attended is set if the agent saw the container's start through.
	Attended bool `json:"attended,omitempty"`
	// NewImage is set if the agent had to search at that start, which it need not do at the next.
	NewImage bool `json:"newImage,omitempty"`
	// Late is set if a store got the CAs only after the container's program had started.
	Late bool `json:"late,omitempty"`
}

// findings starts with what a restart would mend.
func (r *record) findings() (findings policy.Findings) {
	const restart = "restart it, since most programs read their roots only at start"
	switch {
	case !r.Attended:
		findings = host.Warning(reason.MergedLate, "it started while the node agent was away, and got the CAs afterwards", restart)
	case r.Late && r.NewImage:
		findings = host.Warning(reason.MergedLate, "it started before the agent was done with its image, which was new to the node", restart)
	case r.Late:
		findings = tooSlow("it started before all its stores had the CAs")
	}
	findings = append(findings, r.Findings()...)
	if r.SearchProblem != "" {
		findings = append(findings, host.Warning(reason.SearchCutShort, "a store may have been missed, since "+r.SearchProblem,
			"make the image smaller, or use the targets env and java")...)
	}
	if len(findings) == 0 && !r.Searched {
		return pending()
	}
	return findings
}

func tooSlow(message string) policy.Findings {
	return host.Warning(reason.ImageTooSlow, message, "restart it; if that happens again, give the node agent more CPU, or the image fewer stores")
}

// records is the folder with a file for each container. They are read when needed, not held, since
// an image decides how large they are. Nor are they synced: no container outlives a crash of its node.
type records string

func (r records) file(id string) string { return filepath.Join(string(r), filepath.Base(id)+".json") }

// load returns nil if there is no record, or a damaged one.
func (r records) load(id string) (loaded *record) {
	content, err := os.ReadFile(r.file(id))
	if err != nil || json.Unmarshal(content, &loaded) != nil {
		return nil
	}
	return loaded
}

func (r records) save(id string, saved *record) error {
	content, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(r), 0o700); err != nil {
		return err
	}
	temp := r.file(id) + ".tmp"
	if err := os.WriteFile(temp, content, 0o600); err != nil {
		return err
	}
	// A rename over an existing file makes ext4 write the new one to disk, and a start saves once for each store.
	if unix.Renameat2(unix.AT_FDCWD, temp, unix.AT_FDCWD, r.file(id), unix.RENAME_EXCHANGE) == nil {
		return os.Remove(temp)
	}
	return os.Rename(temp, r.file(id))
}

// remove and keepOnly may fail unnoticed: what is left goes at the next connection to the runtime.
func (r records) remove(id string) { _ = os.Remove(r.file(id)) }

func (r records) keepOnly(alive map[string]bool) {
	entries, _ := os.ReadDir(string(r))
	for _, entry := range entries {
		if id, _, _ := strings.Cut(entry.Name(), "."); !alive[id] {
			_ = os.Remove(filepath.Join(string(r), entry.Name()))
		}
	}
}
