package inject

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// A variable in env beats one from envFrom, and admission cannot see what an envFrom holds. So each
// of our variables is followed by overrides: further definitions of the same name, which refer to an
// optional key in the container's own ConfigMaps and Secrets. The kubelet skips a key that is missing,
// and takes the last definition that is left. That needs no object of ours in the namespace.
//
// A server-side apply refuses two definitions of one name. So a DaemonSet's template leaves these variables
// to its pods, and a manifest takes them from a ConfigMap of defaults that comes first in its envFrom.

const (
	// ownJavaOptions holds what the container would have in javaVariable, where that is no literal.
	ownJavaOptions = "TRUSTLOOM_OWN_JAVA_OPTIONS"
	// Java takes the last of two options, so the container's own trust store wins.
	javaOptionsBeforeOwn = JavaStoreOption + " $(" + ownJavaOptions + ")"

	defaultsPrefix = "trustloom-env-"
)

// envKey is one key of a ConfigMap or a Secret that a container names in envFrom.
type envKey struct {
	isSecret    bool
	object, key string
}

// envFromKeys returns the keys by which a container's envFrom could set a variable. The last one wins.
func envFromKeys(c *podspec.Container, name string) (keys []envKey) {
	for _, source := range c.EnvFrom {
		key, matches := strings.CutPrefix(name, source.Prefix)
		found := envKey{key: key}
		if source.SecretRef != nil {
			found.isSecret, found.object = true, source.SecretRef.Name
		} else if source.ConfigMapRef != nil && defaultsIn(source) == nil {
			found.object = source.ConfigMapRef.Name
		}
		// envFrom accepts some names that no object can have, and that would make a key's reference invalid.
		if matches && key != "" && len(validation.IsDNS1123Subdomain(found.object)) == 0 {
			keys = append(keys, found)
		}
	}
	return keys
}

// overridingKeys adds the keys of the variables that this one would outrank, where they too name a file.
func overridingKeys(c *podspec.Container, name string) (keys []envKey) {
	if i := slices.IndexFunc(trustVariables, func(v trustVariable) bool { return v.name == name }); i >= 0 {
		for _, outranked := range slices.Backward(trustVariables[i].outranks) {
			if !strings.HasSuffix(outranked, "_DIR") {
				keys = append(keys, envFromKeys(c, outranked)...)
			}
		}
	}
	return append(keys, envFromKeys(c, name)...)
}

func overrides(name string, keys []envKey) (variables []corev1.EnvVar) {
	for _, k := range keys {
		object, from := corev1.LocalObjectReference{Name: k.object}, &corev1.EnvVarSource{}
		if k.isSecret {
			from.SecretKeyRef = &corev1.SecretKeySelector{LocalObjectReference: object, Key: k.key, Optional: new(true)}
		} else {
			from.ConfigMapKeyRef = &corev1.ConfigMapKeySelector{LocalObjectReference: object, Key: k.key, Optional: new(true)}
		}
		variables = append(variables, corev1.EnvVar{Name: name, ValueFrom: from})
	}
	return variables
}

// optionalKeyOf returns the zero value unless a variable refers to an optional key.
func optionalKeyOf(variable corev1.EnvVar) envKey {
	switch from := variable.ValueFrom; {
	case from == nil:
	case from.SecretKeyRef != nil && from.SecretKeyRef.Optional != nil && *from.SecretKeyRef.Optional:
		return envKey{true, from.SecretKeyRef.Name, from.SecretKeyRef.Key}
	case from.ConfigMapKeyRef != nil && from.ConfigMapKeyRef.Optional != nil && *from.ConfigMapKeyRef.Optional:
		return envKey{false, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key}
	}
	return envKey{}
}

// furtherIn returns the fingerprints of a pod's further variables. Admission writes far fewer than the limit.
func furtherIn(pod *podspec.Template) []string {
	further := spelling.List(pod.Annotations()[v1alpha1.AnnotationFurtherEnv])
	return further[:min(len(further), maxRecorded)]
}

func isOurVariable(variable corev1.EnvVar, further []string) bool {
	return IsTrustVariable(variable) || IsTLSVariable(variable) || IsFurtherVariable(variable, further)
}

// overridesIn returns the places in a container's env of the overrides that admission added, in order.
func overridesIn(pod *podspec.Template, c *podspec.Container) (places []int) {
	if len(c.EnvFrom) == 0 || len(c.EnvFrom) > maxEnvFrom {
		return nil
	}
	further, keys := furtherIn(pod), map[string][]envKey{}
	for i, variable := range c.Env {
		if known, followsOurs := keys[variable.Name]; slices.Contains(known, optionalKeyOf(variable)) {
			places = append(places, i)
		} else if !followsOurs && isOurVariable(variable, further) {
			keys[variable.Name] = overridingKeys(c, variable.Name)
		}
	}
	return places
}

