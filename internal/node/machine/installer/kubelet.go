package installer

import (
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

const kubeletProgram = "kubelet"

func kubeletRestart(cause string) policy.Findings {
	return host.Warning(reason.KubeletRestartNeeded, "the kubelet "+cause, "restart it, or reboot the node")
}

func (p *pass) syncKubelet() {
	dropIn := p.state.Wish.Kubelet
	if dropIn == nil {
		return
	}
	// When a new kubelet process is found, assume that it has read what the file holds now.
	process := p.daemons[kubeletProgram]
	if p.state.Kubelet.Process != process.ID || p.state.DropIn != dropIn.File() {
		content, _ := p.host.Read(dropIn.File())
		p.state.Kubelet, p.state.DropIn = missed{Process: process.ID, DropIn: string(content)}, dropIn.File()
	}
	failed := p.host.Failed(StateFolder, p.save())
	if failed == nil {
		failed = p.host.Failed(dropIn.Folder, p.host.Write(dropIn.File(), dropIn.Content(), 0o644))
	}
	obstacles := append(failed, dropIn.Obstacles(p.host, process)...)
	p.Other = append(p.Other, obstacles...)
	if !obstacles.Refused() && p.state.Kubelet.DropIn != string(dropIn.Content()) {
		p.Restarts = append(p.Restarts, kubeletRestart("has not read the drop-in for "+dropIn.Profile)...)
	}
}
