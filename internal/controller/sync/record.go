package sync

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unique"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Key names an object that the controller writes.
type Key struct{ Namespace, Kind, Name string }

// CAKey names a namespace's trustloom-ca.
func CAKey(namespace string) Key { return Key{namespace, "ConfigMap", v1alpha1.ConfigMapName} }

// retiredKey is for the one record that all of a namespace's former outputs share.
func retiredKey(namespace string) Key { return Key{namespace, "Namespace", namespace} }

// Record is what the controller remembers about one object. Unlike an annotation, a tenant cannot forge it.
// It is kept in memory, so after a restart each object is read once, and written only if it differs.
//
// Copies of a Record share its maps and slices, so replace those and never change them.
type Record struct {
	// Reconciled is false for the zero value.
	Reconciled bool
	Written    Written
	Failure    Failure
	retries    retries

	// History and Volume are for trustloom-ca. Volume describes what was written.
	History trust.History
	Volume  trust.VolumeState
	// Readers and blockers are for outputs.
	Readers  Readers
	blockers blockers
}

// Written describes the last version of an object that was known to be right.
type Written struct {
	// inputs identifies what it was made from, and version is its resourceVersion.
	inputs, version string
	// sharedFile is the text of ca-certificates.crt, which many namespaces share. It is the zero value if the object
	// has a team's CAs, or a key, label, annotation, owner or finalizer of anyone else's.
	sharedFile unique.Handle[string]
	// Revisions holds the revision of each bundle in it. Since is when those last changed.
	Revisions map[string]string
	Since     time.Time
	// charged is how many bytes the write budget has been charged for those revisions.
	charged int64
}

// Has reports whether a bundle's revision was written. An output's layout, which follows the revision, is ignored.
func (w Written) Has(bundle, revision string) bool {
	return strings.HasPrefix(w.Revisions[bundle], revision)
}

// Failure says why an object could not be written. Return one as an error if a retry would not help.
type Failure struct {
	Message string
	// EmptyBundle is set if the cause is a bundle that has nothing to deliver.
	EmptyBundle string
	// attempt identifies the write that was refused, so that the same one is not tried again.
	attempt string
}

func (f Failure) Error() string { return f.Message }

func emptyBundle(name string) Failure {
	return Failure{Message: fmt.Sprintf("TrustBundle %q does not exist or has never been ready", name), EmptyBundle: name}
}

// retries limits how often one object is written again with the same revisions.
type retries struct {
	// tried holds the last revision of each bundle for which a write was tried.
	tried map[string]string
	pace  kube.Pace
	// tooOften is true while the object waits for its pace.
	tooOften bool
}

// Records holds the record of every object. Only the worker that has a namespace changes that namespace's records.
type Records struct {
	// Changed is sent when a bundle's status may need other counts.
	Changed kube.Signal

	mutex       sync.Mutex
	byNamespace map[string]map[Key]Record
}

// Get returns the zero value for an object that has not been reconciled since the controller started.
func (r *Records) Get(key Key) Record {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.byNamespace[key.Namespace][key]
}

func (r *Records) put(key Key, record Record) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.byNamespace[key.Namespace] == nil {
		r.byNamespace[key.Namespace] = map[Key]Record{}
	}
	old := r.byNamespace[key.Namespace][key]
	record.Reconciled = true
	r.byNamespace[key.Namespace][key] = record
	rewritten := old.Written.inputs != record.Written.inputs || old.Written.version != record.Written.version
	if !old.Reconciled || rewritten || old.Failure != record.Failure || !maps.Equal(old.blockers.examples, record.blockers.examples) {
		r.Changed.Send()
	}
}

// keepOnly forgets a namespace's other objects.
func (r *Records) keepOnly(namespace string, keys []Key) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	maps.DeleteFunc(r.byNamespace[namespace], func(key Key, _ Record) bool { return !slices.Contains(keys, key) })
	if len(keys) == 0 {
		delete(r.byNamespace, namespace)
	}
}

// formerOutputs describes one object from each namespace where a bundle's former outputs are still in use.
func (r *Records) formerOutputs(bundle string) (examples []string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for namespace, records := range r.byNamespace {
		if example := records[retiredKey(namespace)].blockers.examples[bundle]; example != "" {
			examples = append(examples, example)
		}
	}
	return examples
}
