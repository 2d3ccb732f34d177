package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
)

func mustRead(t testing.TB, text string) *File {
	t.Helper()
	file, err := Read("in.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func mustWrite(t testing.TB, file *File) string {
	t.Helper()
	written, err := file.Bytes()
	if err != nil {
		t.Fatal(err)
	}
	return string(written)
}

// patched applies the patch to every object that is not named "untouched".
func patched(t *testing.T, text string, patch []byte) string {
	t.Helper()
	file := mustRead(t, text)
	for _, object := range file.Objects {
		if object.Name == "untouched" {
			continue
		}
		if err := object.Patch(patch); err != nil {
			t.Fatal(err)
		}
	}
	return mustWrite(t, file)
}

// Each archive in testdata/patch has the files before, patch and after. UPDATE=1 rewrites after.
func TestPatchKeepsTheText(t *testing.T) {
	paths, _ := filepath.Glob("testdata/patch/*.txtar")
	if len(paths) == 0 {
		t.Fatal("no cases")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			before, patch := string(archive.Files[0].Data), archive.Files[1].Data
			got := patched(t, before, patch)
			if os.Getenv("UPDATE") != "" {
				archive.Files[2].Data = []byte(got)
				if err := os.WriteFile(path, txtar.Format(archive), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want := string(archive.Files[2].Data)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
			crlf := strings.NewReplacer("\n", "\r\n")
			if diff := cmp.Diff(crlf.Replace(want), patched(t, crlf.Replace(before), patch)); diff != "" {
				t.Errorf("with CRLF, -want +got:\n%s", diff)
			}
		})
	}
}

func TestAPatchThatChangesNothingLeavesTheText(t *testing.T) {
	text := "kind: Pod\napiVersion: v1\nmetadata: {name:   a}"
	for _, patch := range []string{`[]`, `null`, `[{"op": "replace", "path": "/metadata/name", "value": "\u0061"}]`} {
		if got := patched(t, text, []byte(patch)); got != text {
			t.Errorf("%s gave %q", patch, got)
		}
	}
}

func TestAPatchThatFailsChangesNothing(t *testing.T) {
	file := mustRead(t, pod("a"))
	err := file.Objects[0].Patch([]byte(`[{"op": "add", "path": "/a", "value": 1}, {"op": "remove", "path": "/b"}]`))
	if got := mustWrite(t, file); err == nil || got != pod("a") {
		t.Errorf("got %q and error %v", got, err)
	}
}

func TestInsertFollowsTheNamespace(t *testing.T) {
	const (
		object    = `{"kind":"A","apiVersion":"v1","metadata":{"namespace":"shop"}}`
		asYAML    = "---\napiVersion: v1\nkind: A\nmetadata:\n  namespace: shop\n"
		namespace = `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"shop"}}`
		other     = `{"apiVersion":"v1","kind":"Pod"}`
	)
	for text, want := range map[string]string{
		pod("a") + "---\n" + namespace:     pod("a") + "---\n" + namespace + "\n" + asYAML,
		namespace + "\n---\n" + pod("a"):   namespace + "\n" + asYAML + "---\n" + pod("a"),
		namespace + other:                  namespace + "\n" + object + "\n" + other,
		"# a\n" + namespace + "\n" + other: "# a\n" + namespace + "\n" + asYAML + "---\n" + other,
	} {
		file := mustRead(t, text)
		if err := file.Insert("shop", []byte(object)); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, mustWrite(t, file)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestInsert(t *testing.T) {
	const (
		object = `{"kind":"ConfigMap","apiVersion":"v1","data":{"ca.crt":"-----BEGIN\nAAAA\n"}}`
		asYAML = "apiVersion: v1\nkind: ConfigMap\ndata:\n  ca.crt: |\n    -----BEGIN\n    AAAA\n"
		asJSON = `{"apiVersion":"v1","kind":"Pod"}`
	)
	for text, want := range map[string]string{
		"":                 asYAML,
		"# a\n" + pod("a"): asYAML + "---\n# a\n" + pod("a"),
		"---\n" + pod("a"): asYAML + "---\n" + pod("a"),
		asJSON:             object + "\n" + asJSON,
		"---\n" + asJSON:   asYAML + "---\n" + asJSON,
		"# a\n" + asJSON:   asYAML + "---\n# a\n" + asJSON,
	} {
		file := mustRead(t, text)
		if err := file.Insert("", []byte(object)); err != nil {
			t.Fatal(err)
		}
		got := mustWrite(t, file)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		if first := mustRead(t, got).Objects[0]; !sameJSON(first.JSON, []byte(object)) {
			t.Errorf("read back as %s", first.JSON)
		}
	}
}
