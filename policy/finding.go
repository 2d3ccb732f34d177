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

// Severity says what a Finding does to the object it is about.
type Severity string

const (
	// Refusal keeps the object out.
	Refusal Severity = "error"
	// Warning lets the object in and tells its author.
	Warning Severity = "warning"
)

// Finding is one thing that a rule has to say.
type Finding struct {
	Severity Severity `json:"severity"`
	// Reason is a stable CamelCase code from a small set, fit for a metric label or an Event.
	Reason string `json:"reason"`
	// Message names the cause.
	Message string `json:"message"`
	// Hint names the fix.
	Hint string `json:"hint,omitempty"`
}

// String gives the cause and the fix on one line.
func (f Finding) String() string {
	if f.Hint == "" {
		return f.Message
	}
	return f.Message + "; " + f.Hint
}

// Findings is everything that the rules have to say about one object, in a stable order.
type Findings []Finding

// Refused reports whether any finding keeps the object out.
func (f Findings) Refused() bool {
	return slices.ContainsFunc(f, func(finding Finding) bool { return finding.Severity == Refusal })
}

// Refusals returns the findings that keep the object out.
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

func Refusef(code, format string, args ...any) Finding {
	return Finding{Severity: Refusal, Reason: code, Message: phrase(format, args)}
}

// phrase cuts each value short that a user may have written, so that a message stays small whatever the input.
func phrase(format string, args []any) string {
	const longestValue = 2500
	args = slices.Clone(args)
	for i, arg := range args {
		if text, isText := arg.(string); isText && len(text) > longestValue {
			args[i] = strings.ToValidUTF8(text[:longestValue], "") + "..."
		}
	}
	return fmt.Sprintf(format, args...)
}

func Warnf(code, format string, args ...any) Finding {
	return Finding{Severity: Warning, Reason: code, Message: phrase(format, args)}
}

func (f Finding) WithHint(format string, args ...any) Finding {
	f.Hint = fmt.Sprintf(format, args...)
	return f
}

func (f Findings) AsWarnings() Findings {
	for i := range f {
		f[i].Severity = Warning
	}
	return f
}

// Prefixed puts the place that they are about before findings.
func Prefixed(place string, findings Findings) Findings {
	for i := range findings {
		findings[i].Message = place + ": " + findings[i].Message
	}
	return findings
}

// ListSome keeps a message short: the API server cuts long warnings.
func ListSome(names []string) string {
	const most = 4
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
}

func FindingsOf[T any](_ T, findings Findings) Findings { return findings }

// QuoteSome names offenders safely, and few enough of them for an Event.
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
