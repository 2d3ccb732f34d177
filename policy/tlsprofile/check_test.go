package tlsprofile

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestTLS13IsRefusedWhereUnsupported(t *testing.T) {
	modern := inOpenShift("{type: Modern, modern: {}}")
	for _, test := range []struct {
		kind   *holderKind
		spec   string
		limits policy.TLSLimits
		want   []string
	}{
		{kindAPIServer, modern, policy.TLSLimits{OpenShiftVersion: "4.18.30"}, []string{"error TLSVersionUnsupported: API server supports from 4.19, and this cluster is 4.18.30"}},
		{kindAPIServer, modern, policy.TLSLimits{OpenShiftVersion: "4.2"}, []string{"error TLSVersionUnsupported: from 4.19"}},
		{kindAPIServer, modern, policy.TLSLimits{}, []string{"error TLSVersionUnsupported: version is unknown"}},
		{kindAPIServer, modern, policy.TLSLimits{OpenShiftVersion: "4.19.0-rc.1"}, nil},
		{kindAPIServer, modern, policy.TLSLimits{OpenShiftVersion: "5.0"}, nil},
		{kindKubeletConfig, inOpenShift(customTLS(policy.VersionTLS13, "")), policy.TLSLimits{OpenShiftVersion: "4.17"}, []string{"error TLSVersionUnsupported: kubelet supports from 4.19"}},
		{kindIngress, modern, policy.TLSLimits{OpenShiftVersion: "4.8"}, []string{"error TLSVersionUnsupported: ingress controller supports from 4.9"}},
		{kindIngress, modern, policy.TLSLimits{OpenShiftVersion: "4.17"}, nil},
		{kindTLSProfile, "{type: Modern}", policy.TLSLimits{OpenShiftVersion: "4.17"}, nil},
		{kindTLSProfile, "{type: Modern}", policy.TLSLimits{MaxVersion: policy.VersionTLS12}, []string{"error OutsideLimits: tlsProfiles.maxVersion"}},
		{kindIngress, modern, policy.TLSLimits{MaxVersion: policy.VersionTLS12, OpenShiftVersion: "4.19"}, []string{"error OutsideLimits: "}},
		{kindTLSProfile, "{type: Intermediate}", policy.TLSLimits{MinVersion: policy.VersionTLS12, MaxVersion: policy.VersionTLS12}, nil},
		{kindTLSProfile, "{type: Old}", policy.TLSLimits{MinVersion: policy.VersionTLS12}, []string{"warning WeakTLS: ", "error OutsideLimits: tlsProfiles.minVersion"}},
		{kindKubeletConfig, "{kubeletConfig: {tlsMinVersion: VersionTLS12}}", policy.TLSLimits{MinVersion: policy.VersionTLS13}, []string{"error OutsideLimits: tlsMinVersion"}},
		{kindIngress, "{replicas: 2}", policy.TLSLimits{MinVersion: policy.VersionTLS13}, nil},
	} {
		t.Run(test.kind.Kind+test.spec, func(t *testing.T) {
			policytest.WantFindings(t, Check(test.kind.GroupKind, tlsJSON(t, "x", test.spec), nil, Facts{Limits: test.limits}), test.want...)
		})
	}
}

func TestTLSLimitsThatCannotBeFollowedAreRefused(t *testing.T) {
	policytest.WantFindings(t, policy.TLSLimits{MinVersion: policy.VersionTLS12, OpenShiftVersion: "v4.19.1"}.Check())
	policytest.WantFindings(t, policy.TLSLimits{MinVersion: policy.VersionTLS13, MaxVersion: policy.VersionTLS12}.Check(), "error BadAnnotationValue: no profile lies between")
	policytest.WantFindings(t, policy.TLSLimits{MaxVersion: "1.2", OpenShiftVersion: "4"}.Check(),
		"error UnknownTLSVersion: did you mean VersionTLS12?", "error BadAnnotationValue: not an OpenShift version")
}

func TestTheOpenShiftVersionIsTheOldestThatMayBeRunning(t *testing.T) {
	for status, want := range map[string]string{
		"{}":                           "",
		"{desired: {version: 4.19.1}}": "4.19.1",
		"{desired: {version: 4.19.1}, history: [{state: Partial, version: 4.19.1}, {state: Completed, version: 4.18.9}]}":   "4.18.9",
		"{desired: {version: 4.19.1}, history: [{state: Completed, version: 4.19.1}, {state: Completed, version: 4.18.9}]}": "4.19.1",
	} {
		object, err := yaml.YAMLToJSON([]byte("status: " + status))
		if got := OpenShiftVersion(object); err != nil || got != want {
			t.Errorf("%s: %q, %v; want %q", status, got, err, want)
		}
	}
}

func TestOnlyWhatAnUpdateChangesCanBlockIt(t *testing.T) {
	const badSelector = "nodeSelector: {matchExpressions: [{key: a, operator: Is}]}"
	for _, test := range []struct {
		kind     *holderKind
		name     string
		old, now string
		refused  bool
	}{
		{kindAPIServer, "cluster", inOpenShift("{type: Modern}"), "{audit: {}, tlsSecurityProfile: {type: Modern}}", false},
		{kindAPIServer, "cluster", inOpenShift("{type: Modern}"), "{}", false},
		{kindAPIServer, "cluster", inOpenShift("{type: Modern}"), inOpenShift("{type: Old}"), true},
		{kindKubeletConfig, "x", "{kubeletConfig: {tlsCipherSuites: a}}", "{kubeletConfig: {tlsCipherSuites: a, maxPods: 1}}", false},
		{kindKubeletConfig, "x", "{kubeletConfig: {tlsCipherSuites: a}}", "{kubeletConfig: {tlsCipherSuites: b}}", true},
		{kindTLSProfile, "x", "{type: Custom}", "{type: Custom, priority: 1, nodeSelector: {}}", false},
		{kindTLSProfile, "x", "{type: Old}", "{type: Old, " + badSelector + "}", true},
		{kindTLSProfile, "x", "{type: Old, " + badSelector + "}", "{type: Modern, " + badSelector + "}", false},
		{kindTLSProfile, "cluster", "{type: Old}", "{type: Old, nodeSelector: {}}", true},
	} {
		findings := Check(test.kind.GroupKind, tlsJSON(t, test.name, test.now), tlsJSON(t, test.name, test.old), Facts{})
		if findings.Refused() != test.refused {
			t.Errorf("%s from %s to %s: %q, want refused to be %t", test.kind.Kind, test.old, test.now, findings, test.refused)
		}
	}
}

