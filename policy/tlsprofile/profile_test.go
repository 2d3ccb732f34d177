package tlsprofile

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const bothHTTP2Ciphers = "ECDHE-ECDSA-AES128-GCM-SHA256, ECDHE-RSA-AES128-GCM-SHA256"

func tlsJSON(t *testing.T, name, spec string) []byte {
	t.Helper()
	object, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{metadata: {name: %s}, spec: %s}", name, spec))
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func customTLS(version, ciphers string) string {
	return fmt.Sprintf("{type: Custom, custom: {minTLSVersion: %q, ciphers: [%s]}}", version, ciphers)
}

func inOpenShift(profile string) string { return "{tlsSecurityProfile: " + profile + "}" }

func TestNamedProfilesComeToWhatOpenShiftNodesRun(t *testing.T) {
	old := strings.Fields(`
		TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
		TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384 TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384
		TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256 TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256
		TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256 TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256
		TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA
		TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA
		TLS_RSA_WITH_AES_128_GCM_SHA256 TLS_RSA_WITH_AES_256_GCM_SHA384 TLS_RSA_WITH_AES_128_CBC_SHA256
		TLS_RSA_WITH_AES_128_CBC_SHA TLS_RSA_WITH_AES_256_CBC_SHA TLS_RSA_WITH_3DES_EDE_CBC_SHA`)
	for name, want := range map[string]v1alpha1.TLSSettings{
		"Old":          {MinTLSVersion: "VersionTLS10", CipherSuites: old[:18]},
		"Intermediate": {MinTLSVersion: "VersionTLS12", CipherSuites: old[:6]},
		"Modern":       {MinTLSVersion: "VersionTLS13", CipherSuites: []string{}},
	} {
		got, _ := Resolve(v1alpha1.TLSProfileSpec{Type: name})
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("TLSProfile %s: %s", name, diff)
		}
		for _, kind := range holderKinds[1:] {
			got, _ := Read(kind.GroupKind, tlsJSON(t, "x", inOpenShift(fmt.Sprintf("{type: %s, %s: {}}", name, strings.ToLower(name)))))
			if diff := cmp.Diff(want, got.TLSSettings); diff != "" {
				t.Errorf("%s %s: %s", kind.Kind, name, diff)
			}
		}
	}
}

func TestWhatAProfileComesToForGo(t *testing.T) {
	const rsa, ecdsa = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"
	for _, test := range []struct {
		name string
		kind *holderKind
		spec string
		want string
	}{
		{"order is kept; repeats, TLS 1.3 and what Go lacks go", kindTLSProfile,
			customTLS(policy.VersionTLS11, "TLS_AES_128_GCM_SHA256, TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305, DHE-RSA-AES128-GCM-SHA256, "+rsa+", "+bothHTTP2Ciphers),
			"VersionTLS11 TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256 " + rsa + " " + ecdsa},
		{"no version is 1.2", kindAPIServer, inOpenShift(customTLS("", bothHTTP2Ciphers)), "VersionTLS12 " + ecdsa + " " + rsa},
		{"1.3 has no list", kindTLSProfile, customTLS(policy.VersionTLS13, "TLS_AES_128_GCM_SHA256, "+rsa), "VersionTLS13"},
		{"OpenShift maps no RC4", kindAPIServer, inOpenShift(customTLS(policy.VersionTLS12, "RC4-SHA, "+bothHTTP2Ciphers)), "VersionTLS12 " + ecdsa + " " + rsa},
		{"raw fields win", kindKubeletConfig,
			"{tlsSecurityProfile: {type: Old, old: {}}, kubeletConfig: {tlsMinVersion: VersionTLS12, tlsCipherSuites: [" + rsa + "]}}", "VersionTLS12 " + rsa},
		{"an exclusion holds wherever it stands", kindIngress,
			inOpenShift(customTLS(policy.VersionTLS12, `"!AES128-SHA", AES128-SHA, "!aNULL", `+bothHTTP2Ciphers)), "VersionTLS12 " + ecdsa + " " + rsa},
		{"a router's list may be of no use to Go", kindIngress, inOpenShift(customTLS(policy.VersionTLS12, "ECDHE-RSA-AES256-GCM-SHA384")), ""},
	} {
		got, findings := Read(test.kind.GroupKind, tlsJSON(t, "x", test.spec))
		if text := strings.Join(append([]string{got.MinTLSVersion}, got.CipherSuites...), " "); text != test.want || findings.Refused() != (test.want == "") {
			t.Errorf("%s: %q with %q, want %q", test.name, text, findings, test.want)
		}
	}
}

