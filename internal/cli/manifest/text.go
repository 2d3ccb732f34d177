package manifest

import (
	"regexp"
	"strings"

	"github.com/trustloom/trustloom/internal/textfile"
)

const (
	separator  = "---"
	whiteSpace = " \t\r\n"
)

var (
	// sectionHead matches a separator, and the blank lines and comments after it.
	sectionHead = regexp.MustCompile(`^(---(\s|$))?([ \t]*(#[^\r\n\x{85}\x{2028}\x{2029}]*)?\r?\n)*`)
	typeKey     = regexp.MustCompile(`^[ \t>\x{a0}]*["']?(apiVersion|kind)["']?[ \t]*:`)
)

// decodeText also removes the byte order marks that end up inside a file when files are joined.
func decodeText(data []byte) string {
	return strings.ReplaceAll(textfile.Decode(data), "\n\ufeff", "\n")
}

// splitAtSeparators starts a new section at each "---" line, as kubectl does before it parses anything.
func splitAtSeparators(text string) (sections []string) {
	start, end := 0, 0
	for line := range strings.Lines(text) {
		if end > 0 && startsWithSeparator(line) {
			sections, start = append(sections, text[start:end]), end
		}
		end += len(line)
	}
	if end > 0 {
		sections = append(sections, text[start:])
	}
	return sections
}

func startsWithSeparator(text string) bool {
	rest, found := strings.CutPrefix(text, separator)
	return found && (rest == "" || strings.Contains(whiteSpace, rest[:1]))
}

// cutHead splits a section into its separator and leading comments, and its content.
func cutHead(section string) (head, content string) {
	head = sectionHead.FindString(section)
	return head, section[len(head):]
}

// Recognize reports whether data is meant as a manifest, even a broken one: it has the key
// apiVersion or kind at the start of a line or of an entry in braces.
func Recognize(data []byte) bool {
	startsEntry := func(c rune) bool { return c == '\n' || c == '\r' || c == '{' || c == ',' }
	for entry := range strings.FieldsFuncSeq(decodeText(data), startsEntry) {
		if len(entry) >= len("kind:") && typeKey.MatchString(entry) {
			return true
		}
	}
	return false
}
