package host

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// tick is the unit of the times in /proc.
const tick = 10 * time.Millisecond

// Process is one run of one of the node's daemons.
type Process struct {
	// ID differs after a restart or a reboot. For a daemon that was not found, it names only the boot.
	ID string
	// Args is nil for a daemon that was not found.
	Args []string
	// Started is the time of the boot for a daemon that was not found.
	Started time.Time
}

// Daemons finds the named programs in the node's /proc. The result has an entry for every name.
func (h *Host) Daemons(programs ...string) map[string]Process {
	bootID, _ := h.Read("/proc/sys/kernel/random/boot_id")
	boot := strings.TrimSpace(string(bootID))
	uptimeText, _ := h.Read("/proc/uptime")
	var uptime float64
	_, _ = fmt.Sscan(string(uptimeText), &uptime) // Without it, everything seems to have only just started.
	bootedAt := time.Now().Add(-time.Duration(uptime * float64(time.Second)))
	found := map[string]Process{}
	for _, program := range programs {
		found[program] = Process{ID: boot + "/", Started: bootedAt}
	}
	proc, err := procfs.NewFS(filepath.Join(h.Root, "proc"))
	if err != nil {
		return found
	}
	processes, _ := proc.AllProcs()
	for _, process := range processes {
		program, _ := process.Comm()
		if !slices.Contains(programs, program) || !isRootOnNode(process) {
			continue
		}
		stat, statErr := process.Stat()
		args, argsErr := process.CmdLine()
		running := statErr == nil && argsErr == nil && stat.State != "Z"
		started := bootedAt.Add(time.Duration(stat.Starttime) * tick)
		// The oldest is the daemon; a younger one is somebody's `containerd --version`.
		if earlier := found[program]; running && (earlier.Args == nil || started.Before(earlier.Started)) {
			found[program] = Process{ID: fmt.Sprint(boot, "/", stat.Starttime), Args: args, Started: started}
		}
	}
	return found
}

// isRootOnNode rules out a program of the same name in a pod, which has a second process ID.
func isRootOnNode(process procfs.Proc) bool {
	status, err := process.NewStatus()
	return err == nil && status.UIDs[0] == 0 && len(status.NSpids) < 2
}

// Flag returns the last value given to a flag under any of its names, with one dash or two.
func (p Process) Flag(names ...string) (value string) {
	for i, arg := range p.Args {
		name, attached, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		switch {
		case !strings.HasPrefix(arg, "-") || !slices.Contains(names, name):
		case hasValue:
			value = attached
		case i+1 < len(p.Args):
			value = p.Args[i+1]
		}
	}
	return value
}
