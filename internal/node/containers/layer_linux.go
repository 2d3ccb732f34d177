package containers

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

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
// It goes by no annotation, which a tenant might set.
func (c *container) findLayer(ctx context.Context, runtime process) error {
	root, err := os.Stat(c.process.path("root"))
	if err != nil {
		return err
	}
	table, err := os.Open(runtime.path("mountinfo"))
	if err != nil {
		return err
	}
	defer table.Close()
	wanted := identityOf(root)
	mounts, err := mountinfo.GetMountsFromReader(table, func(mount *mountinfo.Info) (skip, stop bool) {
		ofContainerd := strings.HasSuffix(mount.Mountpoint, "/"+c.ID+"/rootfs")
		ofCRIO := strings.HasSuffix(mount.Mountpoint, "/merged") && unix.Mkdev(uint32(mount.Major), uint32(mount.Minor)) == wanted.Device
		return !ofContainerd && !ofCRIO, false
	})
	if err != nil {
		return err
	}
	for _, mount := range mounts {
		c.layer = layer{Path: mount.Mountpoint, Identity: wanted, Image: cmp.Or(c.imageDigest, imageKey(c.imageName, mount))}
		opened, err := c.openLayer(ctx)
		if err == nil {
			opened.Close()
			return nil
		} else if !errors.Is(err, errEnded) {
			return err
		}
	}
	return errSandboxed
}

// imageKey stands in for the digest, which older runtimes do not pass on. The name would not do
// alone, since a tag can move, but then the layers below the overlay change too.
func imageKey(name string, mount *mountinfo.Info) string {
	var layers []string
	for option := range strings.SplitSeq(mount.VFSOptions, ",") {
		if strings.HasPrefix(option, "lowerdir") {
			layers = append(layers, option)
		}
	}
	if layers == nil {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, name, layers)))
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
