package trust

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestWhichBundlesASelectedNamespaceGets(t *testing.T) {
	const (
		standard    = "{metadata: {name: default}, status: {revision: a}}"
		withRoots   = "{metadata: {name: prod}, spec: {namespaceSelector: {}}, status: {revision: a, certificates: 100, ownCertificates: 1}}"
		ownCAsAlone = "{metadata: {name: prod}, spec: {namespaceSelector: {}}, status: {revision: a, certificates: 1, ownCertificates: 1}}"
		neverReady  = "{metadata: {name: prod}, spec: {namespaceSelector: {}}}"
		elsewhere   = "{metadata: {name: prod}, spec: {namespaceSelector: {matchLabels: {tier: prod}}}, status: {revision: a}}"
		broken      = "{metadata: {name: prod}, spec: {namespaceSelector: {matchLabels: {tier: a b}}}, status: {revision: a}}"
	)
	hasProd := History{Bundles: map[string]string{"default": "a", "prod": "a"}, SelectedBy: []string{"prod"}}
	for _, test := range []struct {
		name, named, bundles string
		held                 History
		want                 string
	}{
		{"beside the default", "", standard + "," + ownCAsAlone, History{}, "default,prod"},
		{"beside what it names", "partner", standard + "," + ownCAsAlone, History{}, "partner,prod"},
		{"named and selected", "prod", standard + "," + withRoots, History{}, "prod"},
		{"no default bundle", "", withRoots, History{}, "prod"},
		{"no default bundle, and the public roots would be lost", "", ownCAsAlone, History{}, "default,prod"},
		{"a deleted default bundle stays", "", withRoots, hasProd, "default,prod"},
		{"never ready", "", standard + "," + neverReady, History{}, "default"},
		{"no longer selected", "", standard + "," + elsewhere, hasProd, "default"},
		{"deleted", "", standard, hasProd, "default,prod"},
		{"a broken selector keeps its namespaces", "", standard + "," + broken, hasProd, "default,prod"},
		{"a broken selector gains none", "", standard + "," + broken, History{}, "default"},
	} {
		namespace := metav1.ObjectMeta{Name: "shop", Annotations: map[string]string{v1alpha1.AnnotationBundles: test.named}}
		bundles := policytest.Parsed[v1alpha1.TrustBundleList](t, []byte("items: ["+test.bundles+"]")).Items
		plan := NewCatalog(bundles, nil, policy.Settings{}).Plan(Namespace{Meta: namespace, ConfigMap: VolumeState{History: test.held}})
		policytest.ExpectSame(t, test.name, strings.Join(plan.Bundles, ","), test.want)
	}
}

func TestANamespaceThatOptsInAgainGetsNoBundleThatWasDeletedMeanwhile(t *testing.T) {
	const (
		standard = "{metadata: {name: default}, status: {revision: a}}"
		prod     = "{metadata: {name: prod}, spec: {namespaceSelector: {}}, status: {revision: b}}"
	)
	var history History
	reconcile := func(inject, bundles string) Plan {
		namespace := metav1.ObjectMeta{Name: "shop", Annotations: map[string]string{v1alpha1.AnnotationInject: inject}}
		items := policytest.Parsed[v1alpha1.TrustBundleList](t, []byte("items: ["+bundles+"]")).Items
		catalog := NewCatalog(items, nil, policy.Settings{Project: true, Targets: []string{policy.TargetEnv}})
		plan := catalog.Plan(Namespace{Meta: namespace, History: history})
		history = plan.NextHistory()
		return plan
	}
	reconcile("true", standard+","+prod)
	policytest.ExpectSame(t, "the history at first", history.SelectedBy, []string{"prod"})
	optedOut := reconcile("false", standard+","+prod)
	policytest.ExpectSame(t, "in use after the opt-out", optedOut.Uses("prod"), false)
	reconcile("false", standard)
	policytest.ExpectSame(t, "the bundles", reconcile("true", standard).Bundles, []string{"default"})
}
