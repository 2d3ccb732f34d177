package sync

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Output is one object that a bundle asks for in a namespace.
type Output struct {
	Object
	trust.Output
	// Obstacle says why the object is left alone, if it is.
	Obstacle string
	// Desired is the bundle's content for outputs, without what any bundle distrusts in this namespace.
	// It is nil if the bundle has none.
	Desired *store.Bundle
	// BundleRevision is that of the content from which Desired was made.
	BundleRevision string
}

// IsAnnotatedWith reports whether the object's metadata shows a revision, in the layout that the bundle asks for.
func (o *Output) IsAnnotatedWith(revision string) bool {
	return o.Cached.Labels[v1alpha1.LabelOutputOf] == o.Bundle.Name &&
		o.Cached.Annotations[v1alpha1.AnnotationRevision] == revision &&
		o.Cached.Annotations[install.AnnotationLayout] == store.Layout(o.Spec)
}

// Readers are the pods that named an output when its CAs last changed.
type Readers struct {
	Pods  []kube.User
	Since time.Time
}

// watchOutputs makes a cache for each name that outputs may have.
func (s *Syncer) watchOutputs(mgr manager.Manager, watches *builder.Builder, itsNamespace handler.EventHandler) error {
	names := map[string][]string{"ConfigMap": s.options.OutputConfigMaps, "Secret": s.options.OutputSecrets}
	if slices.Contains(names["ConfigMap"], kube.AnyName) {
		names["ConfigMap"] = []string{kube.AnyName}
	}
	// If any name is allowed, the cache has every ConfigMap of the cluster, and most are of no interest.
	isOutput := predicate.NewPredicateFuncs(func(object client.Object) bool {
		hasItsName := func(spec v1alpha1.Output) bool { return cmp.Or(spec.ConfigMap, spec.Secret) == object.GetName() }
		asksForIt := func(bundle client.Object) bool {
			return slices.ContainsFunc(bundle.(*v1alpha1.TrustBundle).Spec.Outputs, hasItsName)
		}
		return object.GetLabels()[v1alpha1.LabelOutputOf] != "" ||
			len(kube.Requests(context.Background(), s.Client, &v1alpha1.TrustBundleList{}, asksForIt)) > 0
	})
	s.outputCaches = map[kube.Reference]cache.Cache{}
	for kind := range names {
		for name := range sets.New(names[kind]...) {
			objects, err := kube.NewNamedCache(mgr, "", name)
			if err != nil {
				return err
			}
			s.outputCaches[kube.Reference{Kind: kind, Name: name}] = objects
			watches.WatchesRawSource(source.Kind[client.Object](objects, kube.Metadata(kind), itsNamespace, isOutput))
		}
	}
	if len(s.outputCaches) > 0 {
		// Retry a removal when the pod that blocked it is gone.
		watches.WatchesRawSource(s.Pods.Deleted(func(pod client.Object, q kube.Queue) {
			q.Add(kube.RequestNamed(pod.GetNamespace()))
		}))
	}
	return nil
}

// cacheOf returns nil for an output whose name the chart does not allow.
func (s *Syncer) cacheOf(spec v1alpha1.Output) cache.Cache {
	kind, name := spec.Object()
	return cmp.Or(s.outputCaches[kube.Reference{Kind: kind, Name: name}], s.outputCaches[kube.Reference{Kind: kind, Name: kube.AnyName}])
}

func notAllowed(spec v1alpha1.Output) policy.Finding {
	kind, name := spec.Object()
	return policy.Warnf(reason.OutputNotAllowed, "trustloom may not write %s %s", kind, name).WithHint("add it to the chart's output%ss", kind)
}

// OutputWarnings reports a bundle's outputs that the chart does not allow, and its former ones that are still in use.
// Neither is a refusal, so that the bundle's other objects still get its changes.
func (s *Syncer) OutputWarnings(bundle *v1alpha1.TrustBundle) (warnings policy.Findings) {
	for _, spec := range bundle.Spec.Outputs {
		if s.cacheOf(spec) == nil {
			warnings = append(warnings, notAllowed(spec))
		}
	}
	if examples := s.Records.formerOutputs(bundle.Name); len(examples) > 0 {
		warnings = append(warnings, policy.Warnf(reason.OutputInUse,
			"namespaces with a former output that is in use and no longer updated: %d, such as %s", len(examples), slices.Min(examples)).
			WithHint("select those namespaces again, or change the pods and workloads that name it"))
	}
	return warnings
}

func (s *Syncer) outputsIn(ctx context.Context, plan *trust.Plan, all []trust.Output) (outputs []Output, err error) {
	namespace := plan.Meta
	for _, output := range all {
		if !output.Selects(namespace) {
			continue
		}
		kind, name := output.Spec.Object()
		o := Output{Output: output, Object: Object{Key: Key{namespace.Name, kind, name}}}
		if objects := s.cacheOf(output.Spec); objects == nil {
			o.Obstacle = notAllowed(output.Spec).String()
		} else if o.Object, err = s.lookUp(ctx, objects, o.Key); err != nil {
			return nil, err
		} else {
			o.Obstacle = output.Obstacle(namespace, o.Cached, all, s.Settings)
		}
		outputs = append(outputs, o)
	}
	if len(outputs) > 0 {
		s.fillDesired(ctx, plan, outputs)
	}
	return outputs, nil
}

