package kube

import (
	"context"
	"errors"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// These bound how many whole objects are in memory while a cache fills. A tenant can make one object's
// metadata 1.5 MB long, and ten times that once it is decoded, so their number alone would not do.
const (
	pageSize  = 1000
	pageBytes = 8 << 20
)

// Each visits the objects of a list's kind a page at a time, for a program that has no cache.
// A client.Limit among the options allows larger pages.
func Each[T client.Object](ctx context.Context, reader client.Reader, kind client.ObjectList, visit func(T) error, options ...client.ListOption) error {
	most := max(pageSize/2, new(client.ListOptions).ApplyOptions(options).Limit)
	return newPager(most, func(ctx context.Context, paging metav1.ListOptions) (runtime.Object, error) {
		page := kind.DeepCopyObject().(client.ObjectList)
		return page, reader.List(ctx, page, append(options, client.Limit(paging.Limit), client.Continue(paging.Continue))...)
	}).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error { return visit(item.(T)) })
}

// EachIn is Each for one namespace after another. It reads a few ahead, so that the API server prepares
// several pages at once, and does not rest while this program decodes one.
func EachIn[T client.Object](ctx context.Context, reader client.Reader, namespaces []string, kind client.ObjectList, visit func(T) error) error {
	const ahead = 3
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		queues []chan T
		// errs has each namespace's result once its queue is closed.
		errs = make([]error, len(namespaces))
	)
	read := func(i int, queue chan<- T) {
		defer close(queue)
		errs[i] = Each(ctx, reader, kind, func(object T) error {
			select {
			case queue <- object:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}, client.InNamespace(namespaces[i]))
	}
	for i := range namespaces {
		for next := len(queues); next <= i+ahead && next < len(namespaces); next++ {
			queues = append(queues, make(chan T))
			go read(next, queues[next])
		}
		for object := range queues[i] {
			if err := visit(object); err != nil {
				return err
			}
		}
		if errs[i] != nil {
			return errs[i]
		}
	}
	return nil
}

// newPager asks for up to most objects at a time, and for fewer where LimitPages finds a page too large.
func newPager(most int64, list pager.ListPageFunc) *pager.ListPager {
	limit := most
	return &pager.ListPager{PageFn: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		for {
			options.Limit = limit
			page, err := list(context.WithValue(ctx, limitedPage{}, limit > 1), options)
			if _, tooLarge := errors.AsType[*http.MaxBytesError](err); !tooLarge {
				limit = min(limit+limit/4+1, most)
				return page, err
			}
			limit = max(limit/8, 1)
		}
	}}
}

// limitedPage is the key of a context value, which is true for a request whose answer LimitPages may cut off.
type limitedPage struct{}

type pageLimiter struct {
	http.RoundTripper
	bytes int64
}

// LimitPages returns the part of an HTTP client that stops reading a page which has more than so many bytes.
func LimitPages(bytes int64) func(http.RoundTripper) http.RoundTripper {
	return func(next http.RoundTripper) http.RoundTripper { return pageLimiter{next, bytes} }
}

func (l pageLimiter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.RoundTripper.RoundTrip(request)
	if limited, _ := request.Context().Value(limitedPage{}).(bool); limited && err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, l.bytes)
	}
	return response, err
}

// NewPagedInformer fits cache.Options. Where the API server cannot stream a list, an ordinary informer
// gets all objects in one answer before it slims any, which takes far more memory than it keeps.
// It does not suit a cache with a selector: for pages, older API servers read all that it leaves out from etcd.
func NewPagedInformer(source toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	whole := toolscache.ToListerWatcherWithContext(source)
	slimPage := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := whole.ListWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		return page, meta.EachListItem(page, func(object runtime.Object) error {
			_, err := Slim(object)
			return err
		})
	}
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, asked metav1.ListOptions) (runtime.Object, error) {
			list, _, err := newPager(pageSize, slimPage).ListWithAlloc(ctx, firstPage(asked.ResourceVersion))
			return list, err
		},
		WatchFuncWithContext: whole.WatchWithContext,
	}, example, resync, indexers)
}

// firstPage asks for what an informer means by a version, in the one way that lets the API server answer in
// pages from its own cache. Pages from etcd cost it several times as much.
func firstPage(version string) metav1.ListOptions {
	switch version {
	case "":
		return metav1.ListOptions{}
	case "0":
		// Both mean any version, but with this one the API server would ignore the limit.
		version = "1"
	}
	return metav1.ListOptions{ResourceVersion: version, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan}
}

// selfListing is part of a reflector's store that takes in the objects while it lists them, a page at a time.
// The reflector is handed an empty list, so there is nothing to replace.
type selfListing struct{}

func (selfListing) Replace([]any, string) error { return nil }
func (selfListing) Resync() error               { return nil }

// IsWatchListSemanticsUnSupported has the reflector call list. It would keep all of a streamed list in memory.
func (selfListing) IsWatchListSemanticsUnSupported() bool { return true }

// runReflector feeds a store that embeds selfListing, until ctx ends.
func runReflector(ctx context.Context, name string, source *toolscache.ListWatch, example any,
	store toolscache.ReflectorStore) {
	listing := toolscache.ToListWatcherWithWatchListSemantics(source, store)
	toolscache.NewReflectorWithOptions(listing, example, store, toolscache.ReflectorOptions{Name: name}).RunWithContext(ctx)
}
