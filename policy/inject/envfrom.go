package inject

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
)

// A variable in env beats one from envFrom, and admission cannot see what an envFrom holds. So in a pod each
// trust variable is followed by overrides: further definitions of the same name, which refer to an
// optional key in the container's own ConfigMaps and Secrets. The kubelet skips a key that is missing,
// and takes the last definition that is left. That needs no object of ours in the namespace.
//
// The definitions of one name must stand together. A client-side apply sorts them so, and a pod's env cannot change.
// A server-side apply refuses two definitions of one name, so templates and manifests get no overrides.

const (
	// ownJavaOptions carries the container's own JAVA_TOOL_OPTIONS, if those come from valueFrom or envFrom.
	ownJavaOptions = "TRUSTLOOM_OWN_JAVA_OPTIONS"
	// Java takes the last of two options, so the container's own trust store wins.
	javaOptionsBeforeOwn = javaStoreOption + " $(" + ownJavaOptions + ")"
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
		} else if source.ConfigMapRef != nil && !isDefaults(source) {
			found.object = source.ConfigMapRef.Name
		}
		// envFrom accepts some names that no object can have, and that would make a key's reference invalid.
		if matches && key != "" && len(validation.IsDNS1123Subdomain(found.object)) == 0 {
			keys = append(keys, found)
		}
	}
	return keys
}

// as returns an override of the named variable.
func (k envKey) as(name string) corev1.EnvVar {
	object, from := corev1.LocalObjectReference{Name: k.object}, &corev1.EnvVarSource{}
	if k.isSecret {
		from.SecretKeyRef = &corev1.SecretKeySelector{LocalObjectReference: object, Key: k.key, Optional: new(true)}
	} else {
		from.ConfigMapKeyRef = &corev1.ConfigMapKeySelector{LocalObjectReference: object, Key: k.key, Optional: new(true)}
	}
	return corev1.EnvVar{Name: name, ValueFrom: from}
}

// optionalKeyOf returns the optional key that a variable refers to, or the zero value.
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

// overridingKeys returns the keys that are to override this variable in a container. The last one wins.
func (v trustVariable) overridingKeys(c *podspec.Container) []envKey {
	if len(c.EnvFrom) > maxEnvFrom {
		return nil
	}
	return append(envFromKeys(c, v.fallback), envFromKeys(c, v.name)...)
}

// withoutOverrides returns a read-only view of a container in which no trust variable has overrides.
func withoutOverrides(c *podspec.Container) *podspec.Container {
	if len(c.EnvFrom) == 0 {
		return c
	}
	plain, keys := *c, map[string][]envKey{}
	plain.Env = nil
	for _, variable := range c.Env {
		known, followsOurs := keys[variable.Name]
		if !slices.Contains(known, optionalKeyOf(variable)) {
			plain.Env = append(plain.Env, variable)
		}
		for _, ours := range trustVariables {
			if !followsOurs && variable == ours.asEnv() {
				keys[ours.name] = ours.overridingKeys(c)
			}
		}
	}
	return &plain
}

// takesOverrides is true for a pod that is being admitted, unless it has too many envFrom entries.
func (m *mutator) takesOverrides() bool {
	return m.destination == toPod && !m.tooManyEnvFrom
}

// addOverrides follows each trust variable that a container has with the overrides that it lacks.
func (m *mutator) addOverrides(c *podspec.Container) {
	if len(c.EnvFrom) > 0 && m.tooManyEnvFrom {
		m.warn(containerWarning(c, reason.TooLarge, "gets variables that override its envFrom, since the pod has more than %d envFrom entries", maxEnvFrom).
			WithHint("merge some of those ConfigMaps and Secrets"))
	}
	if len(c.EnvFrom) == 0 || !m.takesOverrides() {
		return
	}
	plain := withoutOverrides(c)
	for _, ours := range trustVariables {
		if defined := plain.Variable(ours.name); defined == nil || *defined != ours.asEnv() || slices.Contains(m.SkipEnv, ours.name) {
			continue
		}
		has := map[envKey]bool{}
		for _, variable := range c.Env {
			if variable.Name == ours.name {
				has[optionalKeyOf(variable)] = true
			}
		}
		var missing []corev1.EnvVar
		for _, key := range ours.overridingKeys(c) {
			if !has[key] {
				missing = append(missing, key.as(ours.name))
			}
		}
		m.SurroundEnv(c, ours.name, nil, missing)
	}
}

// takeOutTrustVariable removes a variable that an earlier pass put in, with its overrides.
func (m *mutator) takeOutTrustVariable(c *podspec.Container, ours trustVariable) {
	if !slices.Contains(c.Env, ours.asEnv()) {
		return
	}
	keys := ours.overridingKeys(c)
	m.RemoveEnv(c, func(v corev1.EnvVar) bool { return v.Name == ours.name && slices.Contains(keys, optionalKeyOf(v)) })
	m.TakeOut(c, podspec.ContainerAdditions{Env: []corev1.EnvVar{ours.asEnv()}})
}

// putJavaOptionBeforeOwn gives Java our store where the container's own options come from envFrom or valueFrom.
func (m *mutator) putJavaOptionBeforeOwn(c *podspec.Container) {
	// The first definition is empty, since the kubelet would leave a reference to an unset variable as it is written.
	own := []corev1.EnvVar{{Name: ownJavaOptions}}
	for _, key := range envFromKeys(c, policy.JavaVariable) {
		own = append(own, key.as(ownJavaOptions))
	}
	joined := corev1.EnvVar{Name: policy.JavaVariable, Value: javaOptionsBeforeOwn}
	if theirs := c.Variable(policy.JavaVariable); theirs != nil {
		own = append(own, corev1.EnvVar{Name: ownJavaOptions, ValueFrom: theirs.ValueFrom})
		m.SurroundEnv(c, policy.JavaVariable, own, []corev1.EnvVar{joined})
	} else {
		m.AddEnv(c, append(own, joined)...)
	}
}

// assumeEnvFromSetsNothing rewrites a container's env to the values that it has if its own envFrom sets none of ours.
func assumeEnvFromSetsNothing(c *podspec.Container) {
	c.Env = withoutOverrides(c).Env
	if i := slices.IndexFunc(c.EnvFrom, isDefaults); i >= 0 {
		defaults := defaultsCalled(c.EnvFrom[i].ConfigMapRef.Name)
		c.Env = append(slices.DeleteFunc(defaults, func(v corev1.EnvVar) bool { return c.Variable(v.Name) != nil }), c.Env...)
	}
}
