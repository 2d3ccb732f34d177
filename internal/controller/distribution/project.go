package distribution

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// requireProjections asks with a dry run, since an API server can serve the kind and still drop the
// projection from pods. Their variables would then name a file that they lack.
func (d *distributor) requireProjections(ctx context.Context) error {
	if d.sources.ClusterTrustBundles == nil {
		return kube.ErrNoClusterTrustBundles
	}
	probe := &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: d.Settings.ReleaseNamespace, Name: "trustloom-probe"}}
	probe.Template.Spec = corev1.PodSpec{
		Containers: []corev1.Container{{Name: "probe", Image: "probe"}},
		Volumes:    []corev1.Volume{{Name: v1alpha1.ConfigMapName, VolumeSource: corev1.VolumeSource{Projected: projection.Volume([]string{v1alpha1.DefaultBundle})}}},
	}
	// The answer is decoded over the object, and would leave the dropped fields as they are.
	answer, err := runtime.DefaultUnstructuredConverter.ToUnstructured(probe)
	if err != nil {
		return err
	}
	sent := &unstructured.Unstructured{Object: answer}
	sent.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodTemplate"))
	if err := d.client.Create(ctx, sent, client.DryRunAll); stoppedByAdmission(err) {
		log.FromContext(ctx).Error(err, "could not ask whether the API server keeps a pod's projection")
		return nil
	} else if err != nil {
		return fmt.Errorf("asking whether the API server keeps a pod's projection: %w", err)
	}
	var kept corev1.PodTemplate
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(sent.Object, &kept); err != nil || projection.PartsIn(&kept.Template.Spec) == nil {
		return cmp.Or(err, kube.ErrNoClusterTrustBundles)
	}
	return nil
}

// stoppedByAdmission is true if another product's policy has refused a request, or its webhook is down.
// Neither says anything about projections.
func stoppedByAdmission(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsInternalError(err) && strings.Contains(err.Error(), "failed calling webhook")
}

func (d *distributor) projections(ctx context.Context) (trust.Projections, error) {
	return store.Projections(ctx, d.client, d.sources.ClusterTrustBundles)
}

// project keeps a bundle's ClusterTrustBundle, and that of the public roots. It returns why that does
// not hold all of the bundle. One that exists stays current whatever the settings are, since pods may name it.
func (d *distributor) project(ctx context.Context, name string, selector *metav1.LabelSelector, good *content) (notProjected string, err error) {
	existing, err := d.projections(ctx)
	if _, exists := existing[name]; err != nil || !exists && !d.Settings.Project {
		return "", err
	}
	if _, exists := existing[projection.PublicRoots]; exists || d.Settings.Project {
		roots := trust.Content{PublicRoots: true}
		if err := d.writePart(ctx, projection.PublicRoots, roots.All(), trust.Projection{Revision: roots.Revision()}); err != nil {
			return "", err
		}
	}
	if good == nil {
		return "", nil
	}
	accepted, notProjected := projectable(good.Content)
	holds := trust.Projection{Revision: good.revision, PublicRoots: good.PublicRoots, NamespaceSelector: selector, NotProjected: notProjected}
	if len(accepted) == 0 {
		part, exists := existing[name]
		if !exists {
			return notProjected, nil
		}
		if part.Revision != good.revision {
			if accepted, err = newPlaceholder(); err != nil {
				return "", err
			}
		}
	}
	return notProjected, d.writePart(ctx, name, certs.NewBundle(accepted), holds)
}

// projectDeleted keeps what a deleted bundle has left, and brings it back while a pod names it.
func (d *distributor) projectDeleted(ctx context.Context, name string) error {
	existing, err := d.projections(ctx)
	if err != nil || d.sources.ClusterTrustBundles == nil {
		return err
	}
	// Either cache may be the first to see a deletion.
	current, err := d.readPart(ctx, name)
	if err != nil {
		return err
	}
	left, exists := existing[name]
	if gone := !exists || current.GetResourceVersion() == ""; gone && name != projection.PublicRoots && !d.pods.Values("", projectedBundles).Has(name) {
		return nil
	}
	good, err := d.load(ctx, name)
	if err == nil {
		_, err = d.project(ctx, name, left.NamespaceSelector, good)
	}
	return err
}

// projectable returns the own CAs that the API server takes, and says why they are not all of the bundle.
func projectable(trust trust.Content) (accepted []certs.Certificate, notProjected string) {
	if len(trust.RejectedRoots) > 0 {
		notProjected = "rejects a public root, and all projections share the public roots"
	}
	for _, certificate := range certs.NewBundle(trust.Own).Certificates() {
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

// readPart gives an object with only a name if there is none.
func (d *distributor) readPart(ctx context.Context, part string) (*unstructured.Unstructured, error) {
	current := d.sources.ClusterTrustBundles.New()
	current.SetName(projection.ObjectName(part))
	return current, client.IgnoreNotFound(d.sources.Cache.Get(ctx, client.ObjectKeyFromObject(current), current))
}

// writePart changes only the marks if there are no certificates.
func (d *distributor) writePart(ctx context.Context, part string, certificates certs.Bundle, holds trust.Projection) error {
	current, err := d.readPart(ctx, part)
	if err != nil {
		return err
	}
	next := current.DeepCopy()
	err = store.MarkProjection(next, part, holds, time.Now())
	if pem := certificates.PEM(); len(pem) > 0 {
		err = errors.Join(err, unstructured.SetNestedStringMap(next.Object, map[string]string{"signerName": projection.Signer, "trustBundle": string(pem)}, "spec"))
	}
	switch {
	case err != nil:
	case current.GetResourceVersion() == "":
		err = d.client.Create(ctx, next)
	case !equality.Semantic.DeepEqual(current, next):
		err = d.client.Update(ctx, next)
	}
	if err != nil {
		return fmt.Errorf("writing ClusterTrustBundle %s: %w", current.GetName(), err)
	}
	return nil
}
