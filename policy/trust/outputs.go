package trust

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// OutputKeys returns the format of each key that an output has.
func OutputKeys(output v1alpha1.Output) map[string]v1alpha1.Format {
	if len(output.Keys) == 0 {
		return map[string]v1alpha1.Format{"ca.crt": v1alpha1.FormatPEM}
	}
	return output.Keys
}

// Encode returns all certificates as one file. The same set always gives the same bytes.
func (c Content) Encode(format v1alpha1.Format) ([]byte, error) {
	all := c.All()
	if len(all.Certificates()) == 0 {
		all = certs.NewBundle([]certs.Certificate{certs.Placeholder()})
	}
	switch format {
	case v1alpha1.FormatPEM:
		return all.PEM(), nil
	case v1alpha1.FormatPKCS12:
		return all.PKCS12()
	case v1alpha1.FormatJKS:
		return all.JKS()
	}
	return nil, fmt.Errorf("unknown format %q", format)
}

func checkOutputs(outputs []v1alpha1.Output) (findings policy.Findings) {
	for i, output := range outputs {
		path := fmt.Sprintf("outputs[%d]", i)
		findings = append(findings, checkOutput(path, output)...)
		if j := slices.IndexFunc(outputs[:i], func(earlier v1alpha1.Output) bool { return sameName(earlier, output) }); j >= 0 {
			kind, name := output.Object()
			findings = append(findings, policy.Refusef(reason.OutputClaimed, "%s: %s %s is also outputs[%d]", path, kind, name, j).WithHint("merge the two"))
		}
	}
	return findings
}

func checkOutput(path string, output v1alpha1.Output) policy.Findings {
	findings := checkSelector(path+".namespaceSelector", output.NamespaceSelector)
	bad := func(hint, format string, args ...any) {
		findings = append(findings, policy.Refusef(reason.InvalidSpec, path+": "+format, args...).WithHint("%s", hint))
	}
	if kind, name := output.Object(); len(validation.IsDNS1123Subdomain(name)) > 0 {
		bad("use lower-case letters, digits, - and .", "%q is not the name of a %s", name, kind)
	} else if strings.HasPrefix(name, "trustloom-") || name == "kube-root-ca.crt" {
		bad("choose one that is not kube-root-ca.crt and does not start with trustloom-", "the name %s is reserved", name)
	}
	for _, key := range slices.Sorted(maps.Keys(output.Keys)) {
		if len(validation.IsConfigMapKey(key)) > 0 {
			bad("use a file name of letters, digits, -, _ and .", "%q cannot be a key", key)
		}
	}
	var problems []string
	for _, err := range append(metav1validation.ValidateLabels(output.Labels, field.NewPath("labels")), apivalidation.ValidateAnnotations(output.Annotations, field.NewPath("annotations"))...) {
		problems = append(problems, err.Error())
	}
	for _, problem := range slices.Sorted(slices.Values(problems)) {
		bad("correct it", "%s", problem)
	}
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(output.Labels)), slices.Sorted(maps.Keys(output.Annotations))) {
		if strings.HasPrefix(key, policy.AnnotationPrefix) {
			bad("use another prefix", "%q is for trustloom to write", key)
		}
	}
	return findings
}

func checkOutputSizes(content Content, outputs []v1alpha1.Output) policy.Findings {
	sizes := map[v1alpha1.Format]int{}
	for i, output := range outputs {
		size := 0
		for _, format := range OutputKeys(output) {
			if _, known := sizes[format]; !known {
				file, err := content.Encode(format)
				if err != nil {
					return policy.Findings{policy.Refusef(reason.InvalidSpec, "outputs[%d]: %v", i, err)}
				}
				sizes[format] = len(file)
			}
			size += sizes[format]
		}
		if size > corev1.MaxSecretSize {
			return policy.Findings{policy.Refusef(reason.TooLarge, "outputs[%d]: its keys take %d bytes, and an object holds %d", i, size, corev1.MaxSecretSize).
				WithHint("spread the keys over two outputs, or set publicRoots to false")}
		}
	}
	return nil
}

func sameName(a, b v1alpha1.Output) bool { return a.ConfigMap == b.ConfigMap && a.Secret == b.Secret }

// CheckOutputs validates the outputs of a bundle that is being written. old is nil for a new bundle.
func CheckOutputs(bundle, old *v1alpha1.TrustBundle, others []v1alpha1.TrustBundle) policy.Findings {
	findings := checkConflicts(bundle, old, others)
	// The chart or an earlier release may have set publicRoots, with only pods in mind.
	getsFirstOutput := len(bundle.Spec.Outputs) > 0 && (old == nil || len(old.Spec.Outputs) == 0)
	if getsFirstOutput && len(bundle.Spec.Sources) > 0 && ptr.Deref(bundle.Spec.PublicRoots, false) {
		findings = append(findings, policy.Warnf(reason.PublicRootsInOutput, "the outputs hold the public roots too, so their readers will accept any public certificate").
			WithHint("for only the CAs in sources, set publicRoots to false"))
	}
	return findings
}

