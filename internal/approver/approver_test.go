package approver

import (
	"context"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// allButMallory answers access reviews, which are all that the approver creates.
func allButMallory(_ context.Context, _ client.WithWatch, object client.Object, _ ...client.CreateOption) error {
	access := object.(*authorizationv1.SubjectAccessReview)
	access.Status.Allowed = access.Spec.User != "mallory"
	return nil
}

func TestAVerdictGivesItsGroundsInAConditionAndAnEvent(t *testing.T) {
	const signerName = "example.com/shop"
	shop := &v1alpha1.CSRPolicy{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Spec: v1alpha1.CSRPolicySpec{
		SignerName: signerName,
		Allow:      v1alpha1.CSRAllow{DNSNames: []string{"*.shop.svc"}, Usages: []certificatesv1.KeyUsage{"digital signature", "server auth"}},
	}}
	shop.Spec.Requesters.Groups = []string{"system:serviceaccounts:shop"}
	for name, test := range map[string]struct {
		request          testcsr.Request
		condition, event string
	}{
		"a joining node":           {testcsr.Bootstrap("n1"), "Approved/BuiltInRules", "Normal Approved "},
		"one that RBAC leaves out": {testcsr.Bootstrap("n1").By("mallory"), "", "Warning NotAuthorized "},
		"within the policy":        {testcsr.Workload(signerName, "shop", "web.shop.svc"), "Approved/PolicyPassed", "Normal Approved "},
		"beyond the policy":        {testcsr.Workload(signerName, "shop", "web.bank.svc"), "Denied/NameNotAllowed", "Warning Denied "},
	} {
		t.Run(name, func(t *testing.T) {
			csr, recorder := test.request.Object(), events.NewFakeRecorder(10)
			csr.Name = "request"
			cluster := fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithObjects(shop.DeepCopy(), csr).
				WithInterceptorFuncs(interceptor.Funcs{Create: allButMallory}).Build()
			a := &approver{
				client: cluster, events: recorder,
				reviewer: &review.Reviewer{SignerNames: []string{csr.Spec.SignerName}, Cache: cluster, Live: cluster, Nodes: kube.FixedNodes(nodes.NewSnapshot(nil))},
			}
			if _, err := (signingRequests{a}).Reconcile(t.Context(), csr.DeepCopy()); err != nil {
				t.Fatal(err)
			}
			if err := cluster.Get(t.Context(), client.ObjectKeyFromObject(csr), csr); err != nil {
				t.Fatal(err)
			}
			conditions := ""
			for _, condition := range csr.Status.Conditions {
				conditions += string(condition.Type) + "/" + condition.Reason
			}
			close(recorder.Events)
			if event := <-recorder.Events; conditions != test.condition || !strings.HasPrefix(event, test.event) {
				t.Errorf("got the condition %q and the Event %q", conditions, event)
			}
		})
	}
}
