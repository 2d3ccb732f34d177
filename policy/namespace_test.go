package policy_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy"
)

func TestNamespaceAnnotations(t *testing.T) {
	for pair, refusal := range map[string]string{
		"inject=True":                     "",
		"inject= false\n":                 "",
		"targets=Env, java,":              "",
		`targets=["env", "system"]`:       "",
		"bundles=default\ncorp.example\n": "",
		"skip-containers=":                "",
		"tolerations= Match ":             "",
		"tolerations=a=b:noschedule,\nexample.com/c:NoExecute,": "",
		"injection=true":                 `unknown annotation "trustloom.dev/injection"; did you mean trustloom.dev/inject?`,
		"inject=enabled":                 `"enabled" is neither true nor false; did you mean "true"?`,
		"inject=flase":                   `did you mean "false"?`,
		"targets=env,sustem":             `unknown target "sustem"; did you mean system?`,
		"targets=":                       "no target is named",
		"skip-env=ssl_cert_file":         "did you mean SSL_CERT_FILE?",
		"skip-containers=a;b":            `"a;b" is not the name of a container`,
		"bundles=Corp":                   `"Corp" is not the name of a TrustBundle`,
		"tolerations=a=b":                `"a=b" lacks a taint effect, such as :NoSchedule; write match, or taints as in`,
		"tolerations=a:NoSchedule-":      "did you mean NoSchedule?",
		"tolerations=:NoSchedule":        "does not start with a valid taint key",
		"tolerations=a=b=c:NoSchedule":   "has a value that no taint can have",
		"tolerations=match,a:NoSchedule": `"match" cannot be part of a list`,
		"tolerations=a:NoSchedule,node.kubernetes.io/disk-pressure:NoSchedule": `"node.kubernetes.io/disk-pressure:NoSchedule" is not among the taint keys`,
	} {
		namespace := metav1.ObjectMeta{Name: "shop", Annotations: policytest.Prefixed(pair)}
		findings := policy.CheckNamespace(namespace, nil, policy.DefaultSettings())
		policytest.ExpectSaid(t, findings, refusal)
		policytest.ExpectSame(t, pair+" is refused", findings.Refused(), refusal != "")

		unchanged := policy.CheckNamespace(namespace, policytest.Prefixed(pair), policy.DefaultSettings())
		policytest.ExpectSaid(t, unchanged, refusal)
		policytest.ExpectSame(t, pair+" is refused when unchanged", unchanged.Refused(), false)
	}
}

func TestAnnotationsInTheWrongPlace(t *testing.T) {
	check := func(namespace metav1.ObjectMeta) policy.Findings {
		return policy.CheckNamespace(namespace, nil, policy.DefaultSettings())
	}
	policytest.ExpectSaid(t, check(metav1.ObjectMeta{Labels: policytest.Prefixed("inject=false")}), "no effect as a label")
	policytest.ExpectSaid(t, check(metav1.ObjectMeta{Annotations: map[string]string{"trustloom.io/inject": "false"}}), "did you mean trustloom.dev/inject?")
	policytest.ExpectSaid(t, check(metav1.ObjectMeta{Annotations: map[string]string{"trustloom.example.com/owner": "us"}}), "")
	policytest.ExpectSaid(t, check(metav1.ObjectMeta{Name: "kube-system", Annotations: policytest.Prefixed("inject=true")}), "is excluded")
}
