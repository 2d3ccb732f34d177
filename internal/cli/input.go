package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/cli/manifest"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/signing"
)

const (
	maxInputBytes = 16 << 20
	stdinPath     = "-"
)

// InputError is a file that cannot be had at all.
type InputError struct{ Name, Cause, Hint string }

func (e *InputError) Error() string { return fmt.Sprintf("%s: %s; %s", e.Name, e.Cause, e.Hint) }

// Read reads a file, or standard input for "-". Name is what to call it in messages.
func (c Console) Read(path string) (name string, data []byte, err error) {
	name, source := "standard input", c.In
	if path != stdinPath {
		name = Printable(path)
		file, err := os.Open(path)
		if err != nil {
			return name, nil, newInputError(path, err)
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return name, nil, &InputError{name, "this is a folder", "name a file in it"}
		}
		source = file
	}
	if data, err = io.ReadAll(io.LimitReader(source, maxInputBytes+1)); err != nil {
		return name, nil, newInputError(name, err)
	}
	if len(data) > maxInputBytes {
		return name, nil, &InputError{name, "the file is larger than 16 MiB", "split it into smaller files"}
	}
	return name, data, nil
}

func newInputError(path string, err error) *InputError {
	switch {
	case strings.Contains(path, "-----BEGIN"):
		// Such an argument may be a key, so it is not repeated.
		return &InputError{"argument", "this is PEM text, not the name of a file", "pipe it in and give - as the file"}
	case errors.Is(err, fs.ErrNotExist):
		return &InputError{Printable(path), "no such file", "check the path, or give - to read standard input"}
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return &InputError{Printable(path), "cannot be read: " + err.Error(), "check the path and its permissions"}
}

// File is a file that was named, or found in a folder that was.
type File struct {
	Path     string
	InFolder bool
}

// ListFiles replaces each folder with the files in and below it, in name order. It skips names that
// start with a dot, which include .git and the second copy of each key in a mounted ConfigMap.
func ListFiles(paths []string) ([]File, error) {
	var files []File
	readsStdin := false
	for _, path := range paths {
		if path == stdinPath && readsStdin {
			return nil, Usagef("standard input (-) can be read only once")
		}
		readsStdin = readsStdin || path == stdinPath
		if info, err := os.Stat(path); path == stdinPath || err != nil || !info.IsDir() {
			files = append(files, File{Path: path})
			continue
		}
		found, err := listFolder(path)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, &InputError{Printable(path), "this folder has no files", "check the path"}
		}
		files = append(files, found...)
	}
	return files, nil
}

// listFolder follows links to files but not to folders, so it cannot loop.
func listFolder(folder string) (files []File, err error) {
	// The separator lets the folder itself be a link.
	root := folder + string(filepath.Separator)
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return newInputError(path, err)
		}
		hidden := path != root && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		// A broken link is listed, so that reading it reports it.
		if info, broken := os.Stat(path); !hidden && (broken != nil || info.Mode().IsRegular()) {
			files = append(files, File{Path: path, InFolder: true})
		}
		return nil
	})
	return files, err
}

// HoldsNoCertificate reports whether err is about a harmless bystander in a folder, such as a README
// or a revocation list. A key or a damaged certificate is not one.
func HoldsNoCertificate(err error) bool {
	readErr, ok := errors.AsType[*certs.ReadError](err)
	return ok && readErr.Problems[0].Reason == reason.NoCertificate
}

// ReadManifest reads a file of Kubernetes objects.
func (c Console) ReadManifest(path string) (*manifest.File, error) {
	name, data, err := c.Read(path)
	if err != nil {
		return nil, err
	}
	return manifest.Read(name, data)
}

// ReadSigningFiles reads a signing certificate and, unless keyPath is empty, its key.
func (c Console) ReadSigningFiles(certPath, keyPath string) (files signing.Files, err error) {
	if files.CertName, files.Cert, err = c.Read(certPath); err != nil || keyPath == "" {
		return files, err
	}
	// Standard input can be read only once.
	if keyPath == certPath {
		files.KeyName, files.Key = files.CertName, files.Cert
		return files, nil
	}
	files.KeyName, files.Key, err = c.Read(keyPath)
	return files, err
}