func tlsNamespace(name, profile, highest string) metav1.ObjectMeta {
	namespace := metav1.ObjectMeta{Name: name, Annotations: map[string]string{}}
	if profile != "" {
		namespace.Annotations[v1alpha1.AnnotationTLSProfile] = profile
	}
	if highest != "" {
		namespace.Annotations[v1alpha1.AnnotationMaxTLSVersion] = highest
	}
	return namespace
}

func TestAProfileMayNotOutrunTheNamespacesThatNameIt(t *testing.T) {
	facts := Facts{
		Limits:   policy.TLSLimits{OpenShiftVersion: "4.19"},
		Profiles: Profiles{Items: []v1alpha1.TLSProfile{tlsProfileOf(t, "edge", "{type: Intermediate}")}},
		Namespaces: []metav1.ObjectMeta{
			tlsNamespace("shop", "edge", policy.VersionTLS12), tlsNamespace("new", "edge", policy.VersionTLS13), tlsNamespace("typo", "edge", "1.0"),
			tlsNamespace("follower", "", policy.VersionTLS12), tlsNamespace("explicit", "cluster", policy.VersionTLS12),
		},
	}
	check := func(kind *holderKind, name, spec string) policy.Findings {
		return Check(kind.GroupKind, tlsJSON(t, name, spec), nil, facts)
	}
	const followers = "warning TLSVersionConflict: use it: explicit (VersionTLS12), follower (VersionTLS12);"
	modern := inOpenShift("{type: Modern, modern: {}}")
	policytest.WantFindings(t, check(kindTLSProfile, "edge", "{type: Modern}"), "error TLSVersionConflict: use it: shop (VersionTLS12);")
	policytest.WantFindings(t, check(kindTLSProfile, "edge", "{type: Intermediate}"))
	policytest.WantFindings(t, check(kindTLSProfile, "unused", "{type: Modern}"))
	policytest.WantFindings(t, check(kindIngress, "edge", modern))
	policytest.WantFindings(t, check(kindTLSProfile, "cluster", "{type: Modern}"), followers)
	policytest.WantFindings(t, check(kindAPIServer, "cluster", modern), followers)
	facts.Items = append(facts.Items, tlsProfileOf(t, "cluster", "{type: Intermediate}"))
	policytest.WantFindings(t, check(kindTLSProfile, "cluster", "{type: Modern}"), followers)
	policytest.WantFindings(t, check(kindAPIServer, "cluster", modern))
}

func TestANamespaceMayNotMakeThatConflict(t *testing.T) {
	profiles := Profiles{Items: []v1alpha1.TLSProfile{tlsProfileOf(t, "cluster", "{type: Modern}"), tlsProfileOf(t, "strict", "{type: Modern}")}}
	check := func(namespace, before metav1.ObjectMeta) policy.Findings {
		return CheckNamespace(namespace, before.Annotations, profiles, policy.DefaultSettings())
	}
	none, conflicting := metav1.ObjectMeta{}, tlsNamespace("a", "strict", policy.VersionTLS12)
	policytest.WantFindings(t, check(tlsNamespace("a", "", ""), none))
	policytest.WantFindings(t, check(tlsNamespace("a", "strict", policy.VersionTLS13), none))
	policytest.WantFindings(t, check(conflicting, none), "error TLSVersionConflict: TLSProfile/strict needs VersionTLS13")
	policytest.WantFindings(t, check(conflicting, tlsNamespace("a", "strict", "")), "error TLSVersionConflict: ")
	policytest.WantFindings(t, check(conflicting, tlsNamespace("a", "", policy.VersionTLS12)), "error TLSVersionConflict: ")
	policytest.WantFindings(t, check(conflicting, conflicting), "warning TLSVersionConflict: ")
	policytest.WantFindings(t, check(tlsNamespace("a", "cluster", policy.VersionTLS12), none), "warning TLSVersionConflict: TLSProfile/cluster")
	policytest.WantFindings(t, check(tlsNamespace("a", "", policy.VersionTLS12), none), "warning TLSVersionConflict: TLSProfile/cluster")
	policytest.WantFindings(t, check(tlsNamespace("a", "later", ""), none), "warning NoTLSProfile: so TLSProfile/cluster applies")
	policytest.WantFindings(t, check(tlsNamespace("kube-system", "strict", ""), none), "warning NamespaceExcluded: no TLS variables")
}

func TestTheTLSAnnotationsAreSpellChecked(t *testing.T) {
	check := func(profile, highest string) policy.Findings {
		return policy.CheckNamespace(tlsNamespace("shop", profile, highest), nil, policy.DefaultSettings())
	}
	policytest.WantFindings(t, check("edge", policy.VersionTLS12))
	policytest.WantFindings(t, check("Modern", "1.2"), "error UnknownTLSVersion: did you mean VersionTLS12?", "error BadAnnotationValue: Modern is a type")
	policytest.WantFindings(t, check("a,b", ""), "error BadAnnotationValue: one lower-case name")
}
