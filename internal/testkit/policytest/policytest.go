// Package policytest has the helpers that the tests of all rules share.
package policytest

import (
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/policy"
)

// Prefixed turns KEY=VALUE pairs into trustloom's annotations.
func Prefixed(pairs ...string) map[string]string {
	set := map[string]string{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		set[policy.AnnotationPrefix+key] = value
	}
	return set
}

// Reasons lists the codes of the findings, with spaces between them.
func Reasons(findings policy.Findings) string {
	var reasons []string
	for _, finding := range findings {
		reasons = append(reasons, finding.Reason)
	}
	return strings.Join(reasons, " ")
}

// JSONOf converts YAML to JSON.
func JSONOf(t testing.TB, text string) []byte {
	t.Helper()
	object, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return object
}

// Parsed decodes YAML or JSON.
func Parsed[T any](t testing.TB, object []byte) T {
	t.Helper()
	var typed T
	if err := yaml.Unmarshal(object, &typed); err != nil {
		t.Fatal(err)
	}
	return typed
}

// Patched applies a patch with the library that the API server uses.
func Patched(t testing.TB, object, patch []byte) []byte {
	t.Helper()
	if patch == nil {
		return object
	}
	decoded, err := jsonpatch.DecodePatch(patch)
	if err == nil {
		object, err = decoded.Apply(object)
	}
	if err != nil {
		t.Fatalf("the patch %s does not apply: %v", patch, err)
	}
	return object
}

// ExpectSame fails the test with the difference, if there is one.
func ExpectSame[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// ExpectSaid checks that the findings mention part, or that there are none if it is empty.
func ExpectSaid(t testing.TB, findings policy.Findings, part string) {
	t.Helper()
	if said := findings.String(); !strings.Contains(said, part) || part == "" && said != "" {
		t.Errorf("the findings are %q, want %q", said, part)
	}
}

// WantFindings takes "severity Reason: part of the text" for each finding, in order.
func WantFindings(t *testing.T, got policy.Findings, want ...string) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(finding policy.Finding, want string) bool {
		head, text, _ := strings.Cut(want, ": ")
		return head == string(finding.Severity)+" "+finding.Reason && strings.Contains(finding.String(), text)
	}) {
		t.Errorf("findings:\n%+q\nwant:\n%q", got, want)
	}
}
