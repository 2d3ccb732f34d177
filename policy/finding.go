// Package policy has what all of trustloom's rules share: findings, the chart's settings, and the annotations.
//
// The rules are in the packages below it, one for each subject. They are pure functions, which do no I/O and read
// no clock. The webhook, the controllers and the command line all call them, so they cannot disagree.
package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Severity says whether a Finding refuses the object or only warns.
type Severity string

const (
	// Refusal denies the request.
	Refusal Severity = "error"
	// Warning admits the object and tells its author.
	Warning Severity = "warning"
)

// Finding is one problem that a rule has found.
type Finding struct {
	Severity Severity `json:"severity"`
	// Reason is a stable CamelCase code from a small set, fit for a metric label or an Event.
	Reason string `json:"reason"`
	// Message names the cause.
	Message string `json:"message"`
	// Hint names the fix.
	Hint string `json:"hint,omitempty"`
	// Container is set if the finding is about one container of a pod.
	Container string `json:"-"`
}

// String gives the cause and the fix on one line.
func (f Finding) String() string {
	if f.Hint == "" {
		return f.Message
	}
	return f.Message + "; " + f.Hint
}

// Findings are all the problems with one object, in a stable order.
type Findings []Finding

// Refused reports whether any finding is a Refusal.
func (f Findings) Refused() bool {
	return slices.ContainsFunc(f, func(finding Finding) bool { return finding.Severity == Refusal })
}

// Refusals returns the findings without the warnings.
func (f Findings) Refusals() Findings {
	return slices.DeleteFunc(slices.Clone(f), func(finding Finding) bool { return finding.Severity != Refusal })
}

// String gives all findings on one line.
func (f Findings) String() string {
	lines := make([]string, len(f))
	for i, finding := range f {
		lines[i] = finding.String()
	}
	return strings.Join(lines, " | ")
}

// Refusef returns a Refusal with a reason code and a formatted message.
func Refusef(code, format string, args ...any) Finding {
	return Finding{Severity: Refusal, Reason: code, Message: formatMessage(format, args)}
}

// formatMessage truncates long string arguments, so that a user's input cannot make a message huge.
func formatMessage(format string, args []any) string {
	const longestValue = 2500
	args = slices.Clone(args)
	for i, arg := range args {
		if text, isText := arg.(string); isText && len(text) > longestValue {
			args[i] = strings.ToValidUTF8(text[:longestValue], "") + "..."
		}
	}
	return fmt.Sprintf(format, args...)
}

// Warnf returns a Warning with a reason code and a formatted message.
func Warnf(code, format string, args ...any) Finding {
	return Finding{Severity: Warning, Reason: code, Message: formatMessage(format, args)}
}

// WithHint returns the finding with a formatted hint.
func (f Finding) WithHint(format string, args ...any) Finding {
	f.Hint = fmt.Sprintf(format, args...)
	return f
}

// AsWarnings turns each finding into a Warning, in place, and returns them.
func (f Findings) AsWarnings() Findings {
	for i := range f {
		f[i].Severity = Warning
	}
	return f
}

// AsWarningsIf is AsWarnings if tolerated is true, as for a fault that the stored object has already.
func (f Findings) AsWarningsIf(tolerated bool) Findings {
	if tolerated {
		return f.AsWarnings()
	}
	return f
}

// Prefixed starts each message with the field or file that it is about. It changes the findings in place.
func Prefixed(place string, findings Findings) Findings {
	for i := range findings {
		findings[i].Message = place + ": " + findings[i].Message
	}
	return findings
}

// ListSome joins the first few names and counts the rest, since the API server truncates long warnings.
func ListSome(names []string) string {
	const most = 4
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
}

// FindingsOf drops the parsed value from a parser's results.
func FindingsOf[T any](_ T, findings Findings) Findings { return findings }

// QuoteSome sorts and quotes the first few names, and counts the rest. It suits names that a tenant chose.
func QuoteSome(names []string) string {
	const most = 8
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.253q", name))
	}
	if more := len(names) - most; more > 0 {
		quoted = append(quoted, fmt.Sprintf("and %d more", more))
	}
	return cmp.Or(strings.Join(quoted, ", "), "none")
}
