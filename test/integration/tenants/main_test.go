// Package tenants acts as someone with Kubernetes' role edit in a namespace, against the real chart
// and the real programs, and shows that everyone else is still served.
package tenants

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/controlplane"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

var cluster *controlplane.ControlPlane

func TestMain(m *testing.M) {
	controlplane.Main(m, &cluster, controlplane.Options{Name: "integration-tenants", Prepare: prepare})
}

func prepare() (err error) {
	// The race detector multiplies memory, so these tests always run the program as it is released.
	if cluster.Binary, err = controlplane.PlainProgram(); err != nil {
		return err
	}
	// The budget has room for the rollouts of these tests, and not for a tenant's loop on top.
	return cluster.Install(context.Background(), "--set-literal=ca="+string(testca.New("first").CertPEM),
		"--set=tolerations.follow=true,controller.writeBudget=80M")
}

// tenant may edit one namespace.
type tenant struct {
	client.Client
	namespace string
}

func newTenant(t *testing.T, annotations ...string) tenant {
	t.Helper()
	namespace := cluster.NewNamespace(t, annotations...)
	// The role edit is made of these two, by a controller that does not run here.
	for _, role := range []string{"system:aggregate-to-edit", "system:aggregate-to-view"} {
		kubetest.Must(t, cluster.Create(t.Context(), &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: role},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
			Subjects:   []rbacv1.Subject{{Kind: "User", Name: namespace}},
		}))
	}
	config := rest.CopyConfig(cluster.Config)
	config.Impersonate.UserName, config.WarningHandler = namespace, rest.NoWarnings{}
	c, err := client.New(config, client.Options{Scheme: cluster.Scheme(), Mapper: cluster.RESTMapper()})
	kubetest.Must(t, err)
	made := tenant{c, namespace}
	kubetest.Eventually(t, func() error { return c.Get(t.Context(), made.key(v1alpha1.ConfigMapName), &corev1.ConfigMap{}) })
	t.Cleanup(func() {
		// With no controller manager, a namespace's objects do not go with it.
		for _, kind := range []client.Object{&corev1.Pod{}, &appsv1.DaemonSet{}} {
			kubetest.Must(t, cluster.DeleteAllOf(context.Background(), kind, client.InNamespace(namespace)))
		}
		kubetest.Must(t, cluster.Delete(context.Background(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
	})
	return made
}

func (u tenant) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: u.namespace, Name: name}
}

func (u tenant) configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: u.namespace, Name: name}}
}

func (u tenant) patch(ctx context.Context, object client.Object, format string, args ...any) error {
	return u.Patch(ctx, object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))
}

// words returns about so many bytes of words, none of which comes twice or with another prefix.
func words(prefix string, bytes int) string {
	var text strings.Builder
	for i := 0; text.Len() < bytes; i++ {
		fmt.Fprintf(&text, "%s%x,", prefix, i)
	}
	return text.String()
}

// keepDoing repeats an action until the test ends, and returns how often it has succeeded so far.
func keepDoing(t *testing.T, pause time.Duration, action func(context.Context) error) *atomic.Int64 {
	var running sync.WaitGroup
	done := new(atomic.Int64)
	t.Cleanup(running.Wait)
	running.Go(func() {
		wait.UntilWithContext(t.Context(), func(ctx context.Context) {
			if action(ctx) == nil {
				done.Add(1)
			}
		}, pause)
	})
	return done
}

func awaitCount(t *testing.T, count *atomic.Int64, least int64) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		if got := count.Load(); got < least {
			return fmt.Errorf("done only %d times of %d", got, least)
		}
		return nil
	})
}

func inParallel(t *testing.T, times, atOnce int, action func(int) error) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range times {
		group.Go(func() error { return action(i) })
	}
	kubetest.Must(t, group.Wait())
}

// rotate makes a new CA the only one of the default bundle.
func rotate(t *testing.T) *testca.CA {
	t.Helper()
	ca := testca.New("next")
	bundle := &v1alpha1.TrustBundle{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.DefaultBundle}}
	kubetest.Must(t, cluster.Patch(t.Context(), bundle, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"sources":[{"inline":%q}]}}`, ca.CertPEM))))
	return ca
}

// restartRole also fails if the program had ended by itself.
func restartRole(t *testing.T, name string) {
	t.Helper()
	role := cluster.Roles[name]
	kubetest.Must(t, errors.Join(role.Stop(), role.Start()))
}
