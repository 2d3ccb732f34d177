package distribution

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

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

// deliver brings a namespace's ConfigMap up to date, and writes only if it differs.
func (d *distributor) deliver(ctx context.Context, plan *plan, last *entry) (err error) {
	if !plan.WantsConfigMap {
		return nil
	}
	wanted, err := d.mergeBundles(ctx, plan, plan.History.Bundles)
	if err != nil {
		return err
	}
	// Trying the same again would only use up the ConfigMap's pace.
	attempt := wanted.inputs(plan.team) + "@" + plan.existing.ResourceVersion
	if last.refusal != nil && last.refusal.attempt == attempt {
		return last.refusal
	}
	var configMap *corev1.ConfigMap
	isNews := last.inputs != wanted.inputs(plan.team)
	err = d.carryOut(ctx, last, order{
		version: plan.existing.ResourceVersion, inputs: wanted.inputs(plan.team), revisions: wanted.revisions,
		budgeted: func() (int64, error) { return d.bytesThatCanWait(ctx, plan, wanted, last) },
		write: func() (before, after client.Object, err error) {
			before, configMap, err = d.writeConfigMap(ctx, plan, wanted)
			return before, configMap, err
		},
	})
	if last.refusal, _ = errors.AsType[*takeoverError](err); last.refusal != nil {
		last.refusal.attempt = attempt
	}
	if err != nil || configMap == nil {
		return err
	}
	if isNews {
		d.warnOfGaps(configMap, wanted)
	}
	last.held = store.VolumeState(configMap)
	last.history = last.held.History
	return nil
}

func (d *distributor) writeConfigMap(ctx context.Context, plan *plan, wanted recipe) (current, next *corev1.ConfigMap, err error) {
	current = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: plan.namespace, Name: v1alpha1.ConfigMapName}}
	if plan.existing.Name != "" {
		if err := d.live.Get(ctx, client.ObjectKeyFromObject(current), current); client.IgnoreNotFound(err) != nil {
			return nil, nil, err
		}
	}
	if _, found := current.BinaryData[v1alpha1.KeyJava]; found {
		wanted.needs.JavaStore = true
	}
	var files *corev1.ConfigMap
	if plan.team.Name == "" {
		files, err = d.render(wanted)
	} else {
		files, err = d.renderForTeam(ctx, wanted, current)
	}
	if err != nil {
		return nil, nil, err
	}
	if err := d.checkTakeover(current, files); err != nil {
		return nil, nil, err
	}
	next = overlay(current, files)
	had, now := store.VolumeState(current), time.Now()
	// A time in the future, which a tenant can write, would have the pods count as behind for ever.
	if current.ResourceVersion != "" && had.Revision != next.Annotations[v1alpha1.AnnotationRevision] || had.Changed.After(now) {
		next.Annotations[install.AnnotationChanged] = now.UTC().Format(time.RFC3339)
	}
	if current.ResourceVersion != "" && !had.ByController {
		kube.Warn(d.events, current, reason.TakenOver, "Deliver", "trustloom keeps this ConfigMap; put the namespace's own CAs in "+v1alpha1.TeamConfigMapName)
	}
	return current, next, kube.Write(ctx, d.client, current, next)
}

func (d *distributor) warnOfGaps(configMap *corev1.ConfigMap, wanted recipe) {
	reference := configMapOf(configMap.Namespace).reference(configMap.UID)
	if len(wanted.lacking) > 0 {
		kube.Warn(d.events, reference, reason.NoBundle, "Deliver", (&noContentError{strings.Join(wanted.lacking, ",")}).Error()+", so only the namespace's other bundles are delivered")
	}
	if configMap.Annotations[install.AnnotationHashedNames] == "too-large" {
		kube.Warn(d.events, reference, reason.NoHashedNames, "Deliver", "the CAs do not fit a second time, so /etc/ssl/certs has no hashed names; keep only the roots, or use the target image")
	}
}

// mergeBundles takes the bundles that the namespace has now as held.
func (d *distributor) mergeBundles(ctx context.Context, plan *plan, held map[string]string) (recipe, error) {
	merged, ready := recipe{needs: plan.Files, selectedBy: plan.SelectedBy, revisions: map[string]string{}}, map[string]bool{}
	var sources []string
	for _, name := range plan.Bundles {
		good, err := d.load(ctx, name)
		if err != nil {
			return recipe{}, err
		}
		bundle, err := kube.Find[v1alpha1.TrustBundle](ctx, d.client, "", name)
		if err != nil {
			return recipe{}, err
		}
		// A deleted bundle stays where it is in use, and spreads no further.
		revision, has := held[name]
		if good == nil && revision != "" {
			// Going on without it would take CAs away that nobody has removed.
			return recipe{}, &noContentError{name}
		} else if good == nil || !good.isOf(bundle) && !has {
			merged.lacking = append(merged.lacking, name)
			continue
		}
		merged.bundles, ready[name] = merged.bundles.With(good.Content), good.PublicRoots
		merged.revisions[name] = good.revision
		sources = append(sources, name+"="+good.revision)
	}
	if !plan.CanServe(ready) {
		return recipe{}, &noContentError{merged.lacking[0]}
	}
	merged.sources = strings.Join(sources, ",")
	return merged, nil
}

// renderForTeam adds the CAs of the team's ConfigMap. If that is bad, the team's last good CAs stay and the bundles move on.
func (d *distributor) renderForTeam(ctx context.Context, wanted recipe, current *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	team, err := kube.Find[corev1.ConfigMap](ctx, d.live, current.Namespace, v1alpha1.TeamConfigMapName)
	if err != nil {
		return nil, err
	} else if team == nil {
		return d.render(wanted)
	}
	trust, findings := trust.TeamTrust(team)
	problem := findings.String()
	if !findings.Refused() {
		files, err := wanted.renderWith(teamTrust(trust))
		if err == nil {
			return files, nil
		}
		problem = err.Error()
	}
	kube.Warn(d.events, team, reason.BadSource, "Deliver", "the last good CAs stay: "+problem)
	lastGood := strings.Split(current.Annotations[annotationTeamCAs], ",")
	isOthers := func(c certs.Certificate) bool { return !slices.Contains(lastGood, shortHash(c)) }
	kept := teamTrust{Own: slices.DeleteFunc(certificatesIn(current, v1alpha1.KeyPrivate), isOthers)}
	for _, root := range certs.NewBundle(certs.PublicRoots()).Certificates() {
		if slices.Contains(lastGood, "-"+shortHash(root)) {
			kept.RejectedRoots = append(kept.RejectedRoots, root.SHA256())
		}
	}
	return wanted.renderWith(kept)
}

// overlay puts our keys, labels and annotations on a copy of current. Other people's stay.
func overlay(current, files *corev1.ConfigMap) *corev1.ConfigMap {
	next := current.DeepCopy()
	next.Immutable = nil
	delete(next.Annotations, annotationTeamCAs)
	delete(next.Annotations, install.AnnotationSelectedBy)
	maps.DeleteFunc(next.Data, func(key, _ string) bool {
		return files.BinaryData[key] != nil || store.HashedName.MatchString(key)
	})
	maps.DeleteFunc(next.BinaryData, func(key string, _ []byte) bool { _, ours := files.Data[key]; return ours })
	next.Labels, next.Annotations = kube.Merged(next.Labels, files.Labels), kube.Merged(next.Annotations, files.Annotations)
	// The client decodes the server's answer into next, so it must not share the store's bytes.
	next.Data, next.BinaryData = kube.Merged(next.Data, files.Data), kube.Merged(next.BinaryData, files.DeepCopy().BinaryData)
	return next
}
