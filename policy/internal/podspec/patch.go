package podspec

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
)

// Patch collects the operations of an RFC 6902 patch.
type Patch struct {
	operations []operation
}

type operation struct {
	Op, Path string
	Value    any
}

// Set gives the member at pointer a value, whether or not it has one.
func (p *Patch) Set(pointer string, value any) {
	if p.operations == nil {
		p.operations = make([]operation, 0, 24) // Enough for a pod of three containers.
	}
	p.operations = append(p.operations, operation{"add", pointer, value})
}

// Remove takes out the member or item at pointer.
func (p *Patch) Remove(pointer string) {
	p.operations = append(p.operations, operation{Op: "remove", Path: pointer})
}

// Reset forgets all operations.
func (p *Patch) Reset() { p.operations = nil }

// Empty reports whether the patch would do nothing.
func (p *Patch) Empty() bool { return len(p.operations) == 0 }

// JSON returns the patch, or nil if it is empty.
func (p *Patch) JSON() ([]byte, error) {
	if p.Empty() {
		return nil, nil
	}
	const typicalOperation = 160
	patch := append(make([]byte, 0, typicalOperation*len(p.operations)), '[')
	for _, o := range p.operations {
		patch = appendString(patch, `{"op":`, o.Op)
		patch = appendString(patch, `,"path":`, o.Path)
		// Most operations add a variable with a literal value. Those are written without reflection, for speed.
		if variable, ok := o.Value.(*corev1.EnvVar); ok && variable.ValueFrom == nil && variable.Value != "" {
			patch = appendString(patch, `,"value":{"name":`, variable.Name)
			patch = append(appendString(patch, `,"value":`, variable.Value), '}')
		} else if o.Value != nil {
			value, err := json.Marshal(o.Value)
			if err != nil {
				return nil, err
			}
			patch = append(append(patch, `,"value":`...), value...)
		}
		patch = append(patch, "},"...)
	}
	return append(patch[:len(patch)-1], ']'), nil
}

// appendString appends prefix, and then text as a JSON string. Like encoding/json, it replaces invalid UTF-8.
func appendString(out []byte, prefix, text string) []byte {
	out, _ = jsontext.AppendQuote(append(out, prefix...), text)
	return out
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// Annotate sets an annotation of the object at root, whose metadata may be missing.
func (p *Patch) Annotate(root string, metadata **Metadata, key, value string) {
	switch {
	case *metadata == nil:
		p.Set(root+"/metadata", map[string]map[string]string{"annotations": {key: value}})
		*metadata = &Metadata{Annotations: map[string]string{}}
	case len((*metadata).Annotations) == 0:
		p.Set(root+"/metadata/annotations", map[string]string{key: value})
		(*metadata).Annotations = map[string]string{}
	case (*metadata).Annotations[key] != value:
		p.Set(root+"/metadata/annotations/"+pointerEscapes.Replace(key), value)
	}
	(*metadata).Annotations[key] = value
}

// Unannotate removes an annotation of the object at root, if it is there.
func (p *Patch) Unannotate(root string, metadata *Metadata, key string) {
	if metadata == nil {
		return
	}
	if _, found := metadata.Annotations[key]; !found {
		return
	}
	delete(metadata.Annotations, key)
	if len(metadata.Annotations) == 0 {
		p.Remove(root + "/metadata/annotations")
	} else {
		p.Remove(root + "/metadata/annotations/" + pointerEscapes.Replace(key))
	}
}

// appendItems creates a missing list: appending to one would fail the patch, and with it the pod.
func appendItems[T any](p *Patch, pointer string, list *[]T, items []T) {
	if len(items) == 0 {
		return
	}
	if items = slices.Clone(items); len(*list) == 0 {
		p.Set(pointer, items)
	} else {
		end := pointer + "/-"
		for i := range items {
			p.Set(end, &items[i])
		}
	}
	*list = append(*list, items...)
}

// removeItem drops a list with its last item, as the API server does, so that results compare equal.
func removeItem[T any](p *Patch, pointer string, list *[]T, index int) {
	if index < 0 {
		return
	}
	if *list = slices.Delete(*list, index, index+1); len(*list) == 0 {
		p.Remove(pointer)
	} else {
		p.Remove(pointer + "/" + strconv.Itoa(index))
	}
}
