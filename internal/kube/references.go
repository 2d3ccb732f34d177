package kube

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/policy/projection"
)

// User is a pod that names an object, or a workload whose template does.
type User struct {
	client.ObjectKey
	Kind string
	UID  types.UID
}

// IsPod is false for a workload.
func (u User) IsPod() bool { return u.Kind == "Pod" }

// EachPodReference visits what the unfinished pods name, in one namespace or, if that is empty, in all.
func EachPodReference(ctx context.Context, reader client.Reader, namespace string, visit func(User, Reference)) error {
	return eachReference(ctx, reader, namespace, visit, &corev1.PodList{})
}

// EachTemplateReference is EachPodReference for the built-in workloads that may still make a pod.
func EachTemplateReference(ctx context.Context, reader client.Reader, namespace string, visit func(User, Reference)) error {
	return eachReference(ctx, reader, namespace, visit,
		&corev1.PodTemplateList{}, &corev1.ReplicationControllerList{},
		&appsv1.DaemonSetList{}, &appsv1.DeploymentList{}, &appsv1.ReplicaSetList{}, &appsv1.StatefulSetList{},
		&batchv1.JobList{}, &batchv1.CronJobList{})
}

func eachReference(ctx context.Context, reader client.Reader, namespace string, visit func(User, Reference), lists ...client.ObjectList) error {
	for _, list := range lists {
		err := Each(ctx, reader, list, func(object client.Object) error {
			if kind, spec, mayRun := podSpecOf(object); mayRun {
				for reference := range namedBy(spec) {
					visit(User{client.ObjectKeyFromObject(object), kind, object.GetUID()}, reference)
				}
			}
			return nil
		}, client.InNamespace(namespace))
		if err != nil {
			return fmt.Errorf("finding the pods and workloads that name an object: %w", err)
		}
	}
	return nil
}

// podSpecOf reports mayRun as false for a pod or a Job that has finished, and for a Deployment's old ReplicaSet.
func podSpecOf(object client.Object) (kind string, spec *corev1.PodSpec, mayRun bool) {
	switch typed := object.(type) {
	case *corev1.Pod:
		return "Pod", &typed.Spec, !HasFinished(typed)
	case *corev1.PodTemplate:
		return "PodTemplate", &typed.Template.Spec, true
	case *corev1.ReplicationController:
		// The API server stores none without a template.
		return "ReplicationController", &typed.Spec.Template.Spec, true
	case *appsv1.DaemonSet:
		return "DaemonSet", &typed.Spec.Template.Spec, true
	case *appsv1.Deployment:
		return "Deployment", &typed.Spec.Template.Spec, true
	case *appsv1.ReplicaSet:
		// Another kind of owner has a template that is not read here, so its ReplicaSets stand in for it.
		owner := metav1.GetControllerOf(typed)
		isHistory := owner != nil && owner.Kind == "Deployment" && typed.Spec.Replicas != nil && *typed.Spec.Replicas == 0
		return "ReplicaSet", &typed.Spec.Template.Spec, !isHistory
	case *appsv1.StatefulSet:
		return "StatefulSet", &typed.Spec.Template.Spec, true
	case *batchv1.Job:
		finished := slices.ContainsFunc(typed.Status.Conditions, func(c batchv1.JobCondition) bool {
			return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
		})
		return "Job", &typed.Spec.Template.Spec, !finished
	case *batchv1.CronJob:
		return "CronJob", &typed.Spec.JobTemplate.Spec.Template.Spec, true
	}
	return "", nil, false
}

// Reference names a ConfigMap or a Secret within a namespace, or a ClusterTrustBundle.
type Reference struct{ Kind, Name string }

// namedBy returns the ConfigMaps, the Secrets and our ClusterTrustBundles that a pod takes files or variables from.
func namedBy(spec *corev1.PodSpec) references {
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
