package containers

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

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
	// TooSlow is set if the image's last start was late too, so that another is unlikely to be in time.
	TooSlow bool `json:"tooSlow,omitempty"`
	// EmptyDirs has the node's folder for each Volume of the stores.
	EmptyDirs map[string]string `json:"emptyDirs,omitempty"`
	// Ended is set once the container has ended, and Final is then what is reported of it.
	Ended bool            `json:"ended,omitempty"`
	Final policy.Findings `json:"final,omitempty"`
}

// isComplete reports whether an agent has done all that the container's start needs.
func (r *record) isComplete() bool { return r != nil && r.Attended && r.Searched && r.Tried() }

// findings starts with what a restart would mend.
func (r *record) findings() (findings policy.Findings) {
	const restart = "restart it, since most programs read their roots only at start"
	switch {
	case !r.Attended:
		findings = host.Warning(reason.MergedLate, startedUnattended, restart)
	case r.Late && r.NewImage:
		findings = host.Warning(reason.MergedLate, "it started before the agent was done with its image, which was new to the node", restart)
	case r.Late && r.TooSlow:
		findings = host.Warning(reason.ImageTooSlow, "it started before all its stores had the CAs, as its image did the time before",
			"give the node agent more CPU, or the image fewer stores, and then restart it")
	case r.Late:
		findings = host.Warning(reason.MergedLate, "it started before all its stores had the CAs, since the node agent was busy", restart)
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

// records is the folder with a file for each container, until the runtime removes that.
// They are read when needed, not held, since an image decides how large they are.
// Nor are they synced: no container outlives a crash of its node.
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

func (r records) keepOnly(exists func(id string) bool) {
	entries, _ := os.ReadDir(string(r))
	for _, entry := range entries {
		if id, _, isRecord := strings.Cut(entry.Name(), ".json"); isRecord && !exists(id) {
			_ = os.Remove(filepath.Join(string(r), entry.Name()))
		}
	}
}

// completeSince returns the time from which a container without a record has been missed.
// Release 0.2.0 removed a record when its container ended, so that time is the folder's last change by it.
func (r records) completeSince() (time.Time, error) {
	mark, since := filepath.Join(string(r), "complete-since"), time.Unix(0, 0)
	if info, err := os.Stat(mark); err == nil {
		return info.ModTime(), nil
	}
	if info, err := os.Stat(string(r)); err == nil {
		since = info.ModTime()
	}
	return since, errors.Join(os.MkdirAll(string(r), 0o700), os.WriteFile(mark, nil, 0o600), os.Chtimes(mark, since, since))
}
