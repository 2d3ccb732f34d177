package certsd

import (
	"maps"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/nodetest"
)

const (
	root = ContainerdRoot + "/"
	ours = "ca = [\"trustloom.crt\"] # added by trustloom\n"
)

var (
	corp, lab       = nodetest.CA("corp"), nodetest.CA("lab")
	corpPEM, labPEM = nodetest.PEM(corp), nodetest.PEM(lab)
)

type files = map[string]string

var layouts = map[string]struct {
	roots   string
	before  files
	trust   Trust
	changed files
}{
	"all registries, on an empty node": {
		trust:   Trust{"*": {corp}},
		changed: files{root + "_default/.trustloom": "", root + "_default/trustloom.crt": corpPEM},
	},
	"folders that hide _default get the CAs too": {
		before: files{
			root + "a/ca.crt": "theirs", root + "b/hosts.toml": "[host.m]\n", root + "c/hosts.toml": "", root + "_backup/x": "", root + "file": "",
		},
		trust: Trust{"*": {corp}},
		changed: files{
			root + "_default/.trustloom": "", root + "_default/trustloom.crt": corpPEM, root + "a/trustloom.crt": corpPEM,
			root + "b/trustloom.crt": corpPEM, root + "b/hosts.toml": ours + "[host.m]\n" + ours, root + "c/trustloom.crt": corpPEM,
		},
	},
	"a named registry gets its own CAs and those for all": {
		trust: Trust{"*": {corp}, "r:5000": {lab}, "covered": {corp}},
		changed: files{
			root + "_default/.trustloom": "", root + "_default/trustloom.crt": corpPEM,
			root + "r:5000/.trustloom": "", root + "r:5000/trustloom.crt": nodetest.PEM(corp, lab),
		},
	},
	"the other spelling of a port is used if it is there": {
		before:  files{root + "r_5000_/ca.crt": "theirs", root + "other/ca.crt": "theirs"},
		trust:   Trust{"r:5000": {lab}},
		changed: files{root + "r_5000_/trustloom.crt": labPEM},
	},
	"a new folder inherits the _default that it hides": {
		before: files{root + "_default/hosts.toml": "[host.m]\nca = \"m.pem\"\n", root + "_default/m.pem": "theirs"},
		trust:  Trust{"r": {lab}},
		changed: files{
			root + "r/.trustloom": "", root + "r/trustloom.crt": labPEM, root + "r/m.pem": "-> " + root + "_default/m.pem",
			root + "r/hosts.toml": copyHeader + ours + "[host.m]\nca = [\"m.pem\", \"trustloom.crt\"]\n",
		},
	},
	"a named registry is trusted as a mirror, and its upstream is not": {
		before: files{root + "docker.io/hosts.toml": "[host.\"https://r:443/v2/hub\"]\n", root + "r/ca.crt": "theirs"},
		trust:  Trust{"r": {lab}},
		changed: files{
			root + "r/trustloom.crt": labPEM, root + "docker.io/trustloom-mirror-r.pem": labPEM,
			root + "docker.io/hosts.toml": "[host.\"https://r:443/v2/hub\"]\nca = [\"trustloom-mirror-r.pem\"] # added by trustloom\n",
		},
	},
	"a folder with two names serves both": {
		before:  files{root + "a/ca.crt": "theirs", root + "b": "-> " + root + "a"},
		trust:   Trust{"b": {lab}},
		changed: files{root + "a/trustloom.crt": labPEM},
	},
	"_default hides no folder of a later root": {
		roots:  ContainerdRoot + ":/etc/docker/certs.d",
		before: files{"/etc/docker/certs.d/r/ca.crt": "theirs"},
		trust:  Trust{"*": {corp}},
		changed: files{
			"/etc/docker/certs.d/r/trustloom.crt":     corpPEM,
			"/etc/docker/certs.d/_default/.trustloom": "", "/etc/docker/certs.d/_default/trustloom.crt": corpPEM,
		},
	},
}

func rootsOf(configPath string) []string {
	if configPath == "" {
		configPath = ContainerdRoot
	}
	return Roots(configPath)
}

func expect(t *testing.T, node *nodetest.Node, layers ...files) {
	t.Helper()
	want := files{}
	for _, layer := range layers {
		maps.Copy(want, layer)
	}
	if diff := cmp.Diff(want, node.Files()); diff != "" {
		t.Fatal(diff)
	}
}

func sync(t *testing.T, node *nodetest.Node, configPath string, trust Trust) {
	t.Helper()
	if findings := SyncContainerd(node.Host, rootsOf(configPath), trust); findings != nil {
		t.Fatal(findings)
	}
}

func TestSyncContainerd(t *testing.T) {
	for name, test := range layouts {
		t.Run(name, func(t *testing.T) {
			node := nodetest.New(t, test.before)
			sync(t, node, test.roots, test.trust)
			expect(t, node, test.before, test.changed)

			node.OnChange = func(action, name string) { t.Errorf("a second pass %s %s", action, name) }
			sync(t, node, test.roots, test.trust)

			node.OnChange = nil
			sync(t, node, test.roots, nil)
			expect(t, node, test.before)
			for file := range test.changed {
				if path.Base(file) == MarkerFile && node.IsFolder(path.Dir(file)) {
					t.Errorf("%s is left, and would hide _default", path.Dir(file))
				}
			}
		})
	}
}

