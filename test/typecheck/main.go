// Command typecheck fails if a program would not compile for another system. It checks the types of the
// program and of all that it imports, which takes seconds where compiling them takes minutes.
//
// Usage: typecheck PACKAGE OS/ARCH...
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: typecheck PACKAGE OS/ARCH...")
		os.Exit(2)
	}
	for _, platform := range os.Args[2:] {
		if err := checkProgram(os.Args[1], platform); err != nil {
			fmt.Fprintf(os.Stderr, "%s does not compile for %s: %v\n", os.Args[1], platform, err)
			os.Exit(1)
		}
	}
}

// listedPackage is what go list says about a package.
type listedPackage struct {
	ImportPath, Dir string
	GoFiles         []string
	// ImportMap has the real paths of the packages that the standard library vendors.
	ImportMap map[string]string
	Standard  bool
}

func checkProgram(program, platform string) error {
	goos, goarch, _ := strings.Cut(platform, "/")
	list := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap,Standard", program)
	list.Env, list.Stderr = append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=0"), os.Stderr
	output, err := list.Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	c := checker{token.NewFileSet(), types.SizesFor("gc", goarch), map[string]*types.Package{"unsafe": types.Unsafe}}
	// go list prints each package after those that it imports.
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var listed listedPackage
		if err := decoder.Decode(&listed); err != nil {
			return err
		}
		if listed.ImportPath == "unsafe" {
			continue
		}
		if err := c.check(listed); err != nil {
			return err
		}
	}
	return nil
}

type checker struct {
	positions *token.FileSet
	sizes     types.Sizes
	checked   map[string]*types.Package
}

func (c checker) check(listed listedPackage) error {
	var files []*ast.File
	for _, name := range listed.GoFiles {
		file, err := parser.ParseFile(c.positions, filepath.Join(listed.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	var problems []error
	config := types.Config{
		Importer:         importer{c.checked, listed.ImportMap},
		Sizes:            c.sizes,
		IgnoreFuncBodies: listed.Standard,
		Error:            func(err error) { problems = append(problems, err) },
	}
	// Check returns only the first of the problems.
	c.checked[listed.ImportPath], _ = config.Check(listed.ImportPath, c.positions, files, nil)
	return errors.Join(problems...)
}

type importer struct {
	checked   map[string]*types.Package
	realPaths map[string]string
}

func (i importer) Import(path string) (*types.Package, error) {
	if realPath, vendored := i.realPaths[path]; vendored {
		path = realPath
	}
	if imported := i.checked[path]; imported != nil {
		return imported, nil
	}
	return nil, fmt.Errorf("go list has not named %s", path)
}
