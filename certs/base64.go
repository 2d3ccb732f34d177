package certs

import (
	"encoding/base64"
	"strings"
	"unicode/utf8"

	"github.com/trustloom/trustloom/internal/textfile"
)

// withoutLayout removes indentation, the quoting of an email and the escapes of a JSON string.
var withoutLayout = strings.NewReplacer(" ", "", "\t", "", "\u00a0", "", ">", "", `\r`, "", `\n`, "", `\/`, "/")

// decodeBase64 decodes one value, or several that were joined. Padding is optional.
// badLine is the number of the first line with a character that is not base64, or 0.
func decodeBase64(text string) (decoded []byte, badLine int) {
	text = withoutLayout.Replace(text)
	if bad := strings.IndexFunc(text, isNotBase64); bad >= 0 {
		return nil, 1 + strings.Count(text[:bad], "\n")
	}
	for value := range strings.SplitSeq(text, "=") {
		// The only error left is a missing digit. The caller then finds the data cut short.
		decoded, _ = base64.RawStdEncoding.AppendDecode(decoded, []byte(value))
	}
	return decoded, 0
}

func isNotBase64(c rune) bool {
	return (c < 'A' || c > 'Z') && (c < 'a' || c > 'z') && (c < '0' || c > '9') && !strings.ContainsRune("+/=\r\n", c)
}

// wasEncoded tells base64 from ordinary words, which also decode, but to nothing meaningful.
func wasEncoded(text string, decoded []byte) bool {
	const longestWord = 40
	if isASN1(decoded) || isJavaStore(decoded) || len(text) > longestWord && !strings.Contains(text, " ") {
		return true
	}
	inner := textfile.Decode(decoded)
	return len(decoded) > 0 && (utf8.ValidString(inner) || strings.Contains(inner, "BEGIN"))
}
