package tlsprofile

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/spelling"
)

// A TLSProfile keeps the fields that it does not know, so the API server says nothing of a wrong one.

var (
	profileFields = []string{"type", "custom", "nodeSelector", "priority"}
	// memberFields are OpenShift's markers for its named profiles. They are empty, so a typo in them loses nothing.
	memberFields = []string{"old", "intermediate", "modern"}
	customFields = []string{"minTLSVersion", "ciphers", "groups"}

	// otherFieldNames are what other programs call the fields, in lower case.
	otherFieldNames = map[string]string{
		"minversion": "minTLSVersion", "minimumtlsversion": "minTLSVersion", "minimumversion": "minTLSVersion", "tlsversion": "minTLSVersion",
		"ciphersuites": "ciphers", "tlsciphersuites": "ciphers", "tlsciphers": "ciphers",
		"curves": "groups", "curvepreferences": "groups", "tlscurvepreferences": "groups",
	}
)

// checkFields refuses a misspelt field, unless the stored profile already has it.
// Any other unknown field passes, since it may come from a later release of OpenShift.
func (h holder) checkFields(now, stored untypedFields) policy.Findings {
	profile, storedProfile := now.profile, stored.profile
	if h.kind != kindTLSProfile {
		profile, storedProfile = member(profile, "tlsSecurityProfile"), member(storedProfile, "tlsSecurityProfile")
	}
	return append(
		h.checkFieldsAt(h.path(), profile, storedProfile, slices.Concat(profileFields, memberFields)),
		h.checkFieldsAt(h.path()+".custom", member(profile, "custom"), member(storedProfile, "custom"), customFields)...)
}

func member(fields map[string]any, name string) map[string]any {
	inner, _ := fields[name].(map[string]any)
	return inner
}

func (h holder) checkFieldsAt(path string, fields, stored map[string]any, known []string) (findings policy.Findings) {
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		if slices.Contains(known, field) {
			continue
		}
		if meant := h.fieldMeant(field); meant != "" {
			miss := policy.Refusef(reason.UnknownField, "%s.%s would be ignored", path, field).WithHint("write it as %s", meant)
			before, isStored := stored[field]
			unchanged := isStored && reflect.DeepEqual(before, fields[field])
			findings = append(findings, policy.Findings{miss}.AsWarningsIf(unchanged)...)
		} else if h.kind == kindTLSProfile {
			findings = append(findings, policy.Warnf(reason.UnknownField, "%s has an unknown field %q, which has no effect", path, field).
				WithHint("the nearest is %s", spelling.Nearest(field, known)))
		}
	}
	return findings
}

// fieldMeant returns the path of the field that an unknown one is a misspelling of, or "".
func (h holder) fieldMeant(field string) string {
	word := strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(field))
	isMeant := func(name string) bool { return otherFieldNames[word] == name || isTypoOf(word, strings.ToLower(name)) }
	if i := slices.IndexFunc(customFields, isMeant); i >= 0 {
		return h.path() + ".custom." + customFields[i]
	}
	if i := slices.IndexFunc(profileFields, isMeant); i >= 0 && h.kind == kindTLSProfile {
		return h.path() + "." + profileFields[i]
	}
	return ""
}

// isTypoOf reports whether word is name with its letters reordered, with one wrong letter, or with two wrong
// letters after a correct start. Names with a meaning of their own, such as maxTLSVersion, are no typos.
func isTypoOf(word, name string) bool {
	const rightStart = 3
	if len(word) > len(name)+2 {
		return false
	}
	sameLetters := slices.Equal(slices.Sorted(slices.Values([]rune(word))), slices.Sorted(slices.Values([]rune(name))))
	distance := levenshtein.ComputeDistance(word, name)
	return sameLetters || distance <= 1 || distance == 2 && strings.HasPrefix(word, name[:rightStart])
}
