//go:build e2e

package image

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/test/internal/node"
)

// serveIndex is a package index with requests and what that needs, made from the files in the clients' image.
func serveIndex(t *testing.T) string {
	mux := http.NewServeMux()
	mux.HandleFunc("/hello", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })
	mux.HandleFunc("/simple/{name}/", func(w http.ResponseWriter, r *http.Request) {
		name := strings.ReplaceAll(r.PathValue("name"), "-", "_")
		fmt.Fprintf(w, `<!DOCTYPE html><a href="/wheels/%s/%[1]s-1-py3-none-any.whl">wheel</a>`, name)
	})
	mux.HandleFunc("/wheels/{name}/", func(w http.ResponseWriter, r *http.Request) {
		if err := writeWheel(w, r.PathValue("name")); err != nil {
			t.Error(err)
		}
	})
	return node.ServeHandler(t, corp, mux)
}

func writeWheel(to io.Writer, name string) error {
	metadata := "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1\n"
	if name == "requests" {
		metadata += "Requires-Dist: certifi\nRequires-Dist: urllib3\nRequires-Dist: idna\nRequires-Dist: charset_normalizer\n"
	}
	info, packages := name+"-1.dist-info/", clientsFolder("image")+sitePackages
	files := map[string]string{info + "METADATA": metadata, info + "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n", info + "RECORD": ""}
	err := fs.WalkDir(os.DirFS(packages), name, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(file, ".pyc") {
			files[file] = text(packages + "/" + file)
		}
		return err
	})
	wheel := zip.NewWriter(to)
	for file, content := range files {
		entry, failure := wheel.CreateHeader(&zip.FileHeader{Name: file})
		if failure == nil {
			_, failure = io.WriteString(entry, content)
		}
		err = errors.Join(err, failure)
	}
	return errors.Join(err, wheel.Close())
}

func testVirtualEnvironments(t *testing.T) {
	namespace, _ := newTeam(t)
	pod := start(t, clientsPod(namespace))
	script, err := os.ReadFile("testdata/venvs.sh")
	if err != nil {
		t.Fatal(err)
	}
	expectOutput(t, pod, strings.TrimSpace(strings.Repeat("hello ", 20)), "sh", "-c", string(script), "venvs.sh", serveIndex(t))
	awaitStatus(t, pod, drift.PodCurrent, "")
}
