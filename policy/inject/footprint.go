package inject

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

type pieceKind int

const (
	TargetPiece pieceKind = iota
	mountPiece
	variablePiece
	FurtherPiece
)

// javaPiece is the Java option, in whichever of the two variables it stands.
const javaPiece = "the Java trust store option"

// Piece is one thing that admission gives a pod. container is empty for a target.
type Piece struct {
	Kind            pieceKind
	container, Name string
	// value is set for a further variable, whose value can change.
	value string
	// Target is set for a variable that only one target gives.
	Target string
}

func (p Piece) String() string {
	switch p.Kind {
	case TargetPiece:
		return "the target " + p.Name
	case mountPiece:
		return fmt.Sprintf("the mount at %s in container %q", p.Name, p.container)
	default:
		return fmt.Sprintf("%s in container %q", p.Name, p.container)
	}
}

// Footprint is all that a pod or a template has of admission's, but for tolerations and overrides. Targets come first.
type Footprint []Piece

func footprintOf(template *podspec.Template) (pieces Footprint) {
	for _, target := range policy.Intersect(policy.AllTargets, spelling.List(template.Annotations()[v1alpha1.AnnotationInjected])) {
		pieces = append(pieces, Piece{Kind: TargetPiece, Name: target})
	}
	further := spelling.List(template.Annotations()[v1alpha1.AnnotationFurtherEnv])
	ourVolumes := volumesOfOurConfigMap(&template.Spec)
	for _, c := range template.Spec.Regular() {
		for _, mount := range c.VolumeMounts {
			if IsOurMount(mount) {
				pieces = append(pieces, Piece{Kind: mountPiece, container: c.Name, Name: Absolute(mount.MountPath)})
			}
		}
		stores := ownStores(c, ourVolumes)
		for _, variable := range c.Env {
			switch {
			case stores[variable.Name] != "", stores[policy.SSLFileVariable] != "" && strings.Contains(variable.Value, TrustFolder) && IsFurtherVariable(variable, further):
				// Earlier releases gave variables beside a container's own store. Its owner decides when to give them up.
			case IsTrustVariable(variable):
				pieces = append(pieces, Piece{Kind: variablePiece, container: c.Name, Name: variable.Name, Target: policy.TargetEnv})
			case IsTLSVariable(variable):
				pieces = append(pieces, Piece{Kind: variablePiece, container: c.Name, Name: variable.Name})
			case HasJavaOption(variable):
				pieces = append(pieces, Piece{Kind: variablePiece, container: c.Name, Name: javaPiece, Target: policy.TargetJava})
			case IsFurtherVariable(variable, further):
				pieces = append(pieces, Piece{Kind: FurtherPiece, container: c.Name, Name: variable.Name, value: variable.Value})
			}
		}
	}
	return pieces
}

func (f Footprint) Without(other Footprint) Footprint {
	others := make(map[Piece]bool, len(other))
	for _, p := range other {
		others[p] = true
	}
	return slices.DeleteFunc(slices.Clone(f), func(p Piece) bool { return others[p] })
}

func IsOurMount(mount corev1.VolumeMount) bool {
	same := func(ours corev1.VolumeMount) bool {
		return mount.Name == ours.Name && Absolute(mount.MountPath) == ours.MountPath && mount.SubPath+mount.SubPathExpr == ""
	}
	return slices.ContainsFunc(envLayout.mounts, same) || slices.ContainsFunc(systemLayout.mounts, same)
}

func IsTrustVariable(variable corev1.EnvVar) bool {
	return slices.ContainsFunc(trustVariables, func(ours trustVariable) bool { return ours.asEnv() == variable })
}

func IsTLSVariable(variable corev1.EnvVar) bool {
	from := cmp.Or(variable.ValueFrom, &corev1.EnvVarSource{}).ConfigMapKeyRef
	return from != nil && from.Name == v1alpha1.TLSConfigMapName && slices.Contains(policy.TLSVariableNames, variable.Name)
}

func HasJavaOption(variable corev1.EnvVar) bool {
	return (variable.Name == policy.JavaVariable || variable.Name == policy.LauncherVariable) && strings.Contains(variable.Value, JavaStoreOption)
}

// IsFurtherVariable takes the fingerprints in AnnotationFurtherEnv.
func IsFurtherVariable(variable corev1.EnvVar, recorded []string) bool {
	return len(recorded) > 0 && variable.ValueFrom == nil && slices.Contains(recorded, fingerprint(variable))
}

// strip takes admission's work out of a pod, so that the rules can decide on it afresh. The volumes
// stay, and with them a layout of an earlier release that still serves.
func strip(pod *podspec.Template) {
	annotations := pod.Annotations()
	hadTrust, hadTLS := annotations[v1alpha1.AnnotationInjected] != "", annotations[v1alpha1.AnnotationTLSSource] != ""
	further := spelling.List(annotations[v1alpha1.AnnotationFurtherEnv])
	for _, c := range pod.Spec.Regular() {
		c.Env = withoutOverrides(c).Env
		for _, name := range policy.TLSVariableNames {
			if last := c.Variable(name); hadTLS && last != nil && IsTLSVariable(*last) {
				c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name })
			}
		}
		if !hadTrust {
			continue
		}
		c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, IsOurMount)
		c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return IsTrustVariable(v) || IsFurtherVariable(v, further) })
		for i, variable := range c.Env {
			// The variable stays, since its owner may have given it the empty value on purpose.
			if HasJavaOption(variable) {
				c.Env[i].Value = strings.TrimSpace(strings.ReplaceAll(variable.Value, JavaStoreOption, ""))
			}
		}
	}
	for _, key := range policy.WrittenOnPods {
		delete(annotations, key)
	}
}
