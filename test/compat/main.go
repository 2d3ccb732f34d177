// Command compat fails if this checkout lacks a name that a release showed to users, or cannot be rendered with its values.
// make compat runs it, after building both.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/test/internal/process"
	"github.com/trustloom/trustloom/test/internal/releases"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "compat:", err)
		os.Exit(1)
	}
}

func run() error {
	all, listErr := releases.All()
	present, namesErr := namesOf(process.InRepo(), process.InRepo(".build", "trustloom"))
	changelog, readErr := os.ReadFile(process.InRepo("CHANGELOG.md"))
	if err := errors.Join(listErr, namesErr, readErr); err != nil {
		return err
	}
	var failures []error
	for _, release := range all {
		shown, err := namesOf(release.Folder, release.Binary())
		if lost := lostNames(shown, present, string(changelog)); len(lost) > 0 {
			err = errors.Join(err, fmt.Errorf("these names are gone:\n  %s\n"+
				"Put each back, or write \"`NAME` is gone\" in CHANGELOG.md, with the step that users must take",
				strings.Join(lost, "\n  ")))
		}
		if err := errors.Join(err, renderWithReusedValues(release.Chart(), process.InRepo("charts", "trustloom"))); err != nil {
			failures = append(failures, fmt.Errorf("since the release %.7s, %w", release.Commit, err))
		}
	}
	return errors.Join(failures...)
}

// lostNames returns the names that were shown and are no longer present, unless the changelog says that they are gone.
// A name that is gone takes those below it along: a verb its flags, and a value or a field its keys.
func lostNames(shown, present []string, changelog string) (lost []string) {
	changelog = strings.Join(strings.Fields(changelog), " ")
	var gone []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(shown))) {
		holdsName := func(parent string) bool {
			return strings.HasPrefix(name, parent+".") || strings.HasPrefix(name, parent+" ")
		}
		if slices.Contains(present, name) || slices.ContainsFunc(gone, holdsName) {
			continue
		}
		gone = append(gone, name)
		if !strings.Contains(changelog, "`"+name+"` is gone") {
			lost = append(lost, name)
		}
	}
	return lost
}
