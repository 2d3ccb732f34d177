package policy

import (
	"slices"
	"strings"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Choices is what a pod asks for, by the chart's settings, its namespace's annotations and its own.
type Choices struct {
	Inject bool
	// Targets is empty if the pod gets no CAs.
	Targets        []string
	SkipContainers []string
	SkipEnv        []string
	MergeStores    []string
	Tolerations    tolerationRequest
}

// Choose combines the settings with the annotations of a namespace and a pod. The pod's win.
// If a value is partly invalid, its valid parts are used.
func Choose(namespace, pod map[string]string, settings Settings) (Choices, Findings) {
	findings := checkPodAnnotations(pod, settings)
	lookUp := func(key string) (string, bool) {
		if value, found := pod[key]; found {
			return value, true
		}
		value, found := namespace[key]
		if found {
			// The value may be older than the install or its settings. Tell the pod's author why it is ignored.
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
		// A pod that cannot be merged needs env, which takes no other files than image does.
		if slices.Contains(chosen.Targets, TargetImage) {
			chosen.Targets = Intersect(AllTargets, append(chosen.Targets, TargetEnv))
		}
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
	value, _ = lookUp(v1alpha1.AnnotationMergeStores)
	chosen.MergeStores, _ = parseStores(value)
	return chosen, findings
}

// OfferedTargets returns the targets of a namespace. A pod can choose among them, and may have env in place of image.
func OfferedTargets(namespace map[string]string, settings Settings) []string {
	offered, found := namespace[v1alpha1.AnnotationTargets]
	if !found {
		offered = strings.Join(settings.Targets, ",")
	}
	targets, _ := parseTargets(offered, settings)
	return targets
}

// The targets are the ways in which a container can be made to trust the CAs.
const (
	TargetEnv    = "env"    // Variables point clients at the mounted bundle.
	TargetSystem = "system" // The bundle is mounted over the image's system store.
	TargetJava   = "java"   // An option points the JVM at the mounted trust store.
	TargetImage  = "image"  // The node agent adds the CAs to the image's own stores.
)

// AllTargets lists the targets in the order in which annotations spell them.
var AllTargets = []string{TargetEnv, TargetSystem, TargetJava, TargetImage}

// InjectedTargets returns the targets that admission gave a pod or a template with these annotations.
// It drops any other word that a tenant wrote.
func InjectedTargets(annotations map[string]string) []string {
	return Intersect(AllTargets, spelling.List(annotations[v1alpha1.AnnotationInjected]))
}

// NeedJavaStore reports whether any of the targets mounts the Java trust store.
func NeedJavaStore(targets []string) bool {
	return slices.Contains(targets, TargetSystem) || slices.Contains(targets, TargetJava)
}

// parseTargets returns the targets that are valid and turned on, in the order of AllTargets.
func parseTargets(value string, settings Settings) ([]string, Findings) {
	words := spelling.List(strings.ToLower(value))
	if len(words) == 0 {
		return nil, Findings{Refusef(reason.BadAnnotationValue, "no target is named").
			WithHint("list some of env, system, java and image, or set %s to false", v1alpha1.AnnotationInject)}
	}
	var findings Findings
	for _, word := range words {
		if !slices.Contains(AllTargets, word) {
			findings = append(findings, Refusef(reason.BadAnnotationValue, "unknown target %q", word).
				WithHint("did you mean %s? The targets are env, system, java and image", spelling.Nearest(word, AllTargets)))
		}
	}
	if i := slices.Index(words, TargetImage); i >= 0 && !settings.MergeImages {
		findings = append(findings, Refusef(reason.TargetNotOffered, "the target image needs the node agent, which does not serve it").
			WithHint("set the chart's nodeAgent.mergeImages, or pass --merge-images on the command line"))
		words = slices.Delete(words, i, i+1)
	}
	return Intersect(AllTargets, words), findings
}
