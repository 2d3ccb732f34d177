//go:build linux

// Package rootfs reads and writes files below a folder whose content belongs to a stranger, who may
// be changing it at the same time. The kernel keeps each operation below the folder and on its mount.
//
// Names are absolute, with the folder as their root. Only Resolve and FollowingLinks follow links. The other
// methods take what Resolve returns, and fail if a link has appeared since. No error quotes a name or any content.
package rootfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
)

const (
	// tempName is where a file is written, beside its place. The next write there reuses what a crash left.
	tempName = ".trustloom.tmp"
	// mostSteps bounds the names that are looked up for one path, those in its links included.
	mostSteps = 128
)

// ErrNotRegular is the error for a folder, a FIFO, a device or a socket where a file was expected.
var ErrNotRegular = errors.New("it is not a regular file")

// Root is such a folder. All its methods fail once its context has ended.
type Root struct {
	ctx    context.Context
	folder *os.File
	// oneMount is the flag that keeps an operation on the folder's mount, or 0.
	oneMount     uint64
	followsLinks bool
}

// Open opens the folder at name below base, which is trusted, as are the links and mounts on the way.
// Close it soon: a runtime cannot unmount a file system that is open.
func Open(ctx context.Context, base *os.File, name string) (*Root, error) {
	folder, err := openAt(base, name, unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS})
	if err != nil {
		return nil, err
	}
	return &Root{ctx: ctx, folder: folder, oneMount: unix.RESOLVE_NO_XDEV}, nil
}

// OpenView opens a process's root in /proc, with all that is mounted in it. Use it only to read,
// and mind that a remote file system can block any call.
func OpenView(ctx context.Context, name string) (*Root, error) {
	folder, err := os.OpenFile(name, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, errors.New("the container's process is out of reach")
	}
	return &Root{ctx: ctx, folder: folder}, nil
}

// Close releases the folder.
func (r *Root) Close() { _ = r.folder.Close() }

// WithContext returns the same open folder under another context.
func (r *Root) WithContext(ctx context.Context) *Root {
	return &Root{ctx, r.folder, r.oneMount, r.followsLinks}
}

// FollowingLinks returns the same open folder, for use with Read, ReadStart, Stat and List only. The kernel then
// follows links as it would for a process with this root, which is many times as fast as Resolve.
func (r *Root) FollowingLinks() *Root { return &Root{r.ctx, r.folder, r.oneMount, true} }

func openAt(base *os.File, name string, how unix.OpenHow) (*os.File, error) {
	how.Flags |= unix.O_CLOEXEC
	fd, err := unix.Openat2(int(base.Fd()), name, &how)
	if errors.Is(err, unix.ENOSYS) {
		return nil, errors.New("the kernel lacks openat2, which came with Linux 5.6")
	} else if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "the file"), nil
}

func (r *Root) open(name string, flags uint64) (*os.File, error) {
	if err := r.ctx.Err(); err != nil {
		return nil, err
	}
	if r.followsLinks {
		return r.follow(name, flags)
	}
	return openAt(r.folder, "."+path.Clean("/"+name), unix.OpenHow{
		Flags: flags | unix.O_NOFOLLOW, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | r.oneMount,
	})
}

// follow takes the slow way where the kernel gives up. That is when anything on the node is renamed while
// it follows "..", and when fs.protected_symlinks bars root from a user's link in a folder such as /tmp.
func (r *Root) follow(name string, flags uint64) (*os.File, error) {
	file, err := openAt(r.folder, name, unix.OpenHow{Flags: flags, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS | r.oneMount})
	if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) {
		return file, err
	}
	stepwise := &Root{ctx: r.ctx, folder: r.folder, oneMount: r.oneMount}
	if name, err = stepwise.Resolve(name, nil); err != nil {
		return nil, err
	}
	return stepwise.open(name, flags)
}

// Resolve follows the links in name as a process with this root would. The result need not exist.
// visit, if not nil, is called with each name that is looked up on the way.
func (r *Root) Resolve(name string, visit func(name string)) (string, error) {
	resolved, err := securejoin.SecureJoinVFS("/", name, &resolver{root: r, visit: visit, plain: r.hasNoLink(name)})
	if wrapped, ok := errors.AsType[*fs.PathError](err); ok {
		err = wrapped.Err
	}
	return resolved, err
}

