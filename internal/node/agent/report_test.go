package agent

import (
	"context"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/node/machine/installer"
)

func TestEventsTellAnUpdateFromARepair(t *testing.T) {
	var got []string
	writer := fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithInterceptorFuncs(interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
			if event, ok := object.(*corev1.Event); ok {
				got = append(got, event.Type+" "+event.Reason)
			}
			return c.Create(ctx, object, options...)
		},
	}).Build()
	agent, v := &Agent{Node: "node1", cluster: &cluster{live: writer}}, edited()
	for _, step := range []struct {
		name          string
		grant         installer.Grant
		newProfile    bool
		changed, want []string
	}{
		{"the first revision", held, false, []string{"/a"}, []string{"Normal Updated"}},
		{"nothing to write", held, false, nil, nil},
		{"a damaged file", held, false, []string{"/a"}, []string{"Normal Repaired"}},
		{"the next revision", next, false, []string{"/a"}, []string{"Normal Updated"}},
		{"an edit to the TLSProfile", next, true, []string{"/a"}, []string{"Normal Updated"}},
	} {
		got, agent.changed, agent.newProfile = nil, step.changed, step.newProfile
		status, _ := describe(plan{wish: installer.Wish{Grants: []installer.Grant{step.grant}}}, installer.Outcome{}, v.report)
		if err := agent.report(t.Context(), v, status); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(step.want, got); diff != "" {
			t.Errorf("%s: %s", step.name, diff)
		}
	}
}
