package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/test/internal/process"
	"github.com/trustloom/trustloom/test/internal/releases"
)

// namesOf returns the names that one version shows to users, each spelt as the changelog must spell it.
func namesOf(checkout, binary string) ([]string, error) {
	chart := filepath.Join(checkout, "charts", "trustloom")
	commands, commandsErr := verbsAndFlags(binary)
	values, valuesErr := chartValues(chart)
	fields, fieldsErr := crdFields(chart)
	keys, keysErr := annotationsAndLabels(checkout)
	routes, routesErr := releases.Routes(chart)
	return slices.Concat(commands, values, fields, keys, routes), errors.Join(commandsErr, valuesErr, fieldsErr, keysErr, routesErr)
}

// chartVerbs are hidden from the help and from completion.
var chartVerbs = []string{"webhook", "controller", "approver", "node-agent", "apply-crds", "check-nodes"}

// verbsAndFlags returns names such as "trustloom status" and "trustloom status --wait", for a verb and those below it.
// It asks the program as a shell's completion does, which gives one name to a line.
func verbsAndFlags(binary string, verb ...string) ([]string, error) {
	command := strings.Join(append([]string{"trustloom"}, verb...), " ")
	// The verb help takes a verb as its argument, so it completes to verbs and never to a file or a pod.
	flags, flagsErr := completions(binary, slices.Concat(verb, []string{"-"}))
	verbs, verbsErr := completions(binary, slices.Concat([]string{"help"}, verb, []string{""}))
	names, err := []string{command}, errors.Join(flagsErr, verbsErr)
	for _, flag := range flags {
		names = append(names, command+" "+flag)
	}
	for _, hidden := range chartVerbs {
		if len(verb) == 0 && !slices.Contains(verbs, hidden) && process.Run("", binary, hidden, "--help").Err == nil {
			verbs = append(verbs, hidden)
		}
	}
	for _, name := range verbs {
		below, belowErr := verbsAndFlags(binary, slices.Concat(verb, []string{name})...)
		names, err = append(names, below...), errors.Join(err, belowErr)
	}
	return names, err
}

func completions(binary string, words []string) ([]string, error) {
	result := process.Run("", append([]string{binary, "__completeNoDesc"}, words...)...)
	// The last line, such as ":4", is for the shell.
	listed, _, _ := strings.Cut(result.Stdout, ":")
	return strings.Fields(listed), result.Err
}

// schema is the part of a JSON Schema that names fields.
type schema struct {
	Ref         string `json:"$ref"`
	Properties  map[string]schema
	Items       *schema
	Definitions map[string]schema
}

// fields returns the dotted path of each field, after the prefix. A list adds nothing to the path of its items' fields.
func (s schema) fields(prefix string, definitions map[string]schema) (names []string) {
	if s.Ref != "" {
		names = definitions[path.Base(s.Ref)].fields(prefix, definitions)
	}
	if s.Items != nil {
		names = append(names, s.Items.fields(prefix, definitions)...)
	}
	for name, field := range s.Properties {
		names = append(append(names, prefix+name), field.fields(prefix+name+".", definitions)...)
	}
	return names
}

// chartValues returns names such as "wake.podsPerSecond".
func chartValues(chart string) ([]string, error) {
	var values schema
	err := readYAML(filepath.Join(chart, "values.schema.json"), &values)
	return values.fields("", values.Definitions), err
}

// crdFields returns names such as "Signer.v1alpha1.spec.secretName".
func crdFields(chart string) (names []string, err error) {
	files, err := filepath.Glob(filepath.Join(chart, "crds", "*.yaml"))
	for _, file := range files {
		var crd struct {
			Spec struct {
				Names    struct{ Kind string }
				Versions []struct {
					Name   string
					Schema struct{ OpenAPIV3Schema schema }
				}
			}
		}
		err = errors.Join(err, readYAML(file, &crd))
		for _, version := range crd.Spec.Versions {
			name := crd.Spec.Names.Kind + "." + version.Name
			names = append(append(names, name), version.Schema.OpenAPIV3Schema.fields(name+".", nil)...)
		}
	}
	return names, err
}

var keyConstant = regexp.MustCompile(`(\w+)\s+= "(trustloom\.dev/[a-z-]+)"`)

// annotationsAndLabels returns the names such as "trustloom.dev/inject" that the program's source has a constant for.
func annotationsAndLabels(checkout string) (names []string, err error) {
	for _, folder := range []string{"policy", "internal"} {
		err = errors.Join(err, filepath.WalkDir(filepath.Join(checkout, folder), func(file string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") {
				return err
			}
			source, err := os.ReadFile(file)
			for _, match := range keyConstant.FindAllSubmatch(source, -1) {
				// The name of a cache's index looks like a key, but no user sees it.
				if !bytes.HasSuffix(match[1], []byte("Index")) {
					names = append(names, string(match[2]))
				}
			}
			return err
		}))
	}
	return names, err
}

func readYAML[T any](file string, into *T) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := yaml.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}
