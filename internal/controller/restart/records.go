package restart

import (
	"context"
	"encoding/json"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/install"
)

// maxRecords keeps the records within a ConfigMap's size limit.
const maxRecords = 900

// records holds the restarts that are not yet known to have worked, and stores them in a ConfigMap.
type records struct {
	client           client.Client
	releaseNamespace string
	list             []rollout.Record
	// saved is the JSON in the ConfigMap, and empty until that has been read.
	saved string
	// byPhase is the metric.
	byPhase metric.Int64Gauge
}

func (r *records) load(ctx context.Context) (err error) {
	if r.saved != "" {
		return nil
	}
	if r.list, err = rollout.ReadRecords(ctx, r.client, r.releaseNamespace); err != nil {
		return err
	}
	r.saved, err = r.encode()
	return err
}

func (r *records) encode() (string, error) {
	encoded, err := json.Marshal(append([]rollout.Record{}, r.list...))
	return string(encoded), err
}

func (r *records) save(ctx context.Context) error {
	phases := map[rollout.Phase]int64{rollout.Starting: 0, rollout.Rolling: 0, rollout.Stuck: 0, rollout.InVain: 0, rollout.Refused: 0, rollout.Rolled: 0}
	for _, record := range r.list {
		phases[record.Phase]++
	}
	for phase, n := range phases {
		r.byPhase.Record(ctx, n, metric.WithAttributes(attribute.String("phase", string(phase))))
	}
	encoded, err := r.encode()
	if err != nil || encoded == r.saved {
		return err
	}
	if err = store.Save(ctx, r.client, r.releaseNamespace, install.Restarts, rollout.RecordsKey, encoded); err == nil {
		r.saved = encoded
	}
	return err
}

func (r *records) find(uid types.UID) *rollout.Record {
	if i := slices.IndexFunc(r.list, func(record rollout.Record) bool { return record.UID == uid }); i >= 0 {
		return &r.list[i]
	}
	return nil
}

// makeRoom reports whether one more record fits. If needed, it drops that of a restart which never happened.
func (r *records) makeRoom() bool {
	if i := slices.IndexFunc(r.list, func(record rollout.Record) bool { return record.Phase == rollout.Refused && len(record.Causes) == 0 }); i >= 0 && len(r.list) >= maxRecords {
		r.list = slices.Delete(r.list, i, i+1)
	}
	return len(r.list) < maxRecords
}

func (r *records) forget(matches func(rollout.Record) bool) {
	r.list = slices.DeleteFunc(r.list, matches)
}

func (r *records) count(matches func(rollout.Record) bool) (n int) {
	for _, record := range r.list {
		if matches(record) {
			n++
		}
	}
	return n
}
