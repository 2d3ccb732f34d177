package containers

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/trustloom/trustloom/internal/node/containers/merge"
	"github.com/trustloom/trustloom/internal/node/machine/installer"
)

// An agent that misread a record would take the CAs that it had added for the image's own, and never remove them.
func TestTheRecordOfAReleaseOpensWhole(t *testing.T) {
	want := &record{
		Ledger: merge.Ledger{
			Since: time.Date(2026, 12, 1, 8, 30, 0, 123456789, time.UTC),
			Stores: []*merge.Store{
				{
					Path: "/etc/ssl/certs/ca-certificates.crt", Kind: "supplied", Added: []string{"01a40123456789abcdef"},
					Revision: "r2", Merged: true, Supplied: "5b21fedcba9876543210",
				},
				{
					Path: "/opt/jdk/lib/security/cacerts", Kind: "file", Added: []string{"019f00112233aabbccdd"}, Revision: "r2",
					Problem: "encrypted", Faulty: "12-3456-789", Encrypted: []string{"019f00112233aabbccdd"}, Rounds: 10000,
				},
				{Path: "/app/cacert.pem", Kind: "maybeFile"},
				{Path: "/etc/ssl/certs", Kind: "hashed"},
				{Path: "/usr/local/share/ca-certificates", Kind: "anchors"},
				{Path: "/data/ca.pem", Kind: "inVolume"},
				{Path: "/loop", Kind: "unreachable", Problem: "too many links"},
			},
		},
		Layer:  layer{Path: "/run/containerd/io.containerd.runtime.v2.task/k8s.io/id/rootfs", Identity: identity{Device: 52, Inode: 1234}, Image: "5f3a"},
		Placed: true, Searched: true, SearchProblem: "too deep", Attended: true, NewImage: true, Late: true,
	}
	if diff := cmp.Diff(want, records("testdata/0.2.0").load("every-field")); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	if got := records(installer.ContainersFolder).file("id"); got != "/var/lib/trustloom/containers/id.json" {
		t.Errorf("a record is looked for at %s, where no release wrote it", got)
	}
}
