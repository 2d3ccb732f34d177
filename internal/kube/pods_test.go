package kube

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func podWith(namespace, name, revision string) *metav1.PartialObjectMetadata {
	pod := Metadata("Pod")
	pod.ObjectMeta = metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: uuid.NewUUID(), CreationTimestamp: metav1.Unix(1e9, 0),
		Annotations: map[string]string{v1alpha1.AnnotationRevision: revision},
	}
	return pod
}

// podPages serves a list with one pod in each page.
type podPages struct {
	metadata.ResourceInterface
	pods []*metav1.PartialObjectMetadata
}

func (p podPages) List(_ context.Context, options metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	i := len(options.Continue)
	page := &metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: "7"}, Items: []metav1.PartialObjectMetadata{*p.pods[i].DeepCopy()}}
	if i+1 < len(p.pods) {
		page.Continue = options.Continue + "."
	}
	return page, nil
}

func relist(t *testing.T, feed *podFeed, pods ...*metav1.PartialObjectMetadata) {
	feed.api = podPages{pods: pods}
	list, err := feed.list(t.Context(), metav1.ListOptions{})
	if err != nil || list.(metav1.ListInterface).GetResourceVersion() != "7" {
		t.Fatalf("got %v and %v", list, err)
	}
}

func TestAHeldPodReadsAsItsMetadata(t *testing.T) {
	leaving, odd := podWith("shop", "leaving", "1"), podWith("shop", "odd", "1")
	leaving.DeletionTimestamp, odd.UID = new(metav1.Now()), "urn:uuid:"+odd.UID
	pods := []*metav1.PartialObjectMetadata{podWith("shop", "a", "1"), podWith("shop", "b", "1"), podWith("bank", "a", "2"), leaving, odd}
	feed := newPodFeed(nil)
	relist(t, feed, pods...)
	for _, pod := range pods {
		found := feed.Find(client.ObjectKeyFromObject(pod))
		if difference := cmp.Diff(pod, found); difference != "" {
			t.Fatal(difference)
		}
		// As a patch does, when it reads the answer into its object.
		clear(found.Annotations)
	}
	if shop := feed.table["shop"]; shop["a"].rest != shop["b"].rest {
		t.Error("two pods with the same annotations do not share them")
	}
	revision := func(pod client.Object) []string { return []string{pod.GetAnnotations()[v1alpha1.AnnotationRevision]} }
	isA := func(pod client.Object) bool { return pod.GetName() == "a" }
	for namespace, want := range map[string][]string{"": {"1", "2"}, "bank": {"2"}, "other": {}} {
		if got, due := sets.List(feed.Values(namespace, revision)), feed.Requests(namespace, isA); !slices.Equal(got, want) || len(due) != len(want) {
			t.Errorf("namespace %q has the revisions %v, and %v are due", namespace, got, due)
		}
	}
}

func TestNoMoreIsHeldOfALargerPod(t *testing.T) {
	if rest := pack(&metav1.PartialObjectMetadata{ObjectMeta: filled("a", 25_000)}).rest; rest.annotations != nil {
		t.Errorf("got %.300v", rest)
	}
}

func TestPodsThatComeAndGoAreToldOfEvenAcrossALostWatch(t *testing.T) {
	feed, told := newPodFeed(nil), []string{}
	listen := func(what string) func(client.Object) {
		return func(pod client.Object) {
			told = append(told, fmt.Sprint(what, pod.GetName(), " ", feed.Find(client.ObjectKeyFromObject(pod)) != nil))
		}
	}
	feed.OnCreate(listen("+"))
	feed.deleted = append(feed.deleted, listen("-"))
	stays, brief := podWith("shop", "stays", "1"), podWith("bank", "brief", "1")
	relist(t, feed, stays, podWith("shop", "goes", "1"))
	relist(t, feed, stays, podWith("shop", "db-0", "1"))
	relist(t, feed, stays, podWith("shop", "db-0", "1"))
	for _, event := range []func(any) error{feed.Add, feed.Update, feed.Delete} {
		if err := event(brief); err != nil {
			t.Fatal(err)
		}
	}
	want := []string{"-goes false", "+db-0 true", "-db-0 true", "+db-0 true", "+brief true", "-brief false"}
	if !slices.Equal(told, want) || len(feed.table) != 1 {
		t.Errorf("got %q, want %q; %d namespaces are held", told, want, len(feed.table))
	}
}
