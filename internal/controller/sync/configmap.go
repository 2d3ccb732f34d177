package sync

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// syncCAs brings a namespace's trustloom-ca up to date.
func (s *Syncer) syncCAs(ctx context.Context, snapshot Snapshot, n *Namespace) error {
	o := &n.CAs
	o.History = n.NextHistory()
	if !n.WantsConfigMap {
		return nil
	}
	shared, leftOut, err := s.mergeBundles(ctx, snapshot, n)
	if err != nil {
		return err
	}
	var files *corev1.ConfigMap
	d := desired{
		inputs: fmt.Sprint(shared.key, leftOut, n.team.ResourceVersion), revisions: shared.revisions,
		mayWait: func() (bool, error) { return s.casMayWait(ctx, n, shared) },
		apply: func(current client.Object) (next client.Object, err error) {
			if files, err = s.filesFor(ctx, n, shared, current.(*corev1.ConfigMap)); err != nil {
				return nil, err
			}
			return s.applyCAs(current.(*corev1.ConfigMap), files)
		},
	}
	if o.Written.sharedFile != (unique.Handle[string]{}) && o.unedited() && !n.HasTeamCAs && !maps.Equal(o.Written.Revisions, shared.revisions) {
		// The ConfigMap has nothing to preserve, so a rollout need not read it first.
		// One empty entry clears managedFields, which saves the API server from comparing the two large objects.
		d.current = &corev1.ConfigMap{ObjectMeta: *o.Cached.DeepCopy(), Data: map[string]string{v1alpha1.KeyAll: o.Written.sharedFile.Value()}}
		d.current.SetManagedFields([]metav1.ManagedFieldsEntry{{}})
	}
	hasNewInputs := o.Written.inputs != d.inputs
	written, err := s.write(ctx, o, d)
	if written == nil {
		return err
	}
	o.Cached.UID = written.GetUID()
	o.Volume = store.VolumeState(written)
	o.History = o.Volume.History
	o.Written.sharedFile = unique.Handle[string]{}
	if !n.HasTeamCAs && hasOnly(written.(*corev1.ConfigMap), files) {
		o.Written.sharedFile = unique.Make(files.Data[v1alpha1.KeyAll])
	}
	if hasNewInputs && len(leftOut) > 0 {
		s.warn(o, reason.NoBundle, emptyBundle(strings.Join(leftOut, ",")).Message+", so only the namespace's other bundles are delivered")
	}
	if hasNewInputs && files.Annotations[install.AnnotationHashedNames] == "too-large" {
		s.warn(o, reason.NoHashedNames, "the CAs do not fit a second time, so /etc/ssl/certs has no hashed names; keep only the roots, or use the target image")
	}
	return nil
}

// mergeBundles joins the stored content of a namespace's bundles. leftOut names those that have nothing for it.
func (s *Syncer) mergeBundles(ctx context.Context, snapshot Snapshot, n *Namespace) (shared sharedContent, leftOut []string, err error) {
	shared.revisions = map[string]string{}
	ready := map[string]bool{}
	var sources []string
	for _, name := range n.Bundles {
		stored, err := s.resolver.Load(ctx, name)
		revision, had := n.History.Bundles[name]
		switch {
		case err != nil:
			return shared, nil, err
		case stored == nil && revision != "":
			// Going on without the bundle would take away CAs that nobody has removed.
			return shared, nil, emptyBundle(name)
		case stored == nil || !stored.BelongsTo(snapshot.bundles[name]) && !had:
			// A deleted bundle stays in the namespaces that had it, and reaches no others.
			leftOut = append(leftOut, name)
		default:
			shared.content = shared.content.With(stored.Content)
			shared.revisions[name], ready[name] = stored.Revision, stored.Content.PublicRoots
			sources = append(sources, name+"="+stored.Revision)
		}
	}
	if !n.CanServe(ready) {
		return shared, nil, emptyBundle(leftOut[0])
	}
	shared.key = sharedKey{strings.Join(sources, ","), strings.Join(n.SelectedBy, ","), n.Files}
	return shared, leftOut, nil
}

// casMayWait is true for new revisions or hashed names in an intact ConfigMap. No pod hangs on those.
func (s *Syncer) casMayWait(ctx context.Context, n *Namespace, shared sharedContent) (bool, error) {
	has := n.ConfigMap
	lacksFiles := !has.Present || n.Files.JavaStore && !has.JavaStore
	if lacksFiles || maps.Equal(has.Bundles, shared.revisions) && has.HashedNames == n.Files.HashedNames {
		return false, nil
	}
	if n.CAs.Written.version != "" {
		return true, nil
	}
	// There is no record after a restart, so read the ConfigMap once to see whether it is intact.
	current, err := kube.Find[corev1.ConfigMap](ctx, s.Live, n.Meta.Name, v1alpha1.ConfigMapName)
	if current == nil {
		return false, err
	}
	_, hasPrivate := current.Data[v1alpha1.KeyPrivate]
	if !hasPrivate || current.Data[v1alpha1.KeyAll] == "" || has.JavaStore && len(current.BinaryData[v1alpha1.KeyJava]) == 0 {
		// No object has this version, so further tries count as repairs.
		n.CAs.Written.version = "damaged"
		return false, nil
	}
	n.CAs.Written.version = current.ResourceVersion
	return true, nil
}