// hasNoLink asks the kernel about a whole name at once, which is quicker than a look at each of its parts.
func (r *Root) hasNoLink(name string) bool {
	if r.ctx.Err() != nil || path.Join("/", name) != name {
		return false
	}
	handle, err := unix.Openat2(int(r.folder.Fd()), "."+name, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | r.oneMount,
	})
	return errors.Is(err, unix.ENOENT) || err == nil && unix.Close(handle) == nil
}

type resolver struct {
	root  *Root
	visit func(name string)
	// plain is set if it is known that there is no link to follow.
	plain bool
	steps int
}

func (r *resolver) Lstat(name string) (fs.FileInfo, error) {
	if r.steps++; r.steps > mostSteps {
		return nil, unix.ELOOP
	}
	if r.visit != nil {
		r.visit(path.Clean(name))
	}
	if r.plain {
		// SecureJoin takes a missing name as it is.
		return nil, fs.ErrNotExist
	}
	info, err := r.root.Stat(name)
	if errors.Is(err, unix.EXDEV) {
		// Another mount starts here. Nothing in it is looked at, so it has no links to follow.
		return nil, fs.ErrNotExist
	}
	return info, err
}

func (r *resolver) Readlink(name string) (string, error) {
	link, err := r.root.open(name, unix.O_PATH)
	if err != nil {
		return "", err
	}
	defer link.Close()
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(int(link.Fd()), "", target)
	return string(target[:max(n, 0)]), err
}

// Stat describes a link itself, unless the Root follows links.
func (r *Root) Stat(name string) (fs.FileInfo, error) {
	handle, err := r.open(name, unix.O_PATH)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	return handle.Stat()
}

// openRegular opens a regular file for reading.
func (r *Root) openRegular(name string) (*os.File, fs.FileInfo, error) {
	// Opening a device can act on it, and opening a FIFO can block, so look first.
	handle, err := r.open(name, unix.O_PATH)
	if err != nil {
		return nil, nil, err
	}
	defer handle.Close()
	info, err := handle.Stat()
	if err != nil {
		return nil, nil, err
	} else if !info.Mode().IsRegular() {
		return nil, nil, ErrNotRegular
	}
	// Without O_NONBLOCK, a lease on the file would hold up the open.
	fd, err := unix.Open(procPath(handle), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(fd), "the file"), info, nil
}

func procPath(handle *os.File) string { return fmt.Sprint("/proc/self/fd/", handle.Fd()) }

// IsBeingWritten reports whether a process has the file open for writing, since the kernel then refuses
// a lease on it. The lease ends at once. Where none can be had, it reports a change within guessFor.
func (r *Root) IsBeingWritten(name string, guessFor time.Duration) bool {
	file, info, err := r.openRegular(name)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN) || err != nil && time.Since(ChangedAt(info)).Abs() < guessFor
}

// IsMemoryVolume reports whether the folder is the root of a tmpfs, as an emptyDir with the medium Memory is.
func (r *Root) IsMemoryVolume() bool {
	var system unix.Statfs_t
	var own, parent unix.Stat_t
	at := int(r.folder.Fd())
	err := errors.Join(unix.Fstatfs(at, &system), unix.Fstat(at, &own), unix.Fstatat(at, "..", &parent, 0))
	return err == nil && system.Type == unix.TMPFS_MAGIC && own.Dev != parent.Dev
}

// ChangedAt returns the time of a file's last change, which neither an image nor an archive can set.
func ChangedAt(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}

// Watch adds a folder to an inotify instance, and returns the watch's number.
func (r *Root) Watch(instance int, name string, events uint32) (int, error) {
	folder, err := r.open(name, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return 0, err
	}
	defer folder.Close()
	return unix.InotifyAddWatch(instance, procPath(folder), events)
}

