// Package restart has the controller do what trustloom restart does, for the pods whose restart policy asks for it.
//
// It reconciles one namespace at a time. It stores a record of each restart before it makes it,
// so that a crash cannot lead to a second restart for the same cause.
package restart

import (
	"cmp"
	"context"

	"go.opentelemetry.io/otel/metric"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/telemetry"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
)

// Setup adds the controller to the manager.
func Setup(ctx context.Context, mgr manager.Manager, cluster *controller.Cluster) error {
	byPhase, err := telemetry.Meter().Int64Gauge("trustloom.restarts.workloads",
		metric.WithDescription("Workloads that the controller has restarted and that are not yet well, by phase."))
	if err != nil {
		return err
	}

	r := newRestarter(cluster, byPhase)
	itsNamespace := onChange(func(object client.Object, q kube.Queue) {
		r.changed(cmp.Or(object.GetNamespace(), object.GetName()), q)
	})
	// Labels choose a namespace's bundles too, and a running pod's projection does not follow that.
	policyChanged := predicate.Or[client.Object](predicate.AnnotationChangedPredicate{}, predicate.LabelChangedPredicate{})
	specChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return !equality.Semantic.DeepEqual(e.ObjectOld.(*appsv1.DaemonSet).Spec, e.ObjectNew.(*appsv1.DaemonSet).Spec)
	}}
	b := builder.ControllerManagedBy(mgr).Named("restart").WithOptions(controllerOptions()).
		WatchesRawSource(source.Func(r.run)).
		Watches(kube.Metadata("Namespace"), itsNamespace, builder.WithPredicates(policyChanged)).
		Watches(&appsv1.DaemonSet{}, itsNamespace, builder.WithPredicates(specChanged)).
		WatchesRawSource(source.Kind[client.Object](r.CAConfigMaps, kube.Metadata("ConfigMap"), itsNamespace, predicate.AnnotationChangedPredicate{})).
		WatchesRawSource(r.Pods.Created(func(pod client.Object, q kube.Queue) {
			// A new pod was missed if it lacks the annotation in a namespace that is injected.
			if isInjected(pod) {
				return
			}
			if namespace, _ := kube.FindMetadata(ctx, r.Client, "Namespace", "", pod.GetNamespace()); len(trust.DefaultTargets(namespace, r.Settings)) > 0 {
				r.changed(pod.GetNamespace(), q)
			}
		}))
	if served := r.ClusterTrustBundles; served != nil {
		// When one of our ClusterTrustBundles changes, queue each namespace that has a pod with a projection.
		b = b.Watches(served.Metadata(), onChange(func(part client.Object, q kube.Queue) {
			if part.GetLabels()[projection.LabelPart] == "" {
				return
			}
			for _, pod := range r.Pods.Requests("", func(pod client.Object) bool { return pod.GetAnnotations()[projection.AnnotationParts] != "" }) {
				r.changed(pod.Namespace, q)
			}
		}))
	}
	return b.Complete(r)
}

// controllerOptions retries at a fixed pace, since each try lists a namespace's pods.
func controllerOptions() ctrlcontroller.Options {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](quietPeriod, quietPeriod)
	return ctrlcontroller.Options{RateLimiter: retries, UsePriorityQueue: new(true)}
}

// onChange calls changed for each object that is created or updated. The first resync covers the initial list.
func onChange(changed func(client.Object, kube.Queue)) handler.Funcs {
	return handler.Funcs{
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q kube.Queue) { changed(e.ObjectNew, q) },
		CreateFunc: func(_ context.Context, e event.CreateEvent, q kube.Queue) {
			if !e.IsInInitialList {
				changed(e.Object, q)
			}
		},
	}
}
