package releases

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/trustloom/trustloom/test/internal/process"
)

// AllFeatures returns the arguments with which helm template renders every part of a chart.
func AllFeatures() []string {
	return []string{"--values", process.InRepo("test", "internal", "releases", "all-features.yaml"), "--api-versions=security.openshift.io/v1"}
}

var routePath = regexp.MustCompile(`path: "?(/(?:mutate|validate)/[a-z-]+)`)

// Routes returns each path that a chart can register, sorted.
func Routes(chart string) (routes []string, err error) {
	rendered, err := renderAllFeatures(chart)
	for _, match := range routePath.FindAllStringSubmatch(rendered, -1) {
		routes = append(routes, match[1])
	}
	if len(routes) == 0 {
		return nil, errors.Join(err, fmt.Errorf("%s registers no route", chart))
	}
	slices.Sort(routes)
	return slices.Compact(routes), nil
}

// renderAllFeatures leaves out the schema, since an earlier chart's would refuse the features that came after it.
// Helm 3.15 has no flag for that.
func renderAllFeatures(chart string) (string, error) {
	copied, err := os.MkdirTemp("", "trustloom-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(copied)
	if err := errors.Join(os.CopyFS(copied, os.DirFS(chart)), os.Remove(filepath.Join(copied, "values.schema.json"))); err != nil {
		return "", err
	}
	result := process.Run("", append([]string{"helm", "template", "trustloom", copied}, AllFeatures()...)...)
	if result.Err != nil {
		return "", fmt.Errorf("rendering %s: %w", chart, result.Err)
	}
	return result.Stdout, nil
}
