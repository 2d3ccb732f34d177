package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
)

// forParser prepares text as kubectl does. Every line ends with \n alone, which matters in a block scalar.
// Bytes that are not UTF-8, such as Latin-1 in a comment, are replaced.
func forParser(text string) []byte {
	text = strings.ReplaceAll(strings.TrimSuffix(text, "\n")+"\n", "\r\n", "\n")
	valid, _ := unicode.UTF8.NewDecoder().Bytes([]byte(text))
	return valid
}

// parseYAML returns a document node. Its only child is the value, or a blank node if there is none.
func parseYAML(text string) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(forParser(text)))
	var parsed yaml.Node
	if err := decoder.Decode(&parsed); errors.Is(err, io.EOF) {
		return &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{}}}, nil
	} else if err != nil {
		return nil, err
	}
	// kubectl's parser would silently drop whatever follows.
	if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return nil, cmp.Or(err, errors.New("more follows the end of the document"))
	}
	return &parsed, nil
}

func errAliases(line int) *Error {
	return &Error{Line: line, Message: "YAML aliases expand to far more than the file's size", Hint: "write the values out, or use fewer aliases of aliases"}
}

// checkLimits refuses what would be costly or impossible to turn into JSON.
// alias is the outermost alias that led to node, or nil.
func (r *reader) checkLimits(node, alias *yaml.Node, depth int) *Error {
	const bytesPerNode = 16
	if alias != nil {
		r.aliasBudget -= bytesPerNode + len(node.Value)
	}
	switch {
	case alias != nil && (r.aliasBudget < 0 || depth > maxDepth):
		return errAliases(alias.Line)
	case depth > maxDepth:
		return errTooDeep(node.Line)
	case node.Kind == yaml.AliasNode:
		return r.checkLimits(node.Alias, cmp.Or(alias, node), depth)
	}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && resolve(child).Kind != yaml.ScalarNode {
			return &Error{Line: child.Line, Message: "a key here is not a string, which is how YAML reads {{ }}", Hint: hintTemplate}
		}
		if err := r.checkLimits(child, alias, depth+1); err != nil {
			return err
		}
	}
	return nil
}

const hintTemplate = "if this is a template, render it first, as with 'helm template'"

var (
	errorLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	// misplacedToken matches the errors whose lines the parsers count from 0.
	misplacedToken    = regexp.MustCompile(`did not find expected (key|node content|<document start>|'[-,]')`)
	slashComment      = regexp.MustCompile(`(?m)^[ \t]*//`)
	indentedSeparator = regexp.MustCompile(`(?m)^[ \t]+---\s*$`)
	// quotedValue matches where the parsers quote the file, which may be a Secret.
	quotedValue = regexp.MustCompile("(?s) `.*`|, key: .*| key: .*| '[^' ]{2,}'")
)

func explainYAMLError(text string, err error) *Error {
	line := 0
	if misplacedToken.MatchString(err.Error()) {
		// yaml.v3 names the line where the broken mapping starts, and yaml.v2 that of the fault itself.
		line, err = 1, cmp.Or(yamlv2.Unmarshal(forParser(text), &struct{}{}), err)
	}
	cause := err.Error()
	if match := errorLine.FindStringSubmatch(cause); match != nil {
		number, _ := strconv.Atoi(match[1])
		line, cause = line+number, cause[len(match[0]):]
	}
	line = max(line, 1)
	hint := "check the indentation and quotes here and just above"
	switch _, content := cutHead(text); {
	case strings.Contains(cause, "max depth"):
		return errTooDeep(line)
	case strings.Contains(cause, "excessive aliasing"):
		return errAliases(line)
	case strings.Contains(cause, "unknown anchor"):
		hint = "define each anchor before its alias, in the same document, and quote a value that starts with *"
	case strings.Contains(cause, "control characters"):
		hint = "give a text file, saved as UTF-8, or as UTF-16 with a byte order mark"
	case strings.HasPrefix(content, ">") || strings.Contains(text, "\n>"):
		hint = "remove the > signs, with which an email quotes text"
	case strings.Contains(strings.ReplaceAll(text, "\r\n", ""), "\r"):
		hint = "save the file with LF or CRLF line ends, not with CR alone"
	case strings.HasPrefix(content, "```") || strings.HasSuffix(strings.TrimSpace(text), "\n```"):
		hint = "remove the ``` lines of Markdown"
	case strings.Contains(text, "\u00a0"):
		hint = "replace the no-break spaces, which come from copying a web page, with plain ones"
	case slashComment.MatchString(text):
		hint = "remove the // comments, which neither JSON nor YAML has"
	case strings.Contains(text, "{{-") || strings.Contains(text, "{{ "):
		hint = hintTemplate
	case strings.Contains(text, "\n\t") || strings.Contains(cause, "tab character"):
		hint = "indent with spaces, not tabs"
	case indentedSeparator.MatchString(text):
		hint = "a --- between documents must not be indented; otherwise " + hint
	}
	return &Error{Line: line, Message: "this is not valid YAML: " + quotedValue.ReplaceAllString(cause, ""), Hint: hint}
}
