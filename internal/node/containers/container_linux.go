package containers

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trustloom/trustloom/internal/node/containers/merge"
	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
	"github.com/trustloom/trustloom/internal/node/containers/tenant"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/inventory"
	"github.com/trustloom/trustloom/policy/v1alpha1"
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
	// Findings, Pinned, Inventory, Ended, removed and finishedAt are guarded by the plugin's mutex.
	Container
	removed bool
	// finishedAt is when its findings became final.
	finishedAt time.Time
	// overran is set if it was let go before its merge was done, and tooSlow if its image's last start was too.
	overran, tooSlow atomic.Bool
	cancel           context.CancelFunc

	plugin                 *plugin
	tenant                 *tenant.Tenant
	process                process
	processErr             error
	volume                 string
	imageName, imageDigest string
	mounts                 []merge.Mount
	named                  merge.Named
	// emptyDirs has the node's folder for each that it can write, by its mount path.
	emptyDirs map[string]string
	// hasShared is set once its record has the stores in the pod's emptyDirs. Its start does not wait for those.
	hasShared bool
	// readingMounted is set while a store in a volume is being read.
	readingMounted atomic.Bool
	// lacksVariables is set if it was created while the agent was away.
	lacksVariables bool

	// runtimeRoot is the root of the runtime's process, which has the layer and the volume below it.
	runtimeRoot *os.File
	layer       layer
	// search is that of its image, until the record has all results. entered counts those that the record has.
	search  *search
	entered int
	// appeared has the files that it has written and that may be stores, until the record has them.
	appeared []merge.Location
	// unsaved is the record while that is not on disk.
	unsaved *record
	// What the last visit came to.
	seenVersion      string
	versions         merge.Versions
	searched, failed bool
}

func newContainer(p *plugin, pod *api.PodSandbox, described *api.Container, volume string) *container {
	first, err := p.firstProcess(described)
	workingFolder, _ := os.Readlink(first.path("cwd")) // Without it, relative paths start from the root.
	annotations := described.GetAnnotations()
	// The webhook of release 0.2.0 did not pass the pod's own annotation on.
	listed := cmp.Or(pod.GetAnnotations()[v1alpha1.AnnotationImageMergeStores], pod.GetAnnotations()[v1alpha1.AnnotationMergeStores])
	optedIn := strings.Fields(strings.ReplaceAll(listed, ",", " "))
	return &container{
		Container: Container{ID: described.GetId(), Name: described.GetName(), Pod: referenceTo(pod), SeenAt: time.Now(), Findings: pending()},
		plugin:    p, process: first, processErr: err, volume: volume,
		imageName:   cmp.Or(annotations["io.kubernetes.cri.image-name"], annotations["io.kubernetes.cri-o.ImageName"]),
		imageDigest: described.GetImage().GetConfigDigest(),
		mounts:      mountsOf(pod, described), named: merge.ReadVariables(described.GetEnv(), described.GetArgs(), optedIn, workingFolder),
		emptyDirs: emptyDirsOf(pod, described), lacksVariables: lacksVariables(pod, described),
	}
}

func referenceTo(pod *api.PodSandbox) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.GetNamespace(), Name: pod.GetName(), UID: types.UID(pod.GetUid())}
}

