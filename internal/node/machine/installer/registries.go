package installer

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/node/machine/certsd"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Runtimes, as a Node's status names them.
const (
	containerd = "containerd"
	crio       = "cri-o"
)

// firstWithDefaultFolder is the first containerd to read _default.
var firstWithDefaultFolder = version.MustParseGeneric("1.6.17")

func programOf(runtime string) string {
	switch runtime {
	case crio:
		return "crio"
	case "docker":
		return "dockerd"
	}
	return runtime
}

func forRegistries(grant Grant) bool { return len(grant.Registries) > 0 }

func forAllRegistries(grant Grant) bool {
	return slices.Contains(grant.Registries, v1alpha1.AllRegistries)
}

func (p *pass) syncRegistries() {
	if p.Windows {
		p.relyOnSystemStore(forRegistries, "on Windows, pulls use only the machine's certificate stores", "")
		return
	}
	trust := certsd.Trust{}
	for _, grant := range p.grants {
		if !forRegistries(grant) {
			continue
		}
		cas, unloadable := certsd.Loadable(grant.Certificates())
		p.Registries = append(p.Registries, unloadable...)
		for _, registry := range grant.Registries {
			if len(cas) > 0 {
				trust[registry] = append(trust[registry], cas...)
			}
		}
	}

	lacksFolder := func(Grant) bool { return false }
	switch p.runtime {
	case containerd:
		if !p.syncContainerd(trust) {
			return
		}
		if release, err := version.ParseGeneric(p.release); err == nil && release.LessThan(firstWithDefaultFolder) {
			lacksFolder = forAllRegistries
		}
	case crio:
		p.Registries = append(p.Registries, certsd.SyncCRIO(p.host, trust)...)
		lacksFolder = forAllRegistries
	default:
		p.relyOnSystemStore(forRegistries, fmt.Sprintf("the runtime %q is neither containerd nor CRI-O", p.runtime), "")
		return
	}
	p.relyOnSystemStore(lacksFolder, fmt.Sprintf("%s %s has no folder for all registries", p.runtime, p.release), "name each registry, or ")
	for _, ca := range p.casOf(func(grant Grant) bool { return forRegistries(grant) && !lacksFolder(grant) }) {
		p.served[ca.SHA256()] = true
	}
}

// relyOnSystemStore handles the grants whose CAs can reach image pulls only through the system store.
func (p *pass) relyOnSystemStore(affected func(Grant) bool, cause, otherFix string) {
	if p.anyLacksStore(affected) {
		p.Registries = append(p.Registries, host.Failure(reason.NeedsSystemStore, cause, otherFix+"set nodes.systemStore to true")...)
	}
}

func (p *pass) anyLacksStore(affected func(Grant) bool) bool {
	return len(p.casOf(func(grant Grant) bool { return affected(grant) && !grant.SystemStore && grant.Bundle != "" })) > 0
}

func (p *pass) readConfigPath() (string, policy.Findings) {
	return certsd.ConfigPath(p.host, cmp.Or(p.ContainerdConfig, p.daemons[containerd].Flag("config", "c")), p.release)
}

// GKE makes nodes anew from the pool's settings, with inline mirrors that rule out a config_path.
const gkeHint = "GKE owns containerd's configuration: put the CAs in the node pool's containerdConfig.privateRegistryAccessConfig, " +
	"and leave these nodes out of the bundle's nodes.selector"

// reportUnusable reports that containerd does not read certs.d. That is a failure only if the system store
// does not give image pulls the CAs either.
func (p *pass) reportUnusable(problem policy.Finding) {
	if p.state.Wish.OnGKE && problem.Reason != reason.ConfigUnreadable {
		problem.Hint = gkeHint
	}
	if !p.anyLacksStore(forRegistries) {
		problem.Severity = policy.Warning
		problem.Message += "; pulls get the CAs from the system store, but only at containerd's start"
	}
	p.Registries = append(p.Registries, problem)
}

// syncContainerd reports whether the running containerd reads the folders.
func (p *pass) syncContainerd(trust certsd.Trust) (inEffect bool) {
	configured, unusable := p.readConfigPath()
	unreadable := unusable != nil && unusable[0].Reason == reason.ConfigUnreadable
	running := &p.state.Containerd
	if process := p.daemons[containerd].ID; (running.Process != process || running.ReadAs != p.release) && !unreadable {
		*running = observedConfig{Process: process, ConfigPath: configured, ReadAs: p.release}
	}
	if len(trust) > 0 {
		if unusable != nil {
			p.reportUnusable(unusable[0])
		} else if configured != running.ConfigPath {
			p.PullsWait = running.ConfigPath == "" && p.anyLacksStore(forRegistries)
			p.Restarts = append(p.Restarts, p.runtimeRestart("was started before its config_path became "+configured)...)
		}
	}

	// With no usable config_path, write to the folder that the hint tells the user to configure.
	inUse := []string{cmp.Or(configured, running.ConfigPath, certsd.ContainerdRoot)}
	if running.ConfigPath != "" && running.ConfigPath != inUse[0] {
		inUse = append(inUse, running.ConfigPath)
		// Two lists that share a root would undo each other's work.
		if p.sharesRoot(inUse[0], inUse[1]) {
			inUse = inUse[1:]
		}
	}
	known := append(slices.Clone(p.state.ConfigPaths), certsd.ContainerdRoot)
	p.state.ConfigPaths = slices.Compact(slices.Sorted(slices.Values(slices.Concat(known, inUse))))
	if failed := p.host.Failed(StateFolder, p.save()); failed != nil {
		p.Registries = append(p.Registries, failed...)
		return false
	}
	for _, configPath := range inUse {
		p.Registries = append(p.Registries, certsd.SyncContainerd(p.host, certsd.Roots(configPath), trust)...)
	}
	p.state.ConfigPaths = slices.DeleteFunc(p.state.ConfigPaths, func(configPath string) bool {
		return !slices.Contains(inUse, configPath) && p.emptyOldRoots(configPath, inUse) && configPath != certsd.ContainerdRoot
	})
	return running.ConfigPath != ""
}

// emptyOldRoots empties the roots of an earlier config_path that are no longer in use, and reports whether it could.
func (p *pass) emptyOldRoots(configPath string, inUse []string) bool {
	var problems policy.Findings
	for _, root := range certsd.Roots(configPath) {
		if !slices.ContainsFunc(inUse, func(current string) bool { return p.sharesRoot(current, root) }) {
			problems = append(problems, certsd.SyncContainerd(p.host, []string{root}, nil)...)
		}
	}
	p.Other = append(p.Other, problems...)
	return !problems.Refused()
}

func (p *pass) sharesRoot(first, second string) bool {
	return slices.ContainsFunc(certsd.Roots(first), func(root string) bool {
		isSame := func(other string) bool { return samePlace(p.host, root, other) }
		return slices.ContainsFunc(certsd.Roots(second), isSame)
	})
}