// takeOutOverrides leaves a container's variables as if it had no envFrom, so that the rules can read them.
func takeOutOverrides(e *podspec.Editor, c *podspec.Container) {
	e.RemoveEnvAt(c, overridesIn(e.Template, c))
	// If another webhook has extended this value, it stays, and so does the variable that it refers to.
	if java := c.Variable(policy.JavaVariable); java != nil && java.Value == javaOptionsBeforeOwn {
		e.RemoveEnv(c, func(v corev1.EnvVar) bool {
			return v.Name == ownJavaOptions || v.Name == policy.JavaVariable && v.Value == javaOptionsBeforeOwn
		})
	}
}

// yieldingToEnvFrom runs the rules that set variables, and then lets each container's own envFrom win over them.
func (m *mutator) yieldingToEnvFrom(containers []*podspec.Container, setVariables func()) {
	skipped, skipEnv := m.listed(v1alpha1.AnnotationSkipContainers), m.listed(v1alpha1.AnnotationSkipEnv)
	containers = slices.DeleteFunc(slices.Clone(containers), func(c *podspec.Container) bool {
		return slices.Contains(skipped, c.Name) || len(c.EnvFrom) == 0 && c.Variable(ownJavaOptions) == nil
	})
	var before []podspec.Variables
	for _, c := range containers {
		before = append(before, m.VariablesOf(c))
		if m.skipped == "" && m.facts.forManifest {
			m.takeOutDefaults(c)
		} else if m.Root == "" && !m.facts.forManifest {
			takeOutOverrides(&m.Editor, c)
		}
	}
	setVariables()
	for i, c := range containers {
		m.yieldToEnvFrom(c, skipEnv)
		if m.Root == "" || m.facts.forManifest {
			m.RestoreIfSame(c, before[i])
		}
	}
}

func (m *mutator) yieldToEnvFrom(c *podspec.Container, skipEnv []string) {
	if len(c.EnvFrom) == 0 {
		return
	}
	further := furtherIn(m.Template)
	var exposed []string
	for _, variable := range c.Env {
		if name := variable.Name; isOurVariable(variable, further) && !slices.Contains(exposed, name) && !slices.Contains(skipEnv, name) {
			exposed = append(exposed, name)
		}
	}
	exposed = slices.DeleteFunc(exposed, func(name string) bool {
		return !isOurVariable(*c.Variable(name), further) || len(c.EnvFrom) <= maxEnvFrom && len(overridingKeys(c, name)) == 0
	})
	// curl reads SSL_CERT_FILE too. Without CURL_CA_BUNDLE it also heeds the container's own SSL_CERT_DIR.
	needless := ""
	if slices.Contains(exposed, "SSL_CERT_FILE") {
		needless = "CURL_CA_BUNDLE"
	}
	switch {
	case m.facts.forManifest:
		m.moveToDefaults(c, exposed, needless)
	case m.Root != "":
		added := m.Added.Containers[c.Name]
		if added != nil {
			ours := slices.Clone(added.Env)
			m.RemoveEnv(c, func(v corev1.EnvVar) bool { return slices.Contains(exposed, v.Name) && slices.Contains(ours, v) })
		}
	case m.tooManyEnvFrom && len(exposed) > 0:
		m.RemoveEnv(c, func(v corev1.EnvVar) bool { return slices.Contains(exposed, v.Name) })
		m.warn(tooManyEnvFrom(c))
	default:
		for _, name := range exposed {
			if name == needless {
				m.RemoveEnv(c, func(v corev1.EnvVar) bool { return v.Name == name })
			} else {
				m.AddEnv(c, overrides(name, overridingKeys(c, name))...)
			}
		}
	}
}

// javaOptionsFromElsewhere returns what gives Java our store where the container's own options are no literal.
// own is the container's definition of javaVariable, and nil if only its envFrom may have one.
func (m *mutator) javaOptionsFromElsewhere(c *podspec.Container, own *corev1.EnvVar) []corev1.EnvVar {
	if m.tooManyEnvFrom {
		m.warn(tooManyEnvFrom(c))
		return nil
	}
	// The first definition is empty, since the kubelet would leave a reference to an unset variable as it is written.
	variables := append([]corev1.EnvVar{{Name: ownJavaOptions}}, overrides(ownJavaOptions, envFromKeys(c, policy.JavaVariable))...)
	if own != nil {
		variables = append(variables, corev1.EnvVar{Name: ownJavaOptions, ValueFrom: own.ValueFrom})
	}
	return append(variables, corev1.EnvVar{Name: policy.JavaVariable, Value: javaOptionsBeforeOwn})
}

