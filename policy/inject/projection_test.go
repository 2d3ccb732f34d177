package inject_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

var (
	aDayAgo         = time.Now().Add(-24 * time.Hour)
	someProjections = trust.Projections{
		projection.PublicRoots: {Revision: "r", Created: aDayAgo},
		"default":              {Revision: "a", Created: aDayAgo, PublicRoots: true},
		"private":              {Revision: "b", Created: aDayAgo},
		"leaf":                 {Revision: "c", Created: aDayAgo},
		"deleted":              {Revision: "d", Created: aDayAgo, NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "prod"}}},
	}
)

// projecting gives the facts of an install that delivers by ClusterTrustBundle. The ConfigMap is there too.
func projecting(t *testing.T, change func(*inject.Facts), pairs ...string) inject.Facts {
	bundles := policytest.Parsed[[]v1alpha1.TrustBundle](t, policytest.JSONOf(t, `[
		{metadata: {name: default}, status: {revision: a, certificates: 120, ownCertificates: 1}},
		{metadata: {name: private}, status: {revision: b, certificates: 1, ownCertificates: 1}},
		{metadata: {name: leaf}, status: {revision: c, certificates: 2, ownCertificates: 2, notProjected: has a leaf}},
		{metadata: {name: unwritten}, status: {revision: e, certificates: 1, ownCertificates: 1}}]`))
	facts := injecttest.InNamespace(pairs...)
	if facts.Settings.Project = true; change != nil {
		change(&facts)
	}
	facts.Delivery = &inject.Delivery{Plan: trust.NewCatalog(bundles, someProjections, facts.Settings).Plan(trust.Namespace{
		Meta: facts.Namespace, HasTeamCAs: facts.Namespace.Labels["team"] != "",
		ConfigMap: trust.VolumeState{Present: true, OptionalFiles: trust.OptionalFiles{JavaStore: true, HashedNames: true}},
	})}
	return facts
}

func labelled(key, value string) func(*inject.Facts) {
	return func(facts *inject.Facts) { facts.Namespace.Labels = map[string]string{key: value} }
}

func switchedBack(facts *inject.Facts) { facts.Settings.Project = false }

// asTheWebhookSees drops the projection where the webhook watches no ClusterTrustBundles. status always reads them.
func asTheWebhookSees(facts inject.Facts) inject.Facts {
	if !facts.Settings.Project {
		facts.Delivery = new(*facts.Delivery)
		facts.Delivery.Projection = trust.ProjectionPlan{}
	}
	return facts
}

// deliveryOf is the pod's parts, or ConfigMap. Its annotation must say the same.
func deliveryOf(t *testing.T, pod *corev1.Pod) string {
	t.Helper()
	parts := strings.Join(projection.PartsIn(&pod.Spec), ",")
	policytest.ExpectSame(t, "the annotation", pod.Annotations[projection.AnnotationParts], parts)
	if parts == "" && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.ConfigMap != nil }) {
		return "ConfigMap"
	}
	return parts
}

func TestAPodGetsAProjectionWhereOneHoldsAllItsCAs(t *testing.T) {
	for name, test := range map[string]struct {
		facts     inject.Facts
		want, why string
	}{
		"the default bundle":            {projecting(t, nil), "default,public_roots", ""},
		"no public roots":               {projecting(t, nil, "bundles=private"), "private", ""},
		"two bundles":                   {projecting(t, nil, "bundles=private,default"), "default,private,public_roots", ""},
		"selected by a deleted bundle":  {projecting(t, labelled("tier", "prod")), "default,public_roots", ""},
		"a part that is yet to come":    {projecting(t, nil, "bundles=default,unwritten"), "ConfigMap", ""},
		"a Java store":                  {projecting(t, nil, "targets=env,java"), "ConfigMap", "Java store"},
		"hashed names":                  {projecting(t, nil, "targets=system"), "ConfigMap", "Java store"},
		"a team's CAs":                  {projecting(t, labelled("team", "yes")), "ConfigMap", "trustloom-extra-cas"},
		"a certificate that is refused": {projecting(t, nil, "bundles=default,leaf"), "ConfigMap", "TrustBundle leaf has a leaf"},
		"too many bundles":              {projecting(t, nil, "bundles=default,"+numbered(strings.Repeat("x", 50)+"%d", 7)), "ConfigMap", "more bundles"},
		"the setting is off":            {projecting(t, switchedBack), "ConfigMap", ""},
	} {
		t.Run(name, func(t *testing.T) {
			pod, _ := injecttest.AdmitPod(t, plainPod, test.facts)
			policytest.ExpectSame(t, "the delivery", deliveryOf(t, &pod), test.want)
			if why := test.facts.Delivery.Projection.WhyNot; !strings.Contains(why, test.why) || (why == "") != (test.why == "") {
				t.Errorf("the reason is %q, want one with %q", why, test.why)
			}
		})
	}
}

