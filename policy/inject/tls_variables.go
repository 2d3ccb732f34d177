package inject

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/tlsprofile"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// TLSSupply is what is known of the ConfigMap that a namespace's TLS variables come from.
type TLSSupply struct {
	// Present is true if it is there with both keys.
	Present bool
	// Settings is what it should hold. It is read only while the ConfigMap is missing.
	Settings v1alpha1.TLSSettings
}

// WantsTLSVariables reports whether the containers of a namespace get the TLS variables.
func WantsTLSVariables(namespace metav1.ObjectMeta, settings policy.Settings) bool {
	return tlsprofile.ProfileNamedBy(namespace.Annotations) != "" && !settings.Excludes(namespace.Name)
}

// TLSVariables spells settings as --tls-min-version and --tls-cipher-suites take them.
func TLSVariables(settings v1alpha1.TLSSettings) map[string]string {
	return map[string]string{
		v1alpha1.KeyTLSMinVersion:   settings.MinTLSVersion,
		v1alpha1.KeyTLSCipherSuites: strings.Join(settings.CipherSuites, ","),
	}
}

// addTLSVariables makes containers read the two TLS variables from trustloom-tls, even if the pod gets no CAs.
//
// A container cannot start while a required key is missing. So until the ConfigMap exists, each variable is defined
// twice: with the current value, and then from an optional key, which wins at a later start.
// awaited is true if the controller is likely to write the ConfigMap in a moment.
func (m *mutator) addTLSVariables(containers []*podspec.Container) (awaited bool) {
	if !WantsTLSVariables(m.facts.Namespace, m.facts.Settings) {
		return false
	}
	var fallback map[string]string
	if supply := m.facts.TLS; supply != nil && !supply.Present && !m.facts.Settings.Audit {
		fallback = TLSVariables(supply.Settings)
		delivery := m.facts.Delivery
		awaited = delivery != nil && delivery.ControllerAlive && !slices.ContainsFunc(delivery.Quotas, forbidsConfigMap)
		// Two definitions would break a server-side apply of a template. Its pods get them instead.
		if m.destination != toPod {
			return awaited
		}
	}
	skipContainers, skipEnv := m.listed(v1alpha1.AnnotationSkipContainers), m.listed(v1alpha1.AnnotationSkipEnv)
	added := false
	for _, c := range containers {
		if !slices.Contains(skipContainers, c.Name) {
			variables := m.tlsVariablesFor(c, skipEnv, fallback)
			m.AddEnv(c, variables...)
			added = added || len(variables) > 0
		}
	}
	if !added {
		return false
	}
	m.SetAnnotation(v1alpha1.AnnotationTLSSource, v1alpha1.TLSConfigMapName)
	if fallback != nil {
		m.warn(policy.Warnf(reason.TLSConfigMapMissing, "ConfigMap %s is missing, so the TLS variables have today's values until it comes", v1alpha1.TLSConfigMapName).
			WithHint("check that trustloom's controller runs, and see the namespace's Events"))
	}
	return awaited
}

func (m *mutator) tlsVariablesFor(c *podspec.Container, skip []string, fallback map[string]string) (variables []corev1.EnvVar) {
	var kept []string
	for _, name := range policy.TLSVariableNames {
		switch theirs := c.Variable(name); {
		case slices.Contains(skip, name):
		case theirs == nil && fallback == nil:
			variables = append(variables, fromTLSConfigMap(name, nil))
		case theirs == nil:
			variables = append(variables, corev1.EnvVar{Name: name, Value: fallback[name]}, fromTLSConfigMap(name, new(true)))
		case !isTLSVariable(*theirs):
			kept = append(kept, name)
		}
	}
	if len(kept) > 0 {
		m.warn(containerWarning(c, reason.VariableKept, "sets %s itself, which is kept", strings.Join(kept, ", ")).
			WithHint("remove it to follow the namespace's TLS profile, or list it in %s", v1alpha1.AnnotationSkipEnv))
	}
	return variables
}

func fromTLSConfigMap(name string, optional *bool) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{
		LocalObjectReference: corev1.LocalObjectReference{Name: v1alpha1.TLSConfigMapName}, Key: name, Optional: optional,
	}}}
}

// listed reads a list from the pod's annotation, or else from its namespace's.
func (m *mutator) listed(key string) []string {
	if value, found := m.Annotations()[key]; found {
		return spelling.List(value)
	}
	return spelling.List(m.facts.Namespace.Annotations[key])
}
