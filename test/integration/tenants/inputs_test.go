package tenants

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// input starts to misbehave in namespaces of its own. What it returns waits until the input has had
// its whole effect, and checks what became of those namespaces.
type input struct {
	name  string
	start func(*testing.T) (finish func())
}

var inputs = []input{
	{"100 pods with 250 KB of injected", largePods},
	{"large labels and DaemonSets", largeMetadata},
	{"300 PKCS#12 files in four namespaces", costlyTeamCAs},
	{"immutable with a finalizer", immutableWithFinalizer},
	{"deleting in a loop", deleteInALoop},
	{"editing the team's CAs in a loop", editInALoop},
	{"3 MB of targets", hugeAnnotation},
	{"64 pods at once with 240 KB of skip-env", manyLargeReviews},
	{"costly DaemonSets and signing Secrets", costlyReviews},
}

// costlyReviews sends small objects that are made to take much memory or time.
func costlyReviews(t *testing.T) func() {
	u := newTenant(t)
	nested := strings.Repeat(`{"a":`, 2000) + `"` + strings.Repeat("x", 400_000) + `"` + strings.Repeat("}", 2000)
	daemonSets := keepDoing(t, time.Second, func(ctx context.Context) error {
		set := newDaemonSet(u.namespace, "deep")
		set.Spec.Template.ManagedFields = []metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(nested)}}
		if err := u.Create(ctx, set, client.DryRunAll); err != nil || kubetest.Injected(&set.Spec.Template.Spec) {
			return err
		}
		return errors.New("not injected")
	})
	store := costlyStore(t)
	secrets := keepDoing(t, 5*time.Second, func(ctx context.Context) error {
		var group errgroup.Group
		for range 64 {
			group.Go(func() error {
				secret := &corev1.Secret{Data: map[string][]byte{corev1.TLSCertKey: store}}
				secret.Namespace, secret.Name, secret.Labels = u.namespace, "signing", map[string]string{v1alpha1.LabelSigningCert: "true"}
				if u.Create(ctx, secret, client.DryRunAll) == nil {
					return errors.New("a store was taken for a signing certificate")
				}
				return nil
			})
		}
		return group.Wait()
	})
	return func() {
		awaitCount(t, daemonSets, 1)
		awaitCount(t, secrets, 1)
	}
}

// costlyStore is just within the limit of rounds for one file.
func costlyStore(t *testing.T) []byte {
	store, err := pkcs12.Modern2023.WithIterations(200_000).EncodeTrustStore([]*x509.Certificate{testca.New("team").Certificate}, "changeit")
	kubetest.Must(t, err)
	return store
}

func newDaemonSet(namespace, name string, annotations ...string) *appsv1.DaemonSet {
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	set.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
	set.Spec.Template = corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: set.Spec.Selector.MatchLabels, Annotations: kubetest.Annotations(annotations...)}, Spec: kubetest.NewPod("").Spec,
	}
	return set
}

func hugeAnnotation(t *testing.T) func() {
	u, targets := newTenant(t), "targets="+words("t", 3_000_000)
	sent := keepDoing(t, time.Second, func(ctx context.Context) error {
		// The API server checks the size, but only after admission.
		if err := u.Create(ctx, kubetest.NewPod(u.namespace, targets), client.DryRunAll); !apierrors.IsInvalid(err) {
			return fmt.Errorf("not refused for its size: %w", err)
		}
		return nil
	})
	return func() { awaitCount(t, sent, 2) }
}

func manyLargeReviews(t *testing.T) func() {
	u, skipped := newTenant(t), "skip-env="+words("V", 240_000)
	sent := keepDoing(t, 5*time.Second, func(ctx context.Context) error {
		var group errgroup.Group
		for range 64 {
			group.Go(func() error { return u.Create(ctx, kubetest.NewPod(u.namespace, skipped), client.DryRunAll) })
		}
		return group.Wait()
	})
	return func() { awaitCount(t, sent, 1) }
}

func largePods(t *testing.T) func() {
	u := newTenant(t)
	inParallel(t, 100, 2, func(i int) error {
		// Admission would rewrite the annotation of a pod that it injects.
		pod := kubetest.NewPod(u.namespace, "inject=false", "injected="+words(fmt.Sprint(i, "-"), 250_000))
		err := u.Create(t.Context(), pod)
		if kept := len(pod.Annotations[v1alpha1.AnnotationInjected]); err == nil && kept < 250_000 {
			return fmt.Errorf("only %d bytes were stored", kept)
		}
		return err
	})
	return func() {
		// Its exit status says whether the namespace is current, which does not matter here.
		status, err := process.Start(filepath.Join(t.TempDir(), "status"), "env", "KUBECONFIG="+cluster.Kubeconfig, cluster.Binary, "status", "--output=json", "--namespace", u.namespace)
		kubetest.Must(t, err)
		peaks := process.WatchPeaks(status.PID())
		<-status.Exited()
		report, err := os.ReadFile(status.Log)
		kubetest.Must(t, errors.Join(err, kubetest.Contains(string(report), `"skipped": 100`)))
		if t.Log("status:", peaks); peaks.Anonymous.Load() > memoryLimits["controller"] {
			t.Error("status may take no more memory than the controller")
		}
	}
}

