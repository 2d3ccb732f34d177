package survey

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/install"
)

// Phase is how far a restart by the controller has come.
type Phase string

// The phases of a restart. Its record goes once the workload is back and needs no other.
const (
	// Starting has been decided on, and is not yet known to have reached the workload.
	Starting Phase = "starting"
	Rolling  Phase = "rolling"
	// Stuck has made no progress for a long time, or has passed its own deadline.
	Stuck Phase = "stuck"
	// Rolled has come back, and its pods are yet to be looked at.
	Rolled Phase = "rolled"
	// InVain has come back with the same fault.
	InVain Phase = "in vain"
	// Refused could not be started.
	Refused Phase = "refused"
)

// Restart is the controller's record of one workload that it has restarted. It is stored, so fields may only be added.
type Restart struct {
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	// Causes are what it has been restarted for, and will not be again.
	Causes []string `json:"causes"`
	// NewCauses join Causes once the restart is known to have happened.
	NewCauses []string    `json:"newCauses,omitempty"`
	Started   metav1.Time `json:"started"`
	Phase     Phase       `json:"phase"`
	Message   string      `json:"message"`
}

// Workload names it as kubectl does.
func (r Restart) Workload() string { return strings.ToLower(r.Kind) + " " + r.Namespace + "/" + r.Name }

// RestartsKey is the key of ConfigMap install.Restarts, whose value is a JSON list of Restart.
const RestartsKey = "restarts.json"

// ReadRestarts returns the controller's records. namespace is the release's.
func ReadRestarts(ctx context.Context, c client.Reader, namespace string) ([]Restart, error) {
	stored, err := kube.Find[corev1.ConfigMap](ctx, c, namespace, install.Restarts)
	if stored == nil {
		return nil, err
	}
	var restarts []Restart
	if err := json.Unmarshal([]byte(stored.Data[RestartsKey]), &restarts); err != nil {
		return nil, fmt.Errorf("ConfigMap %s/%s is damaged, so the controller restarts nothing; delete it: %w", namespace, install.Restarts, err)
	}
	return restarts, nil
}

func (s *survey) readRestarts(ctx context.Context) error {
	if s.settings.Restart == "" {
		return nil
	}
	restarts, err := ReadRestarts(ctx, s.client, s.settings.ReleaseNamespace)
	for _, restart := range restarts {
		if s.places[restart.Namespace] == nil {
			continue
		}
		s.report.Restarts = append(s.report.Restarts, restart)
		describe := fmt.Sprintf("see kubectl -n %s describe %s %s", restart.Namespace, restart.Kind, restart.Name)
		switch restart.Phase {
		case Stuck:
			s.problem(reason.RestartStuck, describe, "%s has not come back from its restart, and holds up the others in its namespace", restart.Workload())
		case InVain:
			s.problem(reason.RestartInVain, "see trustloom explain for one of its pods, then run "+s.command("restart"), "%s was restarted, and its new pods have the same fault", restart.Workload())
		case Refused:
			s.problem(reason.RestartFailed, s.command("restart"), "the controller could not restart %s", restart.Workload())
		}
	}
	return s.warnIfForbidden(err, "the controller's restarts")
}

// howToRestart gives the next step for a pod or a template that a restart would make current.
func (s *survey) howToRestart(judged Judged, hasWorkload bool) string {
	inTrouble := slices.ContainsFunc(s.report.Restarts, func(r Restart) bool {
		return r.Namespace == judged.Namespace && (r.Phase == Stuck || r.Phase == InVain || r.Phase == Refused)
	})
	if !judged.Automatic || !hasWorkload || inTrouble {
		return s.command("restart")
	}
	return "let the controller restart them; " + s.command("restart --dry-run") + " lists any that it cannot"
}
