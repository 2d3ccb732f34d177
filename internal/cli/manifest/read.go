package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	kjson "k8s.io/apimachinery/pkg/util/json"
	kubeyaml "sigs.k8s.io/yaml"
)

const (
	// maxDepth is several times the depth of the deepest CustomResourceDefinitions.
	maxDepth = 200
	// maxListDepth limits lists in lists, since each level decodes the same text again.
	maxListDepth = 8
)

func errTooDeep(line int) *Error {
	return &Error{Line: line, Message: "values are nested more than 200 deep", Hint: "check for a runaway generator or unclosed brackets"}
}

// reader adds documents to a File. Lines in nodes and errors count from the start of the current document.
type reader struct {
	file        *File
	linesBefore int
	// aliasBudget is how many more bytes the file's aliases may expand to. The parser's own limit is not
	// enough: it counts values, so it misses a long string that is repeated, and it restarts in each document.
	aliasBudget int
}

// readSection reads the text between two separators, which is one YAML document or any number of JSON values.
func (r *reader) readSection(section string) *Error {
	head, content := cutHead(section)
	if content == "" {
		return r.addDocument(&document{text: section, value: []byte("null")}, &yaml.Node{})
	}
	afterBrace, hasBrace := strings.CutPrefix(strings.TrimLeft(content, whiteSpace), "{")
	if !hasBrace {
		return r.readYAML(section)
	}
	values, jsonErr := splitJSON(content)
	if jsonErr != nil {
		// YAML in flow style also starts with a brace, but seldom with a quoted key.
		err := r.readYAML(section)
		if err != nil && strings.HasPrefix(strings.TrimSpace(afterBrace), `"`) {
			jsonErr.Line += strings.Count(head, "\n")
			return jsonErr
		}
		return err
	}
	for _, text := range values {
		// The nodes only give lines. For the rare JSON that is not YAML, every object gets the value's first line.
		root := &yaml.Node{Line: 1 + strings.Count(head, "\n")}
		if parsed, err := parseYAML(head + text); err == nil {
			root = parsed.Content[0]
		}
		if err := r.addDocument(&document{text: head + text, isJSON: true, value: withoutRepeatedKeys(text)}, root); err != nil {
			return err
		}
		head = ""
	}
	return nil
}

// readYAML takes lines and limits from yaml.v3's nodes, and the meaning from the function that kubectl calls.
// That function reads YAML 1.1, where "no" is false, while yaml.v3 reads YAML 1.2.
func (r *reader) readYAML(section string) *Error {
	parsed, err := parseYAML(section)
	if err != nil {
		return explainYAMLError(section, err)
	}
	if refusal := r.checkLimits(parsed.Content[0], nil, 0); refusal != nil {
		return refusal
	}
	value, err := kubeyaml.YAMLToJSON(forParser(section))
	if err != nil {
		return explainYAMLError(section, err)
	}
	return r.addDocument(&document{text: section, value: value}, parsed.Content[0])
}

func (r *reader) addDocument(d *document, root *yaml.Node) *Error {
	if err := r.addObjects(d, d.value, root, "", header{}); err != nil {
		return err
	}
	d.line = r.linesBefore + root.Line
	r.file.documents = append(r.file.documents, d)
	r.linesBefore += strings.Count(d.text, "\n")
	return nil
}

// header is what every object and list starts with.
type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"metadata"`
	Items json.RawMessage `json:"items"`
}

// addObjects adds the object at a path in d, or each item if it is a list.
// node gives its line, and list is the header of the list that holds it, if any.
func (r *reader) addObjects(d *document, value []byte, node *yaml.Node, path string, list header) *Error {
	if string(value) == "null" {
		return nil
	}
	head, err := readHeader(value, list)
	if err != nil {
		err.Line = node.Line
		return err
	}
	isList := head.Kind == "List" || strings.HasSuffix(head.Kind, "List") && head.Items != nil
	if !isList {
		object := &Object{
			APIVersion: head.APIVersion, Kind: head.Kind, Namespace: head.Metadata.Namespace, Name: head.Metadata.Name,
			File: r.file.Name, Line: r.linesBefore + node.Line, JSON: bytes.Clone(value), path: path, original: value,
		}
		r.file.Objects = append(r.file.Objects, object)
		d.objects = append(d.objects, object)
		return nil
	}

	if strings.Count(path, "/items/") == maxListDepth {
		return &Error{Line: node.Line, Message: "lists are nested more than 8 deep", Hint: "put the objects in one list"}
	}
	var items []json.RawMessage
	if head.Items != nil && json.Unmarshal(head.Items, &items) != nil {
		return &Error{Line: node.Line, Message: "the items of this list are not a sequence", Hint: `start each item with "- "`}
	}
	itemsNode := node
	for _, field := range fieldsOf(node) {
		if field.key.Value == "items" {
			itemsNode = field.value
		}
	}
	for i, item := range items {
		if err := r.addObjects(d, item, itemAt(itemsNode, i), fmt.Sprintf("%s/items/%d", path, i), head); err != nil {
			return err
		}
	}
	return nil
}

func readHeader(value []byte, list header) (header, *Error) {
	const notAnObject = "this is not a Kubernetes object: "
	var head header
	switch {
	case value[0] == '[':
		return head, &Error{Message: notAnObject + "it is a bare sequence", Hint: "make it the items of a 'kind: List', or separate the objects with ---"}
	case value[0] != '{':
		return head, &Error{Message: notAnObject + "it is plain text", Hint: "give YAML or JSON with apiVersion and kind"}
	case kjson.Unmarshal(value, &head) != nil:
		return head, &Error{Message: "apiVersion, kind, metadata.name and metadata.namespace must be strings", Hint: "put quotes around a value such as 123 or no"}
	}
	if head.Kind == "" && head.APIVersion == "" {
		head.APIVersion, head.Kind = list.APIVersion, strings.TrimSuffix(list.Kind, "List")
	}
	if head.Kind == "" {
		return head, &Error{Message: notAnObject + "it has no kind", Hint: "add kind, or check its spelling and indentation"}
	}
	if head.APIVersion == "" && head.Kind != "List" {
		return head, &Error{Message: notAnObject + "it has no apiVersion", Hint: "add apiVersion, or check its spelling and indentation"}
	}
	head.APIVersion = cmp.Or(head.APIVersion, "v1")
	return head, nil
}