func TestEachKindIsJudgedByItsOwnRules(t *testing.T) {
	profile, apiServer, kubelet, ingress := []*holderKind{kindTLSProfile}, []*holderKind{kindAPIServer}, []*holderKind{kindKubeletConfig}, []*holderKind{kindIngress}
	openShift, goServers := holderKinds[1:], holderKinds[:3]
	for _, test := range []struct {
		kinds   []*holderKind
		profile string
		want    []string
	}{
		{openShift, "null", nil},
		{openShift, "{}", nil},
		{profile, "{}", []string{"error InvalidSpec: spec.type is missing"}},
		{profile, "{type: Modern}", nil},
		{holderKinds, "{type: Modern, modern: {}, old: null}", nil},
		{openShift, "{type: Modern}", []string{"error InvalidSpec: add modern: {}"}},
		{openShift, "{type: Intermediate, intermediate: null}", []string{"error InvalidSpec: add intermediate: {}"}},
		{holderKinds, "{old: {}}", []string{"error InvalidSpec: type is missing"}},
		{holderKinds, "{type: modern}", []string{"error InvalidSpec: did you mean Modern?"}},
		{holderKinds, "{type: Custom}", []string{"error InvalidSpec: custom is missing"}},
		{holderKinds, "{type: Intermediate, intermediate: {}, custom: {}}", []string{"error InvalidSpec: custom would be ignored"}},
		{holderKinds, "{type: Custom, old: {}}", []string{"error InvalidSpec: old would be ignored", "error InvalidSpec: custom is missing"}},
		{holderKinds, "{type: Custom, custom: {ciphers: AES128-SHA}}", []string{"error InvalidSpec: custom.ciphers cannot take this string; write a list"}},
		{profile, "{type: Custom, custom: {minTLSVersion: 1.2}}", []string{"error InvalidSpec: spec.custom.minTLSVersion cannot take this number; use one of VersionTLS10"}},
		{goServers, "{type: Old, old: {}}", []string{"warning WeakTLS: Old allows TLS versions below 1.2"}},
		{ingress, "{type: Old, old: {}}", []string{"warning ProfileOverridden: to VersionTLS11", "warning WeakTLS: Old"}},

		{holderKinds, customTLS(policy.VersionTLS12, bothHTTP2Ciphers), nil},
		{openShift, "{type: Custom, later: 1, custom: {groups: [X25519], minTLSVersion: VersionTLS12, ciphers: [" + bothHTTP2Ciphers + "]}}", nil},
		{profile, "{type: Custom, later: 1, custom: {maxTLSVersion: a, ciphers: [" + bothHTTP2Ciphers + "]}}",
			[]string{`warning UnknownField: "later"`, "warning UnknownField: the nearest is minTLSVersion"}},
		{holderKinds, customTLS("TLSv1.3", bothHTTP2Ciphers), []string{"error UnknownTLSVersion: did you mean VersionTLS13?"}},
		{holderKinds, customTLS("VersionTLS14", "ECDHE-RSA-AES128-GCM-SHA265"),
			[]string{"error UnknownTLSVersion: use one of", "error UnknownCipher: did you mean ECDHE-RSA-AES128-GCM-SHA256?"}},
		{goServers, customTLS("", bothHTTP2Ciphers), nil},
		{ingress, customTLS("", bothHTTP2Ciphers), []string{`error UnknownTLSVersion: ""`}},
		{holderKinds, customTLS(policy.VersionTLS12, `"AES128-SHA:AES256-SHA"`), []string{"error UnknownCipher: an item of its own"}},
		{profile, customTLS(policy.VersionTLS12, "TLS_ECDHE_RSA_WITH_AES128_GCM_SHA256"), []string{"error UnknownCipher: did you mean TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256?"}},
		{openShift, customTLS(policy.VersionTLS12, "TLS_ECDHE_RSA_WITH_AES128_GCM_SHA256"), []string{"error UnknownCipher: did you mean ECDHE-RSA-AES128-GCM-SHA256?"}},
		{openShift, customTLS(policy.VersionTLS12, "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"), []string{"error UnknownCipher: write ECDHE-RSA-AES128-GCM-SHA256"}},
		{profile, customTLS(policy.VersionTLS12, strings.Repeat("x, ", 500)), slices.Repeat([]string{"error UnknownCipher: "}, mostUnknownCiphers+1)},

		{holderKinds, customTLS(policy.VersionTLS12, ""), []string{"error NoUsableCipher: at VersionTLS12"}},
		{holderKinds, customTLS(policy.VersionTLS12, "TLS_AES_128_GCM_SHA256"), []string{"error NoUsableCipher: at VersionTLS12"}},
		{goServers, customTLS(policy.VersionTLS12, "DHE-RSA-AES128-GCM-SHA256"), []string{"error NoUsableCipher: that Go can use"}},
		{goServers, customTLS(policy.VersionTLS12, "ECDHE-RSA-AES256-GCM-SHA384"), []string{"error NoUsableCipher: ECDHE-RSA-AES128-GCM-SHA256"}},
		{ingress, customTLS(policy.VersionTLS12, "DHE-RSA-AES128-GCM-SHA256"), nil},
		{ingress, customTLS(policy.VersionTLS12, `ECDHE+AESGCM, "!aNULL"`), nil},
		{ingress, customTLS(policy.VersionTLS12, `"!aNULL"`), []string{"error NoUsableCipher: the router"}},
		{goServers, customTLS(policy.VersionTLS12, "HIGH, "+bothHTTP2Ciphers), []string{`error UnknownCipher: "HIGH"`}},
		{goServers, customTLS(policy.VersionTLS12, "DHE-RSA-AES128-GCM-SHA256, "+bothHTTP2Ciphers), []string{"warning CipherDropped: Go will drop DHE-RSA-AES128-GCM-SHA256"}},
		{goServers, customTLS(policy.VersionTLS12, "ECDHE-RSA-AES128-GCM-SHA256"), []string{"warning ExcludesPeers: only RSA"}},
		{goServers, customTLS(policy.VersionTLS12, "ECDHE-ECDSA-AES128-GCM-SHA256"), []string{"warning ExcludesPeers: only ECDSA"}},
		{holderKinds, customTLS(policy.VersionTLS12, "DES-CBC3-SHA, "+bothHTTP2Ciphers), []string{"warning WeakTLS: weak ciphers: DES-CBC3-SHA;"}},
		{holderKinds, customTLS(policy.VersionTLS11, bothHTTP2Ciphers), []string{"warning WeakTLS: every cipher needs TLS 1.2"}},

		{slices.Concat(profile, kubelet), customTLS(policy.VersionTLS13, ""), nil},
		{slices.Concat(profile, kubelet), customTLS(policy.VersionTLS13, "TLS_AES_128_GCM_SHA256, AES128-SHA"),
			[]string{"warning CipherDropped: AES128-SHA", "warning CipherDropped: Go offers all"}},
		{slices.Concat(profile, kubelet, ingress), customTLS(policy.VersionTLS13, bothHTTP2Ciphers), []string{"error NoUsableCipher: at VersionTLS13"}},
		{apiServer, customTLS(policy.VersionTLS13, ""), []string{"warning NoUsableCipher: IngressController"}},
		{apiServer, customTLS(policy.VersionTLS13, "TLS_AES_128_GCM_SHA256"), []string{"error CipherDropped: empty the list"}},
		{ingress, customTLS(policy.VersionTLS13, ""), []string{"error NoUsableCipher: add TLS_AES_128_GCM_SHA256"}},
		{ingress, customTLS(policy.VersionTLS13, "TLS_AES_128_CCM_SHA256"), nil},
	} {
		for _, kind := range test.kinds {
			t.Run(kind.Kind+" "+test.profile[:min(len(test.profile), 100)], func(t *testing.T) {
				spec := test.profile
				if kind != kindTLSProfile {
					spec = inOpenShift(spec)
				}
				facts := Facts{Limits: policy.TLSLimits{OpenShiftVersion: "4.19"}}
				policytest.WantFindings(t, Check(kind.GroupKind, tlsJSON(t, "x", spec), nil, facts), test.want...)
			})
		}
	}
}

