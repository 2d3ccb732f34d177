package restart

import (
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/survey"
	"github.com/trustloom/trustloom/policy/install"
)

// mostRecordsInAll keeps the largest records within a ConfigMap's size.
const mostRecordsInAll = 900

// records are the restarts that are not yet known to have done their work. Only the leader writes them.
type records struct {
	store client.Client
	home  string
	list  []survey.Restart
	// saved is the JSON in the ConfigMap, and empty until that has been read.
	saved string
	// phases is for the metric, which is read from another goroutine.
	phases atomic.Pointer[map[survey.Phase]int64]
}

func (r *records) load(ctx context.Context) (err error) {
	if r.saved != "" {
		return nil
	}
	if r.list, err = survey.ReadRestarts(ctx, r.store, r.home); err != nil {
		return err
	}
	r.saved, err = r.encode()
	return err
}

func (r *records) encode() (string, error) {
	encoded, err := json.Marshal(append([]survey.Restart{}, r.list...))
	return string(encoded), err
}

func (r *records) save(ctx context.Context) error {
	phases := map[survey.Phase]int64{survey.Starting: 0, survey.Rolling: 0, survey.Stuck: 0, survey.InVain: 0, survey.Refused: 0, survey.Rolled: 0}
	for _, record := range r.list {
		phases[record.Phase]++
	}
	r.phases.Store(&phases)
	encoded, err := r.encode()
	if err != nil || encoded == r.saved {
		return err
	}
	configMap := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.home, Name: install.Restarts, Labels: map[string]string{install.LabelManagedBy: install.ByController}},
		Data:       map[string]string{survey.RestartsKey: encoded},
	}
	if err = r.store.Update(ctx, configMap); apierrors.IsNotFound(err) {
		err = r.store.Create(ctx, configMap)
	}
	if err == nil {
		r.saved = encoded
	}
	return err
}

func (r *records) find(uid types.UID) *survey.Restart {
	if i := slices.IndexFunc(r.list, func(record survey.Restart) bool { return record.UID == uid }); i >= 0 {
		return &r.list[i]
	}
	return nil
}

// makeRoom reports whether one more record fits. One that was refused guards against no loop, and may go.
func (r *records) makeRoom() bool {
	if i := slices.IndexFunc(r.list, func(record survey.Restart) bool { return record.Phase == survey.Refused && len(record.Causes) == 0 }); i >= 0 && len(r.list) >= mostRecordsInAll {
		r.list = slices.Delete(r.list, i, i+1)
	}
	return len(r.list) < mostRecordsInAll
}

func (r *records) put(record survey.Restart) {
	if found := r.find(record.UID); found != nil {
		*found = record
	} else {
		r.list = append(r.list, record)
	}
}

func (r *records) forget(matches func(survey.Restart) bool) {
	r.list = slices.DeleteFunc(r.list, matches)
}

func (r *records) count(matches func(survey.Restart) bool) (n int) {
	for _, record := range r.list {
		if matches(record) {
			n++
		}
	}
	return n
}

func (r *records) observe(_ context.Context, observer metric.Int64Observer) error {
	if phases := r.phases.Load(); phases != nil {
		for phase, n := range *phases {
			observer.Observe(n, metric.WithAttributes(attribute.String("phase", string(phase))))
		}
	}
	return nil
}
