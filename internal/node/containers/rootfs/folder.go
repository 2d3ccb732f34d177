//go:build linux

package rootfs

import (
	"errors"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// Folder is one that stays open while it gets many small files. Its methods take the names of its entries.
type Folder struct {
	root   *Root
	path   string
	handle *os.File
	info   fs.FileInfo
}

// MakeFolder opens a folder, which it makes as Write would if it is missing.
func (r *Root) MakeFolder(name string) (*Folder, error) {
	handle, err := r.makeFolder(name)
	if err != nil {
		return nil, err
	}
	info, err := handle.Stat()
	if err != nil {
		return nil, errors.Join(err, handle.Close())
	}
	return &Folder{r, name, handle, info}, nil
}

// Close releases the folder.
func (f *Folder) Close() { _ = f.handle.Close() }

// Add is Write for a small file that is most likely new. It saves the rename, so a crash can leave the file empty.
func (f *Folder) Add(name string, content []byte) error {
	err := f.root.ctx.Err()
	if err == nil {
		err = create(f.handle, path.Base(name), content, 0o644, f.info)
	}
	if errors.Is(err, fs.ErrExist) {
		return f.root.Write(path.Join(f.path, path.Base(name)), content)
	}
	return err
}

// Link gives a file of another folder a second name in this one, which must be free.
func (f *Folder) Link(other *Folder, existing, name string) error {
	if err := f.root.ctx.Err(); err != nil {
		return err
	}
	return unix.Linkat(int(other.handle.Fd()), path.Base(existing), int(f.handle.Fd()), path.Base(name), 0)
}
