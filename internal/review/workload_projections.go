package review

import (
	"cmp"
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// WatchProjections has the manager cache what decides whether a pod gets a projection, if the settings ask for those.
func (r *Reviewer) WatchProjections(ctx context.Context, mgr manager.Manager) error {
	if !r.Settings.Project {
		return nil
	}
	served, err := kube.ServedClusterTrustBundles(mgr.GetRESTMapper())
	if served == nil {
		return cmp.Or(err, kube.ErrNoClusterTrustBundles)
	}
	r.Projections = func(ctx context.Context) (trust.Projections, error) {
		return store.Projections(ctx, mgr.GetCache(), served)
	}
	if _, err := mgr.GetCache().GetInformer(ctx, served.Metadata()); err != nil || !r.Settings.TeamCAs {
		return err
	}
	teams, err := kube.NewNamedCache(mgr, "", v1alpha1.TeamConfigMapName)
	if err != nil {
		return err
	}
	r.TeamConfigMaps = teams
	_, err = teams.GetInformer(ctx, kube.Metadata("ConfigMap"))
	return errors.Join(err, mgr.AddReadyzCheck("team-configmaps", kube.Synced(teams)))
}
