//go:build e2e

package image

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/test/internal/kubetest"
)

// BenchmarkUnpack unpacks 50,000 files in 1,000 folders, in turn in a merged container and in one that opts out.
//
//	make e2e E2E=./test/e2e/image TESTFLAGS='-run NONE -bench Unpack -benchtime 1x'
func BenchmarkUnpack(b *testing.B) {
	const rounds = 5
	install(b)
	loadSmallImage(b, "plain", withVendorsBundle)
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	for i := range 50_000 {
		kubetest.Must(b, files.WriteHeader(&tar.Header{Name: fmt.Sprintf("%d/%d/%d.js", i/1000, i/50, i), Mode: 0o644, Size: 512}))
		_, err := files.Write(make([]byte, 512))
		kubetest.Must(b, err)
	}
	folder := b.TempDir()
	kubetest.Must(b, files.Close())
	kubetest.Must(b, os.WriteFile(folder+"/files.tar", archive.Bytes(), 0o644))

	namespace, _ := newTeam(b)
	merged, plain := podOf(namespace, "plain"), podOf(namespace, "plain")
	plain.Annotations = kubetest.Annotations("inject=false")
	for _, pod := range []*corev1.Pod{merged, plain} {
		mountHostPath(pod, 0, folder, "/in", true)
		start(b, pod)
	}
	awaitFile(b, merged, "plain", systemBundle, pemOf(vendor, corp))
	times := map[*corev1.Pod][]time.Duration{}
	for round, order := 0, []*corev1.Pod{merged, plain}; round < rounds; round++ {
		for _, pod := range order {
			const script = `busybox mkdir $0 && cat /proc/uptime && busybox tar -xf /in/files.tar -C $0 && cat /proc/uptime`
			result := cluster.Exec(pod, "", "sh", "-c", script, fmt.Sprint("/out-", round))
			kubetest.Must(b, result.Err)
			var began, ended, idle float64
			_, err := fmt.Sscan(result.Stdout, &began, &idle, &ended)
			kubetest.Must(b, err)
			times[pod] = append(times[pod], time.Duration((ended-began)*float64(time.Second)))
		}
		order[0], order[1] = order[1], order[0]
	}
	b.Log("merged:", times[merged], "opted out:", times[plain])
	b.ReportMetric(median(times[merged])/median(times[plain]), "ratio")
	b.ReportMetric(0, "ns/op")
}