func TestAKubeletConfigsRawFieldsAreJudgedAsTheKubeletReadsThem(t *testing.T) {
	const good = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"
	for spec, want := range map[string][]string{
		"{kubeletConfig: {maxPods: 10}}": nil,
		"{kubeletConfig: {tlsCipherSuites: [TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305, " + good + "]}}": nil,
		"{kubeletConfig: {tlsMinVersion: TLS12}}":                                                  {"error UnknownTLSVersion: spec.kubeletConfig.tlsMinVersion"},
		"{kubeletConfig: {tlsMinVersion: 1.2}}":                                                    {"error InvalidSpec: tlsMinVersion"},
		"{kubeletConfig: {tlsMinVersion: VersionTLS13}}":                                           {"error TLSVersionUnsupported: kubelet supports from 4.19"},
		"{kubeletConfig: {tlsCipherSuites: [ECDHE-RSA-AES128-GCM-SHA256]}}":                        {"error UnknownCipher: write TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"},
		"{kubeletConfig: {tlsCipherSuites: [TLS_DHE_RSA_WITH_AES_128_GCM_SHA256, " + good + "]}}":  {"error UnknownCipher: would not start"},
		"{kubeletConfig: {tlsCipherSuites: [TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384]}}":              {"error NoUsableCipher: TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"},
		"{tlsSecurityProfile: {type: Modern, modern: {}}, kubeletConfig: {tlsMinVersion: VersionTLS12}}": {
			"warning ProfileOverridden: ", "error NoUsableCipher: Modern has no cipher"},
	} {
		t.Run(spec, func(t *testing.T) {
			facts := Facts{Limits: policy.TLSLimits{OpenShiftVersion: "4.17"}}
			policytest.WantFindings(t, Check(kindKubeletConfig.GroupKind, tlsJSON(t, "x", spec), nil, facts), want...)
		})
	}
}

func TestAnObjectWithNoProfileHasTheAPIServers(t *testing.T) {
	inherited := []string{"warning Inherited: Intermediate, the default there, is assumed"}
	for kind, want := range map[*holderKind][]string{kindKubeletConfig: inherited, kindIngress: inherited, kindAPIServer: nil} {
		settings, findings := Read(kind.GroupKind, tlsJSON(t, "x", "{}"))
		policytest.WantFindings(t, findings, want...)
		policytest.ExpectSame(t, kind.Kind, settings.MinTLSVersion, "VersionTLS12")
	}
}
