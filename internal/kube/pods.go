package kube

import (
	"fmt"
	"sync"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Pods holds every unfinished pod's identity, times and podAnnotations. The zero value has no pods.
// Whoever is given a pod must not change its annotations, which are shared.
//
// It is no informer: with the smallest object that a transform can give, an informer's keys, index and
// queues still take over 400 bytes a pod, where this takes about 120.
type Pods struct {
	mutex sync.RWMutex
	table podTable
	// created and deleted are told of pods that come and go after the first list.
	created, deleted []func(client.Object)
}

// podTable goes by namespace and then by name.
type podTable map[string]map[string]packedPod

func (t podTable) put(namespace, name string, pod packedPod) {
	if t[namespace] == nil {
		t[namespace] = map[string]packedPod{}
	}
	t[namespace][name] = pod
}

type packedPod struct {
	rest    *podRest
	uid     uuid.UUID
	created int64
}

// podRest is the same for thousands of pods, which share it.
type podRest struct {
	annotations map[string]string
	deletion    *metav1.Time
	// oddUID is set if the UID is no UUID. API servers give no such.
	oddUID types.UID
}

// rests holds them by their text. A tenant who varies its annotations only loses the sharing.
var rests = lru.New(256)

func pack(pod *metav1.PartialObjectMetadata) packedPod {
	rest := &podRest{annotations: pick(pod.Annotations, podAnnotations), deletion: pod.DeletionTimestamp}
	uid, err := uuid.Parse(string(pod.UID))
	if err != nil || uid.String() != string(pod.UID) {
		rest.oddUID = pod.UID
	}
	if rest.deletion == nil && rest.oddUID == "" {
		text := fmt.Sprintf("%q", rest.annotations)
		if shared, found := rests.Get(text); found {
			rest = shared.(*podRest)
		} else {
			rests.Add(text, rest)
		}
	}
	return packedPod{rest, uid, pod.CreationTimestamp.Unix()}
}

func (p packedPod) unpack(namespace, name string) metav1.PartialObjectMetadata {
	uid := p.rest.oddUID
	if uid == "" {
		uid = types.UID(p.uid.String())
	}
	return metav1.PartialObjectMetadata{TypeMeta: Metadata("Pod").TypeMeta, ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: uid, Annotations: p.rest.annotations,
		CreationTimestamp: metav1.Unix(p.created, 0), DeletionTimestamp: p.rest.deletion,
	}}
}

// Find returns a copy of a pod that may be changed, or nil if there is none.
func (p *Pods) Find(key client.ObjectKey) *metav1.PartialObjectMetadata {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	packed, found := p.table[key.Namespace][key.Name]
	if !found {
		return nil
	}
	pod := packed.unpack(key.Namespace, key.Name)
	return pod.DeepCopy()
}

// each visits the pods of one namespace or, if that is empty, of all.
func (p *Pods) each(namespace string, visit func(namespace, name string, pod packedPod)) {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	table := p.table
	if namespace != "" {
		table = podTable{namespace: table[namespace]}
	}
	for namespace, pods := range table {
		for name, pod := range pods {
			visit(namespace, name, pod)
		}
	}
}

// Requests names the pods that are due, in one namespace or, if that is empty, in all.
// due must neither keep its pod nor use p.
func (p *Pods) Requests(namespace string, due func(client.Object) bool) (requests []reconcile.Request) {
	var pod metav1.PartialObjectMetadata
	p.each(namespace, func(namespace, name string, packed packedPod) {
		if pod = packed.unpack(namespace, name); due(&pod) {
			requests = append(requests, RequestFor(&pod))
		}
	})
	return requests
}

// Values gathers what read finds in the annotations of the pods in one namespace or, if that is empty, in all.
func (p *Pods) Values(namespace string, read func(client.Object) []string) sets.Set[string] {
	values, seen := sets.New[string](), map[*podRest]bool{}
	p.each(namespace, func(namespace, name string, packed packedPod) {
		if !seen[packed.rest] {
			seen[packed.rest] = true
			values.Insert(read(new(packed.unpack(namespace, name)))...)
		}
	})
	return values
}
