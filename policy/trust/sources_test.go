package trust

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestResolveBundle(t *testing.T) {
	one, two := testca.New("one"), testca.New("two")
	expired := testca.New("old", testca.Valid(time.Unix(0, 0), time.Unix(1e9, 0)))
	objects := SourceObjects{
		ConfigMaps: map[string]*corev1.ConfigMap{
			"corp":  {ObjectMeta: metav1.ObjectMeta{Name: "corp"}, Data: map[string]string{"a.pem": string(one.CertPEM)}, BinaryData: map[string][]byte{"b.cer": two.DER}},
			"empty": {ObjectMeta: metav1.ObjectMeta{Name: "empty"}},
		},
		Secrets: map[string]*corev1.Secret{
			"vault": {ObjectMeta: metav1.ObjectMeta{Name: "vault"}, Data: map[string][]byte{"tls.crt": two.CertPEM, "tls.key": two.KeyPEM}},
			"later": nil,
		},
	}
	var many strings.Builder
	for i := range 700 {
		many.Write(testca.New(fmt.Sprint("root ", i)).CertPEM)
	}
	inline := func(data []byte) string { return fmt.Sprintf("{inline: %q}", data) }
	for _, test := range []struct {
		sources, reason, said string
		own                   int
	}{
		{inline(one.CertPEM) + ", {configMap: {name: corp}}, {secret: {name: vault, key: tls.crt}}", "", "", 2},
		{"{configMap: {name: corp, key: b.cer}}", "", "", 1},
		{inline(expired.CertPEM), "Expired", "CN=old", 1},
		{inline(one.CertPEM) + ", {inline: hello}", "BadSource", "sources[1].inline", 0},
		{inline(append(one.CertPEM, two.CertPEM[:200]...)), "BadSource", "sources[0].inline", 0},
		{"{secret: {name: vault, key: tls.key}}", "PrivateKey", "Secret vault, key tls.key", 0},
		{"{secret: {name: other, key: a}}", "SecretNotAllowed", "sourceSecrets", 0},
		{"{secret: {name: later, key: a}}", "SourceMissing", `no Secret "later"`, 0},
		{"{configMap: {name: gone}}", "SourceMissing", `no ConfigMap "gone"`, 0},
		{"{clusterTrustBundle: {name: corp}}", "SourceMissing", "does not serve ClusterTrustBundles", 0},
		{"{configMap: {name: corp, key: c}}", "SourceMissing", `["a.pem" "b.cer"]`, 0},
		{"{configMap: {name: empty}}", "BadSource", "is empty", 0},
		{inline([]byte(many.String())), "TooLarge", "too big for a ConfigMap", 0},
	} {
		trust, findings := Resolve(policytest.Parsed[v1alpha1.TrustBundleSpec](t, []byte("sources: ["+test.sources+"]")), PublicRoots{ForPods: true}, objects, time.Now())
		policytest.ExpectSaid(t, findings, test.said)
		policytest.ExpectSame(t, test.said+": own CAs", len(trust.Own), test.own)
		policytest.ExpectSame(t, test.said+": refused", findings.Refused(), test.own == 0)
		if len(findings) > 0 {
			policytest.ExpectSame(t, "reason", findings[0].Reason, test.reason)
		}
		if keyLine := strings.Split(string(two.KeyPEM), "\n")[1]; strings.Contains(findings.String(), keyLine) {
			t.Error("a finding quotes the key")
		}
	}
	policytest.ExpectSaid(t, Check(v1alpha1.TrustBundleSpec{PublicRoots: new(false)}, v1alpha1.TrustBundleSpec{}, PublicRoots{}, time.Now()), "would trust nothing")
}

func TestTheSameSetGivesTheSameConfigMap(t *testing.T) {
	one, two := v1alpha1.Source{Inline: string(testca.New("one").CertPEM)}, v1alpha1.Source{Inline: string(testca.New("two").CertPEM)}
	render := func(publicRoots bool, sources ...v1alpha1.Source) (string, *corev1.ConfigMap) {
		trust, _ := Resolve(v1alpha1.TrustBundleSpec{Sources: sources}, PublicRoots{ForPods: publicRoots}, SourceObjects{}, time.Now())
		configMap, err := trust.ConfigMap("shop", true)
		if err != nil {
			t.Fatal(err)
		}
		return trust.Revision(), configMap
	}
	revision, configMap := render(true, one, two)
	sameRevision, sameConfigMap := render(true, two, one, two)
	policytest.ExpectSame(t, "revision", sameRevision, revision)
	policytest.ExpectSame(t, "ConfigMap", sameConfigMap, configMap)

	privateRevision, private := render(false, one, two)
	policytest.ExpectSame(t, "without public roots, the same revision", privateRevision == revision, false)
	policytest.ExpectSame(t, "without public roots, all", private.Data[v1alpha1.KeyAll], configMap.Data[v1alpha1.KeyPrivate])
}

func TestReplacingCAsWithAServersCertificate(t *testing.T) {
	ca := testca.New("corp")
	root, server := v1alpha1.Source{Inline: string(ca.CertPEM)}, v1alpha1.Source{Inline: string(ca.Server("web").CertPEM)}
	specOf := func(sources ...v1alpha1.Source) v1alpha1.TrustBundleSpec {
		return v1alpha1.TrustBundleSpec{Sources: sources}
	}
	distrusting := specOf(server, root)
	distrusting.Distrust = []v1alpha1.DistrustEntry{{Inline: root.Inline}}
	for name, test := range map[string]struct {
		spec, old v1alpha1.TrustBundleSpec
		refused   bool
	}{
		"in place of the CA":       {specOf(server), specOf(root), true},
		"in a new bundle":          {specOf(server), specOf(), false},
		"beside the CA":            {specOf(server, root), specOf(root), false},
		"whose CA gets distrusted": {distrusting, specOf(server, root), false},
	} {
		if findings := Check(test.spec, test.old, PublicRoots{ForPods: true}, time.Now()); findings.Refused() != test.refused {
			t.Errorf("%s: got %q", name, findings)
		}
	}
}
