package certsd

import (
	"strings"
	"testing"

	"github.com/trustloom/trustloom/internal/testkit/nodetest"
)

func TestConfigPath(t *testing.T) {
	const (
		v2, v3   = "[plugins.\"io.containerd.grpc.v1.cri\".registry]\n", "[plugins.\"io.containerd.cri.v1.images\".registry]\n"
		imports  = "version = 2\nimports = ['conf.d/*.toml']\n"
		nvidia   = "[plugins.\"io.containerd.grpc.v1.cri\".containerd]\ndefault_runtime_name = 'nvidia'\n"
		discards = "version = 3\n[plugins.'io.containerd.cri.v1.images']\ndiscard_unpacked_layers = true\n"
		fix      = "  config_path = \"/etc/containerd/certs.d\""
	)
	for name, test := range map[string]struct{ release, config, imported, want, reason, says string }{
		"version 1":                  {release: "1.7.27", config: "[plugins.cri.registry]\nconfig_path = '/a'", want: "/a"},
		"version 2":                  {release: "1.6.20~ds1", config: "version = 2\n" + v2 + "config_path = '/a'", want: "/a"},
		"version 2 on containerd 2":  {release: "2.1.4-k3s1", config: "version = 2\n" + v2 + "config_path = '/a'", want: "/a"},
		"version 3":                  {release: "2.2.0", config: "version = 3\n" + v3 + "config_path = '/a'", want: "/a"},
		"the old table in version 3": {release: "2.0.0", config: "version = 3\n" + v2 + "config_path = '/a'", reason: "ConfigPathUnusable", says: v3 + fix},
		"not set":                    {release: "1.7.27", config: "version = 2", reason: "ConfigPathUnusable", says: "/etc/containerd/config.toml, and restart containerd:\n" + v2 + fix},
		"no file":                    {release: "2.2.0", reason: "ConfigPathUnusable", says: v3 + fix},
		"legacy mirrors": {
			release: "1.7.27", config: "version = 2\n[plugins.\"io.containerd.grpc.v1.cri\".registry.mirrors.\"docker.io\"]\nendpoint = ['x']",
			reason: "ConfigPathUnusable", says: "move registry.mirrors",
		},
		"not imported by 1.6": {release: "1.6.20", config: imports, imported: v2 + "config_path = '/a'", reason: "ConfigPathUnusable"},
		"imported":            {release: "1.7.27", config: imports, imported: v2 + "config_path = '/a'", want: "/a"},
		"wiped out by an import before 2.0": {
			release: "1.7.27", config: imports + v2 + "config_path = '/a'", imported: nvidia, reason: "ConfigPathUnusable", says: "lines in /etc/containerd/conf.d/x.toml",
		},
		"merged with an import from 2.0": {release: "2.0.0", config: imports + v2 + "config_path = '/a'", imported: nvidia, want: "/a"},
		"importing itself":               {release: "2.0.0", config: "version = 3\nimports = ['*.toml']\n" + v3 + "config_path = '/a'", want: "/a"},
		"a list before 2.1":              {release: "1.7.27", config: "version = 2\n" + v2 + "config_path = '/a:/b'", want: "/a:/b"},
		"a list from 2.1":                {release: "2.2.0", config: "version = 3\n" + v3 + "config_path = '/a:/b'", reason: "ConfigPathUnusable", says: "is a list"},
		"a list with local pulls": {
			release: "2.2.0", want: "/a:/b",
			config: "version = 3\n[plugins.'io.containerd.cri.v1.images']\nuse_local_image_pull = true\n" + v3 + "config_path = '/a:/b'",
		},
		"AKS":                 {release: "2.0.0", config: "version = 2\n" + v3 + "config_path = '/a'", want: "/a"},
		"AKS's table on 1.7":  {release: "1.7.27", config: "version = 2\n" + v3 + "config_path = '/a'", reason: "ConfigPathUnusable", says: v2 + fix},
		"both tables":         {release: "2.0.0", config: "version = 2\n" + v3 + "config_path = '/a'\n" + v2, reason: "ConfigPathUnusable", says: v2 + fix},
		"version 1 from 2.0":  {release: "2.1.9", config: "[plugins.cri.registry]\nconfig_path = '/a'", reason: "ConfigPathUnusable", says: v3 + fix},
		"EKS":                 {release: "2.1.5", config: discards + v3 + "config_path = '/a:/b'", want: "/a:/b"},
		"the default of 2.2":  {release: "2.2.0", config: discards, want: "/etc/containerd/certs.d:/etc/docker/certs.d"},
		"no default till 2.2": {release: "2.1.5", config: discards, reason: "ConfigPathUnusable"},
		"relative":            {release: "2.2.0", config: "version = 3\n" + v3 + "config_path = 'a'", reason: "ConfigPathUnusable", says: "not an absolute path"},
		"damaged":             {release: "2.2.0", config: "version = ", reason: "ConfigUnreadable", says: "cannot read containerd's configuration: /etc/containerd/config.toml"},
	} {
		t.Run(name, func(t *testing.T) {
			node := nodetest.New(t, files{"/etc/containerd/conf.d/x.toml": test.imported})
			if test.config != "" {
				node.Put(defaultConfigFile, test.config)
			}
			got, findings := ConfigPath(node.Host, "", test.release)
			if got != test.want || findings.Refused() != (test.reason != "") ||
				nodetest.Reasons(findings) != test.reason || !strings.Contains(findings.String(), test.says) {
				t.Errorf("got %q and %v", got, findings)
			}
		})
	}
}
