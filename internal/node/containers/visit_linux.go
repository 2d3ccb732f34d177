package containers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/trustloom/trustloom/internal/node/containers/merge"
	"github.com/trustloom/trustloom/internal/node/containers/parser"
	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

// longestVisit ends the work on a store that would take for ever.
const longestVisit = 5 * time.Second

var errBundle = errors.New("the node agent cannot read " + trustFolder)

// visit opens the container's layer and its record for some work, and then reports how things stand.
func (c *container) visit(ctx context.Context, work func(context.Context, *rootfs.Root, *record) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, longestVisit)
	defer cancel()
	saved := c.load()
	defer func() { c.conclude(saved, err) }()
	defer recoverInto(&err)
	c.seenVersion = c.volumeVersion(ctx)
	root, err := c.openLayer(ctx)
	if err != nil {
		return err
	}
	defer root.Close()
	err = work(ctx, root, saved)
	if unsaved := c.save(saved); err == nil {
		err = unsaved
	}
	return err
}

// recoverInto is deferred. A file system that trips up this code must not end the agent, which every other container needs.
func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("a fault in trustloom: %v", cause)
	}
}

func (c *container) load() *record {
	if c.unsaved != nil {
		return c.unsaved
	}
	saved := c.plugin.records.load(c.ID)
	if saved == nil {
		saved = &record{Ledger: merge.Ledger{Since: time.Now()}}
	}
	saved.Layer = c.layer
	return saved
}

func (c *container) save(saved *record) error {
	err := errors.Join(c.plugin.records.save(c.ID, saved), c.plugin.shared.saveFrom(c, saved))
	if c.unsaved = nil; err != nil {
		c.unsaved = saved
	}
	return err
}

func (c *container) conclude(saved *record, err error) {
	if c.searched = saved.Searched && saved.Judged; c.searched {
		c.search = nil
	}
	c.versions, c.failed = saved.Versions(), saved.Failed() || !saved.Tried() || err != nil
	findings := saved.findings()
	switch {
	case errors.Is(err, merge.ErrOutOfTime):
		// The next visit comes at once, and is no retry.
		c.seenVersion, c.failed = "", false
		return
	case errors.Is(err, errEnded) || errors.Is(err, context.Canceled):
		return
	case errors.Is(err, errBundle):
		findings = failure(reason.BundleUnreadable, err, "put the volume trustloom-ca back as trustloom made it")
	case err != nil:
		findings = failure(reason.StoreNotMerged, err, "see the node agent's log, and the node's free space")
	}
	c.plugin.publishPinned(c, saved.PinnedStores())
	c.plugin.publish(c, findings)
}

func failure(code string, err error, hint string) policy.Findings {
	return host.Warning(code, fmt.Sprintf("%.400s", err), hint)
}

// merge enters the stores that the ledger lacks, and gives them all the volume's CAs.
func (c *container) merge(ctx context.Context, root *rootfs.Root, saved *record, parse parser.Func, deadline time.Time) error {
	if (!saved.Searched || !saved.Judged) && c.search != nil {
		found, final := c.search.result()
		ledger := saved.Ledger
		places := merge.NewPlaces(&ledger, root, c.mounts)
		if !saved.Placed || !saved.Judged {
			// AddKnown may drop entries, which the record must keep until all links have been followed.
			ledger.Stores = slices.Clone(ledger.Stores)
			places.AddKnown(c.named)
		}
		places.AddFound(found.Paths)
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("following the links to its stores: %w", err)
		}
		saved.Ledger, saved.Placed, saved.Searched, saved.SearchProblem = ledger, true, final, found.Problem
		c.entered = len(found.Paths)
	}
	roots, closeAll := c.openEmptyDirs(ctx, saved)
	defer closeAll()
	if roots[""] = root; len(c.appeared) > 0 {
		merge.NewPlaces(&saved.Ledger, root, c.mounts).AddLate(c.appeared, c.named, roots)
		c.appeared = nil
	}
	cas, err := c.readCAs(ctx, parse, saved.SuppliesBundle())
	if err != nil {
		return err
	}
	job := merge.Merge{
		Ledger: &saved.Ledger, Root: root, Volumes: roots, Parse: parse, ReadMounted: c.readMounted, Passwords: c.named.Passwords,
		Mounts: c.mounts, Hits: c.plugin.hits, Save: func() error { return c.save(saved) }, HasStarted: func() bool { return !c.process.waitsToStart() },
	}
	if c.layer.Image != "" {
		// A mount can hide a file, and no namespace may rely on what was read in another's container.
		job.Image = fmt.Sprintln(c.layer.Image, c.Pod.Namespace, c.mounts)
	}
	err = job.Apply(ctx, cas, deadline)
	if job.FirstWrites > 0 && !c.process.waitsToStart() {
		saved.Late = true
	}
	return err
}
