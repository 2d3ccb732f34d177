package sync

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// profilePatience limits the wait for OpenShift's profile, so that it cannot hold up the other objects.
const profilePatience = time.Second

func tlsConfigMapOf(pod client.Object) []string {
	if name := pod.GetAnnotations()[v1alpha1.AnnotationTLSSource]; name == v1alpha1.TLSConfigMapName {
		return []string{name}
	}
	return nil
}

// syncTLS writes a namespace's TLS profile to trustloom-tls.
// That is kept current even after the namespace drops its annotation, since pods and templates may still name it.
func (s *Syncer) syncTLS(ctx context.Context, all *outcomes, namespace metav1.ObjectMeta) error {
	o, err := s.lookUp(ctx, s.tlsCache, Key{namespace.Name, "ConfigMap", v1alpha1.TLSConfigMapName})
	asked := inject.WantsTLSVariables(namespace, s.Settings) && !s.Settings.Audit
	isOurs := o.Cached.Labels[install.LabelManagedBy] == install.ByController
	if err != nil || !asked && !isOurs && len(s.Pods.Values(namespace.Name, tlsConfigMapOf)) == 0 {
		return err
	}
	reading, cancel := context.WithTimeout(ctx, profilePatience)
	defer cancel()
	profiles, err := s.profiles.Profiles(reading)
	if err != nil {
		return err
	}
	choice := profiles.ForNamespace(namespace.Annotations)
	ours := &corev1.ConfigMap{Data: inject.TLSVariables(choice.TLSSettings)}
	ours.Labels = map[string]string{install.LabelManagedBy: install.ByController}
	ours.Annotations = map[string]string{v1alpha1.AnnotationTLSSource: choice.Source}
	inputs := fmt.Sprint(choice.Source, ours.Data)
	_, err = s.write(ctx, &o, desired{
		inputs: inputs, revisions: map[string]string{"profile": inputs},
		apply: func(current client.Object) (client.Object, error) {
			return overlay(current.(*corev1.ConfigMap), ours), nil
		},
	})
	s.record(all, &o, err)
	return nil
}
