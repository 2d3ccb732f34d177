package manifest

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"pgregory.net/rapid"
)

// TestMain fixes the seed of the property tests, unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

type fatal interface{ Fatalf(string, ...any) }

var newValues = []string{
	`"x"`, `""`, `"no"`, `"0644"`, `"a: b # c"`, `"two\nlines\n"`, `"no\nend"`, `" lead\n\n"`, `"\u0085é\u0000"`, `"<<"`, `7`, `true`, `null`,
	`[]`, `{}`, `{"name":"n","value":"a\nb"}`, `[{"name":"n"},["x"]]`,
}

// randomPatch makes one operation that applies to value. Choose gives a number below its argument.
func randomPatch(value []byte, choose func(int) int) string {
	var node any
	_ = json.Unmarshal(value, &node)
	path := ""
	for {
		children := slices.DeleteFunc(childrenOf(node), func(f child) bool {
			// These say what the object is, and must stay readable.
			return path == "" && slices.Contains([]string{"apiVersion", "kind", "items", ""}, f.name) ||
				path == "/metadata" && (f.name == "name" || f.name == "namespace")
		})
		step, op := "-", "add"
		index := choose(len(children) + 1)
		if index < len(children) {
			step = strings.NewReplacer("~", "~0", "/", "~1").Replace(children[index].name)
		}
		path += "/" + step
		if index < len(children) {
			node = children[index].value
			if isCollection(node) && (path == "/metadata" || choose(4) > 0) {
				continue
			}
			op = []string{"add", "replace", "remove"}[choose(3)]
		}
		if path == "/metadata" {
			return "[]"
		}
		quoted, _ := json.Marshal(path)
		return fmt.Sprintf(`[{"op":%q,"path":%s,"value":%s}]`, op, quoted, newValues[choose(len(newValues))])
	}
}

type child struct {
	name  string
	value any
}

func isCollection(value any) bool {
	kind := reflect.ValueOf(value).Kind()
	return kind == reflect.Map || kind == reflect.Slice
}

// childrenOf names the items of a sequence by their index.
func childrenOf(value any) (children []child) {
	fields, _ := value.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		children = append(children, child{name, fields[name]})
	}
	items, _ := value.([]any)
	for i, item := range items {
		children = append(children, child{strconv.Itoa(i), item})
	}
	return children
}

// sameJSON compares values, not their spelling.
func sameJSON(a, b []byte) bool {
	var first, second any
	return json.Unmarshal(a, &first) == nil && json.Unmarshal(b, &second) == nil && reflect.DeepEqual(first, second)
}

// expectReadsBack checks that the written file means what the objects now are.
func expectReadsBack(t fatal, file *File) string {
	written, err := file.Bytes()
	if err != nil {
		t.Fatalf("%v", err)
	}
	again, err := Read("out", written)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, written)
	}
	if !slices.EqualFunc(file.Objects, again.Objects, func(a, b *Object) bool { return sameJSON(a.JSON, b.JSON) }) {
		t.Fatalf("this reads back as other objects:\n%s", written)
	}
	return string(written)
}

func checkRandomPatches(t *testing.T, texts []string) {
	rapid.Check(t, func(t *rapid.T) {
		file, err := Read("in", []byte(texts[rapid.IntRange(0, len(texts)-1).Draw(t, "file")]))
		if err != nil {
			t.Fatal(err)
		}
		choose := func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "choice") }
		for range 1 + choose(12) {
			object := file.Objects[choose(len(file.Objects))]
			if err := object.Patch([]byte(randomPatch(object.JSON, choose))); err != nil {
				t.Fatal(err)
			}
		}
		expectReadsBack(t, file)
	})
}

func samples(t testing.TB) []string {
	paths, _ := filepath.Glob("testdata/patch/*.txtar")
	var texts []string
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		text := string(archive.Files[0].Data)
		texts = append(texts, text, strings.ReplaceAll(strings.TrimSpace(text), "\n", "\r\n"))
	}
	return texts
}

func TestAnyPatchReadsBack(t *testing.T) {
	checkRandomPatches(t, samples(t))
}

// checkCommentsStay puts comments after and below random lines, then adds a value to each object.
func checkCommentsStay(t *testing.T, texts []string) {
	rapid.Check(t, func(t *rapid.T) {
		choose := func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "choice") }
		lines := strings.Split(texts[choose(len(texts))], "\n")
		var comments []string
		for i := range 1 + choose(6) {
			comment, at := fmt.Sprintf("# note %d.", i), choose(len(lines))
			ownLine := "\n" + strings.Repeat(" ", choose(10)) + comment
			lines[at] = strings.TrimSuffix(lines[at], "\r") + []string{" " + comment, ownLine, "\n" + ownLine, ownLine + "\n"}[choose(4)]
			comments = append(comments, comment)
		}
		text := strings.Join(lines, "\n")
		file, err := Read("in", []byte(text))
		if err != nil {
			t.Skip("a comment broke the syntax")
		}
		for _, object := range file.Objects {
			if err := object.Patch([]byte(`[{"op":"add","path":"/added","value":[{"a":"b"}]}]`)); err != nil {
				t.Fatal(err)
			}
		}
		written := expectReadsBack(t, file)
		for _, comment := range comments {
			if !strings.Contains(written, comment) {
				t.Fatalf("%q of:\n%s\nis missing in:\n%s", comment, text, written)
			}
		}
	})
}

func TestCommentsStayWhereverTheyAre(t *testing.T) {
	checkCommentsStay(t, samples(t))
}

// TestCorpus does the same to real manifests, from the folder that TRUSTLOOM_CORPUS names.
func TestCorpus(t *testing.T) {
	folder := os.Getenv("TRUSTLOOM_CORPUS")
	if folder == "" {
		t.Skip("TRUSTLOOM_CORPUS is not set")
	}
	paths, _ := filepath.Glob(filepath.Join(folder, "*", "*.yaml"))
	var small []string
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		file := mustRead(t, string(data))
		if len(file.Objects) == 0 || mustWrite(t, file) != string(data) {
			t.Errorf("%s has %d objects, or did not come out as it went in", path, len(file.Objects))
		}
		if len(data) < 32<<10 {
			small = append(small, string(data))
		}
	}
	if len(small) == 0 {
		t.Fatal("the corpus has no manifests")
	}
	checkRandomPatches(t, small)
	checkCommentsStay(t, small)
}

func FuzzReadPatchWrite(f *testing.F) {
	for _, text := range samples(f) {
		f.Add([]byte(text), []byte{0, 1, 1, 0, 1, 0, 1, 2, 3, 5, 8, 13})
	}
	f.Fuzz(func(t *testing.T, data, choices []byte) {
		Recognize(data)
		file, err := Read("in", data)
		if err != nil {
			return
		}
		if written := expectReadsBack(t, file); written != decodeText(data) {
			t.Fatalf("with no patch it came out as %q", written)
		}
		choose := func(n int) (choice int) {
			if len(choices) > 0 {
				choice, choices = int(choices[0])%n, choices[1:]
			}
			return choice
		}
		for patches := 0; patches < 8 && len(choices) > 0 && len(file.Objects) > 0; patches++ {
			object := file.Objects[choose(len(file.Objects))]
			// An odd key, such as an empty one, can make the patch miss, which leaves the object as it was.
			_ = object.Patch([]byte(randomPatch(object.JSON, choose)))
		}
		expectReadsBack(t, file)
	})
}
