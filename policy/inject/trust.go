package inject

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// addTrust gives containers the mounts and variables of the chosen targets.
// It skips a mount or a variable that clashes with the user's own, along with whatever depends on it.
// If a later webhook has caused the clash, it removes what the earlier pass added.
func (m *mutator) addTrust(containers []*podspec.Container, mayChangeVolumes bool) {
	layouts := slices.DeleteFunc(layoutsFor(m.Targets, m.parts, &m.Spec), func(l layout) bool { return !m.hasRoomFor(l, mayChangeVolumes) })
	used := make([]bool, len(layouts))
	for _, c := range containers {
		if slices.Contains(m.SkipContainers, c.Name) {
			continue
		}
		injected, seesFiles := false, false
		for i, l := range layouts {
			mounted := m.mount(c, l)
			used[i], injected, seesFiles = used[i] || mounted, injected || mounted, seesFiles || mounted && l.path() == TrustFolder
		}
		m.setVariables(c, injected, seesFiles)
	}
	m.trusted = slices.Contains(used, true)
	if !mayChangeVolumes {
		return
	}
	var missing []podspec.Volume
	for i, l := range layouts {
		for _, volume := range l.volumes {
			if has := m.Spec.Volume(volume.Name) != nil; used[i] && !has {
				missing = append(missing, volume)
			} else if !used[i] && has && m.injectedBefore() {
				m.RemoveUnmounted(volume.Name)
			}
		}
	}
	m.AddVolumes(missing...)
	m.recordTargets()
	m.SetAnnotation(projection.AnnotationParts, strings.Join(projectedParts(&m.Spec), ","))
	m.SetAnnotation(v1alpha1.AnnotationFurtherEnv, m.fingerprints)
}

// injectedBefore is true when admission is reinvoked, and for a pod whose template was injected.
func (m *mutator) injectedBefore() bool { return m.Annotations()[v1alpha1.AnnotationInjected] != "" }

func (m *mutator) recordTargets() {
	if !m.trusted {
		if m.Spec.Volume(TrustVolume) == nil && m.Spec.Volume(certsVolume) == nil && m.Spec.Volume(extractedVolume) == nil {
			m.SetAnnotation(v1alpha1.AnnotationInjected, "")
		}
		return
	}
	earlier := policy.InjectedTargets(m.Annotations())
	m.SetAnnotation(v1alpha1.AnnotationInjected, strings.Join(policy.Intersect(policy.AllTargets, append(earlier, m.Targets...)), ","))
	// The node agent cannot see the namespace's annotations.
	if skipped := policy.Intersect(policy.ImageVariables, m.SkipEnv); len(skipped) > 0 && slices.Contains(m.Targets, policy.TargetImage) {
		m.SetAnnotation(v1alpha1.AnnotationImageSkipEnv, strings.Join(skipped, ","))
	}
	if len(m.MergeStores) > 0 && slices.Contains(m.Targets, policy.TargetImage) {
		m.SetAnnotation(v1alpha1.AnnotationImageMergeStores, strings.Join(m.MergeStores, ","))
	}
}

// hasRoomFor reports whether the pod has the layout's volumes, or can be given them.
func (m *mutator) hasRoomFor(l layout, mayAdd bool) bool {
	for _, ours := range l.volumes {
		theirs := m.Spec.Volume(ours.Name)
		if theirs == nil && !mayAdd {
			return false
		}
		if theirs != nil && !sameFiles(theirs, ours) {
			m.warn(policy.Warnf(reason.VolumeNameTaken, "the pod has a volume of its own named %s, so nothing is mounted at %s", ours.Name, l.path()).
				WithHint("rename that volume"))
			return false
		}
	}
	return true
}

// mount adds the layout's mounts to a container, unless they clash. It reports whether the container now has them.
func (m *mutator) mount(c *podspec.Container, l layout) bool {
	missing := slices.Clone(l.mounts)
	var ours []corev1.VolumeMount
	ownPaths := append(make([]string, 0, 8), c.TerminationMessagePath)
	for _, device := range c.VolumeDevices {
		ownPaths = append(ownPaths, device.DevicePath)
	}
	for _, mount := range c.VolumeMounts {
		if i := indexOfMount(missing, mount); i >= 0 {
			missing, ours = slices.Delete(missing, i, i+1), append(ours, mount)
		} else {
			ownPaths = append(ownPaths, mount.MountPath)
		}
	}
	clash := slices.IndexFunc(ownPaths, l.clashesWith)
	if clash < 0 {
		m.AddMounts(c, missing...)
		return true
	}
	// The user wrote these mounts by hand, so they stay in spite of the clash.
	if len(missing) == 0 && !m.injectedBefore() {
		return true
	}
	if m.injectedBefore() {
		m.TakeOut(c, podspec.ContainerAdditions{Mounts: ours})
	}
	m.warn(containerWarning(c, reason.MountPathTaken, "uses %q, so it gets no CAs at %s", ownPaths[clash], l.path()).
		WithHint("move that mount, or list the container in %s", v1alpha1.AnnotationSkipContainers))
	return false
}

// indexOfMount finds which of our mounts is the same as a container's. It returns -1 if none is.
func indexOfMount(ours []corev1.VolumeMount, mount corev1.VolumeMount) int {
	return slices.IndexFunc(ours, func(our corev1.VolumeMount) bool {
		return mount.Name == our.Name && Absolute(mount.MountPath) == our.MountPath &&
			mount.SubPath+mount.SubPathExpr == ""
	})
}

// clashesWith reports whether a path is at, above or below one of the layout's. A mount point
// cannot be made inside a read-only mount, so either nesting could keep the container from starting.
func (l layout) clashesWith(own string) bool {
	if own == "" {
		return false
	}
	own = Absolute(own)
	// A distribution's JDK links its store to the system's.
	if l.path() == CertsFolder && strings.HasPrefix(own, "/usr/lib") && strings.HasSuffix(own, "/lib/security/cacerts") {
		return true
	}
	return slices.ContainsFunc(l.reserved, func(ours string) bool { return Within(own, ours) || Within(ours, own) })
}

// Within reports whether the path inner is outer or lies below it. Both must be clean.
func Within(inner, outer string) bool {
	rest, found := strings.CutPrefix(inner, outer)
	return found && (rest == "" || rest[0] == '/' || outer == "/")
}

// Absolute returns a mount path as the kubelet reads it: absolute and clean.
func Absolute(mountPath string) string {
	if !path.IsAbs(mountPath) {
		mountPath = "/" + mountPath
	}
	return path.Clean(mountPath)
}
