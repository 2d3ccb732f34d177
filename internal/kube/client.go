// Package kube holds the client plumbing that the webhook, the controllers and the command line share.
package kube

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// NewScheme returns the built-in kinds and trustloom's.
func NewScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	return scheme
}

// Find returns an object, or nil if there is none.
func Find[T any, P interface {
	*T
	client.Object
}](ctx context.Context, reader client.Reader, namespace, name string) (P, error) {
	object := P(new(T))
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// MayBeAName reports whether an object could have this name. An owner reference can hold any text,
// and a client fails on some, such as one with a slash.
func MayBeAName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

// FindMetadata returns the metadata of an object of a core kind, which is empty if there is none.
func FindMetadata(ctx context.Context, reader client.Reader, kind, namespace, name string) (metav1.ObjectMeta, error) {
	object := Metadata(kind)
	err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)
	return object.ObjectMeta, client.IgnoreNotFound(err)
}

// Write turns the object current, which has no resourceVersion if it does not exist, into next.
// It writes only a difference, and replaces a ConfigMap or a Secret that someone has made immutable.
func Write(ctx context.Context, writer client.Writer, current, next client.Object) error {
	switch {
	case current.GetResourceVersion() == "":
		return writer.Create(ctx, next)
	case equality.Semantic.DeepEqual(current, next):
		return nil
	case !IsImmutable(current):
		return writer.Update(ctx, next)
	}
	return replace(ctx, writer, current.DeepCopyObject().(client.Object), next)
}

// IsImmutable reports whether the data of a ConfigMap or a Secret cannot be changed.
func IsImmutable(object client.Object) bool {
	if secret, isSecret := object.(*corev1.Secret); isSecret {
		return ptr.Deref(secret.Immutable, false)
	}
	configMap, isConfigMap := object.(*corev1.ConfigMap)
	return isConfigMap && ptr.Deref(configMap.Immutable, false)
}

// replace deletes current and creates next. A finalizer would keep the name taken for as long as its
// owner likes, so the finalizers move from the one to the other.
func replace(ctx context.Context, writer client.Writer, current, next client.Object) error {
	if len(current.GetFinalizers()) > 0 {
		current.SetFinalizers(nil)
		if err := writer.Update(ctx, current); err != nil {
			return err
		}
	}
	if current.GetDeletionTimestamp() != nil {
		// It went with its last finalizer. Those were waiting for the old object, not for the new.
		next.SetFinalizers(nil)
	} else if err := writer.Delete(ctx, current, client.Preconditions{ResourceVersion: new(current.GetResourceVersion())}); client.IgnoreNotFound(err) != nil {
		return err
	}
	next.SetResourceVersion("")
	next.SetUID("")
	return writer.Create(ctx, next)
}

// CacheBehind reports whether a write failed only because a cache had not yet seen a change.
func CacheBehind(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// Merged returns a new map with the entries of all. Of two with one key, the later wins.
func Merged[V any](all ...map[string]V) map[string]V {
	merged := map[string]V{}
	for _, one := range all {
		maps.Copy(merged, one)
	}
	return merged
}
