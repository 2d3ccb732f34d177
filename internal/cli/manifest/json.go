package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// splitJSON splits a stream of values, as jq or several 'kubectl get' write it.
// Each value keeps the white space after it.
func splitJSON(text string) (values []string, _ *Error) {
	decoder := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	lineAt := func(offset int64) int { return 1 + strings.Count(text[:offset], "\n") }
	for start := 0; start < len(text); {
		_, err := decoder.ReadToken()
		offset := decoder.InputOffset()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			offset, err = syntax.ByteOffset, syntax.Err
		}
		switch {
		case err != nil:
			return nil, &Error{Line: lineAt(offset), Message: "this is not valid JSON: " + err.Error(), Hint: "check the commas, quotes and brackets here"}
		case decoder.StackDepth() > maxDepth:
			return nil, errTooDeep(lineAt(offset))
		case decoder.StackDepth() == 0:
			end := len(text) - len(strings.TrimLeft(text[offset:], whiteSpace))
			values, start = append(values, text[start:end]), end
		}
	}
	return values, nil
}

// withoutRepeatedKeys keeps only the last value of a key, as kubectl does. text must be valid JSON.
func withoutRepeatedKeys(text string) []byte {
	value := []byte(strings.TrimSpace(text))
	if !jsontext.Value(value).IsValid() {
		var decoded any
		_ = kjson.Unmarshal(value, &decoded)
		value, _ = json.Marshal(decoded)
	}
	return value
}

// formatJSON indents value with the indentation of model's second line. If that has none, the result is one line.
func formatJSON(value []byte, model string) (string, error) {
	_, secondLine, _ := strings.Cut(strings.TrimSpace(model), "\n")
	indent := strings.TrimSuffix(secondLine, strings.TrimLeft(secondLine, " \t"))
	var formatted bytes.Buffer
	err := json.Compact(&formatted, value)
	if indent != "" {
		formatted.Reset()
		err = json.Indent(&formatted, bytes.TrimSpace(value), "", indent)
	}
	return formatted.String(), err
}
