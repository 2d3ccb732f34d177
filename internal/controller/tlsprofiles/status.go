// Package tlsprofiles keeps each TLSProfile's status.
package tlsprofiles

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/clustertls"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/tlsprofile"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	conditionReady     = "Ready"
	conditionCompliant = "Compliant"
	conditionStalled   = "Stalled"
)

var profileKind = v1alpha1.GroupVersion.WithKind("TLSProfile").GroupKind()

// reporter validates stored profiles again, since limits and namespaces change after admission.
type reporter struct {
	client client.Client
	source *clustertls.Source
	limits policy.TLSLimits
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, profiles *clustertls.Source, limits policy.TLSLimits) error {
	r := &reporter{mgr.GetClient(), profiles, limits}
	// Which namespaces follow the default depends on which other profiles exist.
	everyProfile := kube.EnqueueAll(r.client, &v1alpha1.TLSProfileList{}, nil)
	return kube.NewController(mgr, "tls-profile", 1).
		Watches(&v1alpha1.TLSProfile{}, everyProfile).
		Watches(kube.Metadata("Namespace"), everyProfile, builder.WithPredicates(predicate.AnnotationChangedPredicate{})).
		Complete(reconcile.AsReconciler(r.client, r))
}

func (r *reporter) Reconcile(ctx context.Context, profile *v1alpha1.TLSProfile) (_ reconcile.Result, err error) {
	facts := tlsprofile.Facts{Limits: r.limits}
	if facts.Profiles, err = r.source.Profiles(ctx); err != nil {
		return reconcile.Result{}, err
	}
	if facts.Namespaces, err = clustertls.LimitedNamespaces(ctx, r.client); err != nil {
		return reconcile.Result{}, err
	}
	before := profile.Status.DeepCopy()
	if err := fillStatus(profile, facts); err != nil || equality.Semantic.DeepEqual(before, &profile.Status) {
		return reconcile.Result{}, err
	}
	return reconcile.Result{}, kube.IgnoreLostRace(r.client.Status().Update(ctx, profile))
}

func fillStatus(profile *v1alpha1.TLSProfile, facts tlsprofile.Facts) error {
	status := &profile.Status
	status.ObservedGeneration = profile.Generation
	set := func(kind string, value metav1.ConditionStatus, code, message string) {
		kube.SetCondition(&status.Conditions, profile.Generation, kind, value, code, message)
	}

	settings, findings := tlsprofile.Resolve(profile.Spec)
	if findings.Refused() {
		refusals := findings.Refusals()
		message := "the profile is passed over: " + refusals.String()
		if status.MinTLSVersion != "" {
			message = "the last valid settings stay in use: " + refusals.String()
		}
		set(conditionReady, metav1.ConditionFalse, refusals[0].Reason, message)
		set(conditionStalled, metav1.ConditionTrue, refusals[0].Reason, message)
		set(conditionCompliant, metav1.ConditionUnknown, reason.NotReady, "the spec is invalid")
		return nil
	}
	status.TLSSettings = settings
	meta.RemoveStatusCondition(&status.Conditions, conditionStalled)
	if len(findings) > 0 {
		set(conditionReady, metav1.ConditionTrue, reason.ResolvedWithWarnings, findings.String())
	} else {
		set(conditionReady, metav1.ConditionTrue, reason.Resolved, fmt.Sprintf("%s or later", settings.MinTLSVersion))
	}

	object, err := json.Marshal(profile)
	if err != nil {
		return err
	}
	breaches := slices.DeleteFunc(tlsprofile.Check(profileKind, object, nil, facts), func(f policy.Finding) bool {
		// Ready has already warned of bad groups, and they break no limit.
		return f.Severity != policy.Refusal && f.Reason != reason.TLSVersionConflict || f.Reason == reason.BadGroups
	})
	if len(breaches) > 0 {
		set(conditionCompliant, metav1.ConditionFalse, breaches[0].Reason, breaches.String())
	} else {
		set(conditionCompliant, metav1.ConditionTrue, reason.WithinLimits, "within the limits of the cluster and of its namespaces; trustloom tls-profile --probe says what a server accepts")
	}
	return nil
}