// applyCAs returns a copy of trustloom-ca with these files in place of its earlier ones.
func (s *Syncer) applyCAs(current, files *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	had, exists := store.VolumeState(current), current.ResourceVersion != ""
	if exists && !had.ByController {
		if err := s.checkTakeover(had, current, files); err != nil {
			return nil, err
		}
		kube.Warn(s.Events, current, reason.TakenOver, "Deliver", "trustloom keeps this ConfigMap; put the namespace's own CAs in "+v1alpha1.TeamConfigMapName)
	}
	next := overlay(current, files)
	maps.DeleteFunc(next.Data, func(key, _ string) bool { return files.Data[key] == "" && store.HashedName.MatchString(key) })
	for _, key := range []string{install.AnnotationTeamCAs, install.AnnotationSelectedBy} {
		if files.Annotations[key] == "" {
			delete(next.Annotations, key)
		}
	}
	// A tenant can write a time in the future, which would make its pods count as behind for ever.
	if now := time.Now(); exists && had.Revision != files.Annotations[v1alpha1.AnnotationRevision] || had.Changed.After(now) {
		store.NoteChange(current, next, current.Data[v1alpha1.KeyAll], files.Data[v1alpha1.KeyAll], now)
	}
	return next, nil
}

// checkTakeover refuses to write over someone else's ConfigMap if pods would lose a CA by that.
func (s *Syncer) checkTakeover(had trust.VolumeState, current, files *corev1.ConfigMap) error {
	// A ConfigMap that lists its bundles is the controller's own, and has only lost its label.
	if !had.ByInject && len(had.Bundles) > 0 {
		return nil
	}
	keys := []string{v1alpha1.KeyPrivate}
	// The other files of trustloom inject add only the public roots of its release.
	if !had.ByInject {
		keys = append(keys, v1alpha1.KeyAll, v1alpha1.KeyJava)
	}
	var theirs []certs.Certificate
	for _, key := range keys {
		file := trust.FilesOf(current)[key]
		found, err := certs.Read(key, file)
		// Clients may use a part of a file that we refuse as a whole.
		if err != nil && len(file) > 0 {
			return Failure{Message: fmt.Sprintf("ConfigMap %s is not the controller's, and may have CAs that pods would lose: %v; or delete %[1]s",
				current.Name, err)}
		}
		theirs = append(theirs, found...)
	}
	// A distrusted CA is meant to be lost.
	distrust, _ := certs.CutHeader([]byte(files.Data[v1alpha1.KeyAll]))
	theirs, _ = distrust.Split(certs.NewBundle(theirs).Certificates())
	// The public roots do not count as lost, since the bundles decide whether pods get them.
	kept := map[string]bool{}
	for _, certificate := range slices.Concat(ownCAsIn(files), certs.PublicRoots()) {
		kept[certificate.SHA256()] = true
	}
	lost := slices.DeleteFunc(theirs, func(c certs.Certificate) bool { return kept[c.SHA256()] })
	if len(lost) == 0 {
		return nil
	}
	home := "one of the namespace's bundles"
	if s.Settings.TeamCAs {
		home = "ConfigMap " + v1alpha1.TeamConfigMapName + " or to " + home
	}
	return Failure{Message: fmt.Sprintf(
		"ConfigMap %s is not the controller's, and has CAs that pods would lose: %d, such as %q; add them to %s, or delete %[1]s to drop them",
		current.Name, len(lost), kube.Shorten(lost[0].Subject, 128), home)}
}

// overlay puts our keys, labels and annotations on a copy of current. Other people's stay.
func overlay(current, ours *corev1.ConfigMap) *corev1.ConfigMap {
	next := current.DeepCopy()
	next.Immutable = nil
	next.Labels = kube.Merged(next.Labels, ours.Labels)
	next.Annotations = kube.Merged(next.Annotations, ours.Annotations)
	// A key may be in only one of the two maps.
	maps.DeleteFunc(next.Data, func(key, _ string) bool { return ours.BinaryData[key] != nil })
	maps.DeleteFunc(next.BinaryData, func(key string, _ []byte) bool { _, isText := ours.Data[key]; return isText })
	next.Data = kube.Merged(next.Data, ours.Data)
	// The client decodes the server's answer into next, so next must not share bytes with a cache.
	next.BinaryData = kube.Merged(next.BinaryData, ours.DeepCopy().BinaryData)
	return next
}

// hasOnly reports whether a ConfigMap that was made with overlay has nothing besides ours.
func hasOnly(configMap, ours *corev1.ConfigMap) bool {
	entries := func(c *corev1.ConfigMap) int {
		return len(c.Data) + len(c.BinaryData) + len(c.Labels) + len(c.Annotations) + len(c.Finalizers) + len(c.OwnerReferences)
	}
	others := entries(configMap) - entries(ours)
	for _, key := range []string{install.AnnotationChanged, install.AnnotationRemovedCAs} {
		if _, found := configMap.Annotations[key]; found {
			others--
		}
	}
	return others == 0
}
