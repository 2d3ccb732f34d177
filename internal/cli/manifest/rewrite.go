package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"index/suffixarray"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	kjson "k8s.io/apimachinery/pkg/util/json"
	kubeyaml "sigs.k8s.io/yaml"
)

var (
	// leadingKeys come first among the keys that are added to a mapping. The others are sorted.
	leadingKeys = []string{"apiVersion", "kind", "metadata", "name", "key"}
	// needsQuotes matches the strings that must be in double quotes: those whose white space yaml.v3 writes
	// wrongly, and those that YAML 1.1 takes for a merge key, a boolean or a number in base 60.
	needsQuotes = regexp.MustCompile(`^\s|\n\n$|[\x{85}\x{2028}\x{2029}]|^(<<|(?i:y|n|yes|no|on|off)|[\d_]+(:\d\d?)+)$`)
	// looseComment matches a comment on a line of its own, or after an opening bracket.
	looseComment = regexp.MustCompile(`(?m)(?:^|[\[{][ \t])[ \t]*(#[^\r\n\x{85}\x{2028}\x{2029}]*)`)
)

// rewriteYAML changes a document that means oldJSON so that it means wantJSON.
// It keeps comments and key order, and writes out aliases and merge keys.
func rewriteYAML(text string, oldJSON, wantJSON []byte) (string, error) {
	var old, want, got any
	parsed, err := parseYAML(text)
	if err := cmp.Or(err, kjson.Unmarshal(oldJSON, &old), kjson.Unmarshal(wantJSON, &want)); err != nil {
		return "", err
	}
	comments := append(forParser(text), lineComments(parsed)...)
	parsed.Content[0] = updated(parsed.Content[0], old, want)

	var encoded strings.Builder
	encoder := yaml.NewEncoder(&encoded)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err = cmp.Or(encoder.Encode(parsed), encoder.Close())
	// A line that starts with # may also be part of a string, so the old values count as kept.
	written := droppedComments(comments, encoded.String()+fmt.Sprint(old)) + encoded.String()

	// Read the result back as kubectl will. The parsers' errors are left out, since they may quote a Secret.
	readBack, readErr := kubeyaml.YAMLToJSON([]byte(written))
	if cmp.Or(err, readErr, kjson.Unmarshal(readBack, &got)) != nil || !reflect.DeepEqual(got, want) {
		return "", errors.New("it has a value that YAML cannot hold; convert the file to JSON")
	}
	return written, nil
}

// lineComments returns the comments that follow a key or a value, one to a line.
func lineComments(node *yaml.Node) []byte {
	comments := []byte(node.LineComment + "\n")
	for _, child := range node.Content {
		comments = append(comments, lineComments(child)...)
	}
	return comments
}

// droppedComments returns the comments in text that kept does not contain, so that they can go to the top.
// They are those of a removed entry, and a few that yaml.v3 has no place for.
func droppedComments(text []byte, kept string) string {
	var dropped strings.Builder
	index, seen := suffixarray.New([]byte(kept)), map[string]bool{}
	for _, match := range looseComment.FindAllSubmatch(text, -1) {
		if comment := bytes.TrimSpace(match[1]); index.Lookup(comment, 1) == nil && !seen[string(comment)] {
			seen[string(comment)] = true
			dropped.WriteString(string(comment) + "\n")
		}
	}
	return dropped.String()
}

// updated returns a new node that means want. It takes comments, order and style from node, which means old.
// For a value that is new, node is blank.
func updated(node *yaml.Node, old, want any) *yaml.Node {
	source, result := resolve(node), &yaml.Node{}
	switch want := want.(type) {
	case map[string]any:
		oldFields, _ := old.(map[string]any)
		result.Kind, result.Content = yaml.MappingNode, updatedFields(source, oldFields, want)
	case []any:
		oldItems, _ := old.([]any)
		result.Kind, result.Content = yaml.SequenceNode, updatedItems(source, oldItems, want)
	default:
		result = updatedScalar(source, old, want)
	}
	if result.Kind == source.Kind && !slices.ContainsFunc(result.Content, needsOwnLine) {
		result.Style |= source.Style & yaml.FlowStyle
	}
	result.HeadComment, result.LineComment, result.FootComment = node.HeadComment, node.LineComment, node.FootComment
	return result
}

