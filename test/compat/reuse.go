package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/trustloom/trustloom/test/internal/process"
	"github.com/trustloom/trustloom/test/internal/releases"
)

// renderWithReusedValues renders as helm upgrade --reuse-values does: with the old chart's values.yaml in place of the new one's.
func renderWithReusedValues(oldChart, newChart string) error {
	mixed, err := os.MkdirTemp("", "trustloom-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(mixed)
	oldValues, err := os.ReadFile(filepath.Join(oldChart, "values.yaml"))
	if err := errors.Join(err, os.CopyFS(mixed, os.DirFS(newChart)), os.WriteFile(filepath.Join(mixed, "values.yaml"), oldValues, 0o644)); err != nil {
		return err
	}
	for _, features := range [][]string{nil, releases.AllFeatures()} {
		if result := process.Run("", append([]string{"helm", "template", "trustloom", mixed, "--is-upgrade"}, features...)...); result.Err != nil {
			return fmt.Errorf("the chart fails with --reuse-values, where every new value is absent: %s", result.Stderr)
		}
	}
	return nil
}
