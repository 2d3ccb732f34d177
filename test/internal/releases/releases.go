// Package releases finds the earlier releases that test/scripts/build-releases.sh takes from git history.
package releases

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/trustloom/trustloom/test/internal/process"
)

// Release is one commit of test/compat/releases.txt.
type Release struct {
	Commit string
	// Folder holds the commit's files.
	Folder string
}

// All returns every release, oldest first.
func All() (all []Release, err error) {
	list, err := os.ReadFile(process.InRepo("test", "compat", "releases.txt"))
	if err != nil {
		return nil, err
	}
	for _, commit := range regexp.MustCompile(`(?m)^[0-9a-f]+`).FindAllString(string(list), -1) {
		release := Release{commit, process.InRepo(".build", "releases", commit)}
		if _, err := os.Stat(release.Binary()); err != nil {
			return nil, fmt.Errorf("the release %.7s is not built, so run this through make: %w", commit, err)
		}
		all = append(all, release)
	}
	if len(all) == 0 {
		return nil, errors.New("test/compat/releases.txt names no commit")
	}
	return all, nil
}

// Binary returns the path of the release's trustloom program.
func (r Release) Binary() string { return filepath.Join(r.Folder, "trustloom") }

// Chart returns the folder of the release's chart.
func (r Release) Chart() string { return filepath.Join(r.Folder, "charts", "trustloom") }
