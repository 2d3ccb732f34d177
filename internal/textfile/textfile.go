// Package textfile turns the bytes of a user's file into text.
package textfile

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode converts UTF-16 that starts with a byte order mark to UTF-8, and removes the mark from UTF-8.
// It leaves any other data as it is.
func Decode(data []byte) string {
	// The decoders replace what they cannot read, so there is no error.
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	return text
}
