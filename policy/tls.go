package policy

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/trustloom/trustloom/internal/reason"
)

// The TLS versions, as Kubernetes spells them.
const (
	VersionTLS10 = "VersionTLS10"
	VersionTLS11 = "VersionTLS11"
	VersionTLS12 = "VersionTLS12"
	VersionTLS13 = "VersionTLS13"
)

// The types of a TLS profile.
const (
	ProfileOld          = "Old"
	ProfileIntermediate = "Intermediate"
	ProfileModern       = "Modern"
	ProfileCustom       = "Custom"
)

// TLSVersions and ProfileTypes list the valid values, oldest first.
var (
	TLSVersions  = []string{VersionTLS10, VersionTLS11, VersionTLS12, VersionTLS13}
	ProfileTypes = []string{ProfileOld, ProfileIntermediate, ProfileModern, ProfileCustom}
)

// TLSLimits bound the minimum version that a profile may have. An empty field sets no bound.
type TLSLimits struct {
	MinVersion string
	MaxVersion string
	// OpenShiftVersion decides which OpenShift components support TLS 1.3. If it is empty, none does.
	OpenShiftVersion string
}

// Check validates the limits.
func (l TLSLimits) Check() (findings Findings) {
	if l.MinVersion != "" {
		findings = Prefixed("the lowest TLS version", CheckTLSVersion(l.MinVersion))
	}
	if l.MaxVersion != "" {
		findings = append(findings, Prefixed("the highest TLS version", CheckTLSVersion(l.MaxVersion))...)
	}
	if len(findings) == 0 && l.MaxVersion != "" && l.MinVersion > l.MaxVersion {
		findings = Findings{Refusef(reason.BadAnnotationValue, "no profile lies between %s and %s", l.MinVersion, l.MaxVersion).WithHint("swap the two")}
	}
	if l.OpenShiftVersion != "" && OpenShiftRelease(l.OpenShiftVersion) == nil {
		findings = append(findings, Refusef(reason.BadAnnotationValue, "%q is not an OpenShift version", l.OpenShiftVersion).
			WithHint("write it as 4.19 or 4.19.3"))
	}
	return findings
}

// OpenShiftRelease parses a version, and returns nil if it is invalid. A pre-release counts as its release.
func OpenShiftRelease(text string) *version.Version {
	release, err := version.ParseGeneric(text)
	if err != nil {
		return nil
	}
	return release
}

// CheckTLSVersion refuses a word that is not the name of a version.
func CheckTLSVersion(word string) Findings {
	if slices.Contains(TLSVersions, word) {
		return nil
	}
	unknown := Refusef(reason.UnknownTLSVersion, "unknown TLS version %q", word)
	digits := strings.Map(func(r rune) rune {
		if r < '0' || r > '9' {
			return -1
		}
		return r
	}, word)
	if meant := "VersionTLS" + digits; slices.Contains(TLSVersions, meant) {
		return Findings{unknown.WithHint("did you mean %s?", meant)}
	}
	return Findings{unknown.WithHint("use one of %s", strings.Join(TLSVersions, ", "))}
}

// CheckProfileName refuses a value that cannot be the name of a TLSProfile.
func CheckProfileName(value string, _ Settings) Findings {
	name := strings.TrimSpace(value)
	if len(validation.IsDNS1123Subdomain(name)) == 0 {
		return nil
	}
	wrong := Refusef(reason.BadAnnotationValue, "%q is not the name of a TLSProfile", value)
	if slices.Contains(ProfileTypes, name) {
		return Findings{wrong.WithHint("%s is a type: create a TLSProfile of that type, and give its name", name)}
	}
	return Findings{wrong.WithHint("give one lower-case name from kubectl get tlsprofiles, or cluster for the default")}
}

func checkMaxTLSVersion(value string, _ Settings) Findings {
	return CheckTLSVersion(strings.TrimSpace(value))
}
