package kubetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// ForceDeleteBundle deletes a bundle even if it is in use, by the documented override. It also works in a clean-up.
func (a *API) ForceDeleteBundle(t testing.TB, name string) {
	t.Helper()
	bundle := &v1alpha1.TrustBundle{ObjectMeta: metav1.ObjectMeta{Name: name}}
	override := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":{"trustloom.dev/override-guard":"delete"}}}`))
	Must(t, client.IgnoreNotFound(a.Patch(context.Background(), bundle, override)))
	Must(t, client.IgnoreNotFound(a.Delete(context.Background(), bundle)))
}

// AwaitOnlyPublicRoots waits until a namespace's ConfigMap has the public roots and no other CA.
func (a *API) AwaitOnlyPublicRoots(t testing.TB, namespace string) {
	t.Helper()
	roots := string(certs.NewBundle(certs.PublicRoots()).PEM())
	Eventually(t, func() error {
		var files corev1.ConfigMap
		if err := a.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: v1alpha1.ConfigMapName}, &files); err != nil {
			return err
		}
		// A pod would hang on a key that is missing.
		if own, found := files.Data[v1alpha1.KeyPrivate]; !found || own != "" || files.Data[v1alpha1.KeyAll] != roots {
			return fmt.Errorf("namespace %s should have only the public roots, and its own CAs are %q", namespace, own)
		}
		return nil
	})
}

// AwaitProblem waits until trustloom status fails with a finding that holds every part. program is trustloom.
func (a *API) AwaitProblem(t testing.TB, program, namespace string, parts ...string) {
	t.Helper()
	Eventually(t, func() error {
		status := a.Try("", program, "status", "--namespace="+namespace, "--output=json")
		var report struct{ Findings policy.Findings }
		if err := json.Unmarshal([]byte(status.Stdout), &report); err != nil {
			return errors.Join(err, status.Err)
		}
		return Contains(report.Findings.Refusals().String(), parts...)
	})
}
