package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/policy/projection"
)

// Reference names a ConfigMap or a Secret within a namespace, or a ClusterTrustBundle.
type Reference struct{ Kind, Name string }

// NamedBy returns the ConfigMaps, the Secrets and our ClusterTrustBundles that a pod takes files or variables from.
func NamedBy(spec *corev1.PodSpec) map[Reference]bool {
	named := references{}
	for _, volume := range spec.Volumes {
		named.addVolume(volume)
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		named.addVariables(container.Env, container.EnvFrom)
	}
	for _, container := range spec.EphemeralContainers {
		named.addVariables(container.Env, container.EnvFrom)
	}
	return named
}

type references map[Reference]bool

func (r references) configMap(name string) { r[Reference{"ConfigMap", name}] = true }
func (r references) secret(name string)    { r[Reference{"Secret", name}] = true }

func (r references) addVolume(volume corev1.Volume) {
	switch {
	case volume.ConfigMap != nil:
		r.configMap(volume.ConfigMap.Name)
	case volume.Secret != nil:
		r.secret(volume.Secret.SecretName)
	case volume.CSI != nil && volume.CSI.NodePublishSecretRef != nil:
		r.secret(volume.CSI.NodePublishSecretRef.Name)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil {
				r.configMap(source.ConfigMap.Name)
			}
			for _, part := range projection.Selected(source) {
				r[Reference{projection.Kind, projection.ObjectName(part)}] = true
			}
			if source.ClusterTrustBundle != nil && source.ClusterTrustBundle.Name != nil {
				r[Reference{projection.Kind, *source.ClusterTrustBundle.Name}] = true
			}
			if source.Secret != nil {
				r.secret(source.Secret.Name)
			}
		}
	}
}

func (r references) addVariables(variables []corev1.EnvVar, sources []corev1.EnvFromSource) {
	for _, variable := range variables {
		if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
			r.configMap(from.ConfigMapKeyRef.Name)
		} else if from != nil && from.SecretKeyRef != nil {
			r.secret(from.SecretKeyRef.Name)
		}
	}
	for _, source := range sources {
		if source.ConfigMapRef != nil {
			r.configMap(source.ConfigMapRef.Name)
		} else if source.SecretRef != nil {
			r.secret(source.SecretRef.Name)
		}
	}
}
