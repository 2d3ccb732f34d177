package nodes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/trustloom/trustloom/policy/internal/podspec"
)

// maxViews limits the cached views, since pods could otherwise fill memory by selecting on new label keys.
const maxViews = 64

// view groups the nodes that have the same taints and the same values for some label keys, and holds one
// node of each group. A selector on those keys is then matched once for each pool, not once for each node.
type view struct {
	all     []*Node
	byLabel map[label][]*Node
}

type label struct{ key, value string }

// TaintsSelectedBy returns the distinct taints of the nodes that a pod may run on, in order.
func (n *Snapshot) TaintsSelectedBy(spec *podspec.Spec) []corev1.Taint {
	required := nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, &corev1.Affinity{
		NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: spec.Affinity.NodeAffinity.Required},
	})
	var taints []corev1.Taint
	keys, names := SelectorTerms(spec)
	probe := &corev1.Node{}
	probe.Labels = map[string]string{}
	for _, candidate := range n.candidates(spec, keys, names) {
		probe.Name = candidate.Name
		clear(probe.Labels)
		for _, key := range keys {
			if value, found := candidate.Labels.Lookup(key); found {
				probe.Labels[key] = value
			}
		}
		// A term that cannot be parsed selects nothing, here as in the scheduler.
		if selected, _ := required.Match(probe); selected {
			taints = append(taints, candidate.Taints...)
		}
	}
	slices.SortFunc(taints, compareTaints)
	return slices.CompactFunc(taints, func(a, b corev1.Taint) bool { return compareTaints(a, b) == 0 })
}

func compareTaints(a, b corev1.Taint) int {
	return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Value, b.Value), cmp.Compare(a.Effect, b.Effect))
}

func (n *Snapshot) candidates(spec *podspec.Spec, keys, names []string) []*Node {
	switch {
	case len(names) > 0:
		var named []*Node
		for _, name := range names {
			if found := n.Named(name); found != nil {
				named = append(named, found)
			}
		}
		return named
	case usesNodeNames(spec):
		return n.tainted()
	default:
		return n.view(keys).narrowedFor(spec)
	}
}

func (n *Snapshot) tainted() []*Node {
	return slices.DeleteFunc(slices.Clone(n.byName), func(candidate *Node) bool { return len(candidate.Taints) == 0 })
}

func (n *Snapshot) view(keys []string) *view {
	id := strings.Join(keys, " ")
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if view, found := n.views[id]; found {
		return view
	}
	kinds := map[string]*Node{}
	var kind []byte
	for _, candidate := range n.tainted() {
		kind = kind[:0]
		for _, key := range keys {
			value, found := candidate.Labels.Lookup(key)
			kind = fmt.Appendln(kind, found, value)
		}
		for _, taint := range candidate.Taints {
			kind = fmt.Appendln(kind, taint.ToString())
		}
		kinds[string(kind)] = candidate
	}
	if n.views == nil || len(n.views) == maxViews {
		n.views = map[string]*view{}
	}
	made := &view{all: slices.Collect(maps.Values(kinds)), byLabel: map[label][]*Node{}}
	for _, candidate := range made.all {
		for _, key := range keys {
			if value, found := candidate.Labels.Lookup(key); found {
				made.byLabel[label{key, value}] = append(made.byLabel[label{key, value}], candidate)
			}
		}
	}
	n.views[id] = made
	return made
}

// narrowedFor leaves out the nodes that lack a label value which the pod requires.
// This matters for a label such as the hostname, which puts every node in a group of its own.
func (v *view) narrowedFor(spec *podspec.Spec) []*Node {
	fewest := v.all
	consider := func(nodes []*Node) {
		if len(nodes) < len(fewest) {
			fewest = nodes
		}
	}
	for key, value := range spec.NodeSelector {
		consider(v.byLabel[label{key, value}])
	}
	if terms := AffinityTerms(spec); len(terms) == 1 {
		for _, expression := range terms[0].MatchExpressions {
			if expression.Operator == corev1.NodeSelectorOpIn && len(expression.Values) == 1 {
				consider(v.byLabel[label{expression.Key, expression.Values[0]}])
			}
		}
	}
	return fewest
}

// SelectorTerms returns the sorted label keys that a pod selects nodes by.
// If the pod can run only on named nodes, as a DaemonSet's pod can, it also returns their names.
func SelectorTerms(spec *podspec.Spec) (keys, names []string) {
	keys = slices.Collect(maps.Keys(spec.NodeSelector))
	everyTermNames := true
	for _, term := range AffinityTerms(spec) {
		for _, expression := range term.MatchExpressions {
			keys = append(keys, expression.Key)
		}
		i := slices.IndexFunc(term.MatchFields, func(field corev1.NodeSelectorRequirement) bool {
			return field.Operator == corev1.NodeSelectorOpIn
		})
		if i < 0 {
			everyTermNames = false
		} else {
			names = append(names, term.MatchFields[i].Values...)
		}
	}
	if spec.NodeName != "" {
		names = []string{spec.NodeName}
	} else if !everyTermNames {
		names = nil
	}
	slices.Sort(keys)
	return slices.Compact(keys), names
}

func usesNodeNames(spec *podspec.Spec) bool {
	return slices.ContainsFunc(AffinityTerms(spec), func(term corev1.NodeSelectorTerm) bool { return len(term.MatchFields) > 0 })
}

// AffinityTerms returns the terms of a pod's required node affinity.
func AffinityTerms(spec *podspec.Spec) []corev1.NodeSelectorTerm {
	if required := spec.Affinity.NodeAffinity.Required; required != nil {
		return required.NodeSelectorTerms
	}
	return nil
}
