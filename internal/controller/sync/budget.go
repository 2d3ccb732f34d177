package sync

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/store"
)

// budgetWindow is how long etcd may keep an old value.
// API servers compact every five minutes, to the revision of five minutes before.
const budgetWindow = 10 * time.Minute

// budget limits the bytes that rollouts write in any one window, since a full etcd stops all pod creation.
// A token bucket would not do: one that allows the whole budget at once allows twice that within a window.
type budget struct {
	// limit is zero if there is none.
	limit int64
	// resumes is the Unix time at which the last write that was postponed may go ahead.
	resumes  atomic.Int64
	restored sync.Once

	mutex   sync.Mutex
	charges store.Charges
	// unsaved counts the bytes that the stored copy of charges lacks.
	unsaved int64
}

// delay returns how long a write must wait. The first in a window never does, so no limit stops a rollout for good.
func (b *budget) delay(bytes int64, now time.Time) time.Duration {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	maps.DeleteFunc(b.charges, func(expires, _ int64) bool { return expires <= now.Unix() })
	for _, charged := range b.charges {
		bytes += charged
	}
	if len(b.charges) == 0 || bytes <= b.limit {
		return 0
	}
	return time.Unix(slices.Min(slices.Collect(maps.Keys(b.charges)))+1, 0).Sub(now)
}

// add counts a write. After each hundredth of the budget it returns a copy of the charges, to be stored.
func (b *budget) add(bytes int64, now time.Time) (toSave store.Charges) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.limit == 0 {
		return nil
	}
	b.charges[now.Add(budgetWindow).Unix()] += bytes
	if b.unsaved += bytes; b.unsaved < b.limit/100 {
		return nil
	}
	return maps.Clone(b.charges)
}

// RolloutResumes returns when the last write that the budget postponed may go ahead.
func (s *Syncer) RolloutResumes() time.Time { return time.Unix(s.budget.resumes.Load(), 0) }

// checkBudget postpones a write if the budget is used up. It never postpones a repair, which a pod may be waiting for.
func (s *Syncer) checkBudget(ctx context.Context, o *Object, d desired) error {
	s.budget.restored.Do(func() {
		// Take over the last leader's charges, or each restart would bring a new budget. A cache fails only at shutdown.
		stored, _ := kube.Find[corev1.ConfigMap](ctx, s.Client, s.Settings.ReleaseNamespace, store.WriteBudget)
		if stored != nil && s.budget.limit > 0 {
			s.budget.charges = store.ParseCharges(stored, time.Now().Add(budgetWindow))
		}
	})
	// The object's last size is a good estimate of its next.
	wait := s.budget.delay(max(o.Written.charged, 1), time.Now())
	isRepair := o.Written.version != "" && !o.unedited()
	if wait == 0 || isRepair || d.mayWait == nil {
		return nil
	}
	if mayWait, err := d.mayWait(); !mayWait {
		return err
	}
	s.budget.resumes.Store(time.Now().Add(wait).Unix())
	s.Records.Changed.Send()
	return waitError{wait}
}

// charge counts a write, and stores the charges if that is due. After a failure, the next write stores them.
func (s *Syncer) charge(ctx context.Context, bytes int64) {
	s.savingBudget.Lock()
	defer s.savingBudget.Unlock()
	charges := s.budget.add(bytes, time.Now())
	if charges == nil {
		return
	}
	err := store.Save(ctx, s.Client, s.Settings.ReleaseNamespace, store.WriteBudget, store.KeyWrites, charges.String())
	if err == nil {
		s.budget.unsaved = 0
	} else {
		log.FromContext(ctx).Error(err, "the write budget is not recorded", "configMap", store.WriteBudget)
	}
}
