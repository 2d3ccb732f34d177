package policy

import (
	"slices"
	"strings"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// The targets are the ways in which a container can be made to trust the CAs.
const (
	TargetEnv    = "env"    // Variables point clients at the mounted bundle.
	TargetSystem = "system" // The bundle is mounted over the image's system store.
	TargetJava   = "java"   // An option points the JVM at the mounted trust store.
	TargetImage  = "image"  // The node agent adds the CAs to the image's own stores.
)

// AllTargets lists the targets in the order in which annotations spell them.
var AllTargets = []string{TargetEnv, TargetSystem, TargetJava, TargetImage}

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
