// Package restart has the controller do what trustloom restart does, for the pods whose policy asks for it.
//
// One loop takes the namespaces in turn. It records each restart before it makes it, so that no
// crash can lead to a second one for the same cause.
package restart

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"go.opentelemetry.io/otel/metric"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/telemetry"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Setup adds the loop to the manager. delivered holds each namespace's ConfigMap of CAs.
func Setup(ctx context.Context, mgr manager.Manager, settings policy.Settings, nodes *kube.NodeSnapshots, delivered cache.Informers, pods *kube.Pods) error {
	// Whole pods and workloads are read for one namespace at a time, and never kept.
	live := []client.Object{
		&corev1.Pod{}, &corev1.ConfigMap{}, &appsv1.DaemonSet{}, &appsv1.Deployment{}, &appsv1.ReplicaSet{}, &appsv1.StatefulSet{}, &batchv1.Job{},
	}
	c, err := client.New(mgr.GetConfig(), client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		Cache: &client.CacheOptions{Reader: mgr.GetCache(), DisableFor: live},
	})
	if err != nil {
		return err
	}
	r := newRestarter(c, mgr.GetEventRecorder("trustloom-controller"), settings, nodes)
	_, err = telemetry.Meter().Int64ObservableGauge("trustloom.restarts.workloads",
		metric.WithDescription("Workloads that the controller has restarted and that are not yet well, by phase."), metric.WithInt64Callback(r.observe))

	// Of the pods that are created, only one without the annotation can have been missed as a whole.
	pods.OnCreate(func(pod client.Object) {
		if pod.GetAnnotations()[v1alpha1.AnnotationInjected] != "" {
			return
		}
		if namespace, _ := kube.FindMetadata(ctx, c, "Namespace", "", pod.GetNamespace()); len(trust.DefaultTargets(namespace, settings)) > 0 {
			r.queue.changed(pod.GetNamespace(), time.Now())
		}
	})
	annotationsDiffer := func(old, now client.Object) bool {
		return old == nil || !equality.Semantic.DeepEqual(old.GetAnnotations(), now.GetAnnotations())
	}
	templatesDiffer := func(old, now client.Object) bool {
		return old == nil || !equality.Semantic.DeepEqual(old.(*appsv1.DaemonSet).Spec, now.(*appsv1.DaemonSet).Spec)
	}
	// Labels choose a namespace's bundles too, and a projection does not follow that.
	policyDiffers := func(old, now client.Object) bool {
		return annotationsDiffer(old, now) || !maps.Equal(old.GetLabels(), now.GetLabels())
	}
	return errors.Join(err,
		r.watchProjections(ctx, mgr, pods),
		r.watch(ctx, mgr.GetCache(), kube.Metadata("Namespace"), policyDiffers),
		r.watch(ctx, mgr.GetCache(), &appsv1.DaemonSet{}, templatesDiffer),
		r.watch(ctx, delivered, kube.Metadata("ConfigMap"), annotationsDiffer),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			wait.UntilWithContext(ctx, func(ctx context.Context) {
				if err := r.turn(ctx); err != nil {
					mgr.GetLogger().Error(err, "restarting workloads")
				}
			}, time.Second)
			return nil
		})),
	)
}

// watchProjections queues each namespace that has a pod with a projection, whenever a ClusterTrustBundle of ours changes.
func (r *restarter) watchProjections(ctx context.Context, mgr manager.Manager, pods *kube.Pods) error {
	served, err := kube.ServedClusterTrustBundles(mgr.GetRESTMapper())
	if served == nil {
		return err
	}
	return onChange(ctx, mgr.GetCache(), served.Metadata(), func(_, part client.Object) {
		if part.GetLabels()[projection.LabelPart] == "" {
			return
		}
		namespaces := sets.New[string]()
		for _, pod := range pods.Requests("", func(pod client.Object) bool { return pod.GetAnnotations()[projection.AnnotationParts] != "" }) {
			namespaces.Insert(pod.Namespace)
		}
		for namespace := range namespaces {
			r.queue.changed(namespace, time.Now())
		}
	})
}

// watch queues the namespace of each object that matters. old is nil for a new one.
func (r *restarter) watch(ctx context.Context, informers cache.Informers, kind client.Object, matters func(old, now client.Object) bool) error {
	return onChange(ctx, informers, kind, func(old, now client.Object) {
		if matters(old, now) {
			r.queue.changed(cmp.Or(now.GetNamespace(), now.GetName()), time.Now())
		}
	})
}

// onChange tells of each object that comes or changes after the first list.
func onChange(ctx context.Context, informers cache.Informers, kind client.Object, tell func(old, now client.Object)) error {
	informer, err := informers.GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	note := func(old, now any) {
		before, _ := old.(client.Object)
		tell(before, now.(client.Object))
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{UpdateFunc: note, AddFunc: func(object any, atStart bool) {
		if !atStart {
			note(nil, object)
		}
	}})
	return err
}
