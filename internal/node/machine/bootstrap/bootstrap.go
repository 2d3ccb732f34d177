// Package bootstrap writes first-boot configuration that installs CAs in the files that the node agent keeps.
package bootstrap

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/machine/certsd"
	"github.com/trustloom/trustloom/internal/node/machine/installer"
	"github.com/trustloom/trustloom/internal/node/machine/systemstore"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Formats are the forms that Render can give.
var Formats = []string{"cloud-init", "sh", "kubeadmconfig"}

//go:embed script.sh.tmpl
var scriptText string

var script = template.Must(template.New("script").Funcs(template.FuncMap{"join": strings.Join}).Parse(scriptText))

// Config is what a new node should trust.
type Config struct {
	CAs certs.Bundle
	// Registries must have passed nodes.CheckBundle, since they become words of a script.
	Registries  []string
	SystemStore bool
}

type scriptCA struct {
	Name, PEM string
	ForPulls  bool
}

func (c Config) script() (string, error) {
	var cas []scriptCA
	for _, ca := range c.CAs.Certificates() {
		loadable, _ := certsd.Loadable([]certs.Certificate{ca})
		cas = append(cas, scriptCA{systemstore.AnchorName(ca), string(ca.PEM()), len(loadable) > 0})
	}
	forPulls := slices.ContainsFunc(cas, func(ca scriptCA) bool { return ca.ForPulls })
	named := slices.DeleteFunc(slices.Clone(c.Registries), func(registry string) bool { return registry == v1alpha1.AllRegistries })
	var text strings.Builder
	err := script.Execute(&text, struct {
		CAs                                                     []scriptCA
		ForPulls, All, SystemStore                              bool
		Named, CommandFolders                                   []string
		Families                                                []systemstore.Family
		ContainerdRoot, CRIORoot, DefaultFolder, CAFile, Marker string
	}{
		cas, forPulls && len(c.Registries) > 0, len(named) < len(c.Registries), c.SystemStore,
		slices.Compact(slices.Sorted(slices.Values(named))), systemstore.CommandFolders, systemstore.Families,
		certsd.ContainerdRoot, certsd.CRIORoot, certsd.DefaultFolder, certsd.CAFile, certsd.MarkerFile,
	})
	return text.String(), err
}

type file struct {
	Path        string `json:"path"`
	Permissions string `json:"permissions"`
	Content     string `json:"content"`
}

// Render gives the configuration in one of the Formats. All of them run the same script.
func (c Config) Render(format string) ([]byte, error) {
	text, err := c.script()
	if err != nil {
		return nil, err
	}
	// Run by sh, since /var may be mounted noexec.
	files, commands := []file{{installer.BootstrapScript, "0644", text}}, []string{"sh " + installer.BootstrapScript}
	switch format {
	case "sh":
		return []byte(text), nil
	case "cloud-init":
		document, err := yaml.Marshal(struct {
			Files    []file   `json:"write_files"`
			Commands []string `json:"runcmd"`
		}{files, commands})
		return append([]byte("#cloud-config\n"), document...), err
	case "kubeadmconfig":
		document, err := yaml.Marshal(struct {
			Files    []file   `json:"files"`
			Commands []string `json:"preKubeadmCommands"`
		}{files, commands})
		return append([]byte("# For a KubeadmConfigTemplate's spec.template.spec, or a KubeadmControlPlane's spec.kubeadmConfigSpec.\n"), document...), err
	}
	return nil, fmt.Errorf("there is no format %q", format)
}
