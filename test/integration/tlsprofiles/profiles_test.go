package tlsprofiles

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

const (
	gcmPair   = "ECDHE-RSA-AES128-GCM-SHA256, TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"
	gcmOnly   = "{type: Custom, custom: {ciphers: [" + gcmPair + "]}}"
	compliant = `jsonpath={.status.conditions[?(@.type=="Compliant")].reason}`
)

func TestTheWebhookFollowsTheClustersProfileWithNoRestart(t *testing.T) {
	deleteProfilesAfter(t)
	awaitMinimum(t, tls.VersionTLS12)
	apply(t, profile("cluster", "{type: Modern}"))
	awaitMinimum(t, tls.VersionTLS13)
	kubetest.Refused(t, try(profile("broken", "{type: Custom}")).Err, "spec.custom is missing")
	cluster.Kubectl(t, "delete", "tlsprofile", "cluster")
	awaitMinimum(t, tls.VersionTLS12)
	kubetest.Must(t, handshake(tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256))

	apply(t, profile("cluster", "{type: Old}"))
	awaitMinimum(t, tls.VersionTLS10)
	apply(t, profile("cluster", gcmOnly))
	awaitMinimum(t, tls.VersionTLS12)
	kubetest.Refused(t, handshake(tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256), "handshake failure")
}

func TestStatusAndTheCommandLineAgree(t *testing.T) {
	deleteProfilesAfter(t)
	for name, spec := range map[string]string{"old": "{type: Modern}", "legacy": "{type: Old}", "edge": gcmOnly} {
		apply(t, profile(name, spec))
		cluster.Kubectl(t, "wait", "--for=condition=Ready", "--timeout="+kubetest.Patience.String(), "tlsprofile/"+name)
		printed := cluster.Try("", cluster.Binary, "tls-profile", name)
		kubetest.Must(t, printed.Err)
		var fromStatus, fromCommand v1alpha1.TLSSettings
		kubetest.Must(t, json.Unmarshal([]byte(cluster.Kubectl(t, "get", "tlsprofile", name, "-o", "jsonpath={.status}")), &fromStatus))
		kubetest.Must(t, json.Unmarshal([]byte(printed.Stdout), &fromCommand))
		if diff := cmp.Diff(fromStatus, fromCommand); diff != "" || fromStatus.CipherSuites == nil {
			t.Errorf("%s: status %+v: %s", name, fromStatus, diff)
		}
	}
	kubetest.Must(t, kubetest.Contains(cluster.Try("", cluster.Binary, "tls-profile", "cluster").Stderr, "Intermediate applies"))
	kubetest.Must(t, kubetest.Contains(cluster.Try("", cluster.Binary, "tls-profile", "modern").Stdout, "VersionTLS13"))
	kubetest.Refused(t, cluster.Try("", cluster.Binary, "tls-profile", "egde").Err, `there is no TLS profile "egde"`)
}

func TestUnknownFieldsPassWithAWarning(t *testing.T) {
	deleteProfilesAfter(t)
	apply(t, profile("pasted", "{type: Modern, modern: {}}"))
	kubetest.Must(t, kubetest.Contains(apply(t, profile("pasted", "{type: Modern, modern: {}, adherence: {}}")), `unknown field "adherence"`))
	kubetest.Refused(t, try(profile("pasted", "{type: Modern, nodeSelecter: {}}")).Err, "write it as spec.nodeSelector")
	kubetest.Refused(t, try(profile("pasted", "{type: Modern, old: {}}")).Err, "spec.old would be ignored")
	kubetest.Refused(t, try(profile("cluster", "{type: Modern, nodeSelector: {}}")).Err, "takes no spec.nodeSelector")
}

func TestAConflictWithANamespaceIsRefusedFromEitherSide(t *testing.T) {
	deleteProfilesAfter(t)
	namespace := cluster.NewNamespace(t, "tls-profile=shop", "max-tls-version=VersionTLS12")
	kubetest.Refused(t, try(profile("shop", "{type: Modern}")).Err, namespace+" (VersionTLS12)")
	apply(t, profile("strict", "{type: Modern}"))
	annotate := func(pair string) error {
		return cluster.Try("", "kubectl", "annotate", "--overwrite", "namespace", namespace, "trustloom.dev/"+pair).Err
	}
	kubetest.Refused(t, annotate("tls-profile=strict"), "TLSProfile/strict needs VersionTLS13")
	kubetest.Refused(t, annotate("max-tls-version=1.2"), "did you mean VersionTLS12?")

	kubetest.Must(t, kubetest.Contains(apply(t, profile("cluster", "{type: Modern}")), "Warning", namespace))
	kubetest.Must(t, annotate("tls-profile=cluster"))
	awaitOutput(t, "TLSVersionConflict", "get", "tlsprofile", "cluster", "-o", compliant)
	kubetest.Must(t, annotate("max-tls-version-"))
	awaitOutput(t, "WithinLimits", "get", "tlsprofile", "cluster", "-o", compliant)
}

