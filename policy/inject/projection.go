package inject

import (
	"slices"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/projection"
)

// projectedParts returns what the pod's projection selects, and nil if it has none of ours.
func projectedParts(spec *podspec.Spec) []string {
	if volume := spec.Volume(TrustVolume); volume != nil {
		return projection.PartsOf(volume.Projected)
	}
	return nil
}

// chooseParts returns what the pod is to project, and nil if it is to mount the ConfigMap.
func (m *mutator) chooseParts() []string {
	has := projectedParts(&m.Spec)
	switch {
	// This pod needs the ConfigMap anyway, and the controller keeps none for pods that have a projection.
	case policy.NeedJavaStore(m.Targets) || m.Spec.Volume(certsVolume) != nil || m.Spec.Volume(extractedVolume) != nil:
		return nil
	case m.facts.Delivery == nil:
		return has
	// A template that already names the ConfigMap keeps it.
	case has == nil && (!m.facts.Settings.Project || m.Spec.Volume(TrustVolume) != nil):
		return nil
	}
	return m.facts.Delivery.Projection.Parts
}

// renewProjection replaces an outdated projection that the pod has from its template.
func (m *mutator) renewProjection() {
	has := projectedParts(&m.Spec)
	switch {
	case has == nil || len(m.Targets) == 0 || slices.Equal(has, m.parts):
	case m.parts != nil:
		m.ReplaceVolume(projectedLayout(m.parts).volumes[0])
	case slices.Contains(m.Targets, policy.TargetJava):
		m.ReplaceVolume(javaLayout.volumes[0])
	default:
		m.ReplaceVolume(envLayout.volumes[0])
	}
}

func projectedLayout(parts []string) layout {
	return trustLayout(podspec.Volume{Name: TrustVolume, Projected: projection.Volume(parts)})
}
