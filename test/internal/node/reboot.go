package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"

	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// Children returns the IDs of a process's children.
func Children(parent int) (children []int) {
	statuses, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, name := range statuses {
		if status, _ := os.ReadFile(name); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(name)))
			children = append(children, pid)
		}
	}
	return children
}

// Reboot ends the kubelet, containerd and all containers as a power cut would, and starts the first two again.
// The control plane stays up, as it would on another machine.
func (c *Cluster) Reboot(t testing.TB) {
	t.Helper()
	c.Processes["kubelet"].Kill()
	doomed := Children(c.Processes["containerd"].PID())
	c.Processes["containerd"].Kill()
	tasks, _ := filepath.Glob("/run/containerd/io.containerd.runtime.v2.task/k8s.io/*")
	for _, task := range tasks {
		written, _ := os.ReadFile(task + "/init.pid")
		status, _ := os.ReadFile("/proc/" + string(written) + "/status")
		_, parent, _ := strings.Cut(string(status), "PPid:")
		var first, shim int
		if _, err := fmt.Sscan(string(written)+" "+parent, &first, &shim); err == nil && shim > 1 {
			doomed = append(doomed, shim, first)
		}
	}
	for _, pid := range doomed {
		// It fails only for a process that has ended already.
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	// A cgroup can go once its processes have. The kubelet would wait for each that is left.
	kubetest.Eventually(t, func() (err error) {
		for _, task := range tasks {
			unified := "/sys/fs/cgroup/k8s.io/" + filepath.Base(task)
			byController, _ := filepath.Glob("/sys/fs/cgroup/*/k8s.io/" + filepath.Base(task))
			for _, cgroup := range append(byController, unified) {
				if failed := syscall.Rmdir(cgroup); !errors.Is(failed, os.ErrNotExist) {
					err = errors.Join(err, failed)
				}
			}
		}
		return err
	})

	mounts, err := mountinfo.GetMounts(nil)
	kubetest.Must(t, err)
	for _, mount := range slices.Backward(mounts) {
		for _, folder := range []string{"/run/containerd/", "/run/netns/", "/var/lib/kubelet/pods/"} {
			if strings.HasPrefix(mount.Mountpoint, folder) {
				// A shared mount is listed more than once, and goes with the first.
				_ = syscall.Unmount(mount.Mountpoint, syscall.MNT_DETACH)
			}
		}
	}
	earlierBoots := c.containerdBoots()
	kubetest.Must(t, errors.Join(
		process.Run("", "sh", "-c", "rm -rf --one-file-system /run/containerd /run/nri /run/netns/*").Err,
		process.Run("", "ip", "link", "delete", "pods0").Err,
		c.Restart("containerd")))
	// containerd answers on its socket before it serves the CRI, and a kubelet that comes in between exits.
	kubetest.Eventually(t, func() error {
		if c.containerdBoots() == earlierBoots {
			return errors.New("containerd has not finished its start")
		}
		return nil
	})
	kubetest.Must(t, c.Restart("kubelet"))
}

// containerdBoots counts the starts that containerd has completed, by its log.
func (c *Cluster) containerdBoots() int {
	log, _ := os.ReadFile(c.Processes["containerd"].Log)
	return strings.Count(string(log), "containerd successfully booted")
}
