package kube

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Metadata returns an object of a core kind, for reading or watching its metadata alone.
func Metadata(kind string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}}
}

// MetadataList is the list that goes with Metadata.
func MetadataList(kind string) *metav1.PartialObjectMetadataList {
	return &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind + "List"}}
}

// Named selects the objects of one name, which is what RBAC's resourceNames lets a role watch.
func Named(name string) fields.Selector {
	return fields.OneTermEqualSelector(metav1.ObjectNameField, name)
}

// Only limits a cache to one namespace.
func Only(namespace string) map[string]cache.Config {
	return map[string]cache.Config{namespace: {}}
}

// NewNamedCache adds to the manager a cache of the objects of one name, in one namespace or, if that
// is empty, in all. The manager's own cache can have only one selector for a kind.
func NewNamedCache(mgr manager.Manager, namespace, name string) (cache.Cache, error) {
	named, err := newCache(mgr, namespace, name)
	if err != nil {
		return nil, err
	}
	return named, mgr.Add(startedFirst{named})
}

// AnyName has NewNamedCache hold the objects of every name.
const AnyName = "*"

func newCache(mgr manager.Manager, namespace, name string) (cache.Cache, error) {
	options := cache.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), DefaultTransform: Slim}
	if name == AnyName {
		options.NewInformer = NewPagedInformer
	} else {
		options.DefaultFieldSelector = Named(name)
	}
	if namespace != "" {
		options.DefaultNamespaces = Only(namespace)
	}
	return cache.New(mgr.GetConfig(), options)
}

// WatchOne calls changed whenever an object of a core kind comes, changes or goes. It sees only the
// metadata. Nothing waits for it, so the manager also runs while the right to watch is missing.
func WatchOne(ctx context.Context, mgr manager.Manager, kind string, key client.ObjectKey, changed func()) error {
	one, err := newCache(mgr, key.Namespace, key.Name)
	if err != nil {
		return err
	}
	informer, err := one.GetInformer(ctx, Metadata(kind))
	if err != nil {
		return err
	}
	send := func(any) { changed() }
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: send, DeleteFunc: send, UpdateFunc: func(_, _ any) { changed() }})
	return errors.Join(err, mgr.Add(manager.RunnableFunc(one.Start)))
}

// startedFirst has the method by which a manager knows a cache, to sync it before the controllers start.
type startedFirst struct{ cache.Cache }

func (s startedFirst) GetCache() cache.Cache { return s.Cache }

// Synced is a readiness check that passes once every informer of a cache has its first list.
func Synced(informers cache.Cache) healthz.Checker {
	return func(request *http.Request) error {
		ctx, cancel := context.WithTimeout(request.Context(), 200*time.Millisecond)
		defer cancel()
		if !informers.WaitForCacheSync(ctx) {
			return errors.New("still reading the cluster")
		}
		return nil
	}
}

// ReadyOnce is a readiness check that passes for good once it has passed. Until then it logs each cause.
func ReadyOnce(check func(context.Context) error) healthz.Checker {
	var passed atomic.Bool
	return func(request *http.Request) error {
		if passed.Load() {
			return nil
		}
		err := check(request.Context())
		if err != nil {
			log.Log.Info("not ready", "cause", err.Error())
		}
		passed.Store(err == nil)
		return err
	}
}
