package review

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/kubejson"
)

// Snapshot is a client.Reader over the objects of files. It ignores selectors.
// An object that does not fit its kind counts as missing.
type Snapshot struct {
	scheme *runtime.Scheme
	// objects holds JSON by kind and key.
	objects map[schema.GroupKind]map[client.ObjectKey][]byte
	// listed holds the items of each list that was asked for, so that every later caller shares them.
	listed map[listKey][]runtime.Object
}

type listKey struct {
	kind      schema.GroupKind
	goType    reflect.Type
	namespace string
}

// NewSnapshot returns an empty Snapshot.
func NewSnapshot() *Snapshot {
	return &Snapshot{scheme: kube.NewScheme(), objects: map[schema.GroupKind]map[client.ObjectKey][]byte{}, listed: map[listKey][]runtime.Object{}}
}

// Add stores an object's JSON, in place of any other of that name.
func (s *Snapshot) Add(kind schema.GroupKind, key client.ObjectKey, object []byte) {
	clear(s.listed)
	if s.objects[kind] == nil {
		s.objects[kind] = map[client.ObjectKey][]byte{}
	}
	s.objects[kind][key] = object
}

// Get implements client.Reader.
func (s *Snapshot) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	kind, err := apiutil.GVKForObject(into, s.scheme)
	if err != nil {
		return err
	}
	object, found := s.objects[kind.GroupKind()][key]
	if !found || kubejson.Into(kind.Kind, object, into) != nil {
		return apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: kind.Kind}, key.Name)
	}
	return nil
}

// List implements client.Reader, for one namespace or for all. The caller must not change the items.
func (s *Snapshot) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	kind, err := apiutil.GVKForObject(into, s.scheme)
	if err != nil {
		return err
	}
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	namespace := new(client.ListOptions).ApplyOptions(options).Namespace
	key := listKey{kind.GroupKind(), reflect.TypeOf(into), namespace}
	items, known := s.listed[key]
	if known {
		return meta.SetList(into, items)
	}
	byName := func(a, b client.ObjectKey) int { return strings.Compare(a.String(), b.String()) }
	for _, objectKey := range slices.SortedFunc(maps.Keys(s.objects[key.kind]), byName) {
		var item runtime.Object = kube.Metadata(kind.Kind)
		if _, onlyMetadata := into.(*metav1.PartialObjectMetadataList); !onlyMetadata {
			if item, err = s.scheme.New(kind); err != nil {
				return err
			}
		}
		if (namespace == "" || namespace == objectKey.Namespace) && s.Get(ctx, objectKey, item.(client.Object)) == nil {
			items = append(items, item)
		}
	}
	s.listed[key] = items
	return meta.SetList(into, items)
}
