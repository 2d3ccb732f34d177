package installer

import (
	"fmt"
	"path"
	"strings"

	"sigs.k8s.io/yaml"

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
	if p.state.Kubelet.Process != process.ID || p.state.DropIn != dropIn.file() {
		content, _ := p.host.Read(dropIn.file())
		p.state.Kubelet, p.state.DropIn = missed{Process: process.ID, DropIn: string(content)}, dropIn.file()
	}
	failed := p.host.Failed(StateFolder, p.save())
	if failed == nil {
		failed = p.host.Failed(dropIn.Folder, p.host.Write(dropIn.file(), dropIn.content(), 0o644))
	}
	obstacles := append(failed, dropIn.obstacles(p.host, process)...)
	p.Other = append(p.Other, obstacles...)
	if !obstacles.Refused() && p.state.Kubelet.DropIn != string(dropIn.content()) {
		p.Restarts = append(p.Restarts, kubeletRestart("has not read the drop-in for "+dropIn.Profile)...)
	}
}

// dropInName sorts late, since the last drop-in to set a field wins.
const dropInName = "90-trustloom-tls.conf"

// DropIn is the TLS settings for the kubelet whose --config-dir is Folder.
type DropIn struct {
	Folder string `json:"folder"`
	// Profile names where the settings come from.
	Profile      string   `json:"profile"`
	MinVersion   string   `json:"minVersion"`
	CipherSuites []string `json:"cipherSuites"`
}

// file is where the drop-in goes.
func (d DropIn) file() string { return path.Join(d.Folder, dropInName) }

// content returns the drop-in file. It omits the profile's name, so that a change of name alone needs no restart.
// It sets the suites even if there are none, or the kubelet would keep those of its main file.
func (d DropIn) content() []byte {
	return fmt.Appendf(nil, `# trustloom keeps this file. Change the TLSProfile instead.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
tlsMinVersion: %s
tlsCipherSuites: [%s]
`, d.MinVersion, strings.Join(d.CipherSuites, ", "))
}

// obstacles reports what would keep this kubelet from using the drop-in after a restart.
func (d DropIn) obstacles(h *host.Host, kubelet host.Process) (findings policy.Findings) {
	if kubelet.Args == nil {
		return host.Warning(reason.DropInNotRead, "no process is named kubelet, so it is not known whether it reads "+d.Folder,
			"check its --config-dir yourself")
	}
	switch folder := kubelet.Flag("config-dir"); {
	case folder == "":
		return host.Failure(reason.DropInNotRead, "the kubelet has no --config-dir, so it ignores "+d.file(), "start it with --config-dir="+d.Folder)
	case !samePlace(h, folder, d.Folder):
		return host.Failure(reason.DropInNotRead, fmt.Sprintf("the kubelet's --config-dir is %s, so it ignores %s", folder, d.file()),
			"set the chart's nodeAgent.kubeletTLS.configDir to "+folder)
	}
	for _, flag := range []string{"tls-min-version", "tls-cipher-suites"} {
		if kubelet.Flag(flag) != "" {
			findings = append(findings, host.Failure(reason.ProfileOverridden, fmt.Sprintf("the kubelet's --%s flag beats the drop-in", flag), "remove the flag")...)
		}
	}
	names, _ := h.List(d.Folder)
	for _, name := range names {
		if name <= dropInName || path.Ext(name) != ".conf" {
			continue
		}
		var later struct {
			TLSMinVersion   string    `json:"tlsMinVersion"`
			TLSCipherSuites *[]string `json:"tlsCipherSuites"`
		}
		content, _ := h.Read(path.Join(d.Folder, name))
		if yaml.Unmarshal(content, &later) == nil && (later.TLSMinVersion != "" || later.TLSCipherSuites != nil) {
			findings = append(findings, host.Failure(reason.ProfileOverridden, path.Join(d.Folder, name)+" is read later and has TLS settings of its own",
				"remove tlsMinVersion and tlsCipherSuites from it")...)
		}
	}
	return findings
}

func samePlace(h *host.Host, a, b string) bool {
	first, _ := h.Resolve(a)
	second, _ := h.Resolve(b)
	return first == second
}
