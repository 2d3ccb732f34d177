package policy

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// The values of AnnotationRestart.
const (
	RestartNever  = "never"
	RestartMissed = "missed"
	RestartStale  = "stale"
)

// parseRestart parses a restart policy. An invalid value counts as never, so that the workload is left alone.
func parseRestart(value string) (string, Findings) {
	word := strings.ToLower(strings.Join(spelling.List(value), " "))
	if !slices.Contains([]string{RestartNever, RestartMissed, RestartStale}, word) {
		return RestartNever, Findings{Refusef(reason.BadAnnotationValue, "%q is no restart policy", value).WithHint("use never, missed or stale")}
	}
	return word, nil
}

// RestartPolicy returns the restart policy for a pod or a pod template with these annotations.
func (s Settings) RestartPolicy(namespace metav1.ObjectMeta, pod map[string]string) string {
	if s.Restart == "" {
		return RestartNever
	}
	value, found := pod[v1alpha1.AnnotationRestart]
	if !found {
		value, found = namespace.Annotations[v1alpha1.AnnotationRestart]
	}
	// Excluded namespaces run the cluster's network and DNS, so they restart only if an annotation asks for it.
	if !found && !s.Excludes(namespace.Name) {
		value = s.Restart
	}
	chosen, _ := parseRestart(value)
	return chosen
}

func checkRestartIsOn(namespace metav1.ObjectMeta, settings Settings) Findings {
	if chosen, _ := parseRestart(namespace.Annotations[v1alpha1.AnnotationRestart]); chosen == RestartNever || settings.Restart != "" {
		return nil
	}
	return Findings{Warnf(reason.RestartsOff, "%s has no effect, since the controller restarts nothing", v1alpha1.AnnotationRestart).
		WithHint("set the chart's restart.enabled")}
}
