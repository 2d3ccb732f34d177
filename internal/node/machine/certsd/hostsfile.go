package certsd

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

const (
	byteOrderMark = "\uFEFF"
	addedComment  = " # added by trustloom"
)

var leadingComments = regexp.MustCompile(`\A(#.*\n?)*`)

// invalidTOML marks a hosts.toml that containerd cannot read either.
type invalidTOML struct{ error }

// setCAFiles makes each TLS endpoint in a hosts.toml list the file that fileFor returns for it, and no other
// file of trustloom's. It edits the text in place, to keep the order of the mirrors and the owner's comments.
// If fileFor returns no files, the result is the text as it was before trustloom's first edit.
func setCAFiles(content []byte, fileFor func(endpoint string) string) ([]byte, error) {
	text, hasMark := strings.CutPrefix(string(content), byteOrderMark)
	endpoints, err := endpointsOf(text)
	if err != nil {
		return nil, invalidTOML{err}
	}
	text = withoutOurFiles(text)

	sections := sectionsOf(text)
	for _, s := range slices.Backward(sections) {
		if name := fileOf(endpoints[s.mirror], fileFor); name != "" {
			text = s.add(text, name)
		}
	}
	if err := verify(text, fileFor); err != nil {
		return nil, err
	}
	if hasMark {
		text = byteOrderMark + text
	}
	return []byte(text), nil
}

// endpoint is the registry itself, whose settings are at the top of the file, or a mirror.
type endpoint struct {
	address string
	cas     []string
}

// endpointsOf gives the mirrors by their address, and the registry itself under "".
func endpointsOf(text string) (map[string]endpoint, error) {
	// ca is a string or a list of them.
	var file struct {
		Server string
		CA     any
		Host   map[string]struct{ CA any }
	}
	if err := toml.Unmarshal([]byte(text), &file); err != nil {
		return nil, err
	}
	cas, err := caList(file.CA)
	endpoints := map[string]endpoint{"": {file.Server, cas}}
	for address, mirror := range file.Host {
		cas, mirrorErr := caList(mirror.CA)
		endpoints[address], err = endpoint{address, cas}, cmp.Or(err, mirrorErr)
	}
	return endpoints, err
}

func caList(value any) (files []string, err error) {
	list, isList := value.([]any)
	if !isList && value != nil {
		list = []any{value}
	}
	for _, item := range list {
		file, ok := item.(string)
		if !ok {
			return nil, errors.New("ca must be a string or a list of strings")
		}
		files = append(files, file)
	}
	return files, nil
}

func fileOf(e endpoint, fileFor func(string) string) string {
	// Given a CA, containerd would try TLS on a plain endpoint first.
	if strings.HasPrefix(e.address, "http://") {
		return ""
	}
	address, err := url.Parse("https://" + strings.TrimPrefix(e.address, "https://"))
	if err != nil {
		return fileFor("")
	}
	if address.Port() == "443" && fileFor(address.Host) == fileFor("") {
		return fileFor(strings.TrimSuffix(address.Host, ":443"))
	}
	return fileFor(address.Host)
}

// verify reads the edited text as containerd will.
func verify(text string, fileFor func(string) string) error {
	endpoints, err := endpointsOf(text)
	if err != nil {
		return fmt.Errorf("the result would not be valid: %w", err)
	}
	var missed []string
	for address, e := range endpoints {
		ours := slices.DeleteFunc(e.cas, func(file string) bool { return !isCAFile(path.Base(file)) })
		if strings.Join(ours, " ") != fileOf(e, fileFor) {
			missed = append(missed, strconv.Quote(address))
		}
	}
	if slices.Sort(missed); len(missed) > 0 {
		return fmt.Errorf("there is no table for %s", strings.Join(missed, ", "))
	}
	return nil
}

type span struct{ start, end int }

func spanOf(node *unstable.Node) span {
	return span{int(node.Raw.Offset), int(node.Raw.Offset + node.Raw.Length)}
}