// checkConflicts refuses an output that is sure to meet another bundle's. Two bundles may use one name in
// different namespaces, and where their selectors overlap after all, the controller leaves the object
// to one and reports it for the other.
func checkConflicts(bundle, old *v1alpha1.TrustBundle, others []v1alpha1.TrustBundle) (findings policy.Findings) {
	all := Outputs(others)
	for i, output := range bundle.Spec.Outputs {
		selector, _ := metav1.LabelSelectorAsSelector(output.NamespaceSelector)
		j := slices.IndexFunc(all, func(o Output) bool {
			return o.Bundle.Name != bundle.Name && sameName(o.Spec, output) && (selector.Empty() || o.selector.Empty() || selector.String() == o.selector.String())
		})
		if j < 0 {
			continue
		}
		kind, name := output.Object()
		finding := policy.Refusef(reason.OutputClaimed, "outputs[%d]: TrustBundle %s writes %s %s in the same namespaces", i, all[j].Bundle.Name, kind, name).
			WithHint("choose another name or other namespaces, or put all the CAs in one bundle")
		// A clash that is already there must not hold up a change of CAs.
		isSame := func(earlier v1alpha1.Output) bool { return reflect.DeepEqual(earlier, output) }
		isStored := old != nil && slices.ContainsFunc(old.Spec.Outputs, isSame)
		findings = append(findings, policy.Findings{finding}.AsWarningsIf(isStored)...)
	}
	return findings
}

// Output is one output of one bundle.
type Output struct {
	Bundle   *v1alpha1.TrustBundle
	Spec     v1alpha1.Output
	selector labels.Selector
}

// Outputs returns the valid outputs of bundles, those of the oldest first.
func Outputs(bundles []v1alpha1.TrustBundle) (all []Output) {
	for i := range bundles {
		outputs := bundles[i].Spec.Outputs
		for j, output := range outputs {
			repeated := slices.ContainsFunc(outputs[:j], func(earlier v1alpha1.Output) bool { return sameName(earlier, output) })
			if !repeated && checkOutput("", output) == nil {
				all = append(all, Output{&bundles[i], output, policy.Selector(output.NamespaceSelector)})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Output) int {
		return cmp.Or(a.Bundle.CreationTimestamp.Compare(b.Bundle.CreationTimestamp.Time), cmp.Compare(a.Bundle.Name, b.Bundle.Name))
	})
	return all
}

// Selects reports whether the output belongs in a namespace.
func (o Output) Selects(namespace metav1.ObjectMeta) bool {
	return namespace.DeletionTimestamp == nil && o.selector.Matches(labels.Set(namespace.Labels))
}

// HasOutputIn reports whether any of the outputs belongs in a namespace.
func HasOutputIn(outputs []Output, namespace metav1.ObjectMeta) bool {
	return slices.ContainsFunc(outputs, func(o Output) bool { return o.Selects(namespace) })
}

// isSourceOf reports whether the output's object in a namespace is one that a bundle reads by name.
func (o Output) isSourceOf(bundle *v1alpha1.TrustBundle, namespace, releaseNamespace string) bool {
	return slices.ContainsFunc(bundle.Spec.Sources, func(source v1alpha1.Source) bool {
		if source.Secret != nil {
			return source.Secret.Name == o.Spec.Secret && namespace == cmp.Or(source.Secret.Namespace, releaseNamespace)
		}
		return source.ConfigMap != nil && source.ConfigMap.Name != "" && source.ConfigMap.Name == o.Spec.ConfigMap && namespace == releaseNamespace
	})
}

// Obstacle says why the output may not be written in a namespace, and is empty if it may. existing
// is that object's metadata, which is empty if there is none, and all is what Outputs returned.
func (o Output) Obstacle(namespace, existing metav1.ObjectMeta, all []Output, settings policy.Settings) string {
	// A bundle that fed itself could never lose a CA, and would undo each edit of that source.
	const wayOut = "; give the output another name, or leave this namespace out of its namespaceSelector"
	if o.isSourceOf(o.Bundle, namespace.Name, settings.ReleaseNamespace) {
		return "it is a source of this bundle" + wayOut
	}
	// Nor could two that fed each other. Only bundles with outputs can form such a ring.
	if i := slices.IndexFunc(all, func(other Output) bool { return o.isSourceOf(other.Bundle, namespace.Name, settings.ReleaseNamespace) }); i >= 0 {
		return fmt.Sprintf("it is a source of TrustBundle %s, which has outputs too", all[i].Bundle.Name) + wayOut
	}
	holder, handedTo := existing.Labels[v1alpha1.LabelOutputOf], existing.Annotations[v1alpha1.AnnotationHandOver]
	if existing.Name != "" && holder == "" && handedTo != o.Bundle.Name {
		return fmt.Sprintf("trustloom did not write it, and leaves it alone; to hand it over, annotate it %s=%s", v1alpha1.AnnotationHandOver, o.Bundle.Name)
	}
	// The bundle that has the object keeps it for as long as it asks for it. Otherwise the oldest bundle wins.
	winner := ""
	for _, rival := range all {
		if name := rival.Bundle.Name; sameName(rival.Spec, o.Spec) && rival.Selects(namespace) && (winner == "" || name == cmp.Or(holder, handedTo)) {
			winner = name
		}
	}
	if winner != o.Bundle.Name {
		return fmt.Sprintf("it is an output of TrustBundle %s; change the name or the namespaceSelector in one of the two", winner)
	}
	return ""
}
