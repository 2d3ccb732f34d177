package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/trustloom/trustloom/policy/inject"
)

// revertManager owns the fields that a revert has changed, until they are handed back.
const revertManager = "trustloom-revert"

// Revert removes admission's additions from a DaemonSet, for use after an uninstall. had is false if it has none.
func Revert(ctx context.Context, cluster client.Client, set client.Object, dryRun bool) (had bool, err error) {
	patch, err := inject.RevertDaemonSet(set)
	if patch == nil || dryRun {
		return patch != nil, err
	}
	owners := set.GetManagedFields()
	// The patch removes list items by index, so it must fail if the template has changed.
	guarded := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/generation","value":%d},%s`, set.GetGeneration(), patch[1:])
	// The answer is decoded into set, which would overwrite the entries in place.
	set.SetManagedFields(nil)
	if err := cluster.Patch(ctx, set, client.RawPatch(types.JSONPatchType, guarded), client.FieldOwner(revertManager)); err != nil {
		return true, err
	}
	// The DaemonSet's controller writes its status during the rollout, so conflicts are to be expected.
	patience := wait.Backoff{Steps: 10, Duration: 10 * time.Millisecond, Factor: 2, Jitter: 0.1}
	return true, retry.RetryOnConflict(patience, func() error { return handBackFields(ctx, cluster, set, owners) })
}

// handBackFields returns the fields that the revert changed to their earlier field managers, whose next
// server-side apply would otherwise conflict. The managers of all other fields stay as they are.
func handBackFields(ctx context.Context, cluster client.Client, set client.Object, earlier []metav1.ManagedFieldsEntry) error {
	latest := &unstructured.Unstructured{}
	latest.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("DaemonSet"))
	if err := cluster.Get(ctx, client.ObjectKeyFromObject(set), latest); err != nil {
		return err
	}
	owners := latest.GetManagedFields()
	ours := slices.IndexFunc(owners, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == revertManager })
	if ours < 0 {
		return nil
	}
	taken, err := fieldsOf(owners[ours])
	if err != nil {
		return err
	}
	owners = slices.Delete(owners, ours, ours+1)
	for _, owner := range earlier {
		had, err := fieldsOf(owner)
		if err != nil {
			return err
		}
		due := had.Intersection(taken)
		if due.Empty() {
			continue
		}
		i := slices.IndexFunc(owners, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == owner.Manager && entry.Operation == owner.Operation && entry.Subresource == owner.Subresource
		})
		if i < 0 {
			owner.FieldsV1 = nil
			i, owners = len(owners), append(owners, owner)
		}
		if err := addFields(&owners[i], due); err != nil {
			return err
		}
	}
	guarded := client.MergeFromWithOptions(latest.DeepCopy(), client.MergeFromWithOptimisticLock{})
	latest.SetManagedFields(owners)
	return cluster.Patch(ctx, latest, guarded)
}

func fieldsOf(entry metav1.ManagedFieldsEntry) (*fieldpath.Set, error) {
	fields := &fieldpath.Set{}
	if entry.FieldsV1 == nil {
		return fields, nil
	}
	return fields, fields.FromJSON(entry.FieldsV1.GetRawReader())
}

func addFields(entry *metav1.ManagedFieldsEntry, more *fieldpath.Set) error {
	fields, err := fieldsOf(*entry)
	if err != nil {
		return err
	}
	encoded, err := fields.Union(more).ToJSON()
	entry.FieldsV1 = metav1.NewFieldsV1(string(encoded))
	return err
}
