package survey

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
)

// readEvents sums up trustloom's Warning Events by their reason. They only warn, since the cause may be gone.
func (s *survey) readEvents(ctx context.Context) error {
	counts, latest := map[string]int{}, map[string]*corev1.Event{}
	err := kube.Each(ctx, s.client, &corev1.EventList{}, func(event *corev1.Event) error {
		source := cmp.Or(event.Source.Component, event.ReportingController)
		// Other steps read the present state of these kinds.
		hasStatus := slices.Contains([]string{"TrustBundle", "NodeTrust", "Node"}, event.InvolvedObject.Kind)
		if !strings.HasPrefix(source, "trustloom") || reason.Meanings()[event.Reason] == "" || hasStatus {
			return nil
		}
		event = event.DeepCopy()
		if event.Reason == reason.RestartUndone {
			s.undone.Insert(event.InvolvedObject.UID)
		}
		if isAboutMerge := source == "trustloom-node-agent" || strings.HasPrefix(event.Action, "Merge"); isAboutMerge && s.Namespace != "" {
			s.mergeEvents[event.InvolvedObject.UID] = append(s.mergeEvents[event.InvolvedObject.UID], event)
		}
		if counts[event.Reason]++; latest[event.Reason] == nil || lastSeen(event).After(lastSeen(latest[event.Reason])) {
			latest[event.Reason] = event
		}
		return nil
	}, client.InNamespace(s.Namespace), client.MatchingFields{"type": corev1.EventTypeWarning})
	for _, code := range slices.Sorted(maps.Keys(latest)) {
		event, about := latest[code], latest[code].InvolvedObject
		s.warn(code, "%s, last on %.63s %.320s at %s: %s", cli.Count(counts[code], "recent Event"),
			about.Kind, path.Join(about.Namespace, about.Name), lastSeen(event).UTC().Format(time.RFC3339), kube.Shorten(event.Message, 500))
	}
	return s.IgnoreForbidden(err, "Events")
}

func lastSeen(event *corev1.Event) time.Time {
	switch {
	case event.Series != nil:
		return event.Series.LastObservedTime.Time
	case event.EventTime.IsZero():
		return event.LastTimestamp.Time
	}
	return event.EventTime.Time
}
