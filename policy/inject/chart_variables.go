package inject

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// The chart's variables are those of injection.env, such as a proxy's address.

// fingerprint identifies a variable and its value in the pod's annotation. It lets a later pass tell the value
// that admission set from one that the owner has set since.
func fingerprint(variable corev1.EnvVar) string {
	return fmt.Sprintf("%s=%08x", variable.Name, crc32.ChecksumIEEE([]byte(variable.Value)))
}

func fingerprintsOf(variables []corev1.EnvVar) string {
	var prints []string
	for _, variable := range variables {
		prints = append(prints, fingerprint(variable))
	}
	return strings.Join(prints, ",")
}

func isProxySetting(name string) bool {
	return slices.ContainsFunc([]string{"http_proxy", "https_proxy", "all_proxy", "no_proxy"}, func(known string) bool { return strings.EqualFold(name, known) })
}

// setChartVariables gives a container the chart's variables, in place of any from an earlier pass.
// seesFiles is true if the container mounts TrustFolder. If it does not, variables that name a file there are left out.
func (m *mutator) setChartVariables(c *podspec.Container, wanted, seesFiles bool) {
	earlier := recordedFingerprints(m.Template)
	if len(m.facts.Settings.Env)+len(earlier) == 0 {
		return
	}
	var ours, theirs, desired []corev1.EnvVar
	for _, variable := range c.Env {
		if i := slices.Index(earlier, fingerprint(variable)); i >= 0 && variable.ValueFrom == nil {
			// Each was added once, so a further copy is the owner's.
			ours, earlier = append(ours, variable), slices.Delete(earlier, i, i+1)
		} else {
			theirs = append(theirs, variable)
		}
	}
	var kept []string
	for _, variable := range m.facts.Settings.Env {
		// Compare names in any case, as clients do. A container with a proxy setting of its own gets none of ours.
		own := slices.IndexFunc(theirs, func(v corev1.EnvVar) bool {
			return strings.EqualFold(v.Name, variable.Name) || isProxySetting(v.Name) && isProxySetting(variable.Name)
		})
		switch {
		case !wanted || slices.Contains(m.SkipEnv, variable.Name) || !seesFiles && strings.Contains(variable.Value, TrustFolder):
		case own < 0:
			desired = append(desired, variable)
		case !slices.Contains(theirs, variable):
			kept = append(kept, fmt.Sprintf("%s, and gets no %s", theirs[own].Name, variable.Name))
		}
	}
	if len(kept) > 0 {
		m.warn(containerWarning(c, reason.VariableKept, "sets %s", strings.Join(kept, "; ")).
			WithHint("remove its own to use the cluster's, or list the cluster's in %s", v1alpha1.AnnotationSkipEnv))
	}
	if !slices.Equal(ours, desired) {
		m.TakeOut(c, podspec.ContainerAdditions{Env: ours})
		m.AddEnv(c, desired...)
	}
	if len(desired) > 0 && m.fingerprints == "" {
		m.fingerprints = fingerprintsOf(m.facts.Settings.Env)
	}
}
