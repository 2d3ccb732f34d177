package installer

import (
	"context"
	"fmt"
	"slices"

	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

// syncStore updates the system store. The runtime loads that store only at its start, so it also records which
// changes the running one has missed.
func (p *pass) syncStore(ctx context.Context) {
	want := p.casOf(func(grant Grant) bool { return grant.SystemStore })
	if !p.StoreAccess {
		if len(p.casOf(func(grant Grant) bool { return grant.SystemStore && grant.Bundle != "" })) > 0 {
			p.SystemStore = host.Failure(reason.NoStoreAccess, "the agent was installed without access to the system store",
				"set the chart's nodeAgent.systemStore to true, or the bundle's nodes.systemStore to false")
		}
		return
	}
	// An update command may hang for minutes, and pulls must not wait for it.
	p.host.WhileWaiting = func() {
		repair := p.newPass(p.state.Wish.Runtime)
		repair.grants = p.grants
		repair.syncRegistries()
	}
	defer func() { p.host.WhileWaiting = nil }()
	change, findings := p.store.Sync(ctx, want, &p.state.Store, p.save)
	p.SystemStore = findings

	runtime := &p.state.Runtime
	if process := p.daemons[programOf(p.runtime)].ID; runtime.Process != process {
		*runtime = missed{Process: process}
	}
	runtime.Added = slices.Compact(slices.Sorted(slices.Values(append(runtime.Added, change.Added...))))
	runtime.Removed = slices.Compact(slices.Sorted(slices.Values(append(runtime.Removed, change.Removed...))))
	runtime.Added = slices.DeleteFunc(runtime.Added, func(hash string) bool { return slices.Contains(change.Removed, hash) })
	runtime.Removed = slices.DeleteFunc(runtime.Removed, func(hash string) bool { return slices.Contains(change.Added, hash) })

	lacks := func(test func(Grant) bool) (count int) {
		for _, ca := range p.casOf(test) {
			if slices.Contains(runtime.Added, ca.SHA256()) && !p.served[ca.SHA256()] {
				count++
			}
		}
		return count
	}
	if count := lacks(func(grant Grant) bool { return grant.SystemStore }); count > 0 {
		p.PullsWait = p.PullsWait || lacks(forRegistries) > 0
		p.Restarts = append(p.Restarts, p.runtimeRestart(fmt.Sprintf("may have loaded the system store before CAs were added to it (%d)", count))...)
	}
	if count := len(runtime.Removed); count > 0 {
		p.Restarts = append(p.Restarts, p.runtimeRestart(fmt.Sprintf("may still trust CAs that were removed from the system store (%d)", count))...)
	}
}

func (p *pass) runtimeRestart(cause string) policy.Findings {
	return host.Warning(reason.RuntimeRestartNeeded, p.runtime+" "+cause, "restart it, or reboot the node")
}
