package containers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/containerd/nri/pkg/api"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trustloom/trustloom/internal/node/containers/merge"
	"github.com/trustloom/trustloom/internal/node/containers/parser"
	"github.com/trustloom/trustloom/internal/node/containers/tenant"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/node/machine/installer"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

const (
	reconnectPause = 250 * time.Millisecond
	// restartGrace is how long a lost connection goes unreported, since a runtime may just be restarting.
	restartGrace = 10 * time.Second
	// afterlife keeps a container in the report after its end, so that even a short one gets its Event.
	afterlife = 30 * time.Second
	// mostAtOnce bounds the running containers that are being written at one time, and so the memory for
	// that. It likewise bounds the starting ones of namespaces that are short of credit.
	mostAtOnce = 4
)

// Programs are what the trustloom program is when it is started under one of these names.
var Programs = map[string]func() error{parser.ProgramName: parser.Serve, gateName: runGate}

type plugin struct {
	// host has the node's folders that are mounted, and nodeRoot all its files, through /proc.
	host, nodeRoot *host.Host
	records        records
	images         *images
	// hits is every merge's Hits.
	hits            *lru.Cache
	budget          tenant.InventoryBudget
	notifier        *merge.Notifier
	shared          sharedRecords
	starts, updates tenant.Lane
	// Starts have parsers of their own, so that they never wait for the update of running containers.
	parseAtStart, parseLater parser.Func
	// lifetime outlasts a call and a connection.
	lifetime context.Context
	changed  func()

	// tookOver is closed once no other agent works on the node. The next two are set before that.
	tookOver     chan struct{}
	lock         *os.File
	recordsSince time.Time

	mutex      sync.Mutex
	containers map[string]*container
	// lost is why there is no connection, and nil while there is one.
	lost error
	// lostAt is when the last connection ended, and zero if there has been none.
	lostAt time.Time
	// unable is why no merge can work in spite of the connection, and noGate why the gate does not work.
	unable, noGate error
}

// New returns a plugin for a node whose /proc can be reached through h.
func New(h *host.Host) (Plugin, error) {
	recordsAt, recordsErr := h.Resolve(installer.ContainersFolder)
	imagesAt, imagesErr := h.Resolve(imagesFolder)
	sharedAt, sharedErr := h.Resolve(sharedFolder)
	replies := parser.NewCache()
	return &plugin{
		host: h, nodeRoot: rootOf(h), records: records(recordsAt), shared: sharedRecords{records: records(sharedAt), nodeRoot: rootOf(h)}, containers: map[string]*container{},
		images: &images{folder: imagesAt, running: map[string]*search{}}, notifier: merge.NewNotifier(), hits: lru.New(1024),
		starts: make(tenant.Lane, mostAtOnce), updates: make(tenant.Lane, mostAtOnce),
		// A namespace has one start at a time, so its costly files leave a parser for the others.
		parseAtStart: replies.Before(parser.NewPool(2).Parse), parseLater: replies.Before(parser.NewPool(1).Parse),
		tookOver: make(chan struct{}), lost: errors.New("not tried yet"),
	}, errors.Join(recordsErr, imagesErr, sharedErr)
}

func rootOf(h *host.Host) *host.Host { return host.New(filepath.Join(h.Root, "proc/1/root")) }

func (p *plugin) Start(ctx context.Context, changed func()) {
	p.lifetime, p.changed = ctx, changed
	tried := make(chan struct{})
	done := sync.OnceFunc(func() { close(tried) })
	go func() {
		defer done()
		for ctx.Err() == nil {
			p.noteConnection(p.serve(ctx, func(listed snapshot) {
				p.note(&p.unable, p.tryMerging(ctx, listed))
				unopened := p.openGate()
				p.noteConnection(nil)
				done()
				p.afterTakeOver(func() {
					p.findEnded(listed)
					p.note(&p.noGate, cmp.Or(unopened, p.checkGateRan(), p.installGate()))
				})
			}))
			done()
			time.Sleep(reconnectPause)
		}
	}()
	<-tried
}

// tryMerging takes the steps of a merge that depend on the runtime and the kernel, and writes nothing.
// Any container will do for that, and the agent's own is always there.
func (p *plugin) tryMerging(ctx context.Context, listed snapshot) error {
	if _, err := p.parseAtStart(ctx, parser.Request{}); err != nil {
		return err
	}
	err := errors.New("the runtime that answers NRI has no containers, so it is not the kubelet's")
	for _, described := range listed.alive {
		c := newContainer(p, nil, described, "")
		_, err = c.findFiles(ctx)
		if c.runtimeRoot != nil {
			_ = c.runtimeRoot.Close()
		}
		if err == nil {
			break
		}
	}
	return err
}

