package distribution

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// output is one object that a bundle asks for in a namespace.
type output struct {
	trust.Output
	at place
	// existing is the object's metadata, and empty if there is none.
	existing metav1.ObjectMeta
	// obstacle says why the object is left alone, if it is.
	obstacle string
}

func (o output) holds(revision string) bool {
	return o.existing.Labels[v1alpha1.LabelOutputOf] == o.Bundle.Name && o.existing.Annotations[v1alpha1.AnnotationRevision] == revision &&
		o.existing.Annotations[install.AnnotationLayout] == store.Layout(o.Spec)
}

func (d *distributor) watchOutputs(watches *builder.Builder, onObject handler.EventHandler) {
	if len(d.outputs) == 0 {
		return
	}
	// Where any name is allowed, the cache has every ConfigMap of the cluster.
	matters := predicate.NewPredicateFuncs(func(object client.Object) bool {
		hasItsName := func(output v1alpha1.Output) bool { _, name := output.Object(); return name == object.GetName() }
		claims := func(bundle client.Object) bool {
			return slices.ContainsFunc(bundle.(*v1alpha1.TrustBundle).Spec.Outputs, hasItsName)
		}
		return object.GetLabels()[v1alpha1.LabelOutputOf] != "" || len(kube.Requests(context.Background(), d.client, &v1alpha1.TrustBundleList{}, claims)) > 0
	})
	for allowed, objects := range d.outputs {
		watches.WatchesRawSource(source.Kind[client.Object](objects, kube.Metadata(allowed.Kind), onObject, matters))
	}
	// What has stayed for a pod's sake may go with it.
	watches.WatchesRawSource(d.pods.Deleted(func(pod client.Object, q kube.Queue) { q.Add(kube.RequestForNamespace(pod)) }))
}

// cacheOf returns nil for an output whose name the chart does not allow.
func (d *distributor) cacheOf(output v1alpha1.Output) cache.Cache {
	kind, name := output.Object()
	return cmp.Or(d.outputs[kube.Reference{Kind: kind, Name: name}], d.outputs[kube.Reference{Kind: kind, Name: kube.AnyName}])
}

func notAllowed(output v1alpha1.Output) policy.Finding {
	kind, name := output.Object()
	return policy.Finding{
		Severity: policy.Warning, Reason: reason.OutputNotAllowed,
		Message: fmt.Sprintf("trustloom may not write %s %s", kind, name), Hint: fmt.Sprintf("add it to the chart's output%ss", kind),
	}
}

// checkOutputNames only warns, so that the bundle's other places still get its changes.
func (d *distributor) checkOutputNames(outputs []v1alpha1.Output) (findings policy.Findings) {
	for _, output := range outputs {
		if d.cacheOf(output) == nil {
			findings = append(findings, notAllowed(output))
		}
	}
	return findings
}

func (d *distributor) outputsIn(ctx context.Context, namespace metav1.ObjectMeta, claims []trust.Output) (outputs []output, err error) {
	for _, claim := range claims {
		if !claim.Selects(namespace) {
			continue
		}
		kind, name := claim.Spec.Object()
		o := output{Output: claim, at: place{namespace.Name, kind, name}}
		if objects := d.cacheOf(claim.Spec); objects == nil {
			o.obstacle = notAllowed(claim.Spec).String()
		} else if o.existing, err = kube.FindMetadata(ctx, objects, kind, namespace.Name, name); err != nil {
			return nil, err
		} else {
			o.obstacle = claim.Obstacle(namespace, o.existing, claims, d.Settings)
		}
		outputs = append(outputs, o)
	}
	return outputs, nil
}

func (d *distributor) visitOutputs(ctx context.Context, visits *round, namespace metav1.ObjectMeta, bundles []v1alpha1.TrustBundle) error {
	if len(d.outputs) == 0 || namespace.DeletionTimestamp != nil {
		return nil
	}
	outputs, err := d.outputsIn(ctx, namespace, trust.Outputs(bundles))
	if err != nil {
		return err
	}
	for _, o := range outputs {
		if o.obstacle == "" {
			d.visit(visits, o.at, o.existing.UID, func(last *entry) error { return d.deliverOutput(ctx, namespace, o, last) })
		}
	}
	unwanted, err := d.unwantedOutputs(ctx, namespace.Name, outputs, bundles)
	// They share one entry and its pace, since a tenant can label any number of objects as outputs.
	d.visit(visits, namespaceItself(namespace.Name), namespace.UID, func(last *entry) error { return d.retire(ctx, unwanted, last) })
	return err
}