func TestWhichNamespacesKeepADeletedBundle(t *testing.T) {
	madeAgain := func(observedGeneration int64) []v1alpha1.TrustBundle {
		status := v1alpha1.TrustBundleStatus{ObservedGeneration: observedGeneration}
		return []v1alpha1.TrustBundle{{ObjectMeta: metav1.ObjectMeta{Name: "deleted"}, Status: status}}
	}
	naming, selected := injecttest.InNamespace("bundles=deleted"), projecting(t, labelled("tier", "prod"))
	had := []string{"deleted"}
	for name, test := range map[string]struct {
		facts                inject.Facts
		projected            []string
		bundles              []v1alpha1.TrustBundle
		revision, selectedBy string
	}{
		"one that names it":              {naming, had, nil, "d", ""},
		"one that it selected":           {selected, had, nil, "d", "deleted"},
		"one that never had it":          {selected, nil, nil, "", ""},
		"one that has dropped it":        {injecttest.InNamespace(), had, nil, "", ""},
		"made again with bad sources":    {naming, had, madeAgain(1), "d", ""},
		"made again, and not yet judged": {naming, had, madeAgain(-1), "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			catalog := trust.NewCatalog(test.bundles, someProjections, test.facts.Settings)
			plan := catalog.Plan(trust.Namespace{Meta: test.facts.Namespace, PodBundles: test.projected})
			kept := ""
			if slices.Contains(plan.Bundles, "deleted") {
				kept = plan.History.Bundles["deleted"]
			}
			policytest.ExpectSame(t, "the revision", kept, test.revision)
			policytest.ExpectSame(t, "selected by", strings.Join(plan.SelectedBy, ","), test.selectedBy)
			policytest.ExpectSame(t, "needs the ConfigMap", plan.Projection.Obstacle != "", test.revision != "")
		})
	}
}

// The namespace has no pod and no ConfigMap, so only its history shows what it had.
func TestAnIdleNamespaceKeepsADeletedBundle(t *testing.T) {
	for _, deleted := range []string{"default", "prod"} {
		facts := projecting(t, labelled("tier", "prod"))
		bundles := policytest.Parsed[[]v1alpha1.TrustBundle](t, policytest.JSONOf(t, `[
			{metadata: {name: default}, status: {revision: a}},
			{metadata: {name: prod}, spec: {namespaceSelector: {}}, status: {revision: b, certificates: 120, ownCertificates: 1}}]`))
		before := trust.NewCatalog(bundles, nil, facts.Settings).Plan(trust.Namespace{Meta: facts.Namespace})
		policytest.ExpectSame(t, "a ConfigMap before", before.WantsConfigMap, false)

		bundles = slices.DeleteFunc(bundles, func(b v1alpha1.TrustBundle) bool { return b.Name == deleted })
		after := trust.NewCatalog(bundles, nil, facts.Settings).Plan(trust.Namespace{Meta: facts.Namespace, History: before.NextHistory()})
		policytest.ExpectSame(t, "a ConfigMap without "+deleted, after.WantsConfigMap, true)
		policytest.ExpectSame(t, "the bundles without "+deleted, after.Bundles, []string{"default", "prod"})
	}
}

func TestAProjectionWaitsForNeitherTheConfigMapNorTheController(t *testing.T) {
	facts := projecting(t, nil)
	facts.Delivery.ConfigMap = trust.VolumeState{}
	pod, mutation := injecttest.AdmitPod(t, plainPod, facts)
	policytest.ExpectSame(t, "the delivery", deliveryOf(t, &pod), "default,public_roots")
	policytest.ExpectSame(t, "awaited", mutation.Awaited, false)
	policytest.WantFindings(t, mutation.Findings)
}

