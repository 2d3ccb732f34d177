package containers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/containerd/nri/pkg/api"
	"golang.org/x/sys/unix"

	"github.com/trustloom/trustloom/internal/node/containers/merge"
	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
)

const (
	// volumeCheck is how often a container's volume is looked at for new CAs.
	volumeCheck = time.Second
	// turn is how long a running container is worked on before others get theirs.
	turn = 500 * time.Millisecond
	// A merge that has failed is tried again after a pause that doubles.
	firstRetry   = 5 * time.Second
	longestRetry = 10 * time.Minute
)

// container is looked after by one goroutine, from its start to its end.
type container struct {
	// Findings, endedAt and overran are guarded by the plugin's mutex.
	Container
	endedAt time.Time
	// overran is set if it was let go before its merge was done.
	overran bool
	cancel  context.CancelFunc

	plugin                 *plugin
	tenant                 *tenant
	process                process
	volume                 string
	imageName, imageDigest string
	mounts                 []merge.Mount
	named                  merge.Named
	// lacksVariables is set if it was created while the agent was away.
	lacksVariables bool

	// runtimeRoot is the root of the runtime's process, which has the layer and the volume below it.
	runtimeRoot *os.File
	layer       layer
	// unsaved is the record while that is not on disk.
	unsaved *record
	// What the last visit came to.
	seenRevision     string
	searched, failed bool
}

func newContainer(p *plugin, pod *api.PodSandbox, described *api.Container, volume string) *container {
	first := process(filepath.Join(p.host.Root, "proc", fmt.Sprint(described.GetPid())))
	workingFolder, _ := os.Readlink(first.path("cwd")) // Without it, relative paths start from the root.
	return &container{
		plugin: p, process: first, volume: volume,
		imageName: described.GetAnnotations()["io.kubernetes.cri.image-name"], imageDigest: described.GetImage().GetConfigDigest(),
		mounts: mountsOf(pod, described), named: merge.ReadVariables(described.GetEnv(), described.GetArgs(), workingFolder),
		lacksVariables: len(missingVariables(pod, described)) > 0,
	}
}

// hold returns when the container may start: once it is merged, or when its time is up.
func (c *container) hold(ctx, call context.Context) {
	began := time.Now()
	limit := c.tenant.mayHold(began)
	hasCredit := limit == longestHold
	if runtimeGivesUp, ok := call.Deadline(); ok {
		limit = min(limit, runtimeGivesUp.Sub(began)/2)
	}
	inTime := c.process.waitsToStart() && !c.lacksVariables
	atStart := func(ctx context.Context, root *rootfs.Root, saved *record) error {
		known, _ := c.plugin.images.get(c.layer.Image, c.Pod.Namespace)
		saved.NewImage = c.layer.Image != "" && !known.final
		err := c.merge(ctx, root, saved, c.searchAtStart(ctx, root, began.Add(limit/3)), began.Add(limit))
		// An agent that stood still for longer than the runtime waits was away, whatever the image.
		saved.Attended = inTime && time.Since(began) < api.DefaultPluginRequestTimeout
		return err
	}
	merged := make(chan error, 1)
	go func() {
		err := c.attach(ctx)
		if err == nil {
			// If that fails, the next visit tries again.
			merged <- c.tenant.starts.run(ctx, func() error {
				// A start that may be held for the longest time cannot pile up with others, since the runtime starts no other meanwhile.
				if hasCredit {
					return c.visit(ctx, atStart)
				}
				return c.plugin.starts.run(ctx, func() error { return c.visit(ctx, atStart) })
			})
		}
		close(merged)
		c.followOrReport(ctx, err)
	}()
	err := merge.ErrOutOfTime
	select {
	case err = <-merged:
	case <-time.After(limit):
	}
	if errors.Is(err, merge.ErrOutOfTime) {
		c.plugin.noteOverrun(c)
	}
	c.tenant.charge(min(limit, time.Since(began)), time.Now())
}

// adopt looks after a container that was running before the plugin connected.
func (c *container) adopt(ctx context.Context) {
	c.followOrReport(ctx, c.plugin.updates.run(ctx, func() error { return c.attach(ctx) }))
}

// attach finds the container's files. A record saves the search, which would fail if the program has changed its root.
func (c *container) attach(ctx context.Context) error {
	runtime, err := c.process.parent()
	if err != nil {
		return err
	}
	if c.runtimeRoot, err = os.OpenFile(runtime.path("root"), unix.O_PATH|unix.O_DIRECTORY, 0); err != nil {
		return err
	}
	if saved := c.plugin.records.load(c.ID); saved != nil {
		c.layer, c.searched = saved.Layer, saved.Searched
		return nil
	}
	return c.findLayer(ctx, runtime)
}

func (c *container) followOrReport(ctx context.Context, attachErr error) {
	if errors.Is(attachErr, fs.ErrNotExist) {
		// Most likely it has just ended, and the runtime is about to say so.
		select {
		case <-ctx.Done():
		case <-time.After(firstRetry):
		}
	}
	if attachErr == nil {
		c.follow(ctx)
	} else {
		c.plugin.publish(c, host.Warning(reason.OutOfReach, "the node agent cannot reach its files: "+attachErr.Error(), "use the targets env and java for it"))
	}
	if c.runtimeRoot != nil {
		_ = c.runtimeRoot.Close()
	}
	if c.plugin.hasEnded(c) {
		c.plugin.records.remove(c.ID)
	}
}

// follow finishes what the start has left undone, and then keeps the stores in step with the volume.
func (c *container) follow(ctx context.Context) {
	var searching sync.WaitGroup
	defer searching.Wait()
	searched := make(chan stores, 1)
	if !c.searched {
		searching.Go(func() { searched <- c.searchFully(ctx) })
	}
	found, _ := c.plugin.images.get(c.layer.Image, c.Pod.Namespace)
	ticker := time.NewTicker(volumeCheck)
	defer ticker.Stop()
	pause, retryAt := firstRetry, time.Now().Add(firstRetry)
	for due := false; ctx.Err() == nil; {
		retrying := c.failed && time.Now().After(retryAt)
		if retrying {
			pause = min(2*pause, longestRetry)
			retryAt = time.Now().Add(pause)
		}
		if due || retrying || c.revision(ctx) != c.seenRevision {
			err := c.update(ctx, found, retrying)
			if errors.Is(err, errEnded) {
				c.plugin.end(c.ID)
			}
			if due = errors.Is(err, merge.ErrOutOfTime); due {
				continue
			}
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case found = <-searched:
			due = true
		}
	}
}

// update makes one visit to a running container, when its turn comes.
func (c *container) update(ctx context.Context, found stores, retrying bool) error {
	work := func(ctx context.Context, root *rootfs.Root, saved *record) error {
		if retrying {
			saved.Retry(root)
		}
		return c.merge(ctx, root, saved, found, time.Now().Add(turn))
	}
	return c.tenant.updates.run(ctx, func() error {
		return c.plugin.updates.run(ctx, func() error { return c.visit(ctx, work) })
	})
}
