package rollout

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// WasUndone reports whether the workload has lost what Start gave it at that time, as when an operator resets its template.
func (r Reference) WasUndone(ctx context.Context, reader client.Reader, started time.Time) (bool, error) {
	w, err := r.get(ctx, reader)
	last, _ := time.Parse(time.RFC3339, w.Template().Annotations[restartedAt])
	return err == nil && last.Before(started.Truncate(time.Second)), client.IgnoreNotFound(err)
}
