package progress

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/controller/bundle"
	"github.com/trustloom/trustloom/internal/controller/sync"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// instantCache is a cache that never lags. It serves only Get.
type instantCache struct {
	cache.Cache
	reader client.Reader
}

func (c instantCache) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	return c.reader.Get(ctx, key, object, options...)
}

// deliverOnce resolves the default bundle once, and counts its progress before and after the namespace shop is synced.
// It returns the conditions after each count, and the Events. Nothing can be created in the namespace closed.
func deliverOnce(t *testing.T, closed string, objects ...client.Object) (conditions, recorded []string) {
	object := &v1alpha1.TrustBundle{
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.DefaultBundle},
		Spec:       v1alpha1.TrustBundleSpec{PublicRoots: new(false), Sources: []v1alpha1.Source{{Inline: string(testca.New("corp").CertPEM)}}},
	}
	cluster := fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithStatusSubresource(object).
		WithObjects(object, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}).WithObjects(objects...).
		WithInterceptorFuncs(interceptor.Funcs{Create: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
			if object.GetNamespace() == closed {
				return errors.New("exceeded quota")
			}
			return c.Create(ctx, object, options...)
		}}).Build()
	recorder := events.NewFakeRecorder(10)
	shared := &controller.Cluster{Settings: policy.DefaultSettings(), Client: cluster, Live: cluster, Pods: &kube.Pods{}, Events: recorder}
	shared.Settings.ReleaseNamespace = "trustloom"
	shared.CAConfigMaps = instantCache{reader: cluster}
	resolver := bundle.NewResolver(shared)
	syncer := sync.NewSyncer(resolver, instantCache{reader: cluster}, sync.Options{})

	run := func(reconciler reconcile.Func, name string) {
		if _, err := reconciler(t.Context(), reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}); err != nil && !strings.Contains(err.Error(), "exceeded quota") {
			t.Fatal(err)
		}
	}
	read := func() {
		run(reconcile.AsReconciler(cluster, reporter{shared, resolver, syncer}).Reconcile, object.Name)
		if err := cluster.Get(t.Context(), client.ObjectKeyFromObject(object), object); err != nil {
			t.Fatal(err)
		}
		var words []string
		for _, condition := range object.Status.Conditions {
			words = append(words, fmt.Sprintf("%s=%s/%s", condition.Type, condition.Status, condition.Reason))
		}
		conditions = append(conditions, strings.Join(words, " "))
	}
	run(resolver.Reconcile, object.Name)
	read()
	run(syncer.Reconcile, "shop")
	read()
	close(recorder.Events)
	for event := range recorder.Events {
		recorded = append(recorded, strings.Join(strings.Fields(event)[:2], " "))
	}
	return conditions, recorded
}

func TestConditionsAndEventsFollowADelivery(t *testing.T) {
	const (
		delivering = "Ready=True/Resolved Reconciling=True/Delivering Delivered=False/Delivering"
		written    = "Ready=True/Resolved Delivered=True/Written"
		blocked    = "Ready=True/Resolved Delivered=False/Blocked"
		notStored  = "Ready=False/NotStored Delivered=False/NoRevision"
	)
	theirs := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: v1alpha1.ConfigMapName}}
	for name, test := range map[string]struct {
		closed             string
		objects            []client.Object
		conditions, events []string
	}{
		"all is well":                       {"", nil, []string{delivering, written}, []string{"Normal NewRevision"}},
		"someone's ConfigMap has our name":  {"", []client.Object{theirs}, []string{delivering, written}, []string{"Normal NewRevision", "Warning TakenOver"}},
		"the namespace is closed":           {"shop", nil, []string{delivering, blocked}, []string{"Normal NewRevision", "Warning NotWritten"}},
		"the release's namespace is closed": {"trustloom", nil, []string{notStored, notStored}, []string{"Warning NotStored"}},
	} {
		t.Run(name, func(t *testing.T) {
			conditions, recorded := deliverOnce(t, test.closed, test.objects...)
			if diff := cmp.Diff(test.conditions, conditions) + cmp.Diff(test.events, recorded); diff != "" {
				t.Error(diff)
			}
		})
	}
}
