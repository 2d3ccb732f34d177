package reason

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestEveryCodeHasItsMeaning(t *testing.T) {
	paths, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	codes := 0
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			group, isGroup := declaration.(*ast.GenDecl)
			if !isGroup || group.Tok != token.CONST {
				continue
			}
			for _, spec := range group.Specs {
				codes++
				constant := spec.(*ast.ValueSpec)
				name, comment := constant.Names[0].Name, strings.TrimSpace(constant.Comment.Text())
				if constant.Values[0].(*ast.BasicLit).Value != strconv.Quote(name) {
					t.Errorf("the constant %s must have its own name as its value", name)
				}
				if comment == "" || Meanings()[name] != comment {
					t.Errorf("%s needs a comment on its line, and has the meaning %q", name, Meanings()[name])
				}
			}
		}
	}
	if codes == 0 || codes != len(Meanings()) {
		t.Errorf("%d codes have %d meanings", codes, len(Meanings()))
	}
}
