package distribution

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// The record outlives the controller, or each restart would bring a new budget. It has a line for
// each second in which writes stop counting: the Unix time, and their bytes.
const (
	budgetRecord = "trustloom-write-budget"
	keyWrites    = "writes"
)

// bytesThatCanWait is the size of a new revision for an intact ConfigMap. It is zero for any other write, since a pod may be waiting for that.
func (d *distributor) bytesThatCanWait(ctx context.Context, plan *plan, wanted recipe, last *entry) (int64, error) {
	present, javaStore := plan.ConfigMap.Present, plan.ConfigMap.JavaStore
	edited := last.version != "" && last.version != plan.existing.ResourceVersion
	needsRepair := !present || edited || wanted.needs.JavaStore && !javaStore
	// Hashed names wait too, since an upgrade may add them to many namespaces at once, and no pod hangs on them.
	unchanged := plan.existing.Annotations[install.AnnotationSources] == wanted.sources && plan.ConfigMap.HashedNames == wanted.needs.HashedNames
	if needsRepair || unchanged {
		return 0, nil
	}
	files, err := d.render(wanted)
	if err != nil {
		return 0, err
	}
	if last.version != "" || d.budget.allow(sizeOf(files), time.Now()) == nil {
		return sizeOf(files), nil
	}
	// The ledger is empty after a restart, so read the ConfigMap to see whether it needs repair.
	current, err := kube.Find[corev1.ConfigMap](ctx, d.live, plan.namespace, v1alpha1.ConfigMapName)
	if current == nil {
		return 0, err
	}
	_, hasPrivate := current.Data[v1alpha1.KeyPrivate]
	if !hasPrivate || current.Data[v1alpha1.KeyAll] == "" || javaStore && len(current.BinaryData[v1alpha1.KeyJava]) == 0 {
		last.version = damaged
		return 0, nil
	}
	last.version = current.ResourceVersion
	return sizeOf(files), nil
}

// restoreBudget reads what the last leader spent, once.
func (d *distributor) restoreBudget(ctx context.Context) {
	d.budgetRestored.Do(func() {
		// A cache fails only while the manager stops.
		if record, _ := kube.Find[corev1.ConfigMap](ctx, d.client, d.Settings.ReleaseNamespace, budgetRecord); record != nil {
			d.budget.restore(record.Data[keyWrites], time.Now())
		}
	})
}

// spend counts a write, and records the count after each hundredth of the budget.
func (d *distributor) spend(ctx context.Context, bytes int64) {
	d.budget.spend(bytes, time.Now())
	d.recording.Lock()
	defer d.recording.Unlock()
	if d.unrecorded += bytes; d.budget.limit == 0 || d.unrecorded < d.budget.limit/100 {
		return
	}
	record := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: d.Settings.ReleaseNamespace, Name: budgetRecord}}
	_, err := controllerutil.CreateOrUpdate(ctx, d.client, record, func() error {
		metav1.SetMetaDataLabel(&record.ObjectMeta, install.LabelManagedBy, install.ByController)
		record.Data = map[string]string{keyWrites: d.budget.record()}
		return nil
	})
	// After a failure the next write tries again.
	if err == nil {
		d.unrecorded = 0
	} else if !kube.CacheBehind(err) {
		log.FromContext(ctx).Error(err, "the write budget is not recorded", "configMap", budgetRecord)
	}
}
