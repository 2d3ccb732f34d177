package policy

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// CheckNamespace validates a namespace's annotations. before holds its stored annotations, and is nil on a create.
// An invalid value that this write does not change gives only a warning.
func CheckNamespace(namespace metav1.ObjectMeta, before map[string]string, settings Settings) Findings {
	var findings Findings
	for _, key := range ourKeys(namespace.Annotations) {
		value := namespace.Annotations[key]
		old, had := before[key]
		findings = append(findings, checkAnnotation(key, value, settings).AsWarningsIf(had && old == value)...)
	}
	findings = append(findings, CheckLabels(namespace.Labels, "the namespace's annotations")...)
	findings = append(findings, checkRestartIsOn(namespace, settings)...)
	if asked, _ := parseSwitch(namespace.Annotations[v1alpha1.AnnotationInject]); asked && settings.Excludes(namespace.Name) {
		findings = append(findings, Warnf(reason.NamespaceExcluded, "namespace %s is excluded from injection", namespace.Name).
			WithHint("take it out of the chart's injection.excludeNamespaces"))
	}
	return findings
}