func (d *distributor) deliverOutput(ctx context.Context, namespace metav1.ObjectMeta, o output, last *entry) error {
	good, err := d.load(ctx, o.Bundle.Name)
	if err != nil {
		return err
	} else if !good.isOf(o.Bundle) {
		return &noContentError{o.Bundle.Name}
	}
	good = good.ofOutputs
	d.noticeGoneUsers(last)
	revision := good.revision + "-" + store.Layout(o.Spec)
	return d.carryOut(ctx, last, order{
		version: o.existing.ResourceVersion, inputs: o.Bundle.Name + "=" + revision, revisions: map[string]string{o.Bundle.Name: revision},
		budgeted: func() (bytes int64, err error) {
			// A pod may be waiting for a repair, or for a new namespace's object.
			needsRepair := last.version != "" && last.version != o.existing.ResourceVersion
			isNew := o.existing.Name == "" && time.Since(namespace.CreationTimestamp.Time) < budgetWindow
			if needsRepair || isNew || o.holds(good.revision) {
				return 0, nil
			}
			keys := trust.OutputKeys(o.Spec)
			files, err := d.encode(good, keys)
			for _, format := range keys {
				bytes += int64(len(files[format]))
			}
			return bytes, err
		},
		write: func() (before, after client.Object, err error) { return d.writeOutput(ctx, o, good, last) },
	})
}

func (d *distributor) writeOutput(ctx context.Context, o output, good *content, last *entry) (current, next client.Object, err error) {
	current = store.NewOutput(o.at.kind, client.ObjectKey{Namespace: o.at.namespace, Name: o.at.name})
	if o.existing.Name != "" {
		if err := d.live.Get(ctx, client.ObjectKeyFromObject(current), current); client.IgnoreNotFound(err) != nil {
			return nil, nil, err
		}
	}
	// Whose it is was decided on the version in the cache.
	if current.GetResourceVersion() != o.existing.ResourceVersion {
		return nil, nil, &waitError{kube.CacheLag}
	}
	wanted := store.Content{Output: o.Output, Revision: good.revision, Keys: trust.OutputKeys(o.Spec)}
	withFormer := kube.Merged(store.WrittenKeys(current), wanted.Keys)
	losesKeys := len(withFormer) > len(wanted.Keys)
	// A tenant can write the annotation, so the ledger has the last word once it knows the object.
	changesCAs := o.existing.Name != "" && o.existing.Annotations[v1alpha1.AnnotationRevision] != good.revision && !last.wrote(o.Bundle.Name, good.revision)
	reference := kube.Reference{Kind: o.at.kind, Name: o.at.name}
	var users map[kube.Reference][]kube.User
	if losesKeys {
		users, err = d.usersOf(ctx, o.at.namespace, reference)
	} else if changesCAs {
		users, err = d.podsNaming(ctx, o.at.namespace, reference)
	}
	if err != nil {
		return nil, nil, err
	}
	if changesCAs {
		last.readers = slices.DeleteFunc(slices.Clone(users[reference]), func(user kube.User) bool { return !user.IsPod() })
		last.readersSince = time.Now()
	}
	// Taking a key away would freeze the files of a pod whose volume names it, so until then it is kept current.
	if losesKeys && len(users[reference]) > 0 {
		wanted.Keys = withFormer
		last.stayFor(users[reference][:1])
	} else {
		last.stayFor(nil)
	}
	if wanted.Files, err = d.encode(good, wanted.Keys); err != nil {
		return nil, nil, err
	}
	if next, err = wanted.Onto(current); err != nil {
		return nil, nil, err
	}
	return current, next, kube.Write(ctx, d.client, current, next)
}

// wrote reports whether an output's last write was of this revision, in any layout.
func (e *entry) wrote(bundle, revision string) bool {
	return strings.HasPrefix(e.revisions[bundle], revision+"-")
}

// encode returns files that are shared between namespaces, and must not be changed.
func (d *distributor) encode(good *content, keys map[string]v1alpha1.Format) (map[v1alpha1.Format][]byte, error) {
	files := map[v1alpha1.Format][]byte{}
	for _, format := range keys {
		key := [2]string{good.revision, string(format)}
		file, found := d.rendered.Get(key)
		if !found {
			var err error
			if file, err = good.Encode(format); err != nil {
				return nil, err
			}
			d.rendered.Add(key, file)
		}
		files[format] = file.([]byte)
	}
	return files, nil
}