// fillDesired works out what each output is to hold. A stored bundle that is damaged counts as missing, and its status says so.
func (s *Syncer) fillDesired(ctx context.Context, plan *trust.Plan, outputs []Output) {
	var distrust certs.Distrust
	for _, name := range plan.Bundles {
		if stored, _ := s.resolver.Load(ctx, name); stored != nil && (plan.Catalog.Bundle(name).Exists() || plan.History.Bundles[name] != "") {
			distrust = distrust.With(stored.Content.Distrust)
		}
	}
	for i, o := range outputs {
		if stored, _ := s.resolver.Load(ctx, o.Bundle.Name); stored.BelongsTo(o.Bundle) {
			outputs[i].Desired, outputs[i].BundleRevision = stored.ForOutputs, stored.ForOutputs.Revision
			distrust = distrust.With(stored.Content.Distrust)
		}
	}
	for i, o := range outputs {
		if o.Desired == nil || len(distrust) == 0 {
			continue
		}
		type withoutKey struct{ revision, distrust string }
		outputs[i].Desired, _ = cached(s.rendered, withoutKey{o.Desired.Revision, distrust.Header()}, func() (*store.Bundle, error) {
			// An output that loses nothing keeps its revision, so that it is not written again.
			if _, lost := distrust.Split(o.Desired.Content.All().Certificates()); len(lost) == 0 {
				return o.Desired, nil
			}
			content := o.Desired.Content.Without(distrust)
			return &store.Bundle{Content: content, Revision: content.Revision()}, nil
		})
	}
}

func (s *Syncer) syncOutputs(ctx context.Context, all *outcomes, snapshot Snapshot, n *Namespace) error {
	if len(s.outputCaches) == 0 {
		return nil
	}
	for _, o := range n.Outputs {
		if o.Obstacle == "" {
			s.record(all, &o.Object, s.syncOutput(ctx, n.Meta, &o))
		}
	}
	former, err := s.formerOutputsIn(ctx, snapshot, n)
	if err == nil {
		// They share one record and its pace, since a tenant can label any number of objects as outputs.
		key := retiredKey(n.Meta.Name)
		o := Object{Key: key, Cached: n.Meta, Record: s.Records.Get(key)}
		s.record(all, &o, s.retire(ctx, &o, former))
	}
	return err
}

func (s *Syncer) syncOutput(ctx context.Context, namespace metav1.ObjectMeta, o *Output) error {
	stored := o.Desired
	if stored == nil {
		return emptyBundle(o.Bundle.Name)
	}
	s.retryIfUnblocked(&o.Record)
	revision := stored.Revision + "-" + store.Layout(o.Spec)
	_, err := s.write(ctx, &o.Object, desired{
		inputs: o.Bundle.Name + "=" + revision, revisions: map[string]string{o.Bundle.Name: revision},
		mayWait: func() (bool, error) {
			// A pod may be waiting for the first object in a new namespace.
			isFirst := o.Cached.Name == "" && time.Since(namespace.CreationTimestamp.Time) < budgetWindow
			return !isFirst && !o.IsAnnotatedWith(stored.Revision), nil
		},
		apply: func(current client.Object) (client.Object, error) { return s.applyOutput(ctx, o, stored, current) },
	})
	return err
}

func (s *Syncer) applyOutput(ctx context.Context, o *Output, stored *store.Bundle, current client.Object) (client.Object, error) {
	// Only the cached version was checked for an obstacle.
	if current.GetResourceVersion() != o.Cached.ResourceVersion {
		return nil, waitError{kube.CacheLag}
	}
	wanted := store.Content{Output: o.Output, Revision: stored.Revision, Keys: trust.OutputKeys(o.Spec), Files: map[v1alpha1.Format][]byte{}}
	withFormerKeys := kube.Merged(store.WrittenKeys(current), wanted.Keys)
	losesKeys := len(withFormerKeys) > len(wanted.Keys)
	// A tenant can write the annotation, so the record is asked too.
	changesCAs := o.Cached.Name != "" && o.Cached.Annotations[v1alpha1.AnnotationRevision] != stored.Revision &&
		!o.Written.Has(o.Bundle.Name, stored.Revision)

	var users []kube.User
	if losesKeys || changesCAs {
		reference := kube.Reference{Kind: o.Key.Kind, Name: o.Key.Name}
		byObject, err := s.usersOf(ctx, o.Key.Namespace, losesKeys, reference)
		if err != nil {
			return nil, err
		}
		users = byObject[reference]
	}
	if changesCAs {
		o.Readers = Readers{slices.DeleteFunc(slices.Clone(users), isWorkload), time.Now()}
	}
	if losesKeys && len(users) > 0 {
		// A pod whose volume names a missing key stops getting updates, so keep the former keys current for now.
		wanted.Keys = withFormerKeys
		o.blockers.set(users[:1])
	} else {
		o.blockers.set(nil)
	}
	for _, format := range wanted.Keys {
		key := [2]string{stored.Revision, string(format)}
		file, err := cached(s.rendered, key, func() ([]byte, error) { return stored.Content.Encode(format) })
		if err != nil {
			return nil, err
		}
		wanted.Files[format] = file
	}
	return wanted.Onto(current)
}
