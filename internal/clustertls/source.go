// Package clustertls reads the cluster's TLS profiles, and holds trustloom's own listeners to them.
package clustertls

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/tlsprofile"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Source keeps the cluster's profiles in memory.
type Source struct {
	// APIServerChanged receives after OpenShift's profile has changed. It is for one receiver.
	APIServerChanged kube.Signal

	cache, live client.Reader
	apiServers  dynamic.ResourceInterface
	// apiServer holds the JSON of OpenShift's APIServer, which is empty on any other cluster.
	apiServer *kube.Latest[[]byte]
}

// Watch adds a Source to the manager.
func Watch(ctx context.Context, mgr manager.Manager) (*Source, error) {
	untyped, err := dynamic.NewForConfig(mgr.GetConfig())
	if err != nil {
		return nil, err
	}
	source := &Source{
		APIServerChanged: kube.NewSignal(), cache: mgr.GetCache(), live: mgr.GetAPIReader(),
		apiServers: untyped.Resource(openShiftConfig.WithResource("apiservers")),
		apiServer:  kube.NewLatest[[]byte](errors.New("still asking for OpenShift's TLS profile")),
	}
	_, err = mgr.GetCache().GetInformer(ctx, &v1alpha1.TLSProfile{})
	return source, errors.Join(err, mgr.Add(source), mgr.AddReadyzCheck("tls-profiles", source.apiServer.Ready))
}

// Read is Profiles for a program that runs once and has no cache.
func Read(ctx context.Context, reader client.Reader) (profiles tlsprofile.Profiles, err error) {
	var list v1alpha1.TLSProfileList
	if err := reader.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
		return profiles, err
	}
	profiles.Items = list.Items
	profiles.APIServer, err = APIServer(ctx, reader)
	return profiles, err
}

// LimitedNamespaces returns the namespaces that declare a highest TLS version.
func LimitedNamespaces(ctx context.Context, reader client.Reader) (limited []metav1.ObjectMeta, err error) {
	namespaces := kube.MetadataList("Namespace")
	err = reader.List(ctx, namespaces, client.UnsafeDisableDeepCopy)
	for _, namespace := range namespaces.Items {
		if namespace.Annotations[v1alpha1.AnnotationMaxTLSVersion] != "" {
			limited = append(limited, namespace.ObjectMeta)
		}
	}
	return limited, err
}

// Profiles waits until all have been read once: part of them could come to a weaker profile.
// The caller must not change them.
func (s *Source) Profiles(ctx context.Context) (tlsprofile.Profiles, error) {
	apiServer, err := s.apiServer.Await(ctx)
	if err != nil {
		return tlsprofile.Profiles{}, err
	}
	var list v1alpha1.TLSProfileList
	err = s.cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	return tlsprofile.Profiles{Items: list.Items, APIServer: *apiServer}, err
}
