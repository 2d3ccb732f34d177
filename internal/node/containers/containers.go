// Package containers serves the target image. As an NRI plugin it hears of each container before its
// program runs, has the pod's CAs merged into the container's own stores, and keeps them in step.
// It also reads which CAs every container of the node trusts.
package containers

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inventory"
)

// Plugin is the agent's link to the container runtime.
type Plugin interface {
	// Start returns after the first attempt to connect, and works until ctx ends. It calls changed,
	// which must not block, when there is something new to report. No store is written before TakeOver.
	Start(ctx context.Context, changed func())
	// TakeOver waits until no other agent works on the node, and keeps others waiting until this process ends.
	TakeOver(ctx context.Context) error
	Report() Report
}

// Report is the state of a node's containers.
type Report struct {
	// Unable says why new containers are not merged, and is empty if they are.
	Unable policy.Findings
	// NoGate says why containers may start before the agent at the next boot.
	NoGate policy.Findings
	// Containers are those that run or have just ended, and those that ended with a finding.
	Containers []Container
}

// Container is one of the node's. One without the target image is only read, and has no findings.
type Container struct {
	ID, Name string
	Pod      corev1.ObjectReference
	// SeenAt is no earlier than its start.
	SeenAt time.Time
	// Ended is set once its program has exited.
	Ended bool
	// Findings is empty if all its stores had the CAs before it started.
	Findings policy.Findings
	// Pinned has the first few stores that are left alone, since they hold no public roots.
	Pinned []string
	// Inventory is nil until its stores have been read.
	Inventory *inventory.Inventory
}

// startedUnattended tells this cause of MergedLate from the others. Records hold it, so it must not change.
const startedUnattended = "it started while the node agent was away"

// AgentWasAway reports whether the container started while no agent was at work on the node.
func (c Container) AgentWasAway() bool {
	return len(c.Findings) > 0 && (c.Findings[0].Reason == reason.NeverMerged || c.Findings[0].Message == startedUnattended)
}

func lists(annotation, word string) bool {
	for listed := range strings.SplitSeq(annotation, ",") {
		if listed == word {
			return true
		}
	}
	return false
}
