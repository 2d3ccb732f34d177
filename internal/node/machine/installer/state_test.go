package installer

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/internal/testkit/nodetest"
)

// firstFormat has every field that the first release wrote. Nodes keep such files, so it never changes.
const firstFormat = `
wish:
  runtime: containerd://1.7.27
  grants: [{bundle: default, revision: r1, generation: 1, cas: %[1]q, registries: ["*"], systemStore: true}]
  kubelet: {folder: /etc/kubelet.d, profile: Intermediate, minVersion: VersionTLS12, cipherSuites: [A]}
unclaimed: [{cas: %[1]q, systemStore: true}]
adoptedStore: true
adoptedRegistries: true
configPaths: [/etc/containerd/certs.d]
containerd: {process: boot/100, configPath: /etc/containerd/certs.d}
store: {stale: true, adding: [a], removing: [b], owned: [c]}
runtime: {process: boot/100, added: [d], removed: [e]}
kubelet: {process: boot/200, dropIn: text}
dropIn: /etc/kubelet.d/90-trustloom-tls.conf
sentinel: /run/trustloom/reboot-required
`

func TestStateOfTheFirstReleaseIsReadWhole(t *testing.T) {
	f := newFixture(t)
	stored, err := yaml.YAMLToJSON(fmt.Appendf(nil, firstFormat, nodetest.PEM(corp)))
	if err != nil {
		t.Fatal(err)
	}
	f.Put(stateFile, string(stored))
	if err := f.open().save(); err != nil {
		t.Fatal(err)
	}
	saved, err := yaml.YAMLToJSON([]byte(f.Text(stateFile)))
	if diff := cmp.Diff(string(stored), string(saved)); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}
