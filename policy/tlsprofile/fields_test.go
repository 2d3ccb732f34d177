package tlsprofile

import (
	"crypto/tls"
	"strings"
	"testing"

	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy"
)

func withCustom(fields string) string {
	return "{type: Custom, custom: {ciphers: [" + bothHTTP2Ciphers + "], " + fields + "}}"
}

func checkWritten(t *testing.T, kind *holderKind, spec, stored string) policy.Findings {
	if kind != kindTLSProfile {
		spec = inOpenShift(spec)
	}
	var old []byte
	if stored != "" {
		old = tlsJSON(t, "x", stored)
	}
	return Check(kind.GroupKind, tlsJSON(t, "x", spec), old, Facts{})
}

func TestANearMissOfAFieldIsRefused(t *testing.T) {
	for field, meant := range map[string]string{
		"minTlsVersion": "minTLSVersion", "min_tls_version": "minTLSVersion", "tlsMinVersion": "minTLSVersion", "minTSLVersion": "minTLSVersion",
		"minVersion": "minTLSVersion", "cyphers": "ciphers", "cipherSuites": "ciphers", "group": "groups", "curves": "groups",
	} {
		policytest.WantFindings(t, checkWritten(t, kindTLSProfile, withCustom(field+": a"), ""), "error UnknownField: write it as spec.custom."+meant)
		policytest.WantFindings(t, checkWritten(t, kindAPIServer, withCustom(field+": a"), ""), "error UnknownField: write it as spec.tlsSecurityProfile.custom."+meant)
	}
	policytest.WantFindings(t, checkWritten(t, kindTLSProfile, "{type: Intermediate, minTLSVersion: VersionTLS13}", ""), "error UnknownField: write it as spec.custom.minTLSVersion")
	policytest.WantFindings(t, checkWritten(t, kindTLSProfile, "{type: Modern, nodeSelecter: {}}", ""), "error UnknownField: write it as spec.nodeSelector")
	for _, field := range []string{"maxTLSVersion", "podSelector", "tlsAdherence", "signatureAlgorithms", "mode"} {
		policytest.WantFindings(t, checkWritten(t, kindTLSProfile, withCustom(field+": a"), ""), "warning UnknownField: "+field)
	}
}

func TestAStoredMistakeBlocksNoOtherEdit(t *testing.T) {
	stored := withCustom("minTlsVersion: VersionTLS13, groups: P-256")
	edited := strings.Replace(stored, "ciphers: [", "ciphers: [ECDHE-RSA-CHACHA20-POLY1305, ", 1)
	policytest.WantFindings(t, checkWritten(t, kindTLSProfile, edited, stored), "warning BadGroups: not a list", "warning UnknownField: would be ignored")
	policytest.WantFindings(t, checkWritten(t, kindTLSProfile, withCustom("minTlsVersion: VersionTLS12, groups: P-384"), stored), "error BadGroups: ", "error UnknownField: ")

	settings, findings := Resolve(tlsProfileOf(t, "x", withCustom("groups: {a: 1}")).Spec)
	policytest.WantFindings(t, findings, "warning BadGroups: the groups have no effect")
	if settings.MinTLSVersion != policy.VersionTLS12 || settings.Groups != nil {
		t.Errorf("got %+v", settings)
	}
}

func TestGroupsAreCheckedInEveryKind(t *testing.T) {
	for groups, want := range map[string][]string{
		"[X25519MLKEM768, SecP256r1MLKEM768, SecP384r1MLKEM1024, X25519, secp256r1, secp384r1, secp521r1]": nil,
		"null":             nil,
		"[X25519MLKEM768]": {"warning ExcludesPeers: add X25519"},
		"[]":               {"error BadGroups: is empty"},
		"X25519":           {"error BadGroups: not a list of names"},
		"[29]":             {"error BadGroups: not a list of names"},
		"[x25519]":         {"error BadGroups: did you mean X25519?"},
		"[P-384]":          {"error BadGroups: did you mean secp384r1?"},
		"[X25519, X25519]": {"error BadGroups: twice"},
	} {
		for _, kind := range holderKinds {
			policytest.WantFindings(t, checkWritten(t, kind, withCustom("minTLSVersion: VersionTLS12, groups: "+groups), ""), want...)
		}
	}
	openShift := Profiles{APIServer: tlsJSON(t, "cluster", inOpenShift(withCustom("groups: [secp384r1, X25519]")))}
	policytest.ExpectSame(t, "the curves", CurvePreferences(openShift.ForCluster().TLSSettings), []tls.CurveID{tls.CurveP384, tls.X25519})
}
