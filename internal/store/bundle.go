// Package store reads and writes the formats that the controller stores: each bundle's last good content,
// the write budget, and the metadata of trustloom-ca, of outputs and of ClusterTrustBundles.
package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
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
// It has no owner reference, so that a namespace's ConfigMap can still be repaired after the bundle is deleted.
const (
	keyPublicRoots = "publicRoots"
	// keyDistrust is JSON. Before release 0.3.0, keyRejectedRoots had the fingerprints of public roots in its place.
	keyDistrust      = "distrust"
	keyRejectedRoots = "rejectedRoots"
	// keyPublicRootsInOutputs is there only if it differs from keyPublicRoots.
	keyPublicRootsInOutputs = "publicRootsInOutputs"
)

// annotationBundleUID tells a stored bundle from that of a deleted one with the same name.
const annotationBundleUID = "trustloom.dev/bundle-uid"

// Bundle is a TrustBundle's last good content.
type Bundle struct {
	Content  trust.Content
	Revision string
	// Certificates counts all of them, the public roots included.
	Certificates int
	// ForOutputs is what the bundle's outputs hold. It may lack the public roots that pods get.
	ForOutputs *Bundle
	// owner is empty in a copy from release 0.1.0.
	owner types.UID
}

// NewBundle returns the content of the TrustBundle whose UID is owner.
func NewBundle(content trust.Content, publicRootsInOutputs bool, owner types.UID) *Bundle {
	forOutputs := content
	forOutputs.PublicRoots = publicRootsInOutputs
	return &Bundle{
		Content: content, Revision: content.Revision(), Certificates: len(content.All().Certificates()), owner: owner,
		ForOutputs: &Bundle{Content: forOutputs, Revision: forOutputs.Revision()},
	}
}

// BelongsTo is false if either is nil, and for what a deleted bundle has left, even if its name is in use again.
func (b *Bundle) BelongsTo(bundle *v1alpha1.TrustBundle) bool {
	return b != nil && bundle != nil && (b.owner == bundle.UID || b.owner == "")
}

// Fill writes the content to the ConfigMap of the bundle with that name.
func (b *Bundle) Fill(stored *corev1.ConfigMap, name string) {
	Stamp(stored, install.ByController, b.Revision)
	stored.Labels[install.LabelBundle] = name
	stored.Annotations[annotationBundleUID] = string(b.owner)
	stored.Data = map[string]string{
		v1alpha1.KeyPrivate: string(certs.NewBundle(b.Content.Own).PEM()),
		keyPublicRoots:      strconv.FormatBool(b.Content.PublicRoots),
	}
	if len(b.Content.Distrust) > 0 {
		// Strings can always be encoded.
		list, _ := json.Marshal(b.Content.Distrust)
		stored.Data[keyDistrust] = string(list)
	}
	if inOutputs := b.ForOutputs.Content.PublicRoots; inOutputs != b.Content.PublicRoots {
		stored.Data[keyPublicRootsInOutputs] = strconv.FormatBool(inOutputs)
	}
}

// ParseBundle reads what Fill wrote.
func ParseBundle(stored *corev1.ConfigMap) (*Bundle, error) {
	content, err := parseContent(stored)
	if err != nil {
		return nil, err
	}
	inOutputs := cmp.Or(stored.Data[keyPublicRootsInOutputs], stored.Data[keyPublicRoots]) == "true"
	return NewBundle(content, inOutputs, types.UID(stored.Annotations[annotationBundleUID])), nil
}

func parseContent(stored *corev1.ConfigMap) (content trust.Content, err error) {
	if err := json.Unmarshal([]byte(cmp.Or(stored.Data[keyDistrust], "null")), &content.Distrust); err != nil {
		return content, err
	}
	for _, fingerprint := range strings.Fields(stored.Data[keyRejectedRoots]) {
		content.Distrust = content.Distrust.With(certs.Distrust{{SHA256: fingerprint}}).IdentifyIn(certs.PublicRoots())
	}
	if content.PublicRoots, err = strconv.ParseBool(stored.Data[keyPublicRoots]); err != nil {
		return content, err
	}
	own, found := stored.Data[v1alpha1.KeyPrivate]
	// An empty file is damage, unless the revision shows that the bundle has nothing else.
	mayLackOwn := content.PublicRoots || stored.Annotations[v1alpha1.AnnotationRevision] == content.Revision()
	if !found || own != "" || !mayLackOwn {
		content.Own, err = certs.Read(v1alpha1.KeyPrivate, []byte(own))
	}
	return content, err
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
		if content, err := parseContent(stored); err == nil {
			deliveries[i].Trust, deliveries[i].Revision = content, stored.Annotations[v1alpha1.AnnotationRevision]
		}
	}
	return deliveries, nil
}
