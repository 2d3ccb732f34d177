package policy

import (
	"slices"
	"strings"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Choices is the combined effect of the settings, a namespace's annotations and a pod's.
type Choices struct {
	Inject bool
	// Targets is empty if the pod gets no trust.
	Targets        []string
	SkipContainers []string
	SkipEnv        []string
	Tolerations    tolerationRequest
}

// Choose lets a pod's annotation win over its namespace's. Of a wrong value it uses the right parts.
func Choose(namespace, pod map[string]string, settings Settings) (Choices, Findings) {
	findings := checkPodAnnotations(pod, settings)
	lookUp := func(key string) (string, bool) {
		if value, found := pod[key]; found {
			return value, true
		}
		value, found := namespace[key]
		if found {
			// It may have been written before trustloom or a stricter setting came, and the pod's author should know why it is ignored.
			for _, finding := range checkAnnotation(key, value, settings).AsWarnings() {
				finding.Message = "on the namespace, " + finding.Message
				findings = append(findings, finding)
			}
		}
		return value, found
	}

	var chosen Choices
	if value, found := lookUp(v1alpha1.AnnotationTolerations); found {
		chosen.Tolerations, _ = parseTolerations(value, settings)
	}
	chosen.Inject = settings.Inject
	if value, found := lookUp(v1alpha1.AnnotationInject); found {
		chosen.Inject, _ = parseSwitch(value)
	}
	if !chosen.Inject {
		return chosen, findings
	}

	chosen.Targets = OfferedTargets(namespace, settings)
	if value, found := lookUp(v1alpha1.AnnotationTargets); found {
		asked, _ := parseTargets(value, settings)
		for _, target := range asked {
			if !slices.Contains(chosen.Targets, target) {
				findings = append(findings, Warnf(reason.TargetNotOffered, "a pod can only narrow its namespace's targets, and %s is not among them", target).
					WithHint("add it to the namespace's %s", v1alpha1.AnnotationTargets))
			}
		}
		chosen.Targets = Intersect(chosen.Targets, asked)
	}
	value, _ := lookUp(v1alpha1.AnnotationSkipContainers)
	chosen.SkipContainers = spelling.List(value)
	value, _ = lookUp(v1alpha1.AnnotationSkipEnv)
	chosen.SkipEnv = spelling.List(value)
	return chosen, findings
}

// OfferedTargets returns the most that a pod of the namespace can get.
func OfferedTargets(namespace map[string]string, settings Settings) []string {
	offered, found := namespace[v1alpha1.AnnotationTargets]
	if !found {
		offered = strings.Join(settings.Targets, ",")
	}
	targets, _ := parseTargets(offered, settings)
	return targets
}
