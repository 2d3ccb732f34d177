//go:build linux

package merge

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
)

// Limits on a search. Its caller bounds the time.
const (
	mostFound = 256
	deepest   = 40
)

var (
	errTooMany = errors.New("the image has more than 256 files that look like stores")
	errTooDeep = errors.New("the image has folders more than 40 deep, or paths of more than 512 bytes")
)

// Search returns the known paths, and those of the files that may be stores, in any of an image's layers.
// It starts with the likely places, and passes what it has so far to progress.
// With an error it still returns that, which is nearly always all.
func Search(ctx context.Context, layers []*rootfs.Root, known []string, progress func([]string)) ([]string, error) {
	s := &search{found: slices.Clone(known), progress: progress}
	everywhere := func(string, string, int) bool { return true }
	for _, enter := range []func(string, string, int) bool{isLikely, everywhere} {
		for _, layer := range layers {
			s.root = layer.WithContext(ctx)
			if err := s.walk("/", 1, enter); err != nil {
				return s.found, err
			}
		}
	}
	if s.tooDeep {
		return s.found, errTooDeep
	}
	return s.found, nil
}

type search struct {
	root     *rootfs.Root
	found    []string
	progress func([]string)
	tooDeep  bool
}

// isLikely picks the few hundred folders that lead to where JDKs, Pythons and their environments are usually installed.
func isLikely(parent, name string, depth int) bool {
	switch name {
	case "lib", "lib64", "local", "share", "jvm", "jre", "java", "openjdk", "security", "extracted", "ca-trust", "ca-certificates",
		"venv", ".venv", "envs", "versions", "site-packages", "dist-packages", "pip", "_vendor", "awscli",
		"certifi", "botocore", "httplib2", "grpc", "_cython", "_credentials", "certs", "ssl":
		return true
	}
	holdsInstallations := slices.Contains([]string{"jvm", "java", "envs", "versions"}, parent)
	return depth <= 2 || holdsInstallations || strings.HasPrefix(name, "python")
}

// walk follows no link, so it sees each file once and meets no loop.
func (s *search) walk(folder string, depth int, enter func(parent, name string, depth int) bool) error {
	err := s.root.List(folder, func(entry fs.DirEntry) error {
		name := entry.Name()
		if !entry.IsDir() {
			if mayBeStore(s.root, folder, name) {
				return s.add(path.Join(folder, name))
			}
			return nil
		}
		switch {
		case name == "__pycache__" || !enter(path.Base(folder), name, depth):
			return nil
		case depth > deepest || len(folder)+len(name) > longestPath:
			s.tooDeep = true
			return nil
		}
		return s.walk(path.Join(folder, name), depth+1, enter)
	})
	// A running container may have changed its files, or mounted something.
	for _, changed := range []error{fs.ErrNotExist, syscall.ENOTDIR, syscall.ELOOP, syscall.EXDEV} {
		if errors.Is(err, changed) {
			return nil
		}
	}
	return err
}

func (s *search) add(name string) error {
	if slices.Contains(s.found, name) {
		return nil
	}
	if len(s.found) == mostFound {
		return errTooMany
	}
	s.found = append(s.found, name)
	s.progress(s.found)
	return nil
}
