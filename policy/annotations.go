package policy

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// AnnotationPrefix starts the key of each of trustloom's annotations and labels.
const AnnotationPrefix = "trustloom.dev/"

// maxOwnKeys limits how many of an object's annotations or labels are checked for typos.
// It is above the number of valid keys, so an object with more still gets a warning.
const maxOwnKeys = 16

// annotation describes a key that users may set. Each is valid on a namespace, and those with onPod also on a pod.
type annotation struct {
	onPod bool
	check func(value string, settings Settings) Findings
}

var annotations = map[string]annotation{
	v1alpha1.AnnotationInject: {true, checkBy(parseSwitch)},
	v1alpha1.AnnotationTargets: {true, func(value string, settings Settings) Findings {
		return FindingsOf(parseTargets(value, settings))
	}},
	v1alpha1.AnnotationSkipContainers: {true, namesCheck("a container", validation.IsDNS1123Label)},
	v1alpha1.AnnotationSkipEnv:        {true, checkSkipEnv},
	v1alpha1.AnnotationMergeStores:    {true, checkBy(parseStores)},
	v1alpha1.AnnotationBundles:        {false, namesCheck("a TrustBundle", validation.IsDNS1123Subdomain)},
	v1alpha1.AnnotationTolerations: {true, func(value string, settings Settings) Findings {
		return FindingsOf(parseTolerations(value, settings))
	}},
	v1alpha1.AnnotationRestart:       {true, checkBy(parseRestart)},
	v1alpha1.AnnotationTLSProfile:    {false, CheckProfileName},
	v1alpha1.AnnotationMaxTLSVersion: {false, checkMaxTLSVersion},
}

// WrittenOnPods lists the annotations that trustloom itself puts on pods.
var WrittenOnPods = []string{
	v1alpha1.AnnotationInjected, v1alpha1.AnnotationRevision, v1alpha1.AnnotationTLSSource, v1alpha1.AnnotationImageSkipEnv, v1alpha1.AnnotationFurtherEnv,
	v1alpha1.AnnotationImageMergeStores, projection.AnnotationParts,
}