// The agent is stopped after each single change in turn, on the way in and on the way out.
func TestACrashAtAnyStepLeavesPullsWorking(t *testing.T) {
	for name, test := range layouts {
		t.Run(name, func(t *testing.T) {
			for steps, crashed := 1, true; crashed; steps++ {
				node := nodetest.New(t, test.before)
				crashed = false
				for _, trust := range []Trust{test.trust, nil} {
					crashed = crashAfter(steps, node, func() { sync(t, node, test.roots, trust) }) || crashed
					checkListedFilesExist(t, node)
					sync(t, node, test.roots, trust)
					if trust != nil {
						expect(t, node, test.before, test.changed)
					}
				}
				expect(t, node, test.before)
			}
		})
	}
}

func crashAfter(steps int, node *nodetest.Node, run func()) (crashed bool) {
	node.OnChange = func(string, string) {
		if steps--; steps == 0 {
			panic("killed")
		}
	}
	defer func() {
		node.OnChange = nil
		if cause := recover(); cause != nil && cause != "killed" {
			panic(cause)
		}
		crashed = steps == 0
	}()
	run()
	return false
}

func checkListedFilesExist(t *testing.T, node *nodetest.Node) {
	t.Helper()
	for name, content := range node.Files() {
		if path.Base(name) != hostsFile || strings.Contains(name, ".tmp/") {
			continue
		}
		endpoints, err := endpointsOf(content)
		if err != nil {
			t.Fatal(err)
		}
		for _, endpoint := range endpoints {
			for _, ca := range endpoint.cas {
				if node.Text(path.Join(path.Dir(name), ca)) == "" {
					t.Fatalf("%s lists %s, which is missing", name, ca)
				}
			}
		}
	}
}

func TestAFolderOfOursFollowsDefaultUntilSomeoneTakesItOver(t *testing.T) {
	node := nodetest.New(t, files{root + "_default/hosts.toml": "[host.old]\n", root + "_default/old.pem": "theirs"})
	trust := Trust{"r": {lab}}
	sync(t, node, "", trust)

	node.Put(root+"_default/hosts.toml", "[host.new]\n")
	node.Delete(root + "_default/old.pem")
	sync(t, node, "", trust)
	base := files{root + "_default/hosts.toml": "[host.new]\n", root + "r/.trustloom": "", root + "r/trustloom.crt": labPEM}
	expect(t, node, base, files{root + "r/hosts.toml": copyHeader + ours + "[host.new]\n" + ours})

	node.Put(root+"r/client.cert", "theirs")
	sync(t, node, "", trust)
	expect(t, node, base, files{root + "r/client.cert": "theirs"})

	sync(t, node, "", nil)
	if node.Text(root+"r/client.cert") != "theirs" || node.Text(root+"r/trustloom.crt") != "" {
		t.Errorf("left %v", node.Files())
	}
}

func TestHostsFilesThatCannotBeEditedAreLeftAndReported(t *testing.T) {
	for content, reason := range map[string]string{
		"server = https://r": "HostsFileNotEditable", "ca = 1": "HostsFileNotEditable",
		"host.m.skip_verify = true": "HostsFileNotEditable", "-> /shared.toml": "HostsFileNotEditable",
	} {
		before := files{root + "_default/hosts.toml": content, "/shared.toml": "[host.m]"}
		node := nodetest.New(t, before)
		if findings := SyncContainerd(node.Host, rootsOf(""), Trust{"*": {corp}}); nodetest.Reasons(findings) != reason {
			t.Errorf("%q: %v", content, findings)
		}
		expect(t, node, before, files{root + "_default/trustloom.crt": corpPEM})
		sync(t, node, "", nil)
		expect(t, node, before)
	}
}

func TestSyncCRIO(t *testing.T) {
	const crio = CRIORoot + "/"
	before := files{crio + "theirs/ca.crt": "theirs", "/etc/docker/certs.d/r:5000/client.cert": "theirs"}
	node := nodetest.New(t, before)
	if findings := SyncCRIO(node.Host, Trust{"*": {corp}, "r:5000": {lab}}); findings != nil {
		t.Fatal(findings)
	}
	expect(t, node, before, files{
		crio + "theirs/trustloom.crt": corpPEM, crio + "r:5000/.trustloom": "", crio + "r:5000/trustloom.crt": nodetest.PEM(corp, lab),
		crio + "r:5000/client.cert": "-> /etc/docker/certs.d/r:5000/client.cert",
	})
	if findings := SyncCRIO(node.Host, nil); findings != nil {
		t.Fatal(findings)
	}
	expect(t, node, before)
}

func TestLoadableLeavesOutWhatGoRefuses(t *testing.T) {
	loadable, findings := Loadable([]certs.Certificate{{Raw: corp.Raw[:100], Subject: "CN=odd"}, corp})
	if nodetest.PEM(loadable...) != corpPEM || !strings.HasPrefix(findings.String(), "CN=odd is left out") || findings.Refused() {
		t.Errorf("got %d certificates and %v", len(loadable), findings)
	}
}
