package installer

const sentinelContent = "trustloom: see this node's NodeTrust for what needs a restart\n"

// syncSentinel creates or removes the reboot sentinel file. It leaves alone one that something else wrote.
func (p *pass) syncSentinel() {
	if earlier := p.state.Sentinel; earlier != "" && (earlier != p.RebootSentinel || len(p.Restarts) == 0) {
		if content, _ := p.host.Read(earlier); string(content) == sentinelContent {
			p.Other = append(p.Other, p.host.Failed(earlier, p.host.Remove(earlier))...)
		}
	}
	p.state.Sentinel = p.RebootSentinel
	if p.RebootSentinel != "" && len(p.Restarts) > 0 && p.host.Stat(p.RebootSentinel) == nil {
		p.Other = append(p.Other, p.host.Failed(p.RebootSentinel, p.host.Write(p.RebootSentinel, []byte(sentinelContent), 0o644))...)
	}
}
