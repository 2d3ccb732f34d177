package reason

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// code is one constant of this package.
type code struct{ name, meaning, section string }

func parse(t *testing.T, path string) *ast.File {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func allCodes(t *testing.T) (codes []code) {
	t.Helper()
	for path := range sources(t, ".", isProduct) {
		for _, declaration := range parse(t, path).Decls {
			group := declaration.(*ast.GenDecl)
			for _, spec := range group.Specs {
				constant := spec.(*ast.ValueSpec)
				name := constant.Names[0].Name
				if constant.Values[0].(*ast.BasicLit).Value != strconv.Quote(name) {
					t.Errorf("the constant %s must have its own name as its value", name)
				}
				codes = append(codes, code{name, strings.TrimSpace(constant.Comment.Text()), strings.TrimSuffix(group.Doc.Text(), ".\n")})
			}
		}
	}
	return codes
}

func isTest(path string) bool {
	return strings.HasSuffix(path, "_test.go") || strings.Contains(path, "/testdata/")
}

func isProduct(path string) bool {
	return strings.HasSuffix(path, ".go") && !isTest(path) && !strings.Contains(path, "/test/") && !strings.Contains(path, "/testkit/")
}

// sources yields the path and the text of the wanted files below a folder, in order.
func sources(t *testing.T, folder string, wanted func(path string) bool) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && path != folder && strings.HasPrefix(entry.Name(), "."):
				return fs.SkipDir
			case entry.IsDir() || !wanted(path):
				return nil
			}
			text, err := os.ReadFile(path)
			if err == nil && !yield(path, string(text)) {
				return fs.SkipAll
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

// UPDATE=1 writes the page.
func TestAPageExplainsEveryCode(t *testing.T) {
	const path = "../../docs/reasons.md"
	page := "# Reason codes\n\nThese appear in the output of `trustloom check` and `status`, in conditions and Events, and as the label `reason`\n" +
		"of metrics. The message beside a code names the cause and the fix. The changelog names any code that changes.\n\n" +
		"<!-- make generate writes this page from internal/reason. -->\n"
	section := ""
	for _, c := range allCodes(t) {
		if c.meaning == "" {
			t.Errorf("%s has no comment, so no page explains it", c.name)
		}
		if c.section != section {
			section = c.section
			page += "\n## " + section + "\n\n| Code | Meaning |\n|---|---|\n"
		}
		page += fmt.Sprintf("| `%s` | %s |\n", c.name, c.meaning)
	}
	if os.Getenv("UPDATE") != "" {
		if err := os.WriteFile(path, []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if written, _ := os.ReadFile(path); string(written) != page {
		t.Error("docs/reasons.md is out of date; run make generate")
	}
}
