package bundle

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trustloom/trustloom/internal/kube"
)

// watchSecrets lets bundles read the named Secrets, and sends the signal when one of them changes.
func (r *Resolver) watchSecrets(ctx context.Context, mgr manager.Manager, names []string, changed kube.Signal) (err error) {
	for _, name := range names {
		key := client.ObjectKey{Namespace: r.Settings.ReleaseNamespace, Name: name}
		if namespace, name, found := strings.Cut(name, "/"); found {
			key = client.ObjectKey{Namespace: namespace, Name: name}
		}
		secret := &sourceSecret{live: r.Live, key: key, named: sets.New[string]()}
		r.sources.Secrets[key] = secret.read
		err = errors.Join(err, kube.WatchOne(ctx, mgr, "Secret", key, func() {
			secret.unchanged.Store(false)
			changed.Send()
		}))
	}
	return err
}

// sourceSecret caches only those keys of a Secret that bundles have named.
// An informer would also keep the private key that is often beside them.
type sourceSecret struct {
	live client.Reader
	key  client.ObjectKey
	// unchanged is cleared by the watch on the Secret's metadata. The other fields belong to the Resolver's one worker.
	unchanged atomic.Bool
	named     sets.Set[string]
	kept      *corev1.Secret
}

// read returns nil if there is no such Secret. Keys that no bundle has named have no content.
func (s *sourceSecret) read(ctx context.Context, dataKey string) (*corev1.Secret, error) {
	if s.unchanged.Swap(true) && s.named.Has(dataKey) {
		return s.kept, nil
	}
	s.named.Insert(dataKey)
	whole, err := kube.Find[corev1.Secret](ctx, s.live, s.key.Namespace, s.key.Name)
	if s.kept = nil; err != nil {
		s.unchanged.Store(false)
	}
	if whole == nil {
		return nil, err
	}
	s.kept = &corev1.Secret{Data: whole.Data}
	for key := range whole.Data {
		if !s.named.Has(key) {
			s.kept.Data[key] = nil
		}
	}
	return s.kept, nil
}