func TestPodsAndTemplatesFromBeforeAChange(t *testing.T) {
	byProjection, byConfigMap := projecting(t, nil), projecting(t, switchedBack)
	for name, test := range map[string]struct {
		then, now inject.Facts
		// newPod is what a pod gets from a template that was injected then, and verdict is on a pod from then.
		newPod, verdict string
	}{
		"none":                   {byProjection, byProjection, "default,public_roots", "current "},
		"to projections":         {byConfigMap, byProjection, "ConfigMap", "current "},
		"back to the ConfigMap":  {byProjection, byConfigMap, "ConfigMap", "current "},
		"back, and a new bundle": {byProjection, projecting(t, switchedBack, "bundles=default,unwritten"), "ConfigMap", "missed BundlesChanged"},
		"a misspelt bundle":      {byProjection, projecting(t, nil, "bundles=default,typo"), "ConfigMap", "current "},
		"misspelt, and one more": {byProjection, projecting(t, nil, "bundles=default,private,typo"), "ConfigMap", "missed BundlesChanged"},
		"its own is misspelt":    {projecting(t, nil, "bundles=default,private"), projecting(t, nil, "bundles=default,privat"), "ConfigMap", "current "},
		"the roots' is misspelt": {byProjection, projecting(t, nil, "bundles=dflt,private"), "ConfigMap", "current "},
		"from the target system": {projecting(t, nil, "targets=system"), byProjection, "ConfigMap", "missed TargetsChanged"},
		"a further bundle":       {byProjection, projecting(t, nil, "bundles=default,private"), "default,private,public_roots", "missed BundlesChanged"},
		"one bundle less":        {projecting(t, nil, "bundles=default,private"), byProjection, "default,public_roots", "surplus BundlesChanged"},
		"a team's CAs":           {byProjection, projecting(t, labelled("team", "yes")), "ConfigMap", "missed NeedsConfigMap"},
		"the target java":        {byProjection, projecting(t, nil, "targets=env,java"), "ConfigMap", "missed TargetsChanged"},
		"only the target system": {byProjection, projecting(t, nil, "targets=system"), "ConfigMap", "missed TargetsChanged"},
		"an opt-out":             {byProjection, projecting(t, nil, "inject=false"), "default,public_roots", "surplus NoLongerGiven"},
	} {
		t.Run(name, func(t *testing.T) {
			old := injecttest.AdmittedPod(t, plainPod, test.then)
			manifest, err := json.Marshal(old)
			if err != nil {
				t.Fatal(err)
			}
			pod, mutation := injecttest.AdmitPod(t, string(manifest), asTheWebhookSees(test.now))
			policytest.ExpectSame(t, "a new pod's delivery", deliveryOf(t, &pod), test.newPod)
			policytest.WantFindings(t, mutation.Findings)

			verdict, err := new(drift.Judge).Pod(someProjections.Volume([]string{"default"}), old, nil, test.now, false, time.Now())
			if err != nil {
				t.Fatal(err)
			}
			policytest.ExpectSame(t, "the verdict", string(verdict.State)+" "+verdict.Reason, test.verdict)
		})
	}
}

func TestAProjectionChangesWithAnyOfItsBundles(t *testing.T) {
	parts, changed := []string{"default", "private", projection.PublicRoots}, time.Now()
	before := someProjections.Volume(parts)
	after := trust.Projections{
		"default": someProjections["default"], projection.PublicRoots: someProjections[projection.PublicRoots],
		"private": {Revision: "next", Created: aDayAgo, Changed: changed},
	}.Volume(parts)
	if after.Revision == before.Revision || !after.Changed.Equal(changed) || !after.Created.Equal(aDayAgo) {
		t.Errorf("it was %+v, and is %+v", before, after)
	}
	if gone := someProjections.Volume([]string{"default", "gone"}); !gone.Created.IsZero() {
		t.Error("a projection with a part missing counts as there")
	}
}
