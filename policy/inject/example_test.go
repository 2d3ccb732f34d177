package inject_test

import (
	"fmt"
	"log"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
)

// This asks what admission would do with a pod, with no cluster. The Patch of the result makes the change.
func Example() {
	pod := []byte(`{"spec": {"containers": [{"name": "app", "env": [{"name": "GIT_SSL_CAINFO", "value": "/own.pem"}]}]}}`)
	facts := inject.Facts{
		Settings:  policy.DefaultSettings(),
		Namespace: metav1.ObjectMeta{Name: "shop", Annotations: map[string]string{"trustloom.dev/targets": "env,java"}},
	}
	mutation, err := inject.MutatePod(pod, facts)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(mutation.Reason, mutation.Injected)
	for _, finding := range mutation.Findings {
		fmt.Println(finding.Reason+":", finding.Message)
	}
	// Output:
	// Injected env,java
	// VariableKept: container "app" sets GIT_SSL_CAINFO itself, which is kept
}
