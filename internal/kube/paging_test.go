package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

func TestACacheFillsPageByPage(t *testing.T) {
	const secrets = 2*pageSize + 1
	informer := NewPagedInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
			if options.Limit != pageSize || options.ResourceVersion == "0" || (options.Continue == "") != (options.ResourceVersionMatch == metav1.ResourceVersionMatchNotOlderThan) {
				t.Errorf("an API server would not page from its cache for %+v", options)
			}
			page := MetadataList("Secret")
			first, _ := strconv.Atoi(options.Continue)
			for i := first; i < min(first+pageSize, secrets); i++ {
				secret := Metadata("Secret")
				secret.Name, secret.Labels, secret.ManagedFields = fmt.Sprint(i), map[string]string{"a": "b"}, []metav1.ManagedFieldsEntry{{}}
				page.Items = append(page.Items, *secret)
			}
			if first+pageSize < secrets {
				page.Continue = fmt.Sprint(first + pageSize)
			}
			return page, nil
		},
		WatchFuncWithContext: func(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
			if options.SendInitialEvents != nil {
				return nil, fmt.Errorf("this server cannot stream lists")
			}
			return watch.NewFake(), nil
		},
	}, Metadata("Secret"), 0, nil)
	go informer.RunWithContext(t.Context())
	toolscache.WaitForCacheSync(t.Context().Done(), informer.HasSynced)

	held := informer.GetStore().List()
	if len(held) != secrets {
		t.Fatalf("the cache has %d secrets, want %d", len(held), secrets)
	}
	for _, object := range held {
		if secret := object.(*metav1.PartialObjectMetadata); secret.Labels != nil || secret.ManagedFields != nil {
			t.Fatalf("secret %s was not slimmed", secret.Name)
		}
	}
}

func TestAPageOfLargeObjectsIsAskedForAgainInParts(t *testing.T) {
	const pods, podBytes = 30, pageBytes / 4
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count, _ := strconv.Atoi(r.FormValue("count"))
		for range count {
			// The client hangs up on a page that is too large.
			_, _ = w.Write(make([]byte, podBytes))
		}
	}))
	defer server.Close()
	limited, largest := &http.Client{Transport: LimitPages(pageBytes)(http.DefaultTransport)}, 0
	list, _, err := newPager(pageSize, func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		first, _ := strconv.Atoi(options.Continue)
		page := &corev1.PodList{Items: make([]corev1.Pod, min(int(options.Limit), pods-first))}
		if next := first + len(page.Items); next < pods {
			page.Continue = fmt.Sprint(next)
		}
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint(server.URL, "?count=", len(page.Items)), nil)
		response, err := limited.Do(request)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		largest = max(largest, len(body))
		return page, err
	}).List(t.Context(), metav1.ListOptions{})
	if err != nil || meta.LenList(list) != pods || largest > pageBytes {
		t.Errorf("got %d pods, with at most %d bytes at a time, and %v", meta.LenList(list), largest, err)
	}
}