// hold returns when the container may start: once it is merged, or when its time is up.
func (c *container) hold(ctx, call context.Context) {
	// During an upgrade the runtime calls the earlier agent first. If that has not done the work, it is
	// leaving, and the start waits for this one to take over.
	if !isClosed(c.plugin.tookOver) && c.plugin.records.load(c.ID).isComplete() {
		go c.adopt(ctx)
		return
	}
	began := time.Now()
	limit := c.tenant.MayHold(began)
	hasCredit := limit == tenant.LongestHold
	if runtimeGivesUp, ok := call.Deadline(); ok {
		limit = min(limit, runtimeGivesUp.Sub(began)/2)
	}
	inTime := c.process.waitsToStart() && !c.lacksVariables
	atStart := func(ctx context.Context, root *rootfs.Root, saved *record) error {
		err := c.mergeAtStart(ctx, root, saved, began, limit)
		saved.Attended, saved.TooSlow = inTime, c.tooSlow.Load()
		return err
	}
	merged := make(chan error, 1)
	go func() {
		err := c.attach(ctx)
		if err == nil {
			// If that fails, the next visit tries again.
			merged <- c.tenant.Starts.Run(ctx, func() error {
				// A start that may be held for the longest time cannot pile up with others, since the runtime starts no other meanwhile.
				if hasCredit {
					return c.visit(ctx, atStart)
				}
				return c.plugin.starts.Run(ctx, func() error { return c.visit(ctx, atStart) })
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
	if isClosed(c.plugin.tookOver) {
		c.overran.Store(errors.Is(err, merge.ErrOutOfTime))
		if hadAmpleTime := limit > tenant.LongestHold/2; hadAmpleTime {
			c.tooSlow.Store(c.tenant.NoteStart(c.imageName, c.overran.Load()))
		}
	}
	c.tenant.Charge(min(limit, time.Since(began)), time.Now())
}

// mergeAtStart does not let the search of a new image delay the stores that are known without one.
func (c *container) mergeAtStart(ctx context.Context, root *rootfs.Root, saved *record, began time.Time, limit time.Duration) error {
	saved.NewImage = c.search != nil && !isClosed(c.search.done)
	err := c.merge(ctx, root, saved, c.plugin.parseAtStart, began.Add(limit))
	if err != nil || !saved.NewImage {
		return err
	}
	select {
	case <-c.search.done:
	case <-time.After(time.Until(began.Add(limit * 2 / 3))):
	}
	return c.merge(ctx, root, saved, c.plugin.parseAtStart, began.Add(limit))
}

// adopt looks after a container whose start this agent has not seen through.
func (c *container) adopt(ctx context.Context) {
	c.followOrReport(ctx, c.plugin.updates.Run(ctx, func() error { return c.attach(ctx) }))
}

// attach waits until this agent has the node to itself, finds the container's files, and has its image searched.
func (c *container) attach(ctx context.Context) error {
	select {
	case <-c.plugin.tookOver:
	case <-ctx.Done():
		return ctx.Err()
	}
	if saved := c.plugin.records.load(c.ID); saved != nil {
		c.layer, c.searched = saved.Layer, saved.Searched && saved.Judged
	}
	mount, err := c.findFiles(ctx)
	if err == nil && !c.searched {
		c.search, err = c.searchImage(ctx, lowerFolders(mount))
	}
	return err
}

// findFiles opens the runtime's root. It returns the layer's mount, unless the image has been searched already.
func (c *container) findFiles(ctx context.Context) (*mountinfo.Info, error) {
	if c.processErr != nil {
		return nil, c.processErr
	}
	runtime, err := c.process.parent()
	if err != nil {
		return nil, err
	}
	if c.runtimeRoot, err = os.OpenFile(runtime.path("root"), unix.O_PATH|unix.O_DIRECTORY, 0); err != nil || c.searched {
		return nil, err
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
	} else if ctx.Err() == nil || errors.Is(attachErr, errSandboxed) {
		c.publishSurvey(inventory.Survey{Incomplete: outOfReach})
		c.plugin.publish(c, host.Warning(reason.OutOfReach, "the node agent cannot reach its files: "+attachErr.Error(), "use the targets env and java for it"))
	}
	if c.runtimeRoot != nil {
		_ = c.runtimeRoot.Close()
	}
	<-ctx.Done()
	c.finish()
}

// follow finishes what the start has left undone, and then keeps the stores in step with the volume,
// including those that the container makes.
func (c *container) follow(ctx context.Context) {
	var searched <-chan struct{}
	if c.search != nil {
		searched = c.search.done
	}
	ticker := time.NewTicker(volumeCheck)
	defer ticker.Stop()
	watch := c.newWatch()
	defer watch.Close()
	// Either changed or rested is nil, so that there is a pause after each scan.
	changed, rested := watch.Changed, (<-chan time.Time)(nil)
	pause, retryAt := firstRetry, time.Now().Add(firstRetry)
	// The survey waits for the ticker, so that it costs a start nothing and a short-lived container needs none.
	surveyDue, surveyAt, sharedVersion := true, time.Now(), ""
	for due := false; ctx.Err() == nil; {
		if version := c.plugin.shared.version(c.Pod.UID); version != sharedVersion {
			due, sharedVersion = true, version
		}
		retrying := c.failed && time.Now().After(retryAt)
		if retrying {
			pause = min(2*pause, longestRetry)
			retryAt = time.Now().Add(pause)
		}
		if due || retrying || c.volumeVersion(ctx) != c.seenVersion {
			err := c.update(ctx, retrying)
			surveyDue = true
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
			if surveyDue && c.searched && time.Now().After(surveyAt) && c.volumeVersion(ctx) == c.seenVersion {
				if surveyDue = c.inTurn(ctx, func() error { return c.survey(ctx, c.load()) }) != nil; surveyDue {
					surveyAt = time.Now().Add(surveyRetry)
				}
			}
		case <-searched:
			due, searched = true, nil
		case <-changed:
			changed, rested = nil, time.After(c.scan(ctx, watch))
			due = len(c.appeared) > 0
		case <-rested:
			changed, rested = watch.Changed, nil
		}
	}
}

// update makes one visit to a running container, when its turn comes.
func (c *container) update(ctx context.Context, retrying bool) error {
	work := func(ctx context.Context, root *rootfs.Root, saved *record) error {
		if retrying {
			saved.Retry(root)
		}
		saved.TooSlow = saved.TooSlow || c.tooSlow.Load()
		c.plugin.shared.loadInto(c, saved)
		return c.merge(ctx, root, saved, c.plugin.parseLater, time.Now().Add(turn))
	}
	return c.inTurn(ctx, func() error { return c.visit(ctx, work) })
}

// inTurn works on one running container of a namespace at a time, and on a few of the node's.
func (c *container) inTurn(ctx context.Context, job func() error) error {
	return c.tenant.Updates.Run(ctx, func() error { return c.plugin.updates.Run(ctx, job) })
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
