package signer

import (
	"crypto/x509"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const release, withPolicy, withoutPolicy = "trustloom", "example.com/shop", "example.com/other"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func signerOf(signerName string) *v1alpha1.Signer {
	return &v1alpha1.Signer{ObjectMeta: metav1.ObjectMeta{Name: "corp"}, Spec: v1alpha1.SignerSpec{SignerName: signerName, SecretName: "ca"}}
}

// newSigner works in a cluster that has the objects, the CA in the Secret ca, and one policy.
func newSigner(ca *testca.CA, objects ...client.Object) (*signer, *events.FakeRecorder) {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: release, Name: "ca", Labels: map[string]string{v1alpha1.LabelSigningCert: "true"}},
		Data:       map[string][]byte{corev1.TLSCertKey: ca.CertPEM, corev1.TLSPrivateKeyKey: ca.KeyPEM},
	}
	rules := &v1alpha1.CSRPolicy{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}
	rules.Spec.SignerName, rules.Spec.Requesters.Groups = withPolicy, []string{"system:serviceaccounts"}
	rules.Spec.Allow.DNSNames, rules.Spec.Allow.Usages = []string{"web"}, []certificatesv1.KeyUsage{"digital signature", "server auth", "unheard of"}
	cluster := fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithStatusSubresource(&v1alpha1.Signer{}).
		WithObjects(secret, rules).WithObjects(objects...).Build()
	recorder := events.NewFakeRecorder(10)
	reviewer := &review.Reviewer{SignerNames: []string{"example.com/*"}, Cache: cluster, Live: cluster}
	reviewer.Settings.ReleaseNamespace = release
	return &signer{Reviewer: reviewer, client: cluster, events: recorder}, recorder
}

func approved(request testcsr.Request) *certificatesv1.CertificateSigningRequest {
	csr := request.Object()
	csr.Name = "request"
	csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue}}
	return csr
}

func TestWhatBecomesOfAnApprovedRequest(t *testing.T) {
	good := testca.New("good")
	elsewhere := testca.New("elsewhere", testca.Edit(func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.com"} }))
	for name, test := range map[string]struct {
		ca                               *testca.CA
		signerName, host, failure, event string
		usage                            certificatesv1.KeyUsage
	}{
		"it passes":            {good, withPolicy, "web", "", "Normal Signed ", "server auth"},
		"it does not pass":     {good, withPolicy, "bank", "NameNotAllowed", "Warning Failed ", "server auth"},
		"it has no policy":     {good, withoutPolicy, "web", "", "Warning SigningPostponed ", "server auth"},
		"the CA may not sign":  {elsewhere, withPolicy, "web", "SigningFailed", "Warning Failed ", "server auth"},
		"the usage is unknown": {good, withPolicy, "web", "SigningFailed", "Warning Failed ", "unheard of"},
	} {
		t.Run(name, func(t *testing.T) {
			csr := approved(testcsr.Workload(test.signerName, "shop", test.host).Using(test.usage))
			s, recorder := newSigner(test.ca, signerOf(test.signerName), csr)
			_, err := requests{s}.Reconcile(t.Context(), csr.DeepCopy())
			must(t, err)
			must(t, s.client.Get(t.Context(), client.ObjectKeyFromObject(csr), csr))

			failure := ""
			for _, condition := range csr.Status.Conditions {
				if condition.Type == certificatesv1.CertificateFailed {
					failure = condition.Reason
				}
			}
			close(recorder.Events)
			event, issued := <-recorder.Events, len(csr.Status.Certificate) > 0
			if failure != test.failure || !strings.HasPrefix(event, test.event) || issued != (name == "it passes") {
				t.Errorf("got the failure %q and the Event %q; issued: %t", failure, event, issued)
			}
		})
	}
}

func TestASignerSaysWhetherItsCAIsStillInItsBundle(t *testing.T) {
	root := testca.New("root")
	inUse := testca.New("in use", testca.IssuedBy(root))
	for held, want := range map[*testca.CA]string{root: "True/InBundles", inUse: "False/NoRoot", testca.New("other"): "False/CANotInBundle"} {
		own, err := certs.Read("ca.crt", held.CertPEM)
		must(t, err)
		stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: release, Name: install.StoredBundlePrefix + "default"}}
		store.NewBundle(trust.Content{Own: own}, false, "").Fill(stored, "default")
		object := signerOf(withPolicy)
		object.Status.TrustBundles = []string{"default"}
		object.Status.CertificatePEM = string(inUse.CertPEM)
		s, _ := newSigner(inUse, object, stored, &v1alpha1.TrustBundle{ObjectMeta: metav1.ObjectMeta{Name: "default"}})
		_, err = statuses{s}.Reconcile(t.Context(), object.DeepCopy())
		must(t, err)
		must(t, s.client.Get(t.Context(), client.ObjectKeyFromObject(object), object))

		conditions := object.Status.Conditions
		trusted := meta.FindStatusCondition(conditions, conditionTrusted)
		if trusted == nil || string(trusted.Status)+"/"+trusted.Reason != want || !meta.IsStatusConditionTrue(conditions, "Ready") {
			t.Errorf("got %+v, want Ready, and Trusted to be %s", conditions, want)
		}
	}
}
