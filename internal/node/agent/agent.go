// Package agent is the loop that runs on each node: it reads the cluster's bundles, has them
// installed, and reports in the node's NodeTrust.
package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/node/containers"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/node/machine/installer"
)

const (
	// driftCheck is the longest pause between two passes.
	driftCheck = 10 * time.Second
	// mergePause lets the changes of one edit, to a bundle and to its stored content, make one pass.
	mergePause = 100 * time.Millisecond
	// apiTimeout keeps an API server that hangs from holding up repairs.
	apiTimeout = 10 * time.Second
	// mostPaths is about as many as an Event has room for.
	mostPaths = 20
)

// Agent keeps one node.
type Agent struct {
	Node string
	// Namespace is the release's, which holds the stored bundles.
	Namespace string
	// KubeletConfigDir, if set, gets a drop-in with the node's TLS profile.
	KubeletConfigDir string
	// StartupTaint, if set, is the key of a taint to lift once trust is verified.
	StartupTaint string
	Host         *host.Host
	Installer    *installer.Installer
	// Images, if set, serves the target image.
	Images containers.Plugin
	// MergeOnly leaves the node's own trust as it is. The agent then reads no bundle.
	MergeOnly bool

	cluster *cluster
	ready   atomic.Bool
	// changed holds the first paths that have changed since the last report.
	changed []string
	// newProfile is set if the kubelet's TLS settings have changed since then.
	newProfile bool
	sentEvents *lru.Cache
	// published says when each object of the inventory that the node names was last seen in the cluster.
	published map[objectName]time.Time
	// imagesChanged is sent when Images has something new to report.
	imagesChanged kube.Signal
}

// Ready reports whether the agent has followed the cluster's bundles once. Problems on the node do
// not count, or one such node would stop every rollout: they are in the NodeTrust.
func (a *Agent) Ready() bool { return a.ready.Load() }

// Run comes after Connect and TakeOver, and works until ctx ends.
// While it cannot read the cluster, it keeps what the node was last told.
func (a *Agent) Run(ctx context.Context, config *rest.Config) (err error) {
	if a.cluster, err = a.watch(ctx, config); err != nil {
		return err
	}
	if a.Images != nil {
		go a.followImages(ctx)
	}
	a.Host.OnChange = func(action, name string) {
		if strings.HasPrefix(name, installer.StateFolder+"/") || strings.Contains(name, host.TempName) {
			return
		}
		log.Log.Info(action, "path", name)
		if name != a.Installer.RebootSentinel && len(a.changed) < mostPaths {
			a.changed = append(a.changed, name)
		}
	}
	mounts := a.Host.Mounts()
	// Where the API server answers, the first pass need not be made from memory.
	pause := time.Second
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		case <-a.cluster.changes:
			time.Sleep(mergePause)
		}
		current := a.Host.Mounts()
		if i := slices.IndexFunc(mounts, func(mount string) bool { return !slices.Contains(current, mount) }); i >= 0 {
			return fmt.Errorf("the node's %s was deleted or replaced; exiting, so that the next start mounts it again", mounts[i])
		}
		pause = driftCheck
		// A conflict means that the cache was a moment behind.
		if err := a.pass(ctx); apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			pause = time.Second
		} else if err != nil && ctx.Err() == nil {
			log.Log.Error(err, "the node keeps what it has; trying again")
		}
	}
}

func (a *Agent) pass(ctx context.Context) error {
	last, hasLast := a.Installer.Last()
	view, err := a.readCluster(ctx)
	if err != nil {
		if hasLast && !a.MergeOnly {
			if problems := a.Installer.Apply(ctx, last).Findings(); problems.Refused() {
				log.Log.Info("the last known trust is not in effect", "problems", problems.String())
			}
		}
		return err
	}

	var (
		plan    plan
		outcome installer.Outcome
	)
	if !a.MergeOnly {
		plan = makePlan(view, last, a.KubeletConfigDir)
		a.newProfile = a.newProfile || !equality.Semantic.DeepEqual(last.Kubelet, plan.wish.Kubelet)
		outcome = a.Installer.Apply(ctx, plan.wish)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var images *containers.Report
	if a.Images != nil {
		images = new(a.Images.Report())
		plan.findings = slices.Concat(plan.findings, images.Unable, images.NoGate)
	}
	status, verified := describe(plan, outcome, view.report)
	describeImages(&status, images, view.report)
	ownStores := a.Installer.Survey(view.node.Status.NodeInfo.ContainerRuntimeVersion)
	if ownStores != nil {
		status.Inventory = ownStores.Object.Name
	}
	if a.MergeOnly && view.report != nil {
		// The node still has what an earlier agent installed.
		status.Bundles, status.Revision = view.report.Status.Bundles, view.report.Status.Revision
	}

	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if err := a.report(ctx, view, status); err != nil {
		return fmt.Errorf("writing the NodeTrust: %w", err)
	}
	if !plan.awaitsController {
		a.ready.Store(true)
	}
	if verified && a.StartupTaint != "" {
		err = a.liftTaint(ctx, view)
	}
	if images != nil {
		a.warnPods(ctx, images)
	}
	return errors.Join(err, a.publish(ctx, ownStores, images))
}
