// Package nodes holds what the rules need to know of a cluster's nodes, and finds those that a pod or a bundle selects.
package nodes

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unique"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/policy/internal/namepattern"
)

// Snapshot holds the fields that the rules read of every node. It never changes, and is safe for concurrent use.
type Snapshot struct {
	byName []*Node

	mutex sync.Mutex
	// views has a view for each set of label keys that pods select by.
	views map[string]*view
}

// Node holds the fields that the rules read. It takes far less memory than a corev1.Node.
type Node struct {
	Name      string
	Created   int64
	Ready     bool
	Addresses []string
	Taints    []corev1.Taint
	Labels    nodeLabels
}

// NewSnapshot takes a snapshot. It shares the nodes' taints, which must not change afterwards.
func NewSnapshot(nodes []corev1.Node) *Snapshot { return new(Snapshot).With(nodes...) }

// With returns a snapshot in which these nodes are added or replaced. It returns n itself if nothing changes.
func (n *Snapshot) With(nodes ...corev1.Node) *Snapshot {
	next := n
	for i := range nodes {
		record := newNode(&nodes[i])
		at, found := next.search(record.Name)
		if found && reflect.DeepEqual(next.byName[at], record) {
			continue
		}
		if next == n {
			next = &Snapshot{byName: slices.Clone(n.All())}
		}
		if found {
			next.byName[at] = record
		} else {
			next.byName = slices.Insert(next.byName, at, record)
		}
	}
	return next
}

// Without returns a snapshot that lacks the named node.
func (n *Snapshot) Without(name string) *Snapshot {
	at, found := n.search(name)
	if !found {
		return n
	}
	return &Snapshot{byName: slices.Concat(n.byName[:at], n.byName[at+1:])}
}

// All returns every node.
func (n *Snapshot) All() []*Node {
	if n == nil {
		return nil
	}
	return n.byName
}

func (n *Snapshot) search(name string) (at int, found bool) {
	return slices.BinarySearchFunc(n.All(), name, func(candidate *Node, name string) int { return strings.Compare(candidate.Name, name) })
}

// Named returns the node with this name, or nil.
func (n *Snapshot) Named(name string) *Node {
	if at, found := n.search(name); found {
		return n.byName[at]
	}
	return nil
}

func newNode(from *corev1.Node) *Node {
	record := &Node{Name: from.Name, Created: from.CreationTimestamp.Unix(), Taints: from.Spec.Taints, Labels: packLabels(from.Labels)}
	for _, address := range from.Status.Addresses {
		record.Addresses = append(record.Addresses, namepattern.NormalAddress(address.Address))
	}
	record.Ready = IsReady(from)
	return record
}

// nodeLabels keeps the hostname apart, so that the nodes of a pool share one copy of the others.
type nodeLabels struct {
	hostname string
	others   unique.Handle[string]
}

// These separate the packed labels. No valid label contains them.
const beforeKey, beforeValue = "\n", "="

func packLabels(labels map[string]string) (packed nodeLabels) {
	var others strings.Builder
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if key == corev1.LabelHostname && labels[key] != "" {
			packed.hostname = labels[key]
		} else {
			others.WriteString(beforeKey + key + beforeValue + labels[key])
		}
	}
	packed.others = unique.Make(others.String())
	return packed
}

// Lookup, Has and Get implement labels.Labels.
func (l nodeLabels) Lookup(key string) (value string, found bool) {
	if key == corev1.LabelHostname && l.hostname != "" {
		return l.hostname, true
	}
	_, rest, found := strings.Cut(l.others.Value(), beforeKey+key+beforeValue)
	value, _, _ = strings.Cut(rest, beforeKey)
	return value, found
}

func (l nodeLabels) Has(key string) bool {
	_, found := l.Lookup(key)
	return found
}

func (l nodeLabels) Get(key string) string {
	value, _ := l.Lookup(key)
	return value
}
