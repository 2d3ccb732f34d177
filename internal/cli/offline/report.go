package offline

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/manifest"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

// checkReport is what 'check' found. Its JSON form is documented in docs/reference.md.
type checkReport struct {
	Results  []checkResult `json:"results"`
	Errors   int           `json:"errors"`
	Warnings int           `json:"warnings"`
	// Unjudged counts the objects that no rule is about.
	Unjudged int `json:"unjudged"`
	// Skipped names the files in folders that are neither certificates nor manifests.
	Skipped []string `json:"skipped"`
}

// checkResult is about a certificate, an object, or with neither of them a place in the file.
type checkResult struct {
	File        string              `json:"file"`
	Line        int                 `json:"line,omitempty"`
	Certificate *checkedCertificate `json:"certificate,omitempty"`
	Object      *checkedObject      `json:"object,omitempty"`
	Findings    policy.Findings     `json:"findings"`
}

type checkedObject struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
}

func (o *checkedObject) String() string {
	return strings.TrimSpace(o.Kind + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/"))
}

func (r *checkReport) add(result checkResult) {
	result.Findings = append(policy.Findings{}, result.Findings...) // In JSON, none is [] and not null.
	for _, finding := range result.Findings {
		if finding.Severity == policy.Refusal {
			r.Errors++
		} else {
			r.Warnings++
		}
	}
	r.Results = append(r.Results, result)
}

// addError reports a file that could not be read, with a result for each of its problems.
func (r *checkReport) addError(name string, err error) {
	problems := []certs.Problem{{Reason: reason.Unreadable, Message: err.Error()}}
	if readErr, ok := errors.AsType[*certs.ReadError](err); ok {
		problems = readErr.Problems
	} else if manifestErr, ok := errors.AsType[*manifest.Error](err); ok {
		problems = []certs.Problem{{Line: manifestErr.Line, Reason: reason.Invalid, Message: manifestErr.Message, Hint: manifestErr.Hint}}
	} else if inputErr, ok := errors.AsType[*cli.InputError](err); ok {
		name, problems[0].Message, problems[0].Hint = inputErr.Name, inputErr.Cause, inputErr.Hint
	}
	for _, problem := range problems {
		finding := policy.Finding{Severity: policy.Refusal, Reason: problem.Reason, Message: problem.Message, Hint: problem.Hint}
		r.add(checkResult{File: name, Line: problem.Line, Findings: policy.Findings{finding}})
	}
}

// screen puts the tables first, so that the findings and the sum are what is left on the screen.
func (r *checkReport) screen() string {
	var text strings.Builder
	certificates := slices.DeleteFunc(slices.Clone(r.Results), func(result checkResult) bool { return result.Certificate == nil })
	writeCertificateTables(&text, certificates)

	objects := 0
	for _, result := range r.Results {
		place, subject := result.File, ""
		if result.Line > 0 {
			place = fmt.Sprintf("%s:%d", result.File, result.Line)
		}
		if result.Object != nil {
			objects++
			subject = result.Object.String() + ": "
		}
		for _, finding := range result.Findings {
			cli.Linef(&text, "%s: %s: %s%s [%s]", place, finding.Severity, subject, finding, finding.Reason)
		}
	}
	for _, name := range r.Skipped {
		fmt.Fprintf(&text, "%s: skipped: neither certificates nor a manifest\n", name)
	}
	fmt.Fprintln(&text, r.summary(len(certificates), objects))
	return text.String()
}

func (r *checkReport) summary(certificates, objects int) string {
	var checked []string
	if certificates > 0 {
		checked = append(checked, cli.Count(certificates, "certificate"))
	}
	if r.Unjudged > 0 {
		checked = append(checked, fmt.Sprintf("%s (no rule applies to %d more)", cli.Count(objects, "object"), r.Unjudged))
	} else if objects > 0 {
		checked = append(checked, cli.Count(objects, "object"))
	}
	found := cli.Count(r.Errors, "error") + ", " + cli.Count(r.Warnings, "warning")
	if len(checked) == 0 {
		return found
	}
	return "checked " + strings.Join(checked, " and ") + ": " + found
}
