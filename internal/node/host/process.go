package host

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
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
	text := func(name ...string) string {
		content, _ := h.Read(path.Join("/proc", path.Join(name...)))
		return string(content)
	}
	boot := strings.TrimSpace(text("sys/kernel/random/boot_id"))
	var uptime float64
	_, _ = fmt.Sscan(text("uptime"), &uptime) // Without it, everything seems to have only just started.
	bootedAt := time.Now().Add(-time.Duration(uptime * float64(time.Second)))
	found, started := map[string]Process{}, map[string]uint64{}
	for _, program := range programs {
		found[program] = Process{ID: boot + "/", Started: bootedAt}
	}
	pids, _ := h.List("/proc")
	for _, pid := range pids {
		if pid[0] < '0' || pid[0] > '9' {
			continue
		}
		program := strings.TrimSpace(text(pid, "comm"))
		if !slices.Contains(programs, program) || !isRootOnNode(text(pid, "status")) {
			continue
		}
		start, running := startTicks(text(pid, "stat"))
		// The oldest is the daemon; a younger one is somebody's `containerd --version`.
		if earlier, seen := started[program]; running && (!seen || start < earlier) {
			started[program] = start
			found[program] = Process{
				ID:      boot + "/" + strconv.FormatUint(start, 10),
				Args:    strings.Split(strings.TrimRight(text(pid, "cmdline"), "\x00"), "\x00"),
				Started: bootedAt.Add(time.Duration(start) * tick),
			}
		}
	}
	return found
}

// isRootOnNode rules out a program of the same name in a pod, which has a second process ID.
func isRootOnNode(status string) bool {
	for line := range strings.Lines(status) {
		switch fields := strings.Fields(line); {
		case len(fields) > 1 && fields[0] == "Uid:" && fields[1] != "0", len(fields) > 2 && fields[0] == "NSpid:":
			return false
		}
	}
	return true
}

func startTicks(stat string) (ticks uint64, running bool) {
	const state, startTime = 0, 19 // counted from after the program's name; see proc_pid_stat(5)
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	if len(fields) <= startTime || fields[state] == "Z" {
		return 0, false
	}
	ticks, err := strconv.ParseUint(fields[startTime], 10, 64)
	return ticks, err == nil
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
