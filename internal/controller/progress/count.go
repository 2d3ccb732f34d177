package progress

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/controller/sync"
	"github.com/trustloom/trustloom/internal/controller/wake"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// counter fills in the counts of one bundle's status.
type counter struct {
	syncer *sync.Syncer
	name   string
	status *v1alpha1.TrustBundleStatus
	// outputRevision differs from the status's revision if only pods get the public roots.
	outputRevision string
	// previous is what the status listed as blocked. It holds for an object that has not been reconciled since a restart.
	previous []v1alpha1.BlockedNamespace
	// blocked lists the objects that hold the rollout up, and passedOver those that fail without doing so.
	blocked, passedOver []v1alpha1.BlockedNamespace
	// underway is true if any object is pending, even in a namespace that counts as failed.
	underway bool
}

// count counts the namespaces, outputs and pods that have the bundle's revision, and those that lack it.
// It reads the objects' annotations, so the counts survive a restart of the controller.
func (c *counter) count(ctx context.Context, bundle *v1alpha1.TrustBundle) error {
	namespaces := kube.MetadataList("Namespace")
	snapshot, err := c.syncer.Snapshot(ctx, bundle)
	if err := errors.Join(err, c.syncer.Client.List(ctx, namespaces, client.UnsafeDisableDeepCopy)); err != nil {
		return err
	}
	if c.status.OutputObjects, err = c.syncer.CountOutputObjects(ctx, c.name); err != nil {
		return err
	}
	c.status.Namespaces = &v1alpha1.Progress{}
	if len(bundle.Spec.Outputs) > 0 {
		c.status.Outputs = &v1alpha1.Progress{}
	} else {
		snapshot.Outputs = nil
	}
	c.status.PendingPods = int32(len(wake.ProjectedPodsBehind(c.syncer.Pods, c.name, snapshot.Catalog.Projections)))
	for _, namespace := range namespaces.Items {
		n, err := c.syncer.Inspect(ctx, snapshot, namespace.ObjectMeta)
		if err != nil {
			return err
		}
		c.addNamespace(n)
	}
	if !c.underway {
		c.status.DeliveredRevision = c.status.Revision
	}
	byName := func(a, b v1alpha1.BlockedNamespace) int { return cmp.Compare(a.Name, b.Name) }
	slices.SortStableFunc(c.blocked, byName)
	slices.SortStableFunc(c.passedOver, byName)
	// Admission looks for its namespace's ConfigMap on this list, so outputs are the first to be cut off.
	all := slices.Concat(c.blocked, c.passedOver)
	slices.SortStableFunc(all, func(a, b v1alpha1.BlockedNamespace) int { return cmp.Compare(a.Output, b.Output) })
	c.status.Blocked = all[:min(len(all), longestList)]
	return nil
}

// addNamespace counts a namespace by the worst state of its objects.
func (c *counter) addNamespace(n *sync.Namespace) {
	passedOver, now := trust.PassedOver(n.Meta), time.Now()
	worst := n.ConfigMapState(c.name)
	if worst != trust.NotApplicable {
		worst = c.stateOf(&n.CAs, "", worst == trust.Current, c.status.Revision, passedOver)
	}
	// A tenant can keep its pods behind by changing its own CAs, so count them only after the bundles have changed.
	if worst == trust.Current && !passedOver && (!n.CAs.Reconciled || trust.Refreshing(n.CAs.Written.Since, now)) {
		c.status.PendingPods += int32(len(wake.PodsBehind(c.syncer.Pods, n.Meta.Name, n.ConfigMap)))
	}
	projected := n.ProjectionState(c.name)
	c.underway = c.underway || projected == trust.Pending
	worst = max(worst, projected)

	for _, o := range n.Outputs {
		if o.Bundle.Name != c.name {
			continue
		}
		revision := c.outputRevision
		// Another bundle's distrust may give the output a revision of its own. Desired lags while the cache does.
		if o.BundleRevision == revision {
			revision = o.Desired.Revision
		}
		state := c.stateOf(&o.Object, o.Obstacle, o.IsAnnotatedWith(revision), revision, passedOver)
		// An output's readers need not be injected, so nothing prompts their kubelets.
		if state == trust.Current && !passedOver && trust.Refreshing(o.Readers.Since, now) {
			c.addReaders(o.Readers)
		}
		if state == trust.Current || !passedOver {
			add(c.status.Outputs, state)
		}
		worst = max(worst, state)
	}
	if worst > trust.Current && passedOver {
		c.status.PassedOver++
	} else {
		add(c.status.Namespaces, worst)
	}
}

func (c *counter) addReaders(readers sync.Readers) {
	// They were listed from the API server, and the cache may take a moment to learn of the newest.
	tooEarlyToTell := time.Since(readers.Since) < podRecount
	for _, pod := range readers.Pods {
		if tooEarlyToTell || !c.syncer.IsGone(pod) {
			c.status.PendingPods++
		}
	}
}

// stateOf returns an object's state, and lists the object if it has an obstacle or its last write failed.
// annotated is true if its metadata shows the revision.
func (c *counter) stateOf(o *sync.Object, obstacle string, annotated bool, revision string, passedOver bool) trust.State {
	entry := v1alpha1.BlockedNamespace{Name: o.Key.Namespace}
	if o.Key != sync.CAKey(o.Key.Namespace) {
		entry.Output = o.Key.Kind + "/" + o.Key.Name
	}
	isListed := func(b v1alpha1.BlockedNamespace) bool { return b.Name == entry.Name && b.Output == entry.Output }
	if i := slices.IndexFunc(c.previous, isListed); i >= 0 && !o.Reconciled {
		obstacle = cmp.Or(obstacle, c.previous[i].Message)
	}
	// A write that failed because this bundle had no content is about to be repeated.
	if o.Failure.EmptyBundle != c.name {
		obstacle = cmp.Or(obstacle, o.Failure.Message)
	}
	entry.Message = kube.Shorten(obstacle, 512)
	// The cache may show a write before the record does, and the record says which pods wait for it.
	recorded := o.Written.Revisions == nil || o.Written.Has(c.name, revision)
	switch {
	case obstacle == "" && annotated && recorded:
		return trust.Current
	case obstacle == "":
		c.underway = c.underway || !passedOver
		return trust.Pending
	case passedOver:
		c.passedOver = append(c.passedOver, entry)
	default:
		c.blocked = append(c.blocked, entry)
	}
	return trust.Failed
}

func add(progress *v1alpha1.Progress, state trust.State) {
	switch state {
	case trust.Current:
		progress.Current++
	case trust.Pending:
		progress.Pending++
	case trust.Failed:
		progress.Failed++
	}
}
