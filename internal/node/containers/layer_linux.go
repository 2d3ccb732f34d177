package containers

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/containerd/nri/pkg/api"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
)

var (
	errSandboxed = errors.New("its process does not run in the file system that the runtime has mounted for it, as under gVisor or Kata")
	errEnded     = errors.New("the container has ended")
)

// process is a folder in the node's /proc.
type process string

// crioContainers has the files that CRI-O keeps of each container while the node is up.
const crioContainers = "/run/containers/storage/overlay-containers"

// firstProcess finds a container's process. CRI-O before 1.36 names none, but has its monitor write a file.
// The runtime chooses the container's ID, so no tenant has a say in which file that is.
func (p *plugin) firstProcess(described *api.Container) (process, error) {
	pid := int(described.GetPid())
	if pid == 0 {
		content, err := p.nodeRoot.Read(path.Join(crioContainers, path.Base(described.GetId()), "userdata/pidfile"))
		if err == nil {
			pid, err = strconv.Atoi(strings.TrimSpace(string(content)))
		}
		if err != nil {
			return "", fmt.Errorf("the runtime names no process, and has no pidfile under %s: %w", crioContainers, errors.Unwrap(err))
		}
	}
	return process(filepath.Join(p.host.Root, "proc", strconv.Itoa(pid))), nil
}

func (p process) path(name string) string { return filepath.Join(string(p), name) }

// statField counts from after the program's name; see proc_pid_stat(5).
func (p process) statField(index int) (uint64, error) {
	stat, err := os.ReadFile(p.path("stat"))
	if err != nil {
		return 0, err
	}
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= index {
		return 0, errEnded
	}
	return strconv.ParseUint(fields[index], 10, 64)
}

func (p process) parent() (process, error) {
	const parentField = 1
	pid, err := p.statField(parentField)
	return process(p.path(fmt.Sprint("../", pid))), err
}

// waitsToStart reports whether a container's first process has yet to become its program. The clock
// cannot tell, since the runtime may have given up on the plugin before the plugin read the call.
func (p process) waitsToStart() bool {
	const flagsField, forkedWithoutExec = 6, 0x40
	flags, err := p.statField(flagsField)
	return err == nil && flags&forkedWithoutExec != 0
}

// layer is the runtime's own mount of a container's root. Unlike the container's view of it, that is
// writable under readOnlyRootFilesystem too.
type layer struct {
	// Path is as the runtime sees it.
	Path string `json:"path"`
	// Upper is the overlay's folder for what the container writes, or "" if that is not known.
	Upper string `json:"upper,omitempty"`
	// Identity tells the mount from the empty folder that is left when the container ends.
	Identity identity `json:"identity"`
	// Image is the same for all containers of one image, or "" if that is not known.
	Image string `json:"image,omitempty"`
}

type identity struct {
	Device uint64 `json:"device"`
	Inode  uint64 `json:"inode"`
}

func identityOf(info fs.FileInfo) identity {
	stat := info.Sys().(*syscall.Stat_t)
	return identity{stat.Dev, stat.Ino}
}

// findLayer looks among the mounts of the runtime's process for the one that is the container's root.
// It goes by no annotation, which a tenant might set. A record saves comparing it with the process's
// root, which would fail if the program has changed that.
func (c *container) findLayer(ctx context.Context, runtime process) (*mountinfo.Info, error) {
	wanted := c.layer.Identity
	if c.layer.Path == "" {
		root, err := os.Stat(c.process.path("root"))
		if err != nil {
			return nil, err
		}
		wanted = identityOf(root)
	}
	if mount := c.guessLayer(runtime, wanted); mount != nil && c.takeLayer(ctx, mount, wanted) == nil {
		return mount, nil
	}
	table, err := os.ReadFile(runtime.path("mountinfo"))
	if err != nil {
		return nil, err
	}
	// A full node has a thousand mounts, and parsing them all would delay each start.
	ofContainerd, ofCRIO := "/"+c.ID+"/rootfs ", "/merged "
	device := fmt.Sprintf(" %d:%d ", unix.Major(wanted.Device), unix.Minor(wanted.Device))
	for line := range strings.Lines(string(table)) {
		if !strings.Contains(line, ofContainerd) && (!strings.Contains(line, ofCRIO) || !strings.Contains(line, device)) {
			continue
		}
		mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(line), nil)
		if err != nil {
			return nil, err
		}
		if err := c.takeLayer(ctx, mounts[0], wanted); !errors.Is(err, errEnded) {
			return mounts[0], err
		}
	}
	return nil, errSandboxed
}

// guessLayer spares a start the runtime's table of mounts, which takes the kernel long to write on a full node.
// The container's own table has the same options for its root, and containerd's shim works in a folder beside the container's.
// No tenant has a say: before the start only the runtime has mounted anything, and takeLayer checks the path.
func (c *container) guessLayer(runtime process, wanted identity) *mountinfo.Info {
	shimFolder, err := os.Readlink(runtime.path("cwd"))
	if err != nil || !c.process.waitsToStart() {
		return nil
	}
	table, _ := os.ReadFile(c.process.path("mountinfo"))
	mounts, _ := mountinfo.GetMountsFromReader(bytes.NewReader(table), mountinfo.SingleEntryFilter("/"))
	if len(mounts) == 0 || unix.Mkdev(uint32(mounts[0].Major), uint32(mounts[0].Minor)) != wanted.Device {
		return nil
	}
	mounts[0].Mountpoint = path.Join(shimFolder, "..", c.ID, "rootfs")
	return mounts[0]
}

// takeLayer notes a mount as the container's layer. It returns errEnded if the mount is not the wanted one.
func (c *container) takeLayer(ctx context.Context, mount *mountinfo.Info, wanted identity) error {
	c.layer.Path, c.layer.Upper, c.layer.Identity = mount.Mountpoint, upperFolder(mount), wanted
	opened, err := c.openLayer(ctx)
	if err == nil {
		opened.Close()
	}
	return err
}

func upperFolder(mount *mountinfo.Info) string {
	for option := range strings.SplitSeq(mount.VFSOptions, ",") {
		if folder, found := strings.CutPrefix(option, "upperdir="); found && path.IsAbs(folder) {
			return folder
		}
	}
	return ""
}

// lowerFolders returns the image's read-only layers below an overlay, from the top one down.
func lowerFolders(mount *mountinfo.Info) (folders []string) {
	// A runtime shortens a long list by mounting from within the folder that holds all layers.
	own := cmp.Or(upperFolder(mount), mount.Mountpoint)
	for option := range strings.SplitSeq(mount.VFSOptions, ",") {
		if name, value, _ := strings.Cut(option, "="); name == "lowerdir" || name == "lowerdir+" {
			// What follows two colons has only the content of files, and no names.
			value, _, _ = strings.Cut(value, "::")
			folders = append(folders, strings.Split(value, ":")...)
		}
	}
	for i, folder := range folders {
		if !path.IsAbs(folder) {
			folders[i] = path.Join(own, "../..", folder)
		}
	}
	return folders
}

func (c *container) openLayer(ctx context.Context) (*rootfs.Root, error) {
	root, err := rootfs.Open(ctx, c.runtimeRoot, c.layer.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errEnded
	} else if err != nil {
		return nil, err
	}
	info, err := root.Stat("/")
	if err == nil && identityOf(info) != c.layer.Identity {
		err = errEnded
	}
	if err != nil {
		root.Close()
		return nil, err
	}
	return root, nil
}
