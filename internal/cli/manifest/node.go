package manifest

import (
	"cmp"
	"slices"

	"go.yaml.in/yaml/v3"
)

// resolve returns the node that an alias refers to, or node itself.
func resolve(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

// field is one entry of a mapping.
type field struct{ key, value *yaml.Node }

// fieldsOf lists a mapping's entries, with those of a merge key (<<) in its place.
// For kubectl the last entry with a name counts, so a merge overrides the keys above it.
func fieldsOf(node *yaml.Node) (fields []field) {
	node = resolve(node)
	if node.Kind == yaml.SequenceNode {
		// Of several merged mappings, the first counts.
		for _, merged := range slices.Backward(node.Content) {
			fields = append(fields, fieldsOf(merged)...)
		}
		return fields
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Tag == "!!merge" {
			fields = append(fields, fieldsOf(pair[1])...)
		} else {
			fields = append(fields, field{key: pair[0], value: pair[1]})
		}
	}
	return fields
}

// itemAt returns an item of a sequence. If there is none, it returns a blank node on the sequence's line.
func itemAt(sequence *yaml.Node, index int) *yaml.Node {
	if items := resolve(sequence).Content; index < len(items) {
		return items[index]
	}
	return &yaml.Node{Line: sequence.Line}
}
