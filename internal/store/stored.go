// Package store reads and writes what the controller records of a bundle: its last good content
// in the release's namespace, and the marks on each namespace's ConfigMap.
package store

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// A stored bundle holds the own CAs and says which public roots to add, since those come with the program.
// It has no owner, so that a namespace's ConfigMap can still be repaired after the bundle is deleted.
const (
	keyPublicRoots   = "publicRoots"
	keyRejectedRoots = "rejectedRoots"
	// keyPublicRootsInOutputs is there only if it differs from keyPublicRoots.
	keyPublicRootsInOutputs = "publicRootsInOutputs"
)

// Fill makes stored the record of a bundle's last good content.
func Fill(stored *corev1.ConfigMap, bundle string, trust trust.Content) {
	Stamp(stored, install.ByController, trust.Revision())
	stored.Labels[install.LabelBundle] = bundle
	stored.Data = map[string]string{
		v1alpha1.KeyPrivate: string(certs.NewBundle(trust.Own).PEM()),
		keyPublicRoots:      strconv.FormatBool(trust.PublicRoots),
	}
	if len(trust.RejectedRoots) > 0 {
		stored.Data[keyRejectedRoots] = strings.Join(trust.RejectedRoots, "\n")
	}
}

// SetPublicRootsInOutputs records, after Fill, whether the bundle's outputs hold the public roots.
func SetPublicRootsInOutputs(stored *corev1.ConfigMap, included bool) {
	if text := strconv.FormatBool(included); text != stored.Data[keyPublicRoots] {
		stored.Data[keyPublicRootsInOutputs] = text
	}
}

// PublicRootsInOutputs reads what SetPublicRootsInOutputs wrote.
func PublicRootsInOutputs(stored *corev1.ConfigMap) bool {
	return cmp.Or(stored.Data[keyPublicRootsInOutputs], stored.Data[keyPublicRoots]) == "true"
}

// annotationBundleUID tells a stored bundle from that of a deleted one with the same name.
const annotationBundleUID = "trustloom.dev/bundle-uid"

// SetOwner records which TrustBundle the content is from.
func SetOwner(stored *corev1.ConfigMap, bundle types.UID) {
	metav1.SetMetaDataAnnotation(&stored.ObjectMeta, annotationBundleUID, string(bundle))
}

// Owner reads what SetOwner wrote. It is empty for a copy from release 0.1.0.
func Owner(stored *corev1.ConfigMap) types.UID {
	return types.UID(stored.Annotations[annotationBundleUID])
}

// Parse reads what Fill wrote.
func Parse(stored *corev1.ConfigMap) (trust trust.Content, err error) {
	trust.RejectedRoots = strings.Fields(stored.Data[keyRejectedRoots])
	if trust.PublicRoots, err = strconv.ParseBool(stored.Data[keyPublicRoots]); err != nil {
		return trust, err
	}
	own, found := stored.Data[v1alpha1.KeyPrivate]
	if onlyPublicRoots := found && own == "" && trust.PublicRoots; !onlyPublicRoots {
		trust.Own, err = certs.Read(v1alpha1.KeyPrivate, []byte(own))
	}
	return trust, err
}

// Deliveries reads what the named bundles hold and how far they have got. namespace is the release's.
func Deliveries(ctx context.Context, live client.Reader, namespace string, names ...string) ([]signing.Delivery, error) {
	deliveries := make([]signing.Delivery, len(names))
	for i, name := range names {
		bundle, err := kube.Find[v1alpha1.TrustBundle](ctx, live, "", name)
		if err != nil {
			return nil, fmt.Errorf("reading TrustBundle %s: %w", name, err)
		}
		stored, err := kube.Find[corev1.ConfigMap](ctx, live, namespace, install.StoredBundlePrefix+name)
		if err != nil {
			return nil, fmt.Errorf("reading the content of TrustBundle %s: %w", name, err)
		}
		deliveries[i] = signing.Delivery{Name: name, Bundle: bundle}
		if stored == nil {
			continue
		}
		// A damaged copy counts as holding no CA until the controller has written it again.
		if trust, err := Parse(stored); err == nil {
			deliveries[i].Trust, deliveries[i].Revision = trust, stored.Annotations[v1alpha1.AnnotationRevision]
		}
	}
	return deliveries, nil
}
