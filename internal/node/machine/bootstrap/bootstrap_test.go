package bootstrap

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/machine/installer"
	"github.com/trustloom/trustloom/internal/node/machine/systemstore"
	"github.com/trustloom/trustloom/internal/testkit/nodetest"
)

var cas = certs.NewBundle([]certs.Certificate{nodetest.CA("corp"), nodetest.CA("lab")})

func render(t *testing.T, config Config, format string) string {
	t.Helper()
	text, err := config.Render(format)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// boot runs the script with its root moved to the test's node.
func boot(t *testing.T, node *nodetest.Node, config Config) (string, error) {
	t.Helper()
	before, after, found := strings.Cut(render(t, config, "sh"), "\nroot=''\n")
	if !found {
		t.Fatal("the script has no root to move, and would change this machine")
	}
	output, err := exec.Command("sh", "-c", before+"\nroot='"+node.Root+"'\n"+after).CombinedOutput()
	return string(output), err
}

func nodeOf(t *testing.T, family systemstore.Family) *nodetest.Node {
	node := nodetest.New(t, map[string]string{
		"/etc/os-release":                  "NAME=x\nID=\"derived\"\nID_LIKE='" + family.IDs[0] + "'\n",
		"/etc/containerd/config.toml":      "[plugins.cri.registry]\nconfig_path = '/etc/containerd/certs.d'",
		"/etc/containerd/certs.d/a_1_/a.c": "theirs",
		family.Bundle:                      "",
	})
	command := "/usr/bin/" + family.Command
	node.Put(command, "#!/bin/sh\ncat '"+node.Root+family.Anchors+"'/trustloom-* >'"+node.Root+family.Bundle+"'\n")
	if err := os.Chmod(node.Root+command, 0o755); err != nil {
		t.Fatal(err)
	}
	return node
}

func TestTheAgentAdoptsTheFilesWithoutAChange(t *testing.T) {
	for _, family := range systemstore.Families {
		for _, registries := range [][]string{{"*"}, {"r:5000", "a:1", "[fd00::1]:443"}, {"*", "r"}} {
			t.Run(family.IDs[0]+" "+strings.Join(registries, ","), func(t *testing.T) {
				node := nodeOf(t, family)
				if output, err := boot(t, node, Config{CAs: cas, Registries: registries, SystemStore: true}); err != nil || output != "" {
					t.Fatalf("%v: %s", err, output)
				}
				node.OnChange = func(action, name string) {
					if !strings.HasPrefix(name, installer.StateFolder) {
						t.Errorf("the agent %s %s", action, name)
					}
				}
				agent, err := installer.Open(node.Host, &systemstore.Linux{Host: node.Host}, installer.Options{StoreAccess: true})
				if err != nil {
					t.Fatal(err)
				}
				wish := installer.Wish{Runtime: "containerd://1.7.27"}
				if got := nodetest.Reasons(agent.Apply(t.Context(), wish).Findings()); got != "NotInAnyBundle" {
					t.Errorf("before there is a bundle: %s", got)
				}
				wish.Grants = []installer.Grant{{Bundle: "default", CAs: string(cas.PEM()), Registries: registries, SystemStore: true}}
				if outcome := agent.Apply(t.Context(), wish); outcome.Findings() != nil || outcome.Restarts != nil {
					t.Errorf("with the bundle: %v", outcome)
				}
			})
		}
	}
}

func TestNoFolderIsMadeThatWouldHideSettings(t *testing.T) {
	node := nodetest.New(t, map[string]string{"/etc/containerd/certs.d/_default/hosts.toml": "[host.m]", "/etc/crio/crio.conf": ""})
	output, err := boot(t, node, Config{CAs: cas, Registries: []string{"r"}})
	if err != nil || !strings.Contains(output, "left to the node agent") || node.IsFolder("/etc/containerd/certs.d/r") {
		t.Errorf("%v: %s", err, output)
	}
	if node.Text("/etc/containers/certs.d/r/trustloom.crt") != string(cas.PEM()) {
		t.Error("CRI-O has no CAs")
	}
}

func TestAnUnknownSystemFails(t *testing.T) {
	node := nodetest.New(t, map[string]string{"/etc/os-release": "ID=nixos"})
	if output, err := boot(t, node, Config{CAs: cas, SystemStore: true}); err == nil || !strings.Contains(output, "--system-store=false") {
		t.Errorf("%v: %s", err, output)
	}
}

func TestEveryFormatRunsTheScript(t *testing.T) {
	config := Config{CAs: cas, Registries: []string{"*"}, SystemStore: true}
	for format, keys := range map[string][2]string{"cloud-init": {"write_files", "runcmd"}, "kubeadmconfig": {"files", "preKubeadmCommands"}} {
		var got map[string][]any
		if err := yaml.Unmarshal([]byte(render(t, config, format)), &got); err != nil {
			t.Fatal(err)
		}
		want := map[string][]any{
			keys[0]: {map[string]any{"path": "/var/lib/trustloom/bootstrap.sh", "permissions": "0644", "content": render(t, config, "sh")}},
			keys[1]: {"sh /var/lib/trustloom/bootstrap.sh"},
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", format, diff)
		}
	}
}
