package rollout

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/install"
)

// Phase is how far a restart by the controller has come.
type Phase string

// The phases of a restart. The record is deleted once the workload has rolled out and needs no other restart.
const (
	// Starting has been decided on, and is not yet known to have reached the workload.
	Starting Phase = "starting"
	Rolling  Phase = "rolling"
	// Stuck has made no progress for a long time, or has passed its own deadline.
	Stuck Phase = "stuck"
	// Rolled has finished its rollout, and its new pods have not been checked yet.
	Rolled Phase = "rolled"
	// InVain has finished its rollout, and its new pods have the same fault.
	InVain Phase = "in vain"
	// Refused could not be started.
	Refused Phase = "refused"
)

// Record is the controller's note of a workload that it has restarted. It is stored, so fields may only be added.
type Record struct {
	Reference `json:",inline"`
	// Causes are the faults that it has been restarted for. It is not restarted for those again.
	Causes []string `json:"causes"`
	// NewCauses join Causes once the restart is known to have happened.
	NewCauses []string    `json:"newCauses,omitempty"`
	Started   metav1.Time `json:"started"`
	Phase     Phase       `json:"phase"`
	Message   string      `json:"message"`
}

// RecordsKey is the key of ConfigMap install.Restarts, whose value is a JSON list of Record.
const RecordsKey = "restarts.json"

// ReadRecords returns the controller's records. namespace is the release's.
func ReadRecords(ctx context.Context, c client.Reader, namespace string) ([]Record, error) {
	stored, err := kube.Find[corev1.ConfigMap](ctx, c, namespace, install.Restarts)
	if stored == nil {
		return nil, err
	}
	var records []Record
	if err := json.Unmarshal([]byte(stored.Data[RecordsKey]), &records); err != nil {
		return nil, fmt.Errorf("ConfigMap %s/%s is damaged, so the controller restarts nothing; delete it: %w", namespace, install.Restarts, err)
	}
	return records, nil
}