// updatedScalar keeps the spelling of a value that has not changed, where yaml.v3 can write it.
func updatedScalar(source *yaml.Node, old, want any) *yaml.Node {
	result := &yaml.Node{Kind: yaml.ScalarNode, Tag: source.Tag, Style: source.Style, Value: source.Value}
	text, isString := want.(string)
	switch {
	case isString && needsQuotes.MatchString(text):
		result.Tag, result.Style, result.Value = "!!str", yaml.DoubleQuotedStyle, text
	case source.Kind == yaml.ScalarNode && old == want && source.Style&yaml.FoldedStyle == 0 && want != "":
	case isString:
		result.Tag, result.Style, result.Value = "!!str", 0, text
	default:
		_ = result.Encode(want) // A number, a boolean or null always encodes.
	}
	return result
}

// updatedFields leaves each key at its place, and adds new keys at the end.
func updatedFields(mapping *yaml.Node, old, want map[string]any) (content []*yaml.Node) {
	var names []string
	fields := map[string]field{}
	for _, f := range fieldsOf(mapping) {
		name := keyName(f.key, old)
		// Of a repeated key, the last value counts.
		names, fields[name] = append(names, name), f
	}
	isWritten := map[string]bool{}
	for _, name := range slices.Concat(names, leadingKeys, slices.Sorted(maps.Keys(want))) {
		if _, isWanted := want[name]; !isWanted || isWritten[name] {
			continue
		}
		isWritten[name] = true
		key := updated(cmp.Or(fields[name].key, &yaml.Node{}), name, name)
		value := updated(cmp.Or(fields[name].value, &yaml.Node{}), old[name], want[name])
		placeLineComment(key, value)
		content = append(content, key, value)
	}
	return content
}

// keyName returns the name that kubectl gives to a key of a mapping, such as "true" for on and "16" for 0x10.
func keyName(key *yaml.Node, mapping map[string]any) string {
	text := resolve(key).Value
	var respelled map[string]int
	if _, found := mapping[text]; !found && kubeyaml.Unmarshal([]byte(text+": 0"), &respelled) == nil {
		for name := range respelled {
			return name
		}
	}
	return text
}

// updatedItems pairs old and new items by name or value, so that comments stay with their item.
// If the length has not changed, items with no name are paired by position.
func updatedItems(sequence *yaml.Node, old, want []any) (content []*yaml.Node) {
	next := 0
	for _, item := range want {
		name := nameOf(item)
		skipped := slices.IndexFunc(old[next:], func(oldItem any) bool {
			return nameOf(oldItem) == name && (name != "" || len(old) == len(want) || reflect.DeepEqual(oldItem, item))
		})
		node, oldItem := &yaml.Node{}, any(nil)
		if skipped >= 0 {
			next += skipped + 1
			node, oldItem = itemAt(sequence, next-1), old[next-1]
		}
		node = updated(node, oldItem, item)
		placeLineComment(node, node)
		content = append(content, node)
	}
	return content
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}

func isBlock(node *yaml.Node) bool { return len(node.Content) > 0 && node.Style&yaml.FlowStyle == 0 }

// needsOwnLine reports whether a node cannot be written between brackets.
// There yaml.v3 loses comments, and writes an empty null as an empty string.
func needsOwnLine(node *yaml.Node) bool {
	return isBlock(node) || node.HeadComment+node.LineComment+node.FootComment != "" || node.Tag == "!!null" && node.Value == ""
}

// placeLineComment moves the comment on an entry's first line to the node on which yaml.v3 can write it.
// For an item of a sequence, key and value are the same node.
func placeLineComment(key, value *yaml.Node) {
	comment := key.LineComment
	key.LineComment = ""
	comment, value.LineComment = strings.TrimSpace(comment+" "+value.LineComment), ""
	switch {
	case !isBlock(value):
		value.LineComment = comment
	case key != value:
		key.LineComment = comment
	default:
		key.HeadComment = strings.TrimSpace(key.HeadComment + "\n" + comment)
	}
}
