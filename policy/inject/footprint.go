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
	targetPiece pieceKind = iota
	mountPiece
	variablePiece
	chartVariablePiece
)

// javaPiece names the Java option, whichever of the two Java variables holds it.
const javaPiece = "the Java trust store option"

// Piece is one thing that admission gives a pod: a target, or a mount or a variable in one container.
type Piece struct {
	kind            pieceKind
	container, name string
	// value is set for a variable of the chart's injection.env, whose value can change.
	value string
	// target is set for a variable that only one target gives.
	target string
}

// IsTarget reports whether the piece is a whole target.
func (p Piece) IsTarget() bool { return p.kind == targetPiece }

// IsChartVariable reports whether the piece is a variable of the chart's injection.env.
func (p Piece) IsChartVariable() bool { return p.kind == chartVariablePiece }

func (p Piece) String() string {
	switch p.kind {
	case targetPiece:
		return "the target " + p.name
	case mountPiece:
		return fmt.Sprintf("the mount at %s in container %q", p.name, p.container)
	default:
		return fmt.Sprintf("%s in container %q", p.name, p.container)
	}
}

// footprint lists the pieces that a pod or a template has, targets first. Tolerations are not included.
type footprint []Piece

func footprintOf(template *podspec.Template) (pieces footprint) {
	for _, target := range policy.InjectedTargets(template.Annotations()) {
		pieces = append(pieces, Piece{kind: targetPiece, name: target})
	}
	fingerprints := recordedFingerprints(template)
	ourVolumes := volumesOfOurConfigMap(&template.Spec)
	for _, c := range template.Spec.Regular() {
		for _, mount := range c.VolumeMounts {
			if IsInjectedMount(mount) {
				pieces = append(pieces, Piece{kind: mountPiece, container: c.Name, name: Absolute(mount.MountPath)})
			}
		}
		stores := ownStores(c, ourVolumes)
		for _, variable := range c.Env {
			switch {
			case stores[variable.Name] != "", stores[policy.SSLFileVariable] != "" && strings.Contains(variable.Value, TrustFolder) && isChartVariable(variable, fingerprints):
				// Earlier releases gave variables beside a container's own store. Its owner decides when to give them up.
			case isTrustVariable(variable):
				pieces = append(pieces, Piece{kind: variablePiece, container: c.Name, name: variable.Name, target: policy.TargetEnv})
			case isTLSVariable(variable):
				pieces = append(pieces, Piece{kind: variablePiece, container: c.Name, name: variable.Name})
			case hasJavaOption(variable):
				pieces = append(pieces, Piece{kind: variablePiece, container: c.Name, name: javaPiece, target: policy.TargetJava})
			case isChartVariable(variable, fingerprints):
				pieces = append(pieces, Piece{kind: chartVariablePiece, container: c.Name, name: variable.Name, value: variable.Value})
			}
		}
	}
	return pieces
}

func (f footprint) without(other footprint) footprint {
	others := make(map[Piece]bool, len(other))
	for _, p := range other {
		others[p] = true
	}
	return slices.DeleteFunc(slices.Clone(f), func(p Piece) bool { return others[p] })
}

// IsInjectedMount reports whether a mount is one of those that admission adds.
func IsInjectedMount(mount corev1.VolumeMount) bool {
	return indexOfMount(envLayout.mounts, mount) >= 0 || indexOfMount(systemLayout.mounts, mount) >= 0
}

func isTrustVariable(variable corev1.EnvVar) bool {
	return slices.ContainsFunc(trustVariables, func(ours trustVariable) bool { return ours.asEnv() == variable })
}

func isTLSVariable(variable corev1.EnvVar) bool {
	from := cmp.Or(variable.ValueFrom, &corev1.EnvVarSource{}).ConfigMapKeyRef
	return from != nil && from.Name == v1alpha1.TLSConfigMapName && slices.Contains(policy.TLSVariableNames, variable.Name)
}

func hasJavaOption(variable corev1.EnvVar) bool {
	return (variable.Name == policy.JavaVariable || variable.Name == policy.LauncherVariable) && strings.Contains(variable.Value, javaStoreOption)
}

// recordedFingerprints returns the fingerprints of the chart's variables that admission gave a pod.
func recordedFingerprints(pod *Pod) []string {
	return spelling.List(pod.Annotations()[v1alpha1.AnnotationFurtherEnv])
}

// isChartVariable reports whether a variable has one of the fingerprints that admission recorded on the pod.
func isChartVariable(variable corev1.EnvVar, recorded []string) bool {
	return len(recorded) > 0 && variable.ValueFrom == nil && slices.Contains(recorded, fingerprint(variable))
}

// InjectedVariables returns the variables of a container that admission set.
func InjectedVariables(pod *Pod, c *podspec.Container) []corev1.EnvVar {
	injected, fingerprints := []corev1.EnvVar{}, recordedFingerprints(pod)
	for _, variable := range c.Env {
		if hasJavaOption(variable) {
			// Leave out the owner's options beside ours, which may hold a password.
			injected = append(injected, corev1.EnvVar{Name: variable.Name, Value: javaStoreOption})
		} else if isTrustVariable(variable) || isTLSVariable(variable) || isChartVariable(variable, fingerprints) {
			injected = append(injected, variable)
		}
	}
	return injected
}

// strip removes admission's mounts, variables and annotations from a pod, so that the rules can run on it again.
// The volumes stay, so that the rules keep an earlier release's layout if it still works.
func strip(pod *podspec.Template) {
	annotations := pod.Annotations()
	hadTrust, hadTLS := annotations[v1alpha1.AnnotationInjected] != "", annotations[v1alpha1.AnnotationTLSSource] != ""
	fingerprints := recordedFingerprints(pod)
	for _, c := range pod.Spec.Regular() {
		c.Env = withoutOverrides(c).Env
		for _, name := range policy.TLSVariableNames {
			if last := c.Variable(name); hadTLS && last != nil && isTLSVariable(*last) {
				c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name })
			}
		}
		if !hadTrust {
			continue
		}
		c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, IsInjectedMount)
		c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return isTrustVariable(v) || isChartVariable(v, fingerprints) })
		for i, variable := range c.Env {
			// The variable stays, since its owner may have given it the empty value on purpose.
			if hasJavaOption(variable) {
				c.Env[i].Value = strings.TrimSpace(strings.ReplaceAll(variable.Value, javaStoreOption, ""))
			}
		}
	}
	for _, key := range policy.WrittenOnPods {
		delete(annotations, key)
	}
}
