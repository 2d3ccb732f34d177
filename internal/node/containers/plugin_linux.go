package containers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/containerd/nri/pkg/api"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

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

type plugin struct {
	host            *host.Host
	records         records
	images          *imageCache
	starts, updates lane
	changed         func()

	mutex      sync.Mutex
	containers map[string]*container
	// lost is why there is no connection, and nil while there is one.
	lost error
	// lostAt is when the last connection ended, and zero if there has been none.
	lostAt time.Time
}

// New returns a plugin for a node whose /proc can be reached through h.
func New(h *host.Host) (Plugin, error) {
	folder, err := h.Resolve(installer.ContainersFolder)
	return &plugin{
		host: h, records: records(folder), images: newImageCache(), containers: map[string]*container{},
		starts: make(lane, mostAtOnce), updates: make(lane, mostAtOnce),
		lost: errors.New("not tried yet"),
	}, err
}

func (p *plugin) Start(ctx context.Context, changed func()) {
	p.changed = changed
	tried := make(chan struct{})
	done := sync.OnceFunc(func() { close(tried) })
	go func() {
		defer done()
		for ctx.Err() == nil {
			p.noteConnection(p.serve(ctx, func() {
				p.noteConnection(nil)
				done()
			}))
			done()
			time.Sleep(reconnectPause)
		}
	}()
	<-tried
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
		report.Disconnected = host.Warning(reason.NoNRI,
			fmt.Sprintf("the target image does nothing on this node, since NRI does not answer at %s (%v)", api.DefaultSocketPath, p.lost),
			`NRI needs containerd 1.7 or later, with disable = false under [plugins."io.containerd.nri.v1.nri"], or CRI-O with enable_nri; `+
				"until the node has it, use the targets env,image")
	}
	p.forgetEnded()
	for _, c := range p.containers {
		report.Containers = append(report.Containers, c.Container)
	}
	return report
}

func (p *plugin) forgetEnded() {
	maps.DeleteFunc(p.containers, func(_ string, c *container) bool { return !c.endedAt.IsZero() && time.Since(c.endedAt) > afterlife })
}

// add returns a container to look after, with a context that ends with it. It returns nil for one
// that does not have the target, or is known already.
func (p *plugin) add(lifetime context.Context, pod *api.PodSandbox, described *api.Container) (context.Context, *container) {
	volume := trustVolume(pod, described)
	if volume == "" {
		return nil, nil
	}
	ctx, cancel := context.WithCancel(lifetime)
	c := newContainer(p, pod, described, volume)
	c.Container = Container{
		ID: described.GetId(), Name: described.GetName(), Findings: pending(),
		Pod: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.GetNamespace(), Name: pod.GetName(), UID: types.UID(pod.GetUid())},
	}
	c.cancel = cancel

	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.containers[c.ID] != nil {
		cancel()
		return nil, nil
	}
	// Nobody asks for a report while the API server is away.
	p.forgetEnded()
	c.tenant = p.tenantOf(c.Pod.Namespace)
	p.containers[c.ID] = c
	return ctx, c
}

func (p *plugin) tenantOf(namespace string) *tenant {
	for _, c := range p.containers {
		if c.Pod.Namespace == namespace {
			return c.tenant
		}
	}
	return newTenant()
}

func pending() policy.Findings { return host.Warning(reason.MergePending, "", "") }

// publish sets what is reported of a container that has not ended.
func (p *plugin) publish(c *container, findings policy.Findings) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if !c.endedAt.IsZero() || slices.Equal(c.Findings, findings) {
		return
	}
	c.Findings = findings
	if len(findings) > 0 && findings[0].Reason != reason.MergePending {
		log.Log.Info(findings.String(), "namespace", c.Pod.Namespace, "pod", c.Pod.Name, "container", c.Name)
	}
	p.changed()
}

func (p *plugin) noteOverrun(c *container) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	c.overran = true
}

func (p *plugin) end(id string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if c := p.containers[id]; c != nil && c.endedAt.IsZero() {
		c.cancel()
		c.endedAt = time.Now()
		if slices.Equal(c.Findings, pending()) {
			if c.Findings = nil; c.overran {
				c.Findings = tooSlow("it ran and ended before all its stores had the CAs")
			}
			p.changed()
		}
	}
}

func (p *plugin) hasEnded(c *container) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return !c.endedAt.IsZero()
}

// keepOnly forgets the containers that ended while there was no connection.
func (p *plugin) keepOnly(alive map[string]bool) {
	p.mutex.Lock()
	known := slices.Collect(maps.Keys(p.containers))
	p.mutex.Unlock()
	for _, id := range known {
		if !alive[id] {
			p.end(id)
		}
	}
	p.records.keepOnly(alive)
}