func largeMetadata(t *testing.T) func() {
	u, labels := newTenant(t, "tls-profile=cluster"), map[string]string{}
	for i := range 9000 {
		labels[fmt.Sprintf("l%x", i)] = ""
	}
	encoded, err := json.Marshal(labels)
	kubetest.Must(t, err)
	kubetest.Must(t, u.Create(t.Context(), u.configMap(v1alpha1.TeamConfigMapName)))
	for _, name := range []string{v1alpha1.ConfigMapName, v1alpha1.TLSConfigMapName, v1alpha1.TeamConfigMapName} {
		kubetest.Eventually(t, func() error {
			return u.patch(t.Context(), u.configMap(name), `{"metadata":{"labels":%s,"annotations":{"trustloom.dev/more":%q}}}`, encoded, words("a", 200_000))
		})
	}
	kubetest.Must(t, u.patch(t.Context(), u.configMap(v1alpha1.TLSConfigMapName), `{"data":{"TLS_CIPHER_SUITES":%q,"theirs":"kept"}}`, words("c", 500_000)))
	set := newDaemonSet(u.namespace, "wide", "tolerations=match")
	set.Spec.Template.Spec.NodeSelector = labels
	kubetest.Must(t, u.Create(t.Context(), set))
	return func() {
		cluster.AwaitEvent(t, u.namespace, set.Name, reason.TooLarge, "not kept up with new taints")
		kubetest.Eventually(t, func() error {
			var repaired corev1.ConfigMap
			kubetest.Must(t, u.Get(t.Context(), u.key(v1alpha1.TLSConfigMapName), &repaired))
			if len(repaired.Data[v1alpha1.KeyTLSCipherSuites]) > 2000 || repaired.Data["theirs"] != "kept" || len(repaired.Labels) < len(labels) {
				return errors.New("trustloom-tls is not repaired, or has lost what is not ours")
			}
			return nil
		})
	}
}

func costlyTeamCAs(t *testing.T) func() {
	store := costlyStore(t)
	var namespaces []string
	for range 4 {
		u := newTenant(t)
		extra := u.configMap(v1alpha1.TeamConfigMapName)
		extra.BinaryData = map[string][]byte{}
		for i := range 300 {
			extra.BinaryData[fmt.Sprint(i, ".p12")] = store
		}
		kubetest.Must(t, u.Create(t.Context(), extra))
		namespaces = append(namespaces, u.namespace)
	}
	return func() {
		for _, namespace := range namespaces {
			cluster.AwaitEvent(t, namespace, v1alpha1.TeamConfigMapName, "the last good CAs stay", "rounds of key derivation in all")
		}
	}
}

func immutableWithFinalizer(t *testing.T) func() {
	u := newTenant(t, "tls-profile=cluster")
	keys := map[string]string{v1alpha1.ConfigMapName: v1alpha1.KeyPrivate, v1alpha1.TLSConfigMapName: v1alpha1.KeyTLSMinVersion}
	for name, key := range keys {
		kubetest.Eventually(t, func() error {
			return u.patch(t.Context(), u.configMap(name), `{"immutable":true,"metadata":{"finalizers":["example.com/hold"]},"data":{%q:null}}`, key)
		})
	}
	return func() {
		for name, key := range keys {
			kubetest.Eventually(t, func() error {
				var now corev1.ConfigMap
				if err := u.Get(t.Context(), u.key(name), &now); err != nil || now.Immutable == nil && now.DeletionTimestamp == nil && now.Data[key] != "" {
					return err
				}
				return fmt.Errorf("%s has not been replaced", name)
			})
		}
	}
}

func deleteInALoop(t *testing.T) func() {
	u, started := newTenant(t, "tls-profile=cluster"), time.Now()
	deleted := map[string]*atomic.Int64{}
	for _, name := range []string{v1alpha1.ConfigMapName, v1alpha1.TLSConfigMapName} {
		deleted[name] = keepDoing(t, 50*time.Millisecond, func(ctx context.Context) error { return u.Delete(ctx, u.configMap(name)) })
	}
	return func() {
		for name, count := range deleted {
			cluster.AwaitEvent(t, u.namespace, name, reason.ChangedTooOften)
			wantPaced(t, name, count.Load(), started)
		}
		cluster.AwaitStatus(t, v1alpha1.DefaultBundle, `"reason":"Blocked"`, `"pending":0`, `"name":"`+u.namespace+`","message":"something keeps changing it`)
	}
}

func editInALoop(t *testing.T) func() {
	u, started := newTenant(t), time.Now()
	kubetest.Must(t, u.Create(t.Context(), u.configMap(v1alpha1.TeamConfigMapName)))
	versions := sets.New[string]()
	var written atomic.Int64
	edits := keepDoing(t, 50*time.Millisecond, func(ctx context.Context) error {
		if seen, err := kube.FindMetadata(ctx, u, "ConfigMap", u.namespace, v1alpha1.ConfigMapName); err == nil {
			written.Store(int64(versions.Insert(seen.ResourceVersion).Len()))
		}
		return u.patch(ctx, u.configMap(v1alpha1.TeamConfigMapName), `{"data":{"ca.crt":%q}}`, testca.New("team").CertPEM)
	})
	return func() {
		awaitCount(t, edits, 60)
		cluster.AwaitEvent(t, u.namespace, v1alpha1.ConfigMapName, reason.ChangedTooOften)
		wantPaced(t, v1alpha1.ConfigMapName, written.Load(), started)
	}
}

// wantPaced allows the first write, one for a rotation, ten in a row, and two for each minute.
func wantPaced(t *testing.T, name string, writes int64, started time.Time) {
	t.Helper()
	t.Logf("%s was written %d times in %.0f s", name, writes, time.Since(started).Seconds())
	if most := 12 + int64(time.Since(started)/(30*time.Second)); writes > most {
		t.Errorf("%s was written %d times, and at most %d are allowed", name, writes, most)
	}
}
