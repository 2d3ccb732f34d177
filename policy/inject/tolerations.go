package inject

import (
	"regexp"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// maxMatched limits the tolerations that match adds, since a taint can have another value on every node.
const maxMatched = 32

// addTolerations appends the tolerations that the pod asks for and lacks. earlier holds those that match gave
// this DaemonSet before. They stay, since a node pool that has scaled to zero may come back.
func (m *mutator) addTolerations(isDaemonSet bool, earlier []corev1.Toleration) {
	wanted := m.Tolerations.Listed
	if m.Tolerations.Match {
		wanted = slices.DeleteFunc(slices.Concat(earlier, m.matchedTolerations(isDaemonSet)), func(t corev1.Toleration) bool {
			// The owner can forge the record, so keep only what match could have added: an allowed key with one value.
			return t.Key == "" || t.Operator != corev1.TolerationOpEqual || !m.facts.Settings.MayTolerate(t.Key)
		})
	}
	// Those of an earlier pass count too, or each pass would add as many again.
	room := maxMatched
	for _, toleration := range m.Spec.Tolerations {
		if slices.Contains(wanted, toleration) {
			room--
		}
	}
	var missing []corev1.Toleration
	for _, toleration := range wanted {
		if covers(m.Spec.Tolerations, toleration) || covers(missing, toleration) {
			continue
		}
		if m.Tolerations.Match && len(missing) >= room {
			m.warn(policy.Warnf(reason.TooManyTaints, "match adds at most %d tolerations, and leaves out those from %s on", maxMatched, podspec.Spell([]corev1.Toleration{toleration})).
				WithHint("select fewer nodes, or list the taints: KEY:EFFECT covers every value of a key"))
			break
		}
		missing = append(missing, toleration)
	}
	m.AddTolerations(missing...)
}

func (m *mutator) matchedTolerations(isDaemonSet bool) []corev1.Toleration {
	if !isDaemonSet && !choosesPool(&m.Spec) {
		return nil
	}
	if keys, _ := nodes.SelectorTerms(&m.Spec); selectsTooMuch(&m.Spec, keys) {
		m.warn(policy.Warnf(reason.TooLarge, "match adds nothing, since the pod selects nodes by more than %d labels or %d terms and values", maxSelectorKeys, maxSelectorParts))
		return nil
	}
	if m.facts.Nodes == nil {
		m.warn(policy.Warnf(reason.NodesUnknown, "%s: match adds nothing, since the nodes are not known", v1alpha1.AnnotationTolerations).
			WithHint("pass --nodes with the output of kubectl get nodes -o yaml"))
		return nil
	}
	var tolerations []corev1.Toleration
	for _, taint := range m.facts.Nodes.TaintsSelectedBy(&m.Spec) {
		tolerations = append(tolerations, corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpEqual, Value: taint.Value, Effect: taint.Effect})
	}
	return tolerations
}

// placeOrPlatform matches the labels that give a node's zone, region, operating system or architecture, which
// many pools share. Each cloud and CSI driver has a prefix of its own for them, so the name alone decides.
var placeOrPlatform = regexp.MustCompile(`(?i)(^|/)(` +
	`(k8s-|availability[-_]?|sub)?(zone|region)([-_]?(id|name|type))?|location|datacenter|(availability|fault)-domain|` +
	`os([-_](id|sku|version))?|gke-os-distribution|operating-?system|windows-build|arch(itecture)?)$`)

// choosesPool reports whether a pod selects particular nodes. A pod that only avoids some nodes gets no tolerations,
// or it could land on any tainted pool, such as the GPU nodes.
func choosesPool(spec *podspec.Spec) bool {
	picks := func(requirement corev1.NodeSelectorRequirement) bool {
		excludes := requirement.Operator == corev1.NodeSelectorOpNotIn || requirement.Operator == corev1.NodeSelectorOpDoesNotExist
		return !excludes && !placeOrPlatform.MatchString(requirement.Key)
	}
	for key := range spec.NodeSelector {
		if picks(corev1.NodeSelectorRequirement{Key: key}) {
			return true
		}
	}
	// A node need meet only one term, so every term must pick.
	terms := nodes.AffinityTerms(spec)
	return spec.NodeName != "" || len(terms) > 0 && !slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, picks) && !slices.ContainsFunc(term.MatchFields, picks)
	})
}

// covers reports whether the tolerations already match every taint that wanted matches. tolerationSeconds is ignored.
func covers(tolerations []corev1.Toleration, wanted corev1.Toleration) bool {
	taint := corev1.Taint{Key: wanted.Key, Value: wanted.Value, Effect: wanted.Effect}
	return slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool {
		narrower := wanted.Operator == corev1.TolerationOpExists && t.Operator != corev1.TolerationOpExists
		return !narrower && t.ToleratesTaint(logr.Discard(), &taint, true)
	})
}

// MissingTolerations lists, as text, the tolerations that a refresh would add to a stored DaemonSet that asks for match.
func MissingTolerations(object metav1.Object, facts Facts) (string, error) {
	set, template, err := readDaemonSet(object)
	if err != nil {
		return "", err
	}
	return podspec.Spell(set.missingTolerations(template, facts)), nil
}

func (d daemonSet) missingTolerations(template *podspec.Template, facts Facts) []corev1.Toleration {
	// The rules add to a copy, so that the caller's template keeps its tolerations.
	m := newMutator(new(*template), templatePointer, toDaemonSet, facts)
	if !m.Tolerations.Match || facts.Settings.Audit || facts.Settings.IsRelease(facts.Namespace.Name) {
		return nil
	}
	m.addTolerations(true, d.additions().Tolerations)
	return m.Added.Tolerations
}
