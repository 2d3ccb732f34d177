package distribution

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// content is a bundle's last good set of certificates.
type content struct {
	trust.Content
	revision string
	owner    types.UID
	// ofOutputs is what the bundle's outputs hold, which may lack the public roots that pods get.
	ofOutputs *content
}

func newContent(trust trust.Content, publicRootsInOutputs bool, owner types.UID) *content {
	ofOutputs := trust
	ofOutputs.PublicRoots = publicRootsInOutputs
	return &content{Content: trust, revision: trust.Revision(), owner: owner, ofOutputs: &content{Content: ofOutputs, revision: ofOutputs.Revision()}}
}

// isOf is false for no content, and for what a deleted bundle has left, even if its name is in use again.
func (c *content) isOf(bundle *v1alpha1.TrustBundle) bool {
	return c != nil && bundle != nil && (c.owner == bundle.UID || c.owner == "")
}

func (d *distributor) storedKey(bundle string) client.ObjectKey {
	return client.ObjectKey{Namespace: d.Settings.ReleaseNamespace, Name: install.StoredBundlePrefix + bundle}
}

func (d *distributor) store(ctx context.Context, bundle string, good *content) error {
	key := d.storedKey(bundle)
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, d.client, stored, func() error {
		store.Fill(stored, bundle, good.Content)
		store.SetPublicRootsInOutputs(stored, good.ofOutputs.PublicRoots)
		store.SetOwner(stored, good.owner)
		return nil
	})
	return err
}

// load returns the last good content that was stored under a bundle's name, or nil if there is none.
func (d *distributor) load(ctx context.Context, bundle string) (*content, error) {
	var stored corev1.ConfigMap
	if err := d.client.Get(ctx, d.storedKey(bundle), &stored); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	version := stored.Name + "@" + stored.ResourceVersion
	if known, found := d.parsed.Get(version); found {
		return known.(*content), nil
	}
	trust, err := store.Parse(&stored)
	if err != nil {
		return nil, fmt.Errorf("ConfigMap %s is damaged, and is written again once the bundle's sources are good: %w", stored.Name, err)
	}
	loaded := newContent(trust, store.PublicRootsInOutputs(&stored), store.Owner(&stored))
	d.parsed.Add(version, loaded)
	return loaded, nil
}
