package review

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// SecretReader returns a Secret with at least one key's content, or nil if it does not exist.
type SecretReader func(ctx context.Context, key string) (*corev1.Secret, error)

// Sources is where the objects are that bundles name.
type Sources struct {
	// Namespace is the release's.
	Namespace  string
	ConfigMaps client.Reader
	// Secrets has a reader for each Secret that bundles may read.
	Secrets map[client.ObjectKey]SecretReader
	// Cache lists ConfigMaps, and has the ClusterTrustBundles. Only sources of those two kinds need it.
	Cache client.Reader
	// ClusterTrustBundles is nil where they are not served.
	ClusterTrustBundles *kube.ClusterTrustBundles
}

// Resolve reads a bundle's certificates. If the findings refuse them, the last good ones must stay.
func (s Sources) Resolve(ctx context.Context, spec v1alpha1.TrustBundleSpec, roots trust.PublicRoots) (trust.Content, policy.Findings, error) {
	objects := trust.SourceObjects{ConfigMaps: map[string]*corev1.ConfigMap{}, Secrets: map[string]*corev1.Secret{}}
	if s.ClusterTrustBundles != nil {
		objects.ClusterTrustBundles = map[string]string{}
	}
	for i, source := range spec.Sources {
		if err := s.read(ctx, source, objects); err != nil {
			return trust.Content{}, nil, fmt.Errorf("reading sources[%d]: %w", i, err)
		}
	}
	for i, entry := range spec.Distrust {
		if err := s.read(ctx, entry.Source(), objects); err != nil {
			return trust.Content{}, nil, fmt.Errorf("reading distrust[%d]: %w", i, err)
		}
	}
	trust, findings := trust.Resolve(spec, roots, objects, time.Now())
	return trust, findings, nil
}

func (s Sources) read(ctx context.Context, source v1alpha1.Source, into trust.SourceObjects) (err error) {
	switch {
	case source.ConfigMap != nil && source.ConfigMap.Selector != nil:
		var all corev1.ConfigMapList
		err = s.Cache.List(ctx, &all, client.InNamespace(s.Namespace), client.UnsafeDisableDeepCopy)
		for _, configMap := range all.Items {
			// The controller's copies of bundles are no source, whatever a selector says.
			if configMap.Labels[install.LabelManagedBy] != install.ByController {
				into.ConfigMaps[configMap.Name] = &configMap
			}
		}
	case source.ConfigMap != nil:
		into.ConfigMaps[source.ConfigMap.Name], err = kube.Find[corev1.ConfigMap](ctx, s.ConfigMaps, s.Namespace, source.ConfigMap.Name)
	case source.Secret != nil:
		return s.readSecret(ctx, *source.Secret, into)
	case source.ClusterTrustBundle != nil && s.ClusterTrustBundles != nil:
		text, found, err := s.ClusterTrustBundles.PEM(ctx, s.Cache, source.ClusterTrustBundle.Name)
		if found {
			into.ClusterTrustBundles[source.ClusterTrustBundle.Name] = text
		}
		return err
	}
	return err
}

// readSecret leaves out one that may not be read, be it by the flags or by RBAC: a Role goes with its namespace.
func (s Sources) readSecret(ctx context.Context, source v1alpha1.SecretSource, into trust.SourceObjects) error {
	key := client.ObjectKey{Namespace: cmp.Or(source.Namespace, s.Namespace), Name: source.Name}
	if s.Secrets[key] == nil {
		return nil
	}
	secret, err := s.Secrets[key](ctx, source.Key)
	if apierrors.IsForbidden(err) {
		return nil
	}
	into.Secrets[path.Join(source.Namespace, source.Name)] = secret
	return err
}
