package sync

import (
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// rejectedPEM is what openssl x509 -addreject serverAuth prints.
func rejectedPEM(t *testing.T, ca *testca.CA) string {
	type trustSettings struct {
		Reject []asn1.ObjectIdentifier `asn1:"tag:0"`
	}
	settings, err := asn1.Marshal(trustSettings{[]asn1.ObjectIdentifier{{1, 3, 6, 1, 5, 5, 7, 3, 1}}})
	if err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "TRUSTED CERTIFICATE", Bytes: slices.Concat(ca.DER, settings)}))
}

// Whatever other teams have written before, a namespace gets what it would get if it were alone in the cluster.
func TestNothingThatATeamWritesReachesAnotherNamespace(t *testing.T) {
	company, other := testca.New("company"), testca.New("other")
	own, err := certs.Read("company", company.CertPEM)
	if err != nil {
		t.Fatal(err)
	}
	files := []string{
		string(company.CertPEM), string(other.CertPEM), rejectedPEM(t, company), rejectedPEM(t, other), "no certificate",
		string(other.CertPEM) + rejectedPEM(t, company), string(company.CertPEM) + rejectedPEM(t, other),
	}
	// A fake client is slow to build with all of the built-in kinds.
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.ConfigMap{})
	write := func(cache *lru.Cache, wanted sharedContent, team *corev1.ConfigMap) *corev1.ConfigMap {
		cluster, n := fake.NewClientBuilder(), &Namespace{}
		n.Meta.Name = team.Namespace
		if len(team.Data) > 0 {
			cluster, n.HasTeamCAs = cluster.WithObjects(team.DeepCopy()), true
		}
		c := cluster.WithScheme(scheme).Build()
		s := &Syncer{Cluster: &controller.Cluster{Live: c, Events: &events.FakeRecorder{}}, rendered: cache}
		written, err := s.filesFor(t.Context(), n, wanted, &corev1.ConfigMap{})
		if err != nil {
			t.Fatal(err)
		}
		return written
	}
	cancelled := 0
	for seed := range uint64(30) {
		random, shared := rand.New(rand.NewPCG(seed, 0)), lru.New(16)
		for i := range 6 {
			wanted := sharedContent{content: trust.Content{Own: own}, key: sharedKey{sources: "default=1"}}
			wanted.key.files.JavaStore, wanted.key.files.HashedNames = random.IntN(2) == 0, random.IntN(2) == 0
			team := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: fmt.Sprint("team-", i), Name: v1alpha1.TeamConfigMapName}, Data: map[string]string{}}
			for key := range random.IntN(4) {
				team.Data[fmt.Sprint(key, ".crt")] = files[random.IntN(len(files))]
			}
			alone := write(lru.New(1), wanted, team)
			if difference := cmp.Diff(alone, write(shared, wanted, team)); difference != "" {
				t.Fatalf("with seed %d, %s differs from how it would be alone:\n%s", seed, team.Namespace, difference)
			}
			if _, trusted := certs.CutHeader([]byte(alone.Data[v1alpha1.KeyAll])); len(trusted) == 0 {
				cancelled++
			}
		}
	}
	if cancelled == 0 {
		t.Error("no team's files cancelled each other and the company's CA")
	}
}