func TestTheChartsLimitsBindNewProfilesAndMarkStoredOnes(t *testing.T) {
	deleteProfilesAfter(t)
	apply(t, profile("stored", "{type: Old}"))
	reinstall(t, "tlsProfiles.minVersion=VersionTLS12,tlsProfiles.maxVersion=VersionTLS12")
	kubetest.Refused(t, try(profile("new", "{type: Old}")).Err, "tlsProfiles.minVersion")
	kubetest.Refused(t, try(profile("new", "{type: Modern}")).Err, "tlsProfiles.maxVersion")
	apply(t, profile("new", "{type: Intermediate}"))
	apply(t, profile("stored", "{type: Old, nodeSelector: {}}"))
	awaitOutput(t, "OutsideLimits", "get", "tlsprofile", "stored", "-o", compliant)

	whileDown(t, "webhook", func() {
		apply(t, profile("stored", "{type: Old, nodeSelector: {}, priority: 3}"))
		kubetest.Refused(t, try(profile("stored", "{type: Intermediate}")).Err, "failed calling webhook")
		cluster.Kubectl(t, "delete", "tlsprofile", "stored")
	})
	kubetest.Refused(t, cluster.Install(t.Context(), "--set", "tlsProfiles.minVersion=VersionTLS13,tlsProfiles.maxVersion=VersionTLS12"), "no profile could pass")
}

func TestTheWebhookUsesTheProfilesGroups(t *testing.T) {
	deleteProfilesAfter(t)
	apply(t, profile("cluster", "{type: Custom, custom: {minTLSVersion: VersionTLS13, groups: [X25519MLKEM768]}}"))
	awaitMinimum(t, tls.VersionTLS13)
	awaitOutput(t, `["X25519MLKEM768"]`, "get", "tlsprofile", "cluster", "-o", "jsonpath={.status.groups}")
	awaitOutput(t, "WITHIN LIMITS", "get", "tlsprofiles")

	address := fmt.Sprint("127.0.0.1:", cluster.WebhookPort)
	connection, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true})
	kubetest.Must(t, err)
	defer connection.Close()
	if got := connection.ConnectionState().CurveID; got != tls.X25519MLKEM768 {
		t.Errorf("the handshake used %s", got)
	}
	_, err = tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP384}})
	kubetest.Refused(t, err, "handshake failure")
	probed := cluster.Try("", cluster.Binary, "tls-profile", "cluster", "--probe", address)
	kubetest.Must(t, kubetest.Contains(probed.Stdout+probed.Stderr, "group    X25519MLKEM768", "secp256r1", "accepts these 6, and the profile forbids 1"))

	// The API server of Kubernetes 1.34 lacks this group. The restart makes it connect anew.
	apply(t, profile("cluster", "{type: Custom, custom: {minTLSVersion: VersionTLS13, groups: [SecP384r1MLKEM1024]}}"))
	whileDown(t, "webhook", func() {})
	kubetest.Refused(t, try(profile("broken", "{type: Custom}")).Err, "spec.custom is missing")
}

func TestAProfileThatWasStoredWithMistakesStaysInUseAndEditable(t *testing.T) {
	deleteProfilesAfter(t)
	stored := func(ciphers string) string {
		return profile("stored", "{type: Custom, custom: {minTlsVersion: VersionTLS13, groups: X25519, ciphers: ["+ciphers+"]}}")
	}
	kubetest.Refused(t, try(stored(gcmPair)).Err, "write it as spec.custom.minTLSVersion", "groups is not a list")

	// A release that took such a profile is played by a registration that passes over it.
	const selector = `{"webhooks": [{"name": "tlsprofiles.trustloom.dev", "objectSelector": {"matchLabels": %s}}]}`
	cluster.Kubectl(t, "patch", "validatingwebhookconfiguration", "trustloom", "-p", fmt.Sprintf(selector, `{"never": "set"}`))
	kubetest.Eventually(t, func() error { return try(stored(gcmPair)).Err })
	cluster.Kubectl(t, "patch", "validatingwebhookconfiguration", "trustloom", "-p", fmt.Sprintf(selector, "null"))

	awaitOutput(t, "the groups have no effect", "get", "tlsprofile", "stored", "-o", `jsonpath={.status.conditions[?(@.status=="True")].message}`)
	awaitOutput(t, "WithinLimits", "get", "tlsprofile", "stored", "-o", compliant)
	edited := stored(gcmPair + ", ECDHE-RSA-CHACHA20-POLY1305")
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(try(edited, "--dry-run=server").Stderr, "Warning", "minTlsVersion would be ignored")
	})
	apply(t, edited)
	kubetest.Must(t, kubetest.Contains(cluster.Try("", cluster.Binary, "tls-profile", "stored").Stdout, "VersionTLS12", "CHACHA20"))
}