// ourKeys returns the sorted keys that are meant for trustloom, including those with a misspelt domain.
func ourKeys(set map[string]string) []string {
	var keys []string
	for key := range set {
		if strings.HasPrefix(key, AnnotationPrefix) {
			keys = append(keys, key)
		} else if domain, name, _ := strings.Cut(key, "/"); strings.HasPrefix(strings.ToLower(domain), "trustloom") {
			if _, known := annotations[AnnotationPrefix+name]; known {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return keys[:min(len(keys), maxOwnKeys)]
}

func checkAnnotation(key, value string, settings Settings) Findings {
	known, found := annotations[key]
	if !found {
		return Findings{Refusef(reason.UnknownAnnotation, "unknown annotation %q", key).
			WithHint("did you mean %s?", spelling.Nearest(key, slices.Sorted(maps.Keys(annotations))))}
	}
	if spelling.TooLong(value) {
		return Findings{Refusef(reason.TooLarge, "%s counts as empty, since it has more than %d bytes or %d words", key, spelling.MaxBytes, spelling.MaxWords)}
	}
	return Prefixed(key, known.check(value, settings))
}

// checkPodAnnotations returns only warnings, since a typo must not keep a pod from starting.
func checkPodAnnotations(set map[string]string, settings Settings) Findings {
	var findings Findings
	for _, key := range ourKeys(set) {
		if known, found := annotations[key]; found && !known.onPod {
			findings = append(findings, Warnf(reason.MisplacedAnnotation, "%s has no effect on a pod", key).
				WithHint("put it on the namespace"))
		} else if !slices.Contains(WrittenOnPods, key) {
			findings = append(findings, checkAnnotation(key, set[key], settings)...)
		}
	}
	return findings.AsWarnings()
}

// CheckLabels warns of each annotation that was written as a label. rightPlace says where it belongs.
func CheckLabels(labels map[string]string, rightPlace string) (findings Findings) {
	for _, key := range ourKeys(labels) {
		if _, known := annotations[key]; known {
			findings = append(findings, Warnf(reason.MisplacedAnnotation, "%s has no effect as a label", key).WithHint("put it in %s", rightPlace))
		}
	}
	return findings
}

// CheckWorkloadMetadata warns of annotations that are on a workload itself, and not on its pod template.
func CheckWorkloadMetadata(metadata *podspec.Metadata) Findings {
	if metadata == nil {
		return nil
	}
	findings := CheckLabels(metadata.Labels, "the pod template's annotations")
	for _, key := range ourKeys(metadata.Annotations) {
		if known, found := annotations[key]; found {
			place := "the namespace"
			if known.onPod {
				place = "the pod template"
			}
			findings = append(findings, Warnf(reason.MisplacedAnnotation, "%s has no effect in a workload's own metadata", key).
				WithHint("put it on %s", place))
		}
	}
	return findings
}

// parseSwitch parses true or false. An invalid value counts as false, so that the pod is left alone.
func parseSwitch(value string) (bool, Findings) {
	word := strings.ToLower(strings.Join(spelling.List(value), " "))
	switch word {
	case "true", "false":
		return word == "true", nil
	case "yes", "on", "1", "enabled":
		word = "true"
	case "no", "off", "0", "disabled":
		word = "false"
	}
	return false, Findings{Refusef(reason.BadAnnotationValue, "%q is neither true nor false", value).
		WithHint("did you mean %q?", spelling.Nearest(word, []string{"true", "false"}))}
}

// parseStores parses a list of paths in a container.
func parseStores(value string) (stores []string, _ Findings) {
	// The node agent takes no more than these.
	const mostStores, longestPath = 32, 512
	for _, name := range spelling.List(value) {
		if !strings.HasPrefix(name, "/") || strings.ContainsAny(name, "*?") || len(name) > longestPath || len(stores) == mostStores {
			return stores, Findings{Refusef(reason.BadAnnotationValue, "%.100q and what follows it cannot be merged", name).
				WithHint("list up to %d whole paths without wildcards, as in /app/ca.crt,/app/trust.jks", mostStores)}
		}
		stores = append(stores, name)
	}
	return stores, nil
}

// checkBy makes a check of a parser that needs no settings.
func checkBy[T any](parse func(string) (T, Findings)) func(string, Settings) Findings {
	return func(value string, _ Settings) Findings { return FindingsOf(parse(value)) }
}

func namesCheck(what string, problems func(string) []string) func(string, Settings) Findings {
	return func(value string, _ Settings) (findings Findings) {
		for _, name := range spelling.List(value) {
			if len(problems(name)) > 0 {
				findings = append(findings, Refusef(reason.BadAnnotationValue, "%q is not the name of %s", name, what).
					WithHint("list lower-case names with commas between them, as in first,second"))
			}
		}
		return findings
	}
}

// Intersect returns the items of list that are also in others.
func Intersect[T comparable](list, others []T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !slices.Contains(others, item) })
}

// CheckNamespace validates a namespace's annotations. before holds its stored annotations, and is nil on a create.
// An invalid value that this write does not change gives only a warning.
func CheckNamespace(namespace metav1.ObjectMeta, before map[string]string, settings Settings) Findings {
	var findings Findings
	for _, key := range ourKeys(namespace.Annotations) {
		value := namespace.Annotations[key]
		old, had := before[key]
		findings = append(findings, checkAnnotation(key, value, settings).AsWarningsIf(had && old == value)...)
	}
	findings = append(findings, CheckLabels(namespace.Labels, "the namespace's annotations")...)
	findings = append(findings, checkRestartIsOn(namespace, settings)...)
	if asked, _ := parseSwitch(namespace.Annotations[v1alpha1.AnnotationInject]); asked && settings.Excludes(namespace.Name) {
		findings = append(findings, Warnf(reason.NamespaceExcluded, "namespace %s is excluded from injection", namespace.Name).
			WithHint("take it out of the chart's injection.excludeNamespaces"))
	}
	return findings
}
