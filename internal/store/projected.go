package store

import (
	"context"
	"encoding/json"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Annotations of a bundle's ClusterTrustBundle.
const (
	annotationPublicRoots = "trustloom.dev/public-roots"
	// annotationSelector holds the bundle's namespaceSelector as JSON.
	annotationSelector = "trustloom.dev/namespace-selector"
	// annotationNotProjected holds the bundle's status.notProjected.
	annotationNotProjected = "trustloom.dev/not-projected"
)

// MarkProjection records in a ClusterTrustBundle's metadata which part it is and what it holds.
func MarkProjection(object client.Object, part string, holds trust.Projection) error {
	selector, err := json.Marshal(holds.NamespaceSelector)
	marks := map[string]string{
		v1alpha1.AnnotationRevision: holds.Revision, annotationPublicRoots: strconv.FormatBool(holds.PublicRoots), annotationSelector: string(selector),
		annotationNotProjected: holds.NotProjected,
	}
	object.SetAnnotations(kube.Merged(object.GetAnnotations(), marks))
	object.SetLabels(kube.Merged(object.GetLabels(), map[string]string{install.LabelManagedBy: install.ByController, projection.LabelPart: part}))
	return err
}

// Projections reads the metadata of the controller's ClusterTrustBundles. There are none if served is nil.
func Projections(ctx context.Context, reader client.Reader, served *kube.ClusterTrustBundles) (trust.Projections, error) {
	if served == nil {
		return nil, nil
	}
	list, all := served.MetadataList(), trust.Projections{}
	if err := reader.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range list.Items {
		// Only those who may attest for our signer can give an object such a name.
		if object := &list.Items[i]; object.Name == projection.ObjectName(object.Labels[projection.LabelPart]) {
			all[object.Labels[projection.LabelPart]] = ProjectionOf(object)
		}
	}
	return all, nil
}

// ProjectionOf reads the metadata of one ClusterTrustBundle.
func ProjectionOf(object metav1.Object) trust.Projection {
	annotations := object.GetAnnotations()
	read := trust.Projection{
		Revision: annotations[v1alpha1.AnnotationRevision], Created: object.GetCreationTimestamp().Time, Changed: changedAt(object),
		PublicRoots: annotations[annotationPublicRoots] == "true", NotProjected: annotations[annotationNotProjected],
	}
	if json.Unmarshal([]byte(annotations[annotationSelector]), &read.NamespaceSelector) != nil {
		read.NamespaceSelector = nil
	}
	return read
}
