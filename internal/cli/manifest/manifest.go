// Package manifest reads Kubernetes manifests as kubectl does, and writes them back with changes.
// A changed document keeps its comments and key order, and every other one keeps its text.
package manifest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trustloom/trustloom/internal/kubejson"
)

// File is the content of one manifest file.
type File struct {
	// Name is what to call the file in messages.
	Name string
	// Objects are in file order, with lists expanded.
	Objects []*Object

	documents []*document
	newline   string
	// isJSON is set for a stream of JSON values with no YAML separator or comment.
	isJSON bool
}

// Object is one Kubernetes object.
type Object struct {
	// An item of a typed list, such as a PodList, takes APIVersion and Kind from the list.
	APIVersion, Kind, Namespace, Name string
	File                              string
	Line                              int
	// JSON is the object as kubectl would send it, with every Patch so far applied.
	// Of a key that the file repeats, it has only the last value.
	JSON []byte

	// path is the JSON pointer to the object in its document, and original is the JSON that was read there.
	path     string
	original []byte
}

// document is one YAML document with its separator, or one value of a JSON stream.
type document struct {
	text   string
	line   int
	isJSON bool
	// value is what text means, as JSON.
	value   []byte
	objects []*Object
}

// Error says where and why a file cannot be read.
type Error struct {
	Name          string
	Line          int
	Message, Hint string
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s:%d: %s; %s", e.Name, e.Line, e.Message, e.Hint)
}

// Read parses YAML or JSON. A file with no objects is not an error. Any error is an *Error.
func Read(name string, data []byte) (*File, error) {
	text := decodeText(data)
	file := &File{Name: name, newline: "\n"}
	if firstLine, _, _ := strings.Cut(text, "\n"); strings.HasSuffix(firstLine, "\r") {
		file.newline = "\r\n"
	}
	r := reader{file: file, aliasBudget: 4<<20 + 4*len(text)}
	sections := splitAtSeparators(text)
	for _, section := range sections {
		if err := r.readSection(section); err != nil {
			err.Name, err.Line = name, r.linesBefore+err.Line
			return nil, err
		}
	}
	file.isJSON = len(sections) == 1 && file.documents[0].isJSON && strings.HasPrefix(strings.TrimSpace(text), "{")
	return file, nil
}

// GroupKind returns the object's group and kind.
func (o *Object) GroupKind() schema.GroupKind {
	return schema.FromAPIVersionAndKind(o.APIVersion, o.Kind).GroupKind()
}

// Patch applies an RFC 6902 patch, all of it or none.
func (o *Object) Patch(jsonPatch []byte) error {
	patched, err := applyPatch(o.JSON, jsonPatch)
	if err != nil {
		return fmt.Errorf("patch %s %q: %w", o.Kind, o.Name, err)
	}
	o.JSON = patched
	return nil
}

func applyPatch(value, jsonPatch []byte) ([]byte, error) {
	patch, err := jsonpatch.DecodePatch(jsonPatch)
	if err != nil || len(patch) == 0 {
		return value, err
	}
	return patch.ApplyWithOptions(value, &jsonpatch.ApplyOptions{})
}

// Insert adds an object to the file's text, but not to Objects. It goes right after the document that
// creates its namespace, or else first, so that kubectl applies it before the pods that need it.
func (f *File) Insert(namespace string, objectJSON []byte) error {
	place := 1 + slices.IndexFunc(f.documents, func(d *document) bool { return d.creates(namespace) })
	text, err := f.formatInserted(objectJSON, place)
	if err != nil {
		return fmt.Errorf("%s: %w", f.Name, err)
	}
	if place > 0 && !strings.HasSuffix(f.documents[place-1].text, "\n") {
		f.documents[place-1].text += f.newline
	}
	f.documents = slices.Insert(f.documents, place, &document{text: strings.ReplaceAll(text, "\n", f.newline)})
	return nil
}

func (f *File) formatInserted(objectJSON []byte, place int) (string, error) {
	if f.isJSON {
		// kubectl takes a stream of JSON values, but not one with YAML in it.
		text, err := formatJSON(objectJSON, f.documents[0].text)
		return text + "\n", err
	}
	text, err := rewriteYAML("", []byte("null"), objectJSON)
	if place > 0 {
		text = separator + "\n" + text
	}
	if place < len(f.documents) && !startsWithSeparator(f.documents[place].text) {
		text += separator + "\n"
	}
	return text, err
}

// Bytes writes the file as UTF-8 without a byte-order mark. Documents with no change keep their text.
func (f *File) Bytes() ([]byte, error) {
	var written []byte
	for _, document := range f.documents {
		text, err := document.write(f.newline)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: write the changed document: %w", f.Name, document.line, err)
		}
		written = append(written, text...)
	}
	return written, nil
}

func (d *document) creates(namespace string) bool {
	return slices.ContainsFunc(d.objects, func(o *Object) bool { return o.Kind == "Namespace" && o.Name == namespace })
}

// write returns the document's text with the changes to its objects.
func (d *document) write(newline string) (string, error) {
	var replacements [][]byte
	for _, o := range d.objects {
		if !bytes.Equal(o.JSON, o.original) && !kubejson.Equal(o.JSON, o.original) {
			replacements = append(replacements, fmt.Appendf(nil, `{"op":"replace","path":%q,"value":%s}`, o.path, o.JSON))
		}
	}
	patched, err := applyPatch(d.value, fmt.Appendf(nil, "[%s]", bytes.Join(replacements, []byte(","))))
	if err != nil || len(replacements) == 0 {
		return d.text, err
	}
	head, content := cutHead(d.text)
	if head != "" && !strings.HasSuffix(head, "\n") {
		head += newline
	}
	if d.isJSON {
		spaceAfter := content[len(strings.TrimRight(content, whiteSpace)):]
		text, err := formatJSON(patched, content)
		return head + strings.ReplaceAll(text, "\n", newline) + spaceAfter, err
	}
	text, err := rewriteYAML(content, d.value, patched)
	return head + strings.ReplaceAll(text, "\n", newline), err
}
