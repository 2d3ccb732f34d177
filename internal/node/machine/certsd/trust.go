// Package certsd keeps CAs in the certs.d folders that containerd and CRI-O read on every pull.
package certsd

import (
	"crypto/x509"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Names that `trustloom bootstrap` writes too.
const (
	ContainerdRoot = "/etc/containerd/certs.d"
	CRIORoot       = "/etc/containers/certs.d"
	DefaultFolder  = "_default"
	// CAFile holds a registry's CAs.
	CAFile = "trustloom.crt"
	// MarkerFile is in a folder that trustloom made, and so may remove.
	MarkerFile = ".trustloom"
)

// Trust holds the CAs for each registry, and under v1alpha1.AllRegistries those for all.
type Trust map[string][]certs.Certificate

// of returns the CAs that a pull from any of these registries should trust.
func (t Trust) of(registries ...string) certs.Bundle {
	sets := [][]certs.Certificate{t[v1alpha1.AllRegistries]}
	for _, registry := range registries {
		sets = append(sets, t[registry])
	}
	return certs.NewBundle(sets...)
}

func (t Trust) named() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t)), func(registry string) bool {
		return registry == v1alpha1.AllRegistries || len(t[registry]) == 0
	})
}

func size(bundle certs.Bundle) int { return len(bundle.Certificates()) }

// Loadable leaves out the certificates that Go, and so the runtimes, cannot parse. A file with only
// such certificates would fail every pull.
func Loadable(cas []certs.Certificate) (loadable []certs.Certificate, findings policy.Findings) {
	for _, ca := range cas {
		if _, err := x509.ParseCertificate(ca.Raw); err != nil {
			findings = append(findings, host.Warning(reason.GoCannotLoad,
				fmt.Sprintf("%s is left out for image pulls, since container runtimes cannot load it (%v)", ca.Subject, err),
				"have the CA's certificate issued again")...)
			continue
		}
		loadable = append(loadable, ca)
	}
	return loadable, findings
}

var portSpelledOut = regexp.MustCompile(`_([0-9]+)_$`)

// registryOf returns the registry that a folder is named for. containerd also accepts _PORT_ in place of :PORT.
func registryOf(folder string) string {
	if folder == DefaultFolder {
		return v1alpha1.AllRegistries
	}
	return portSpelledOut.ReplaceAllString(folder, ":$1")
}

// foldersIn returns the paths of the folders that a runtime could pick for some registry.
func foldersIn(h *host.Host, root string) ([]string, error) {
	names, err := h.List(root)
	var folders []string
	for _, name := range names {
		isHostName := !strings.HasPrefix(name, ".") && !strings.HasPrefix(name, "_")
		if folder := path.Join(root, name); (isHostName || name == DefaultFolder) && h.IsFolder(folder) {
			folders = append(folders, folder)
		}
	}
	return folders, err
}

// Installed reads back the CAs that are in trustloom's files under these roots.
func Installed(h *host.Host, roots ...string) Trust {
	trust := Trust{}
	for _, root := range roots {
		folders, _ := foldersIn(h, root)
		for _, folder := range folders {
			content, _ := h.Read(path.Join(folder, CAFile))
			if cas, err := certs.Read(CAFile, content); err == nil {
				registry := registryOf(path.Base(folder))
				trust[registry] = append(trust[registry], cas...)
			}
		}
	}
	for _, registry := range trust.named() {
		if size(trust.of(registry)) == size(trust.of()) {
			delete(trust, registry)
		}
	}
	return trust
}
