package kube

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"

	"github.com/trustloom/trustloom/policy"
)

// An Event from RecordRefusals has the action RefusalAction, by which status finds it, and a note that starts with RefusalPrefix.
const (
	RefusalAction = "Refuse"
	RefusalPrefix = "a request was refused: "
)

// RecordRefusals writes one Warning Event for each reason for which a request was refused.
func RecordRefusals(recorder events.EventRecorder, regarding runtime.Object, findings policy.Findings) {
	refusals := findings.Refusals()
	for i := range refusals {
		refusals[i].Severity, refusals[i].Message = policy.Warning, RefusalPrefix+refusals[i].Message
	}
	RecordWarnings(recorder, regarding, RefusalAction, refusals)
}
