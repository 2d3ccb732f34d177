// Package installer makes a node's files match a desired state, called a Wish, and reports what is in effect.
// It works without the API server, since the last Wish is saved on the node.
package installer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/node/machine/systemstore"
	"github.com/trustloom/trustloom/policy"
)

// Options configure an Installer.
type Options struct {
	// Windows nodes have only their store, which containerd uses too.
	Windows bool
	// StoreAccess says that the agent has the access that the system store needs.
	StoreAccess bool
	// ContainerdConfig overrides the file that containerd's command line names.
	ContainerdConfig string
	// RebootSentinel, if set, is a file that exists while a restart is needed.
	RebootSentinel string
}

// Installer manages the files of one node. It is not safe for concurrent use.
type Installer struct {
	Options
	host  *host.Host
	store systemstore.Store
	state state
	// hasWish is false until the node has had a wish.
	hasWish  bool
	surveyed surveyed
}

// Outcome says how far a wish is in effect.
type Outcome struct {
	// Registries, SystemStore and Other hold the problems, by the part of a grant that they affect.
	Registries, SystemStore, Other policy.Findings
	// Restarts says what must be restarted, and why.
	Restarts policy.Findings
	// PullsWait is set if image pulls lack a CA until the runtime is restarted.
	PullsWait bool
}

// Findings returns the problems of all parts.
func (o Outcome) Findings() policy.Findings {
	var all policy.Findings
	for _, finding := range slices.Concat(o.Registries, o.SystemStore, o.Other) {
		if !slices.Contains(all, finding) {
			all = append(all, finding)
		}
	}
	return all
}

// Open loads the state that an earlier run saved. If that is damaged, it starts as on a new node, and removes nothing.
func Open(h *host.Host, system systemstore.Store, options Options) (*Installer, error) {
	content, err := h.Read(stateFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading the agent's state: %w", err)
	}
	opened := &Installer{Options: options, host: h, store: system}
	var saved state
	if json.Unmarshal(content, &saved) == nil {
		opened.state, opened.hasWish = saved, true
	}
	return opened, nil
}

// Last returns the last wish, if the node has had one.
func (i *Installer) Last() (Wish, bool) {
	return i.state.Wish, i.hasWish
}

// Apply installs what the wish has, removes what only earlier ones had, and repairs drift.
func (i *Installer) Apply(ctx context.Context, wish Wish) Outcome {
	p := i.newPass(wish.Runtime)
	p.adopt()
	i.state.Wish, i.hasWish = wish, true
	i.state.Unclaimed = withoutClaimed(i.state.Unclaimed, wish.Grants)
	p.grants = slices.Concat(wish.Grants, i.state.Unclaimed)

	// Save the wish first. Otherwise an agent that restarts without the API server would undo this pass.
	if failed := i.host.Failed(StateFolder, i.save()); failed != nil {
		return Outcome{Registries: failed, SystemStore: failed, Other: failed}
	}
	p.syncRegistries()
	p.syncStore(ctx)
	p.syncKubelet()
	p.reportUnclaimed()
	p.syncSentinel()
	p.Other = append(p.Other, i.host.Failed(StateFolder, i.save())...)
	return p.Outcome
}

// Remove takes everything of trustloom's off the node. It returns the restarts that this calls for.
func (i *Installer) Remove(ctx context.Context) (restarts policy.Findings, err error) {
	last, _ := i.Last()
	i.state.Unclaimed, i.state.AdoptedStore, i.state.AdoptedRegistries = nil, true, true
	i.RebootSentinel = ""
	var problems policy.Findings
	if last.Runtime == "" {
		// Only first-boot configuration has been here, and that writes for both runtimes.
		problems, last.Runtime = i.Apply(ctx, Wish{Runtime: crio}).Registries, containerd
	}
	outcome := i.Apply(ctx, Wish{Runtime: last.Runtime})
	problems = append(problems, outcome.Findings()...)
	if dropIn := i.state.DropIn; dropIn != "" && i.host.Stat(dropIn) != nil {
		problems = append(problems, i.host.Failed(dropIn, i.host.Remove(dropIn))...)
		outcome.Restarts = append(outcome.Restarts, kubeletRestart("may still follow the drop-in that was removed")...)
	}
	if problems.Refused() {
		return nil, errors.New(problems.String())
	}
	return append(outcome.Restarts, problems...), errors.Join(i.host.Remove(BootstrapScript), i.host.Remove(ContainersFolder), i.host.Remove(historyFile), i.host.Remove(stateFile))
}

// pass holds the state of one call to Apply.
type pass struct {
	*Installer
	Outcome
	grants []Grant
	// runtime is the container runtime's name in a Node's status, and release its version.
	runtime, release string
	daemons          map[string]host.Process
	// served holds the SHA-256 of each CA that image pulls get from certs.d, without the system store.
	served map[string]bool
}

func (i *Installer) newPass(runtime string) *pass {
	p := &pass{Installer: i, served: map[string]bool{}}
	p.runtime, p.release, _ = strings.Cut(runtime, "://")
	p.daemons = i.host.Daemons(programOf(p.runtime), kubeletProgram)
	return p
}

// casOf returns the CAs of the grants that pass a test.
func (p *pass) casOf(test func(Grant) bool) []certs.Certificate {
	var sets [][]certs.Certificate
	for _, grant := range p.grants {
		if test(grant) {
			sets = append(sets, grant.Certificates())
		}
	}
	return certs.NewBundle(sets...).Certificates()
}
