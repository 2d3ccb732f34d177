package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

type pieceKind int

const (
	targetPiece pieceKind = iota
	mountPiece
	variablePiece
	furtherPiece
)

// javaPiece is the Java option, in whichever of the two variables it stands.
const javaPiece = "the Java trust store option"

// piece is one thing that admission gives a pod. container is empty for a target.
type piece struct {
	kind            pieceKind
	container, name string
	// value is set for a further variable, whose value can change.
	value string
	// target is set for a variable that only one target gives.
	target string
}

func (p piece) String() string {
	switch p.kind {
	case targetPiece:
		return "the target " + p.name
	case mountPiece:
		return fmt.Sprintf("the mount at %s in container %q", p.name, p.container)
	default:
		return fmt.Sprintf("%s in container %q", p.name, p.container)
	}
}

// footprint is all that a pod or a template has of admission's, but for tolerations. Targets come first.
type footprint []piece

func footprintOf(template *podspec.Template) (pieces footprint) {
	for _, target := range among(allTargets, spelling.List(template.Annotations()[v1alpha1.AnnotationInjected])) {
		pieces = append(pieces, piece{kind: targetPiece, name: target})
	}
	further := spelling.List(template.Annotations()[v1alpha1.AnnotationFurtherEnv])
	for _, c := range template.Spec.Regular() {
		for _, mount := range c.VolumeMounts {
			if isOurMount(mount) {
				pieces = append(pieces, piece{kind: mountPiece, container: c.Name, name: absolute(mount.MountPath)})
			}
		}
		overrides := overridesIn(template, c)
		for i, variable := range c.Env {
			_, isOverride := slices.BinarySearch(overrides, i)
			switch {
			case variable.Name == ownJavaOptions:
				pieces = append(pieces, piece{kind: variablePiece, container: c.Name, name: "the reference to its own " + javaVariable, target: targetJava})
			case isOverride:
				override := piece{kind: variablePiece, container: c.Name, name: "the reference to its own " + variable.Name}
				if slices.ContainsFunc(trustVariables, func(ours trustVariable) bool { return ours.name == variable.Name }) {
					override.target = targetEnv
				}
				pieces = append(pieces, override)
			case isTrustVariable(variable):
				pieces = append(pieces, piece{kind: variablePiece, container: c.Name, name: variable.Name, target: targetEnv})
			case isTLSVariable(variable):
				pieces = append(pieces, piece{kind: variablePiece, container: c.Name, name: variable.Name})
			case hasJavaOption(variable):
				pieces = append(pieces, piece{kind: variablePiece, container: c.Name, name: javaPiece, target: targetJava})
			case isFurtherVariable(variable, further):
				pieces = append(pieces, piece{kind: furtherPiece, container: c.Name, name: variable.Name, value: variable.Value})
			}
		}
	}
	return pieces
}

func (f footprint) without(other footprint) footprint {
	others := make(map[piece]bool, len(other))
	for _, p := range other {
		others[p] = true
	}
	return slices.DeleteFunc(slices.Clone(f), func(p piece) bool { return others[p] })
}

func isOurMount(mount corev1.VolumeMount) bool {
	same := func(ours corev1.VolumeMount) bool {
		return mount.Name == ours.Name && absolute(mount.MountPath) == ours.MountPath && mount.SubPath+mount.SubPathExpr == ""
	}
	return slices.ContainsFunc(envLayout.mounts, same) || slices.ContainsFunc(systemLayout.mounts, same)
}

func isTrustVariable(variable corev1.EnvVar) bool {
	return slices.ContainsFunc(trustVariables, func(ours trustVariable) bool { return ours.asEnv() == variable })
}

func isTLSVariable(variable corev1.EnvVar) bool {
	from := cmp.Or(variable.ValueFrom, &corev1.EnvVarSource{}).ConfigMapKeyRef
	return from != nil && from.Name == v1alpha1.TLSConfigMapName && slices.Contains(tlsVariableNames, variable.Name)
}

func hasJavaOption(variable corev1.EnvVar) bool {
	return (variable.Name == javaVariable || variable.Name == launcherVariable) && strings.Contains(variable.Value, javaStoreOption)
}

// isFurtherVariable takes the fingerprints in AnnotationFurtherEnv.
func isFurtherVariable(variable corev1.EnvVar, recorded []string) bool {
	return len(recorded) > 0 && variable.ValueFrom == nil && slices.Contains(recorded, fingerprint(variable))
}

// strip takes admission's work out of a pod, so that the rules can decide on it afresh. The volumes
// stay, and with them a layout of an earlier release that still serves.
func strip(pod *podspec.Template) {
	annotations := pod.Annotations()
	hadTrust, hadTLS := annotations[v1alpha1.AnnotationInjected] != "", annotations[v1alpha1.AnnotationTLSSource] != ""
	further := spelling.List(annotations[v1alpha1.AnnotationFurtherEnv])
	for _, c := range pod.Spec.Regular() {
		takeOutOverrides(&podspec.Editor{Template: pod}, c)
		for _, name := range tlsVariableNames {
			if last := c.Variable(name); hadTLS && last != nil && isTLSVariable(*last) {
				c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name })
			}
		}
		if !hadTrust {
			continue
		}
		c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, isOurMount)
		c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return isTrustVariable(v) || isFurtherVariable(v, further) })
		for i, variable := range c.Env {
			// The variable stays, since its owner may have given it the empty value on purpose.
			if hasJavaOption(variable) {
				c.Env[i].Value = strings.TrimSpace(strings.ReplaceAll(variable.Value, javaStoreOption, ""))
			}
		}
	}
	for _, key := range writtenOnPods {
		delete(annotations, key)
	}
}
