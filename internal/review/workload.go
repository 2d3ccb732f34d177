package review

import (
	"context"
	"errors"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// A ConfigMap that is about to be created normally takes milliseconds. Waiting for it lets the pod start at
// the kubelet's first try, and gives the controller time to report that it cannot write it.
const (
	configMapPatience = time.Second
	configMapPoll     = 20 * time.Millisecond
)

func (r *Reviewer) pod(ctx context.Context, request Request) (Verdict, error) {
	if request.Old != nil && request.SubResource != "ephemeralcontainers" {
		return Verdict{Reason: reason.Unchanged}, nil
	}
	return r.mutate(ctx, request, func(facts inject.Facts) (inject.Mutation, error) {
		if request.Old != nil {
			return inject.MutateEphemeralContainers(request.Object, request.Old, facts)
		}
		if pod := request.Pod; pod != nil {
			request.Pod = nil // The rules change it, so a second try must decode it again.
			return inject.MutateDecodedPod(pod, facts)
		}
		return inject.MutatePod(request.Object, facts)
	})
}

func (r *Reviewer) daemonSet(ctx context.Context, request Request) (Verdict, error) {
	return r.mutate(ctx, request, func(facts inject.Facts) (inject.Mutation, error) {
		return inject.MutateDaemonSet(request.Object, request.Old, facts)
	})
}

// template says what the pods of any workload would get.
func (r *Reviewer) template(ctx context.Context, request Request) (Verdict, error) {
	verdict, err := r.mutate(ctx, request, func(facts inject.Facts) (inject.Mutation, error) {
		return inject.MutateWorkload(request.Kind, request.Object, facts)
	})
	if errors.Is(err, inject.ErrNotWorkload) {
		err = ErrNoRule
	}
	return verdict, err
}

// mutate gathers the facts and calls decide. If the patch needs a ConfigMap that is about to be written, it waits for that.
func (r *Reviewer) mutate(ctx context.Context, request Request, decide func(inject.Facts) (inject.Mutation, error)) (Verdict, error) {
	var mutation inject.Mutation
	var decidedBy inject.Facts
	for giveUp := time.Now().Add(configMapPatience); ; time.Sleep(configMapPoll) {
		facts, err := r.WorkloadFacts(ctx, request.Namespace)
		if err != nil {
			return Verdict{}, err
		}
		overdue := time.Now().After(giveUp) || ctx.Err() != nil
		if overdue && facts.Delivery != nil {
			facts.Delivery.Overdue = true
		}
		// A large pod is costly to decide on, so decide again only if the facts have changed.
		if mutation.Awaited && !overdue && reflect.DeepEqual(facts.Delivery, decidedBy.Delivery) && reflect.DeepEqual(facts.TLS, decidedBy.TLS) {
			continue
		}
		if mutation, err = decide(facts); err != nil || !mutation.Awaited || overdue {
			return verdictOn(request, mutation), err
		}
		decidedBy = facts
	}
}

func verdictOn(request Request, mutation inject.Mutation) Verdict {
	verdict := Verdict{Findings: mutation.Findings, Patch: mutation.Patch, Reason: mutation.Reason, Injected: mutation.Injected}
	// The API server has not yet validated the reference, and the recorder keeps it in memory.
	const longestReference = 1024
	owner := mutation.Owner
	if request.Kind == PodKind && owner != nil && len(mutation.Findings) > 0 && owner.Size() <= longestReference {
		verdict.EventOn = &corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: request.Namespace, Name: owner.Name, UID: owner.UID}
	}
	return verdict
}

func (r *Reviewer) namespace(ctx context.Context, request Request) (Verdict, error) {
	namespace, old, err := decodeBoth[metav1.PartialObjectMetadata](request)
	if err != nil {
		return Verdict{}, err
	}
	var before map[string]string
	if old != nil {
		before = old.Annotations
	}
	findings := policy.CheckNamespace(namespace.ObjectMeta, before, r.Settings)
	if !findings.Refused() {
		findings = append(findings, r.source().missingBundles(ctx, namespace.ObjectMeta)...)
	}
	conflicts, err := r.checkNamespaceTLS(ctx, namespace.ObjectMeta, before)
	return Verdict{Findings: append(findings, conflicts...)}, err
}

func (c cluster) missingBundles(ctx context.Context, namespace metav1.ObjectMeta) (warnings policy.Findings) {
	if bundles := new(v1alpha1.TrustBundleList); c.Cache.List(ctx, bundles) == nil {
		warnings = inject.CheckNamespaceBundles(namespace, bundles.Items)
	}
	return warnings
}
