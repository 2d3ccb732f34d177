package containers

import (
	"os"
	"strings"
	"testing"
)

func TestAStartFindsItsLayerBesideTheShimsFolderOrInTheRuntimesTable(t *testing.T) {
	const bundles, layer = "/run/containerd/tasks", "/run/containerd/tasks/app/rootfs"
	for name, test := range map[string]struct {
		shimFolder string
		hasTable   bool
	}{
		"with no need for the table":        {shimFolder: bundles + "/sandbox"},
		"where a folder only has that name": {shimFolder: "/elsewhere/sandbox", hasTable: true},
	} {
		node := newCRIO(t)
		agent := node.startAgent()
		pod, described := node.create("shop", "app", waiting)
		node.put(bundles+"/app/config.json", "")
		node.put("/elsewhere/app/rootfs"+systemBundle, vendors)
		node.must(os.Rename(node.root+layerOf("app"), node.root+layer))
		node.must(os.Remove(node.root + "/proc/100/root"))
		node.link("/proc/100/root", node.root+layer)
		node.link("/proc/10/cwd", test.shimFolder)
		node.put("/proc/100/mountinfo", strings.Replace(node.table, layerOf("app"), "/", 1))
		node.put("/proc/10/mountinfo", "")
		if test.hasTable {
			node.put("/proc/10/mountinfo", strings.Replace(node.table, layerOf("app"), layer, 1))
		}

		node.must(agent.StartContainer(agent.lifetime, pod, described))
		agent.await("app", "", false)
		agent.stop()
		if node.text(layer+certifi) != vendors+corps || node.text("/elsewhere/app/rootfs"+systemBundle) != vendors {
			t.Errorf("%s: the container's layer alone should have the CA", name)
		}
	}
}
