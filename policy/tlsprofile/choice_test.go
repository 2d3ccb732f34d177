package tlsprofile

import (
	"fmt"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func tlsProfileOf(t *testing.T, name, spec string) (profile v1alpha1.TLSProfile) {
	t.Helper()
	if err := yaml.Unmarshal(tlsJSON(t, name, spec), &profile); err != nil {
		t.Fatal(err)
	}
	return profile
}

func wantTLSChoice(t *testing.T, got Choice, want string) {
	t.Helper()
	if text := fmt.Sprint(got.Source, " ", got.MinTLSVersion, " ", len(got.CipherSuites)); text != want || got.CipherSuites == nil {
		t.Errorf("chose %s (%#v), want %s", text, got.CipherSuites, want)
	}
}

func TestTheMostSpecificProfileWinsAndDeletingItFallsBack(t *testing.T) {
	const edge = "nodeSelector: {matchLabels: {pool: edge}}"
	profiles := Profiles{
		APIServer: tlsJSON(t, "cluster", inOpenShift("{type: Old, old: {}}")),
		Items: []v1alpha1.TLSProfile{
			tlsProfileOf(t, "selects-nothing", "{type: Old, priority: 9}"),
			tlsProfileOf(t, "other-pool", "{type: Old, priority: 9, nodeSelector: {matchLabels: {pool: gpu}}}"),
			tlsProfileOf(t, "never-valid", "{type: Custom, priority: 9, "+edge+"}"),
			tlsProfileOf(t, "cluster", "{type: Modern}"),
			tlsProfileOf(t, "all", "{type: Old, priority: -1, nodeSelector: {}}"),
			tlsProfileOf(t, "b", "{type: Old, "+edge+"}"),
			tlsProfileOf(t, "a", "{type: Intermediate, "+edge+"}"),
			tlsProfileOf(t, "z", "{type: Modern, priority: 1, "+edge+"}"),
		},
	}
	names := func(profile string) map[string]string {
		return map[string]string{v1alpha1.AnnotationTLSProfile: profile}
	}
	wantTLSChoice(t, profiles.ForNamespace(names("b")), "TLSProfile/b VersionTLS10 18")
	wantTLSChoice(t, profiles.ForNamespace(names("missing")), "TLSProfile/cluster VersionTLS13 0")
	wantTLSChoice(t, profiles.ForNamespace(nil), "TLSProfile/cluster VersionTLS13 0")
	for _, want := range []string{
		"TLSProfile/z VersionTLS13 0", "TLSProfile/a VersionTLS12 6", "TLSProfile/b VersionTLS10 18",
		"TLSProfile/all VersionTLS10 18", "TLSProfile/cluster VersionTLS13 0", "APIServer/cluster VersionTLS10 18",
	} {
		wantTLSChoice(t, profiles.ForNode(map[string]string{"pool": "edge"}), want)
		profiles.Items = profiles.Items[:len(profiles.Items)-1]
	}
	wantTLSChoice(t, Profiles{}.ForNode(nil), "Intermediate VersionTLS12 6")
}

func TestAnInvalidProfileKeepsItsLastValidSettings(t *testing.T) {
	broken := tlsProfileOf(t, "cluster", "{type: Custom}")
	broken.Status.MinTLSVersion = policy.VersionTLS13
	wantTLSChoice(t, Profiles{Items: []v1alpha1.TLSProfile{broken}}.ForCluster(), "TLSProfile/cluster VersionTLS13 0")
}

func TestAStoredAPIServerIsReadAsOpenShiftReadsIt(t *testing.T) {
	for profile, want := range map[string]string{
		"{}":                                     "Intermediate VersionTLS12 6",
		"{type: Custom}":                         "Intermediate VersionTLS12 6",
		"{type: Modern, modern: {}, custom: {}}": "APIServer/cluster VersionTLS13 0",
		customTLS(policy.VersionTLS11, "NO-SUCH, "+bothHTTP2Ciphers):  "APIServer/cluster VersionTLS11 2",
		customTLS(policy.VersionTLS11, "ECDHE-RSA-AES256-GCM-SHA384"): "Intermediate VersionTLS12 6",
	} {
		wantTLSChoice(t, Profiles{APIServer: tlsJSON(t, "cluster", inOpenShift(profile))}.ForCluster(), want)
	}
}

func TestAProbeAllowsOnlyTheCiphersOfTheTypeInUse(t *testing.T) {
	const list = "custom: {ciphers: [DHE-RSA-AES128-GCM-SHA256, " + bothHTTP2Ciphers + "]}"
	server := Server{CipherSuites: []uint16{0x009e}} // DHE-RSA-AES128-GCM-SHA256, which Go lacks.
	for profileType, forbidden := range map[string]bool{"Custom": false, "Intermediate": true} {
		profiles := Profiles{APIServer: tlsJSON(t, "cluster", inOpenShift("{type: "+profileType+", "+list+"}"))}
		if got := server.Against(profiles.ForCluster().Effective); got[0].Forbidden != forbidden {
			t.Errorf("the type %s gives %v", profileType, got)
		}
	}
}
