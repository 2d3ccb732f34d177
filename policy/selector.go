package policy

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trustloom/trustloom/internal/reason"
)

// Selector parses a label selector. One that is nil or invalid matches nothing.
func Selector(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// CheckSelector refuses an invalid label selector. A nil one is valid.
func CheckSelector(field string, selector *metav1.LabelSelector, hint string) Findings {
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		return Findings{Refusef(reason.InvalidSpec, "%s: %v", field, err).WithHint("%s", hint)}
	}
	return nil
}
