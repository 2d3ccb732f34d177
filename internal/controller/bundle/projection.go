package bundle

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// requireProjections fails if the settings ask for projections and the API server would drop them from pods.
// It can do that while it serves the kind, so only a dry run can tell.
func (r *Resolver) requireProjections(ctx context.Context) error {
	if !r.Settings.Project {
		return nil
	}
	if r.ClusterTrustBundles == nil {
		return kube.ErrNoClusterTrustBundles
	}
	probe := &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: r.Settings.ReleaseNamespace, Name: "trustloom-probe"}}
	probe.Template.Spec = corev1.PodSpec{
		Containers: []corev1.Container{{Name: "probe", Image: "probe"}},
		Volumes:    []corev1.Volume{{Name: v1alpha1.ConfigMapName, VolumeSource: corev1.VolumeSource{Projected: projection.Volume([]string{v1alpha1.DefaultBundle})}}},
	}
	switch err := r.Client.Create(ctx, probe, client.DryRunAll); {
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsInternalError(err):
		// Another product's policy has refused the request, or its webhook is down. That says nothing about projections.
		log.FromContext(ctx).Error(err, "could not ask whether the API server keeps a pod's projection")
	case err != nil:
		return fmt.Errorf("asking whether the API server keeps a pod's projection: %w", err)
	case projection.PartsIn(&probe.Template.Spec) == nil:
		return kube.ErrNoClusterTrustBundles
	}
	return nil
}

// requestForPart names the bundle of one of the controller's ClusterTrustBundles.
func requestForPart(_ context.Context, object client.Object) []reconcile.Request {
	if part := object.GetLabels()[projection.LabelPart]; object.GetName() == projection.ObjectName(part) {
		return []reconcile.Request{kube.RequestNamed(part)}
	}
	return nil
}

// project writes a bundle's ClusterTrustBundle, and that of the public roots. It returns why the first is incomplete.
// One that exists is kept current whatever the settings are, since pods may name it.
func (r *Resolver) project(ctx context.Context, name string, selector *metav1.LabelSelector, stored *store.Bundle) (notProjected string, err error) {
	existing, err := r.Projections(ctx)
	if _, exists := existing[name]; err != nil || !exists && !r.Settings.Project {
		return "", err
	}
	if _, exists := existing[projection.PublicRoots]; exists || r.Settings.Project {
		roots := trust.Content{PublicRoots: true}
		if err := r.writePart(ctx, projection.PublicRoots, roots.All(), trust.Projection{Revision: roots.Revision()}); err != nil {
			return "", err
		}
	}
	if stored == nil {
		return "", nil
	}
	accepted, notProjected := projectable(stored.Content)
	description := trust.Projection{Revision: stored.Revision, PublicRoots: stored.Content.PublicRoots, NamespaceSelector: selector, NotProjected: notProjected}
	if len(accepted) == 0 {
		if _, exists := existing[name]; !exists {
			return notProjected, nil
		}
		// The API server refuses an empty one, and if it were deleted, kubelets would leave running pods' files as they are.
		accepted = []certs.Certificate{certs.Placeholder()}
	}
	return notProjected, r.writePart(ctx, name, certs.NewBundle(accepted), description)
}

// projectDeleted repairs a deleted bundle's ClusterTrustBundle, and creates it again if a pod names it.
func (r *Resolver) projectDeleted(ctx context.Context, name string) error {
	existing, err := r.Projections(ctx)
	if err != nil || r.ClusterTrustBundles == nil {
		return err
	}
	// The metadata and the whole object come from two caches, and either may be the first to see a deletion.
	current, err := r.readPart(ctx, name)
	if err != nil {
		return err
	}
	left, exists := existing[name]
	if gone := !exists || current.GetResourceVersion() == ""; gone && name != projection.PublicRoots && !r.Pods.Values("", controller.ProjectedBundles).Has(name) {
		return nil
	}
	stored, err := r.Load(ctx, name)
	if err == nil {
		_, err = r.project(ctx, name, left.NamespaceSelector, stored)
	}
	return err
}

// projectable returns those of a bundle's own CAs that the API server accepts in a ClusterTrustBundle.
// notProjected is empty if a projection gives pods exactly what the ConfigMap would, and otherwise says why not.
func projectable(content trust.Content) (accepted []certs.Certificate, notProjected string) {
	if len(content.Distrust) > 0 {
		notProjected = "distrusts a CA, which a projection cannot express"
	}
	for _, certificate := range certs.NewBundle(content.Own).Certificates() {
		switch parsed, err := x509.ParseCertificate(certificate.Raw); {
		case err != nil:
			notProjected = fmt.Sprintf("has %q, which the API server refuses in a ClusterTrustBundle: %v", certificate.Subject, err)
		case !parsed.IsCA:
			notProjected = fmt.Sprintf("has %q, which the API server refuses in a ClusterTrustBundle: it is not marked as a CA", certificate.Subject)
		default:
			accepted = append(accepted, certificate)
		}
	}
	if len(accepted) == 0 {
		notProjected = cmp.Or(notProjected, "has no CA of its own, and a ClusterTrustBundle cannot be empty")
	}
	return accepted, kube.Shorten(notProjected, 512)
}

// readPart returns an object with only a name if the ClusterTrustBundle does not exist.
func (r *Resolver) readPart(ctx context.Context, part string) (*unstructured.Unstructured, error) {
	current := r.ClusterTrustBundles.New()
	current.SetName(projection.ObjectName(part))
	return current, client.IgnoreNotFound(r.sources.Cache.Get(ctx, client.ObjectKeyFromObject(current), current))
}

// writePart creates or updates a ClusterTrustBundle.
func (r *Resolver) writePart(ctx context.Context, part string, certificates certs.Bundle, description trust.Projection) error {
	current, err := r.readPart(ctx, part)
	if err != nil {
		return err
	}
	next := current.DeepCopy()
	err = store.MarkProjection(next, part, description)
	spec := map[string]string{"signerName": projection.Signer, "trustBundle": string(certificates.PEM())}
	err = errors.Join(err, unstructured.SetNestedStringMap(next.Object, spec, "spec"))
	if current.GetResourceVersion() != "" && store.ProjectionOf(current).Revision != description.Revision {
		store.NoteChange(current, next, kube.PEMOf(current), kube.PEMOf(next), time.Now())
	}
	if err == nil {
		err = kube.Write(ctx, r.Client, current, next)
	}
	if err != nil {
		return fmt.Errorf("writing ClusterTrustBundle %s: %w", current.GetName(), err)
	}
	return nil
}