func tooManyEnvFrom(c *podspec.Container) policy.Finding {
	return policy.Warnf(reason.TooLarge, "container %q gets no variable that its envFrom could set, since the pod has more than %d envFrom entries", c.Name, maxEnvFrom).
		WithHint("merge some of those ConfigMaps and Secrets")
}

// possibleDefaults is all that a ConfigMap of defaults can hold. Its name has one bit for each that it does hold,
// so a new variable must come last.
func possibleDefaults() []corev1.EnvVar {
	variables := []corev1.EnvVar{{Name: policy.JavaVariable, Value: JavaStoreOption}}
	for _, variable := range trustVariables {
		variables = append(variables, variable.asEnv())
	}
	return variables
}

// defaultsIn returns the variables of one of our ConfigMaps of defaults, and nil for any other source.
func defaultsIn(source corev1.EnvFromSource) []corev1.EnvVar {
	if source.ConfigMapRef == nil || !strings.HasPrefix(source.ConfigMapRef.Name, defaultsPrefix) {
		return nil
	}
	return defaultsCalled(source.ConfigMapRef.Name)
}

func defaultsCalled(name string) (variables []corev1.EnvVar) {
	bits, _ := strconv.Atoi(strings.TrimPrefix(name, defaultsPrefix))
	for i, variable := range possibleDefaults() {
		if bits&(1<<i) != 0 {
			variables = append(variables, variable)
		}
	}
	return variables
}

func (m *mutator) takeOutDefaults(c *podspec.Container) {
	if i := slices.IndexFunc(c.EnvFrom, func(source corev1.EnvFromSource) bool { return defaultsIn(source) != nil }); i >= 0 {
		m.RemoveEnvFrom(c, i)
	}
}

func (m *mutator) moveToDefaults(c *podspec.Container, exposed []string, needless string) {
	// A value that the container had in env already beats its envFrom, so it stays there.
	if added := m.Added.Containers[c.Name]; added != nil && slices.Contains(added.Env, possibleDefaults()[0]) && len(envFromKeys(c, policy.JavaVariable)) > 0 {
		exposed = append(exposed, policy.JavaVariable)
		m.warn(policy.Warnf(reason.VariableKept, "container %q keeps any %s that its envFrom sets, and Java then gets no trust store", c.Name, policy.JavaVariable).
			WithHint("if it sets one, add %s to that value", JavaStoreOption))
	}
	bits := 0
	for i, variable := range possibleDefaults() {
		if !slices.Contains(exposed, variable.Name) {
			continue
		}
		m.RemoveEnv(c, func(v corev1.EnvVar) bool { return v == variable })
		if variable.Name != needless {
			bits |= 1 << i
		}
	}
	if bits == 0 {
		return
	}
	name := defaultsPrefix + strconv.Itoa(bits)
	m.PrependEnvFrom(c, corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}, Optional: new(true)}})
}

var defaultsName = regexp.MustCompile(`"name":"(` + defaultsPrefix + `[0-9]+)"`)

// DefaultsNamedIn returns, by name, the data of the ConfigMaps that must go into a manifest with a patch from MutateWorkload.
func DefaultsNamedIn(patch []byte) map[string]map[string]string {
	configMaps := map[string]map[string]string{}
	for _, match := range defaultsName.FindAllSubmatch(patch, -1) {
		name := string(match[1])
		configMaps[name] = map[string]string{}
		for _, variable := range defaultsCalled(name) {
			configMaps[name][variable.Name] = variable.Value
		}
	}
	return configMaps
}

// AssumeEnvFromSetsNothing leaves in a container's env the definitions that hold unless its own envFrom sets them.
func AssumeEnvFromSetsNothing(pod *podspec.Template, c *podspec.Container) {
	(&podspec.Editor{Template: pod}).RemoveEnvAt(c, overridesIn(pod, c))
	if len(c.EnvFrom) > 0 {
		c.Env = append(slices.DeleteFunc(defaultsIn(c.EnvFrom[0]), func(v corev1.EnvVar) bool { return c.Variable(v.Name) != nil }), c.Env...)
	}
}
