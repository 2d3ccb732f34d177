package certsd

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

// laterDefault is the default config_path of containerd 2.2 and later.
const laterDefault = ContainerdRoot + ":/etc/docker/certs.d"

// ConfigPath reads containerd's config_path from a config file ("" for the default one) and its
// imports. It is "" if the findings say why pulls would not use it. Release is containerd's version.
func ConfigPath(h *host.Host, file, release string) (string, policy.Findings) {
	running, err := version.ParseGeneric(release)
	if err != nil {
		running = version.MajorMinor(2, 0)
	}
	files, err := readConfigFiles(h, cmp.Or(file, defaultConfigFile), running.LessThan(version.MajorMinor(1, 7)))
	if err != nil {
		return "", host.Failure(reason.ConfigUnreadable, fmt.Sprintf("cannot read containerd's configuration: %v", err),
			"name the file in the chart's nodeAgent.containerdConfig and, if it is outside /etc, its folder in nodeAgent.hostPaths")
	}
	settings := settingsOfContainerd2(files)
	if running.Major() < 2 {
		settings = settingsOfContainerd1(files)
	}
	if settings.configPath == "" && running.AtLeast(version.MajorMinor(2, 2)) && !settings.excludesPath && settings.pullsLocally() {
		return laterDefault, nil
	}

	lines := fmt.Sprintf("put these lines in %s, and restart containerd:\n[plugins.%q.registry]\n  config_path = %q",
		settings.file, settings.table, ContainerdRoot)
	if settings.excludesPath {
		lines = "move registry.mirrors and registry.configs.*.tls to hosts.toml files, since containerd does not start with both; then " + lines
	}
	unusable := func(why string) policy.Findings {
		return host.Failure(reason.ConfigPathUnusable, fmt.Sprintf("containerd's config_path %q %s", settings.configPath, why), lines)
	}
	roots := Roots(settings.configPath)
	switch {
	case len(roots) == 0:
		return "", host.Failure(reason.ConfigPathUnusable, "containerd has no config_path, so pulls ignore certs.d", lines)
	case slices.ContainsFunc(roots, func(root string) bool { return !path.IsAbs(root) }):
		return "", unusable("is not an absolute path")
	case len(roots) > 1 && running.AtLeast(version.MajorMinor(2, 1)) && !settings.pullsLocally():
		return "", unusable("is a list, which pulls take for one path from containerd 2.1 on")
	}
	return settings.configPath, nil
}

// Roots splits a config_path.
func Roots(configPath string) []string {
	var roots []string
	for root := range strings.FieldsFuncSeq(configPath, func(r rune) bool { return r == ':' }) {
		roots = append(roots, path.Clean(root))
	}
	return roots
}