// Read returns the content of a regular file of at most limit bytes.
func (r *Root) Read(name string, limit int64) ([]byte, error) {
	file, info, err := r.openRegular(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info.Size() > limit {
		return nil, fmt.Errorf("it is larger than %d KiB", limit>>10)
	}
	content := make([]byte, info.Size())
	_, err = io.ReadFull(file, content)
	return content, err
}

// ReadStart fills start with the first bytes of a regular file.
func (r *Root) ReadStart(name string, start []byte) error {
	file, _, err := r.openRegular(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.ReadFull(file, start)
	return err
}

// List calls each with a folder's entries, a few at a time, until it returns an error.
func (r *Root) List(name string, each func(fs.DirEntry) error) error {
	folder, err := r.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer folder.Close()
	for r.ctx.Err() == nil {
		entries, err := folder.ReadDir(256)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, entry := range entries {
			if err := each(entry); err != nil {
				return err
			}
		}
	}
	return r.ctx.Err()
}

// Write replaces a regular file by rename, and keeps its owner and mode. A new file, and each new
// folder on the way to it, gets the owner of the folder that it is in.
//
// Nothing is synced to disk, since no container outlives a crash of its node.
func (r *Root) Write(name string, content []byte) error {
	folder, err := r.makeFolder(path.Dir(name))
	if err != nil {
		return err
	}
	defer folder.Close()
	mode := fs.FileMode(0o644)
	model, err := r.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		model, err = folder.Stat()
	case err == nil && !model.Mode().IsRegular():
		err = ErrNotRegular
	case err == nil:
		mode = model.Mode().Perm()
	}
	if err != nil {
		return err
	}
	at := int(folder.Fd())
	_ = unix.Unlinkat(at, tempName, 0) // If it is still there, the next call fails.
	if err := create(folder, tempName, content, mode, model); err != nil {
		return err
	}
	if err = unix.Renameat(at, tempName, at, path.Base(name)); err != nil {
		_ = unix.Unlinkat(at, tempName, 0)
	}
	return err
}

// create makes a file with the owner of model. If that fails halfway, it takes the file away again.
// It uses no os.File, whose upkeep would show in a start that makes hundreds.
func create(folder *os.File, name string, content []byte, mode fs.FileMode, model fs.FileInfo) error {
	at := int(folder.Fd())
	file, err := unix.Openat(at, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, uint32(mode))
	if err != nil {
		return err
	}
	var made unix.Stat_t
	if err = unix.Fstat(file, &made); err == nil && fs.FileMode(made.Mode).Perm() != mode {
		err = unix.Fchmod(file, uint32(mode))
	}
	if uid, gid := ownerOf(model); err == nil && (int(made.Uid) != uid || int(made.Gid) != gid) {
		err = unix.Fchown(file, uid, gid)
	}
	for written := 0; err == nil && len(content) > 0; content = content[max(0, written):] {
		written, err = unix.Write(file, content)
	}
	if err = errors.Join(err, unix.Close(file)); err != nil {
		_ = unix.Unlinkat(at, name, 0)
	}
	return err
}

func (r *Root) makeFolder(name string) (*os.File, error) {
	folder, err := r.open(name, unix.O_PATH|unix.O_DIRECTORY)
	if !errors.Is(err, fs.ErrNotExist) || name == "/" {
		return folder, err
	}
	parent, err := r.makeFolder(path.Dir(name))
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	info, err := parent.Stat()
	if err != nil {
		return nil, err
	}
	if err := unix.Mkdirat(int(parent.Fd()), path.Base(name), 0o755); err != nil {
		return nil, err
	}
	if folder, err = r.open(name, unix.O_RDONLY|unix.O_DIRECTORY); err != nil {
		return nil, err
	}
	if err := folder.Chown(ownerOf(info)); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

func ownerOf(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

// Remove takes away a file, or a link itself.
func (r *Root) Remove(name string) error {
	return r.inFolder(path.Dir(name), func(at int) error { return unix.Unlinkat(at, path.Base(name), 0) })
}

// Rename gives an entry of a folder another name in it.
func (r *Root) Rename(folder, from, to string) error {
	return r.inFolder(folder, func(at int) error { return unix.Renameat(at, path.Base(from), at, path.Base(to)) })
}

func (r *Root) inFolder(name string, act func(at int) error) error {
	folder, err := r.open(name, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer folder.Close()
	return act(int(folder.Fd()))
}
