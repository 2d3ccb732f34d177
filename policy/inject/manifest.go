package inject

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
)

// ErrNotWorkload is returned for an object that holds no pod.
var ErrNotWorkload = errors.New("not a workload")

type templated struct {
	Template *podspec.Template `json:"template"`
}

type workload struct {
	Metadata *podspec.Metadata `json:"metadata"`
	templated
	Spec struct {
		templated
		JobTemplate struct {
			Spec templated `json:"spec"`
		} `json:"jobTemplate"`
	} `json:"spec"`
}

// MutateWorkload gives a pod, or the pod template of any workload, in a manifest what admission would give its pods.
// The additions become the author's own, so they are not recorded for admission to undo.
// A custom kind counts as a workload if its spec.template has containers.
func MutateWorkload(kind schema.GroupKind, object []byte, facts Facts) (Mutation, error) {
	if kind == (schema.GroupKind{Kind: "Pod"}) {
		pod, err := kubejson.Decode[Pod](kind.Kind, object)
		if err != nil {
			return Mutation{}, err
		}
		return newMutator(pod, "", toManifest, facts).mutate(false)
	}
	decoded, err := kubejson.Decode[workload](kind.Kind, object)
	if err != nil {
		if isBuiltInWorkload(kind) {
			return Mutation{}, err
		}
		return Mutation{}, ErrNotWorkload
	}
	template, root := decoded.Spec.Template, "/spec/template"
	switch kind.Kind {
	case "CronJob":
		template, root = decoded.Spec.JobTemplate.Spec.Template, "/spec/jobTemplate/spec/template"
	case "PodTemplate":
		template, root = decoded.Template, "/template"
	}
	if template == nil || len(template.Spec.Containers) == 0 {
		return Mutation{}, ErrNotWorkload
	}
	m := newMutator(template, root, toManifest, facts)
	m.findings = append(policy.CheckWorkloadMetadata(decoded.Metadata), m.findings...)
	return m.mutate(kind.Kind == "DaemonSet")
}

func isBuiltInWorkload(kind schema.GroupKind) bool {
	return kind.Group == "apps" || kind.Group == "batch" ||
		kind.Group == "" && (kind.Kind == "ReplicationController" || kind.Kind == "PodTemplate")
}

// In a manifest, a container with an envFrom takes the trust variables from a ConfigMap of defaults.
// That comes first in its envFrom, so its own values win.
// The ConfigMap's name ends in a number, which has one bit for each of trustVariables that it holds.
const defaultsPrefix = "trustloom-env-"

func isDefaults(source corev1.EnvFromSource) bool {
	return source.ConfigMapRef != nil && strings.HasPrefix(source.ConfigMapRef.Name, defaultsPrefix)
}

func defaultsCalled(name string) (variables []corev1.EnvVar) {
	bits, _ := strconv.Atoi(strings.TrimPrefix(name, defaultsPrefix))
	for i, variable := range trustVariables {
		if bits&(1<<i) != 0 {
			variables = append(variables, variable.asEnv())
		}
	}
	return variables
}

func (m *mutator) takeOutDefaults(c *podspec.Container) {
	m.RemoveEnvFrom(c, slices.IndexFunc(c.EnvFrom, isDefaults))
}

// moveToDefaults puts the variables that a container's envFrom could set in its defaults, and returns the others.
func (m *mutator) moveToDefaults(c *podspec.Container, variables []corev1.EnvVar) []corev1.EnvVar {
	m.takeOutDefaults(c)
	bits, movedSSLFile := 0, false
	for i, ours := range trustVariables {
		place := slices.Index(variables, ours.asEnv())
		if place < 0 || len(envFromKeys(c, ours.name)) == 0 {
			continue
		}
		variables = slices.Delete(variables, place, place+1)
		movedSSLFile = movedSSLFile || ours.name == policy.SSLFileVariable
		// curl falls back on SSL_CERT_FILE, and our CURL_CA_BUNDLE would outrank the container's own value of that.
		if ours.name != policy.CurlVariable || !movedSSLFile {
			bits |= 1 << i
		}
	}
	if bits != 0 {
		name := corev1.LocalObjectReference{Name: defaultsPrefix + strconv.Itoa(bits)}
		m.PrependEnvFrom(c, corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: name, Optional: new(true)}})
	}
	return variables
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
