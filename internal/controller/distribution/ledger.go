package distribution

import (
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// place names an object that the controller keeps.
type place struct{ namespace, kind, name string }

func configMapOf(namespace string) place {
	return place{namespace, "ConfigMap", v1alpha1.ConfigMapName}
}

// namespaceItself is where the ledger has all of a namespace's former outputs.
func namespaceItself(name string) place { return place{name, "Namespace", name} }

func (p place) reference(uid types.UID) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: p.kind, Namespace: p.namespace, Name: p.name, UID: uid}
}

// ledger remembers how the last visit to each object ended. It saves reading a large object again,
// and a tenant cannot forge it. After a restart each object is read once, and written only if it differs.
type ledger struct {
	mutex *sync.Mutex
	// entries is by namespace. Only the worker that has that namespace writes them.
	entries map[string]map[place]entry
	// changed wakes the bundles' controller to count again.
	changed kube.Signal
}

// damaged stands in for the version of an object of which none is known to be right.
const damaged = "damaged"

// entry's maps and lists are replaced and never changed, since copies of it share them.
type entry struct {
	// inputs and version say what the object was made from, and which version of it was right.
	inputs, version string
	// held is what that version of a namespace's ConfigMap says of itself.
	held trust.VolumeState

	// revisions holds that of each bundle in the object, and revised is when they last changed.
	revisions map[string]string
	revised   time.Time
	// paid is what the write budget has been charged for those revisions.
	paid int64

	// tried holds the last revision of each bundle for which a write was tried. Further tries go by pace.
	tried map[string]string
	pace  kube.Pace
	// tooOften is true while the object waits for its pace.
	tooOften bool

	history trust.History

	// users holds a pod or a workload for each thing that stays only because that names it.
	users []kube.User
	// recheckAt is when the workloads among them are next looked at, after a pause of recheckPause.
	recheckAt    time.Time
	recheckPause time.Duration
	// inUse, on a namespace's own entry, describes by bundle one former output that stays for a user.
	inUse map[string]string
	// readers holds the pods that named an output when its CAs last changed, and readersSince is that time.
	readers      []kube.User
	readersSince time.Time

	failure string
	// lacking names the bundle that had nothing to deliver, if that was the failure.
	lacking string
	// refusal is set if the failure was that someone else's ConfigMap could not be taken over.
	refusal *takeoverError
}

func newLedger() ledger {
	return ledger{mutex: &sync.Mutex{}, entries: map[string]map[place]entry{}, changed: kube.NewSignal()}
}

func (l ledger) get(at place) (entry, bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	found, visited := l.entries[at.namespace][at]
	return found, visited
}

func (l ledger) put(at place, visit entry) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.entries[at.namespace] == nil {
		l.entries[at.namespace] = map[place]entry{}
	}
	earlier, visited := l.entries[at.namespace][at]
	l.entries[at.namespace][at] = visit
	if !visited || earlier.inputs != visit.inputs || earlier.version != visit.version || earlier.failure != visit.failure || !maps.Equal(earlier.inUse, visit.inUse) {
		l.changed.Send()
	}
}

// formerOutputs describes one object from each namespace where a bundle's former outputs are in use.
func (l ledger) formerOutputs(bundle string) (examples []string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for namespace, entries := range l.entries {
		if example := entries[namespaceItself(namespace)].inUse[bundle]; example != "" {
			examples = append(examples, example)
		}
	}
	return examples
}

// keepOnly forgets a namespace's other objects.
func (l ledger) keepOnly(namespace string, places []place) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	maps.DeleteFunc(l.entries[namespace], func(at place, _ entry) bool { return !slices.Contains(places, at) })
	if len(places) == 0 {
		delete(l.entries, namespace)
	}
}
