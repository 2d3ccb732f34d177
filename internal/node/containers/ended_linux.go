package containers

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/containerd/nri/pkg/api"

	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

// logLinks is where the kubelet keeps a link for each container, from its start until it is removed:
// POD_NAMESPACE_NAME-ID.log, which leads to NAMESPACE_POD_UID/NAME/N.log.
const logLinks = "/var/log/containers"

// findEnded reports the containers that ended before the plugin connected, and drops the records of
// those that are gone. containerd tells a plugin of neither.
func (p *plugin) findEnded(listed snapshot) {
	pods := map[string]*api.PodSandbox{}
	for _, pod := range listed.pods {
		if hasTarget(pod) {
			pods[pod.GetNamespace()+"_"+pod.GetName()+"_"+pod.GetUid()] = pod
		}
	}
	logged := map[string]bool{}
	folder, _ := p.nodeRoot.Resolve(logLinks)
	links, _ := os.ReadDir(folder)
	for _, link := range links {
		id := strings.TrimSuffix(link.Name()[strings.LastIndexByte(link.Name(), '-')+1:], ".log")
		logged[id] = true
		target, _ := os.Readlink(filepath.Join(folder, link.Name()))
		podFolder, name := path.Split(path.Dir(target))
		info, err := link.Info()
		if pod := pods[path.Base(podFolder)]; pod != nil && listed.alive[id] == nil && err == nil {
			c := &container{plugin: p}
			c.Container = Container{ID: id, Name: name, Pod: referenceTo(pod), SeenAt: info.ModTime(), Ended: true, Findings: pending()}
			if p.enter(c) {
				c.finish()
			}
		}
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for id, c := range p.containers {
		c.removed = c.removed || !c.finishedAt.IsZero() && !logged[id]
	}
	p.records.keepOnly(func(id string) bool {
		return logged[id] || listed.alive[id] != nil || p.containers[id] != nil && !p.containers[id].removed
	})
}

// finish settles what is reported of a container that has ended, and keeps that for the next agent.
func (c *container) finish() {
	p := c.plugin
	select {
	case <-p.tookOver:
	case <-p.lifetime.Done():
	}
	if p.lifetime.Err() != nil {
		// It is the agent that is ending.
		return
	}
	saved := c.unsaved
	// Only this goroutine changes the findings.
	if slices.Equal(c.Findings, pending()) {
		saved = cmp.Or(saved, p.records.load(c.ID))
		p.publish(c, c.finalFindings(saved))
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if c.finishedAt = time.Now(); c.removed {
		p.records.remove(c.ID)
	} else if saved == nil || !saved.Ended {
		// If this fails, the next agent judges by what the record had.
		_ = p.records.save(c.ID, &record{Ended: true, Final: c.Findings})
	}
	c.unsaved, c.search, c.mounts, c.versions = nil, nil, nil, nil
}

// finalFindings judges a container that has ended before this agent was done with it. saved may be nil.
func (c *container) finalFindings(saved *record) policy.Findings {
	switch {
	case saved != nil && saved.Ended:
		return saved.Final
	case c.overran.Load():
		if saved == nil {
			saved = &record{}
		}
		saved.Attended, saved.Late, saved.TooSlow = true, true, c.tooSlow.Load()
	case saved == nil && c.SeenAt.Before(c.plugin.recordsSince):
		return nil
	case saved == nil:
		return host.Warning(reason.NeverMerged, "it ran and ended while the node agent was away, and never had the CAs",
			"run it again, or for an init container restart its pod")
	case !saved.Tried():
		saved.Late = true
	}
	if c.search != nil {
		<-c.search.done
		found, _ := c.search.result()
		saved.Late = saved.Late || len(found.Paths) > c.entered
		saved.SearchProblem = found.Problem
	} else if !saved.Searched {
		saved.SearchProblem = "the node agent left before it had searched the image"
	}
	saved.Searched = true
	return saved.findings()
}
