// Package cli is what the verbs for people share: their input and output, and how they fail.
package cli

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"
)

// Console is a verb's standard input, results and diagnostics.
type Console struct {
	In       io.Reader
	Out, Err io.Writer
}

// Linef writes one line. Every verb prints through it, so that no name or message from a file or
// a cluster can start a line of its own or move the cursor.
func Linef(out io.Writer, format string, args ...any) {
	fmt.Fprintln(out, Printable(fmt.Sprintf(format, args...)))
}

// Notef writes one line of diagnostics.
func (c Console) Notef(format string, args ...any) { Linef(c.Err, "trustloom: "+format, args...) }

// Fail writes an error, which may have a line for each of several causes.
func (c Console) Fail(err error) {
	for line := range strings.Lines(err.Error()) {
		c.Notef("%s", strings.TrimRight(strings.ReplaceAll(line, "\t", "  "), "\n"))
	}
}

// WriteJSON writes a result as indented JSON.
func (c Console) WriteJSON(result any) error {
	// Unlike encoding/json this writes as it goes, and a report on a large cluster has tens of megabytes.
	return json.MarshalEncode(jsontext.NewEncoder(c.Out, jsonv1.DefaultOptionsV1(), jsontext.WithIndent("  "), jsontext.EscapeForHTML(false)), result)
}

// Format is a value of --output.
type Format string

// The formats that every report has.
const (
	Text Format = "text"
	JSON Format = "json"
	YAML Format = "yaml"
)

// Write writes a result as JSON or YAML, and in any other format as the text that screen returns.
func (c Console) Write(format Format, result any, screen func() string) error {
	switch format {
	case JSON:
		return c.WriteJSON(result)
	case YAML:
		text, err := yaml.Marshal(result)
		if err == nil {
			_, err = c.Out.Write(text)
		}
		return err
	}
	_, err := io.WriteString(c.Out, screen())
	return err
}

// ErrReported ends a verb with exit status 1 after the verb has printed its own findings.
var ErrReported = errors.New("findings were reported")

// ErrNoCluster is for a verb that needs a cluster and finds no kubeconfig.
var ErrNoCluster = errors.New("no cluster is configured; set KUBECONFIG or pass --kubeconfig")

type couldNotLookError struct{ error }

func (e couldNotLookError) Unwrap() error { return e.error }

// CouldNotLook marks an error that kept a verb from its subject, so that there is no verdict. It returns nil for nil.
func CouldNotLook(err error) error {
	if err == nil {
		return nil
	}
	return couldNotLookError{err}
}

// IsCouldNotLook reports whether err has that mark, or says that a server was not reached or has turned the user away.
func IsCouldNotLook(err error) bool {
	unreached := errors.As(err, new(*url.Error)) || errors.As(err, new(*net.OpError))
	return errors.As(err, &couldNotLookError{}) || unreached || apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err)
}

// UsageError marks a mistake in the command line that only the verb can see.
type UsageError struct{ error }

// Usagef returns a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// Printable escapes the control characters in text that is about to be shown.
func Printable(text string) string {
	var escaped strings.Builder
	for _, c := range text {
		if strconv.IsPrint(c) {
			escaped.WriteRune(c)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		}
	}
	return escaped.String()
}

// Count spells a number of things, such as "1 pod" and "2 pods".
func Count[N int | int32](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
