package kube

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

// longestNote is the most that the API server takes in an Event.
const longestNote = 1024

// Record writes an Event, cut to a length that the API server takes.
func Record(recorder events.EventRecorder, regarding runtime.Object, eventType, code, action, note string) {
	recorder.Eventf(regarding, nil, eventType, code, action, "%s", Shorten(note, longestNote))
}

// RepeatEventAfter is for an Event that tells of a lasting fault. The API server drops an Event after an hour,
// and a tenant can learn of a failed merge in no other way.
const RepeatEventAfter = 20 * time.Minute

// Warn records a Warning Event.
func Warn(recorder events.EventRecorder, regarding runtime.Object, code, action, note string) {
	Record(recorder, regarding, corev1.EventTypeWarning, code, action, note)
}

// RecordWarnings writes one Event for each reason, because the recorder would fold a second into the first.
func RecordWarnings(recorder events.EventRecorder, regarding runtime.Object, action string, findings policy.Findings) {
	byReason := map[string]policy.Findings{}
	for _, finding := range findings {
		if finding.Severity == policy.Warning {
			byReason[finding.Reason] = append(byReason[finding.Reason], finding)
		}
	}
	for code, group := range byReason {
		eventType := corev1.EventTypeWarning
		if code == reason.AuditPass {
			eventType = corev1.EventTypeNormal
		}
		Record(recorder, regarding, eventType, code, action, group.String())
	}
}

// Shorten cuts text to at most limit bytes, at the end of a character.
func Shorten(text string, limit int) string {
	const mark = "..."
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(mark)], "") + mark
}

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
