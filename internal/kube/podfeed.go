package kube

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// WatchPods adds a Pods to the manager, which is not ready and starts no controller until that is filled.
func WatchPods(mgr manager.Manager) (*Pods, error) {
	api, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	feed := newPodFeed(api.Resource(corev1.SchemeGroupVersion.WithResource("pods")))
	feed.Cache = mgr.GetCache()
	return feed.Pods, errors.Join(mgr.Add(startedFirst{feed}), mgr.AddReadyzCheck("pods", Synced(feed)))
}

// OnCreate has note called with each pod that comes after the first list. note must not take long.
func (p *Pods) OnCreate(note func(client.Object)) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.created = append(p.created, note)
}

// Created is OnCreate for a controller.
func (p *Pods) Created(enqueue func(client.Object, Queue)) source.Source {
	return source.Func(func(_ context.Context, q Queue) error {
		p.OnCreate(func(pod client.Object) { enqueue(pod, q) })
		return nil
	})
}

// Deleted is like Created, for each pod that has finished or is gone.
func (p *Pods) Deleted(enqueue func(client.Object, Queue)) source.Source {
	return source.Func(func(_ context.Context, q Queue) error {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.deleted = append(p.deleted, func(pod client.Object) { enqueue(pod, q) })
		return nil
	})
}

// podFeed is both the source and the store of a reflector, and the only writer of its table.
type podFeed struct {
	selfListing
	*Pods
	// Cache lets a manager start the feed and wait for it, as it does for a cache.
	cache.Cache
	api    metadata.ResourceInterface
	loaded chan struct{}
}

func newPodFeed(api metadata.ResourceInterface) *podFeed {
	return &podFeed{Pods: &Pods{}, api: api, loaded: make(chan struct{})}
}

func (f *podFeed) Start(ctx context.Context) error {
	source := &toolscache.ListWatch{ListWithContextFunc: f.list, WatchFuncWithContext: f.watch}
	runReflector(ctx, "pods", source, &metav1.PartialObjectMetadata{}, f)
	return nil
}

func (f *podFeed) WaitForCacheSync(ctx context.Context) bool {
	select {
	case <-f.loaded:
		return true
	case <-ctx.Done():
		return false
	}
}

// list hands the reflector only the version to watch from.
func (f *podFeed) list(ctx context.Context, asked metav1.ListOptions) (runtime.Object, error) {
	listed := podTable{}
	version, _, err := newPager(pageSize, func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		options.FieldSelector = UnfinishedPods.String()
		page, err := f.api.List(ctx, options)
		if err != nil {
			return nil, err
		}
		for i, pod := range page.Items {
			listed.put(pod.Namespace, pod.Name, pack(&page.Items[i]))
		}
		return &metav1.PartialObjectMetadataList{ListMeta: page.ListMeta}, nil
	}).List(ctx, firstPage(asked.ResourceVersion))
	if err == nil {
		f.replace(listed)
	}
	return version, err
}

func (f *podFeed) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.FieldSelector = UnfinishedPods.String()
	return f.api.Watch(ctx, options)
}

func (f *podFeed) replace(now podTable) {
	f.mutex.Lock()
	before, created, deleted := f.table, f.created, f.deleted
	f.table = now
	f.mutex.Unlock()
	if before == nil {
		close(f.loaded)
		return
	}
	tellOfEach(deleted, before, now)
	tellOfEach(created, now, before)
}

// tellOfEach tells of the pods of one table that the other lacks, even if it has a namesake.
func tellOfEach(listeners []func(client.Object), table, other podTable) {
	for namespace, pods := range table {
		for name, pod := range pods {
			if namesake, found := other[namespace][name]; !found || namesake.uid != pod.uid {
				tell(listeners, namespace, name, pod)
			}
		}
	}
}

func tell(listeners []func(client.Object), namespace, name string, pod packedPod) {
	for _, note := range listeners {
		note(new(pod.unpack(namespace, name)))
	}
}

func (f *podFeed) Add(object any) error { return f.Update(object) }

func (f *podFeed) Update(object any) error {
	pod := object.(*metav1.PartialObjectMetadata)
	packed := pack(pod)
	f.mutex.Lock()
	_, known := f.table[pod.Namespace][pod.Name]
	f.table.put(pod.Namespace, pod.Name, packed)
	created := f.created
	f.mutex.Unlock()
	if !known {
		tell(created, pod.Namespace, pod.Name, packed)
	}
	return nil
}

func (f *podFeed) Delete(object any) error {
	pod := object.(*metav1.PartialObjectMetadata)
	f.mutex.Lock()
	if delete(f.table[pod.Namespace], pod.Name); len(f.table[pod.Namespace]) == 0 {
		delete(f.table, pod.Namespace)
	}
	deleted := f.deleted
	f.mutex.Unlock()
	tell(deleted, pod.Namespace, pod.Name, pack(pod))
	return nil
}
