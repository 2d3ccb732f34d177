// Package tolerations keeps DaemonSets that ask for match up with the cluster's taints.
//
// It writes one annotation, and admission adds the tolerations. A controller that wrote them would
// own the list, and the owner's next server-side apply would conflict.
package tolerations

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Changes that come close together make one rollout: a refresh waits for quiet, but not for ever.
const (
	quiet       = 3 * time.Second
	longestWait = 8 * time.Second
)

type follower struct {
	*controller.Cluster
	waiting map[types.NamespacedName]wait
}

// wait is a DaemonSet that lacks tolerations, and since when.
type wait struct {
	missing     string
	first, last time.Time
}

// note records what is missing now, and returns how much longer to wait.
func (w *wait) note(missing string, now time.Time) time.Duration {
	if w.missing == "" {
		w.first = now
	}
	if w.missing != missing {
		w.missing, w.last = missing, now
	}
	return min(w.last.Add(quiet).Sub(now), w.first.Add(longestWait).Sub(now))
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, cluster *controller.Cluster) error {
	f := &follower{cluster, map[types.NamespacedName]wait{}}
	itsDaemonSets := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, namespace client.Object) []reconcile.Request {
		return kube.Requests(ctx, f.Client, &appsv1.DaemonSetList{}, nil, client.InNamespace(namespace.GetName()))
	})
	return kube.NewController(mgr, "follow", 1).
		For(&appsv1.DaemonSet{}).
		Watches(kube.Metadata("Namespace"), itsDaemonSets).
		WatchesRawSource(f.Nodes.Changed.EnqueueAll(f.Client, &appsv1.DaemonSetList{}, nil, 0)).
		Complete(f)
}

func (f *follower) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	set, err := kube.Find[appsv1.DaemonSet](ctx, f.Client, request.Namespace, request.Name)
	if set != nil && kube.TooLargeToCache(set) {
		f.warnOfSize(set)
		return reconcile.Result{}, nil
	}
	missing := ""
	if set != nil {
		missing, err = f.missing(ctx, set)
	}
	if missing == "" {
		delete(f.waiting, request.NamespacedName)
		return reconcile.Result{}, err
	}
	waiting := f.waiting[request.NamespacedName]
	remaining := waiting.note(missing, time.Now())
	f.waiting[request.NamespacedName] = waiting
	if remaining > 0 {
		return reconcile.Result{RequeueAfter: remaining}, nil
	}
	if err := f.refresh(ctx, set); err != nil {
		kube.Warn(f.Events, set, reason.TolerationsNotAdded, "Follow", fmt.Sprintf("still lacks %s: %v", missing, err))
		return reconcile.Result{}, err
	}
	delete(f.waiting, request.NamespacedName)
	kube.Record(f.Events, set, corev1.EventTypeNormal, reason.TolerationsAdded, "Follow", "now tolerates "+kube.Shorten(missing, 900)+", which starts a rollout")
	return reconcile.Result{}, nil
}

// warnOfSize warns once, and not again at each change of the nodes.
func (f *follower) warnOfSize(set *appsv1.DaemonSet) {
	const unknown = "unknown"
	if key := client.ObjectKeyFromObject(set); f.waiting[key].missing != unknown {
		f.waiting[key] = wait{missing: unknown}
		kube.Warn(f.Events, set, reason.TooLarge, "Follow", "not kept up with new taints, since its tolerations, node selectors and "+v1alpha1.AnnotationAdded+" take more than 32 KiB")
	}
}

func (f *follower) missing(ctx context.Context, set *appsv1.DaemonSet) (string, error) {
	namespace, err := kube.FindMetadata(ctx, f.Client, "Namespace", "", set.Namespace)
	if err != nil {
		return "", err
	}
	return inject.MissingTolerations(set, inject.Facts{Settings: f.Settings, Namespace: namespace, Nodes: f.Nodes.Current()})
}

// refresh tries a dry run first: with the webhook down, each real write would only wake us to write again.
func (f *follower) refresh(ctx context.Context, set *appsv1.DaemonSet) error {
	patch := client.RawPatch(types.MergePatchType,
		fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.AnnotationRefresh, set.ResourceVersion))
	for _, options := range [][]client.PatchOption{{client.DryRunAll}, nil} {
		result := set.DeepCopy()
		if err := f.Client.Patch(ctx, result, patch, options...); err != nil {
			return err
		}
		if len(result.Spec.Template.Spec.Tolerations) == len(set.Spec.Template.Spec.Tolerations) {
			return errors.New("admission added nothing; check that trustloom's webhook is up")
		}
	}
	return nil
}