// section is where an endpoint's settings are in the text.
type section struct {
	mirror string
	// headerEnd is the end of a mirror's [host."…"] line, or of the comments at the top of the file.
	// Those must stay there: k3s knows its own files by their first line.
	headerEnd int
	// setting is `ca = …` if there is one, and value what follows its equals sign.
	setting, value span
	files          []listedFile
}

type listedFile struct {
	span
	ours bool
}

func sectionsOf(text string) []*section {
	current := &section{headerEnd: len(strings.TrimRight(leadingComments.FindString(text), "\r\n"))}
	sections := []*section{current}
	var parser unstable.Parser
	for parser.Reset([]byte(text)); parser.NextExpression(); {
		expression := parser.Expression()
		var key []string
		keyEnd := 0
		for parts := expression.Key(); parts.Next(); {
			key, keyEnd = append(key, string(parts.Node().Data)), spanOf(parts.Node()).end
		}
		switch {
		case expression.Kind == unstable.Table && len(key) == 2 && key[0] == "host" && key[1] != "":
			current = &section{mirror: key[1], headerEnd: endOfLine(text, keyEnd)}
			sections = append(sections, current)
		case expression.Kind != unstable.KeyValue:
			current = nil
		case current != nil && len(key) == 1 && strings.EqualFold(key[0], "ca"):
			current.setting = spanOf(expression)
			current.value = span{len(text) - len(strings.TrimLeft(text[keyEnd:], " \t=")), current.setting.end}
			file := expression.Value()
			if file.Kind == unstable.Array {
				file = file.Child()
			}
			for ; file != nil && file.Kind == unstable.String; file = file.Next() {
				current.files = append(current.files, listedFile{spanOf(file), isCAFile(path.Base(string(file.Data)))})
			}
		}
	}
	return sections
}

func endOfLine(text string, from int) int {
	if length := strings.IndexAny(text[from:], "\r\n"); length >= 0 {
		return from + length
	}
	return len(text)
}

// add adds a file to the ca setting. It goes first in an existing list, but last when a string becomes a list.
// That order tells remove whether to restore a list or a string.
func (s *section) add(text, name string) string {
	quoted, newline := strconv.Quote(name), "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	line := "ca = [" + quoted + "]" + addedComment
	switch {
	case s.setting.end == 0 && s.headerEnd == 0:
		return line + newline + text
	case s.setting.end == 0:
		return text[:s.headerEnd] + newline + line + text[s.headerEnd:]
	case text[s.value.start] == '[':
		return text[:s.value.start+1] + quoted + ", " + text[s.value.start+1:]
	}
	return text[:s.value.start] + "[" + text[s.value.start:s.value.end] + ", " + quoted + "]" + text[s.value.end:]
}

func withoutOurFiles(text string) string {
	for _, s := range sectionsOf(text) {
		if i := slices.IndexFunc(s.files, func(file listedFile) bool { return file.ours }); i >= 0 {
			return withoutOurFiles(s.remove(text, i))
		}
	}
	return text
}

func (s *section) remove(text string, i int) string {
	file := s.files[i]
	after, hasComma := strings.CutPrefix(strings.TrimLeft(text[file.end:], " \t\r\n"), ",")
	switch {
	case hasComma:
		return text[:file.start] + strings.TrimPrefix(after, " ")
	case len(s.files) == 2 && i == 1:
		return text[:s.value.start] + text[s.files[0].start:s.files[0].end] + text[s.value.end:]
	case len(s.files) > 1:
		return text[:file.start] + text[file.end:]
	}
	before, after := strings.TrimRight(text[:s.setting.start], " \t"), text[endOfLine(text, s.setting.end):]
	if before == "" {
		return strings.TrimPrefix(strings.TrimPrefix(after, "\r"), "\n")
	}
	return strings.TrimSuffix(strings.TrimSuffix(before, "\n"), "\r") + after
}