// note sets one of the node's problems.
func (p *plugin) note(problem *error, cause error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	*problem = cause
	p.changed()
}

func (p *plugin) noteConnection(lost error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	switch {
	case lost == nil:
		log.Log.Info("connected to the container runtime")
		p.changed()
	case p.lost == nil:
		log.Log.Info("lost the container runtime", "cause", lost.Error())
		p.lostAt = time.Now()
	}
	p.lost = lost
}

func (p *plugin) Report() (report Report) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.lost != nil && time.Since(p.lostAt) > restartGrace {
		report.Unable = host.Warning(reason.NoNRI,
			fmt.Sprintf("the target image does nothing on this node, since NRI does not answer at %s (%v)", api.DefaultSocketPath, p.lost),
			`NRI needs containerd 1.7 or later, with disable = false under [plugins."io.containerd.nri.v1.nri"], or CRI-O with enable_nri; `+
				"until the node has it, use the targets env,image")
	} else if p.unable != nil {
		report.Unable = host.Warning(reason.OutOfReach, "the target image does nothing on this node: "+p.unable.Error(),
			"mend that and restart the node agent; until then, use the targets env,image")
	}
	if p.noGate != nil {
		report.NoGate = host.Warning(reason.NoBootGate,
			fmt.Sprintf("after a reboot, containers may start before the agent can merge them, since %s does not work: %v", gateFile, p.noGate),
			"let the node write and run programs there and make that folder the runtime's NRI plugin path, "+
				"or run trustloom restart after each reboot")
	}
	p.forgetEnded()
	for _, c := range p.containers {
		report.Containers = append(report.Containers, c.Container)
	}
	return report
}

// forgetEnded keeps a container with a finding for as long as the runtime does, since its pod may live on.
func (p *plugin) forgetEnded() {
	maps.DeleteFunc(p.containers, func(_ string, c *container) bool {
		return !c.finishedAt.IsZero() && time.Since(c.finishedAt) > afterlife && (len(c.Findings) == 0 || c.removed)
	})
}

// add returns a container to look after, with a context that ends with it. It returns nil for one
// that is known already, and for one that does not have the target and so is only observed.
func (p *plugin) add(pod *api.PodSandbox, described *api.Container) (context.Context, *container) {
	volume := trustVolume(pod, described)
	if volume == "" && hasTarget(pod) {
		// It was skipped. Without a record it would later pass for one that was missed.
		p.afterTakeOver(func() { _ = p.records.save(described.GetId(), &record{Ended: true}) })
	}
	ctx, cancel := context.WithCancel(p.lifetime)
	c := newContainer(p, pod, described, volume)
	if c.cancel = cancel; volume == "" {
		c.Findings = nil
	}
	switch {
	case !p.enter(c):
		cancel()
	case volume == "":
		go c.observe(ctx)
	default:
		return ctx, c
	}
	return nil, nil
}

// enter reports false for a container that is known already.
func (p *plugin) enter(c *container) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.containers[c.ID] != nil {
		return false
	}
	// Nobody asks for a report while the API server is away.
	p.forgetEnded()
	c.tenant = p.tenantOf(c.Pod.Namespace)
	p.containers[c.ID] = c
	return true
}

func (p *plugin) tenantOf(namespace string) *tenant.Tenant {
	for _, c := range p.containers {
		if c.Pod.Namespace == namespace {
			return c.tenant
		}
	}
	return tenant.New()
}

func pending() policy.Findings { return host.Warning(reason.MergePending, "", "") }

// publish sets what is reported of a container.
func (p *plugin) publish(c *container, findings policy.Findings) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if slices.Equal(c.Findings, findings) {
		return
	}
	c.Findings = findings
	if len(findings) > 0 && findings[0].Reason != reason.MergePending {
		log.Log.Info(findings.String(), "namespace", c.Pod.Namespace, "pod", c.Pod.Name, "container", c.Name)
	}
	p.changed()
}

func (p *plugin) publishPinned(c *container, stores []string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if !slices.Equal(c.Pinned, stores) {
		c.Pinned = stores
		p.changed()
	}
}

func (p *plugin) end(id string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if c := p.containers[id]; c != nil && !c.Ended {
		c.Ended = true
		c.cancel()
	}
}

// endAllBut ends the containers that ended while there was no connection.
func (p *plugin) endAllBut(alive map[string]*api.Container) {
	for _, id := range p.knownIDs() {
		if alive[id] == nil {
			p.end(id)
		}
	}
}

func (p *plugin) knownIDs() []string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Collect(maps.Keys(p.containers))
}

func (p *plugin) remove(id string) {
	p.end(id)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if c := p.containers[id]; c != nil {
		c.removed = true
	}
	p.records.remove(id)
	go p.shared.prune()
}
