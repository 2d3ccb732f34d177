package inject

import (
	"slices"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// keepingEnv returns the facts by which to judge a stored pod or template. One that has the target env keeps it
// when the cluster moves to image, since its variables still work and follow the bundle.
// A namespace that names its own targets is not affected.
func (f Facts) keepingEnv(stored *Pod) Facts {
	injected := spelling.List(stored.Annotations()[v1alpha1.AnnotationInjected])
	if slices.Equal(f.Settings.Targets, []string{policy.TargetImage}) && slices.Contains(injected, policy.TargetEnv) {
		f.Settings.Targets = policy.Intersect([]string{policy.TargetEnv, policy.TargetImage}, injected)
	}
	return f
}
