package cleanup

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trustloom/trustloom/internal/rollout"
)

var daemonSetKind = appsv1.SchemeGroupVersion.WithKind("DaemonSet")

func (cl *cleaner) revertDaemonSets(ctx context.Context) error {
	return cl.each(ctx, daemonSetKind, func(set *unstructured.Unstructured) error {
		had, err := rollout.Revert(ctx, cl.client, set, cl.DryRun)
		if err != nil {
			return fmt.Errorf("reverting %s: %w; run cleanup again", describe(set), err)
		}
		if had {
			cl.report("reverted", "would revert", describe(set))
		}
		return nil
	})
}
