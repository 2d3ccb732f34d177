package kube

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ClusterTrustBundles is that kind in the version that an API server serves. Its objects are
// unstructured, since v1 and v1beta1 have the same fields and different Go types.
type ClusterTrustBundles struct{ schema.GroupVersionKind }

// ServedClusterTrustBundles asks the API server for the newest version. It returns nil if there is none.
func ServedClusterTrustBundles(mapper meta.RESTMapper) (*ClusterTrustBundles, error) {
	for _, version := range []string{"v1", "v1beta1"} {
		mapping, err := mapper.RESTMapping(schema.GroupKind{Group: "certificates.k8s.io", Kind: "ClusterTrustBundle"}, version)
		if err == nil {
			return &ClusterTrustBundles{mapping.GroupVersionKind}, nil
		} else if !meta.IsNoMatchError(err) {
			return nil, fmt.Errorf("asking whether ClusterTrustBundles are served: %w", err)
		}
	}
	return nil, nil
}

// New returns an empty object.
func (c *ClusterTrustBundles) New() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(c.GroupVersionKind)
	return object
}

// Metadata returns an object for watching their metadata alone.
func (c *ClusterTrustBundles) Metadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: c.GroupVersion().String(), Kind: c.Kind}}
}

// MetadataList is the list that goes with Metadata.
func (c *ClusterTrustBundles) MetadataList() *metav1.PartialObjectMetadataList {
	return &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: c.GroupVersion().String(), Kind: c.Kind + "List"}}
}

// ErrNoClusterTrustBundles is for an install that is to deliver by them.
var ErrNoClusterTrustBundles = errors.New("injection.delivery is clusterTrustBundle, and the API server would drop the projection from pods; " +
	"use configMap, or turn on the feature gates ClusterTrustBundle and ClusterTrustBundleProjection and serve certificates.k8s.io/v1beta1")

// PEM returns the certificates of one.
func (c *ClusterTrustBundles) PEM(ctx context.Context, reader client.Reader, name string) (text string, found bool, err error) {
	object := c.New()
	if err := reader.Get(ctx, client.ObjectKey{Name: name}, object); err != nil {
		return "", false, client.IgnoreNotFound(err)
	}
	return unstructured.NestedString(object.Object, "spec", "trustBundle")
}

// PEMOf returns the certificates of a ClusterTrustBundle.
func PEMOf(object *unstructured.Unstructured) string {
	text, _, _ := unstructured.NestedString(object.Object, "spec", "trustBundle")
	return text
}
