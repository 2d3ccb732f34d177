package drift

import (
	"encoding/json"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// podPlace is what a pod is judged by.
type podPlace struct {
	inject.Facts
	held   trust.VolumeState
	behind bool
}

func TestPodStates(t *testing.T) {
	changed := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	at := func(seconds int) metav1.Time {
		return metav1.NewTime(changed.Add(time.Duration(seconds) * time.Second))
	}
	annotate := func(key, value string) func(p *podPlace) {
		return func(p *podPlace) { p.Namespace.Annotations = map[string]string{key: value} }
	}
	// The times are seconds after the change.
	for name, c := range map[string]struct {
		created, started, now int
		bare, woken           bool
		edit                  func(p *podPlace)
		want                  string
	}{
		"newer than the change":     {created: 1, started: 2, now: 3, want: "current "},
		"of the same second":        {created: 0, started: 2, now: 3, want: "behind NotRefreshed"},
		"woken":                     {created: -9, started: -8, now: 3, woken: true, want: "stale StartedBeforeChange"},
		"refreshed unasked":         {created: -9, started: -8, now: 120, want: "stale StartedBeforeChange"},
		"started soon after":        {created: -9, started: 5, now: 500, woken: true, want: "stale StartedBeforeChange"},
		"started again long after":  {created: -9, started: 120, now: 500, want: "current "},
		"new, but namespace behind": {created: 1, started: 2, edit: func(p *podPlace) { p.behind = true }, want: "behind NamespaceBehind"},
		"first revision": {created: -601, started: -600, want: "current ", edit: func(p *podPlace) {
			p.held.Changed = time.Time{}
		}},
		"ConfigMap made again": {created: -900, started: -899, want: "stale StartedBeforeChange", edit: func(p *podPlace) {
			p.held.Changed = time.Time{}
		}},
		"ConfigMap from inject": {created: 1, started: 2, want: "skipped NotManaged", edit: func(p *podPlace) {
			p.held.ByController, p.held.ByInject = false, true
		}},
		"injected, then opted out": {created: -9, started: -8, now: 500, edit: annotate(v1alpha1.AnnotationInject, "false"), want: "surplus NoLongerGiven"},
		"a target was added":       {created: 1, started: 2, edit: annotate(v1alpha1.AnnotationTargets, "env,java"), want: "missed TargetsChanged"},
		"missed":                   {bare: true, want: "missed NotInjected"},
		"opted out":                {bare: true, edit: annotate(v1alpha1.AnnotationInject, "false"), want: "skipped OptedOut"},
		"audit mode":               {bare: true, edit: func(p *podPlace) { p.Settings.Audit = true }, want: "skipped Audit"},
		"no bundle": {bare: true, edit: func(p *podPlace) {
			p.held, p.Delivery = trust.VolumeState{}, injecttest.DeliveryIn(p.Facts, trust.VolumeState{})
		}, want: "skipped NoBundle"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: at(c.created)}}
			pod.Spec.Containers = []corev1.Container{{Name: "app"}}
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: at(c.started)}}}}
			if !c.bare {
				object, _ := json.Marshal(pod)
				mutation, err := inject.MutatePod(object, injecttest.InNamespace())
				if err != nil {
					t.Fatal(err)
				}
				if err := json.Unmarshal(policytest.Patched(t, object, mutation.Patch), pod); err != nil {
					t.Fatal(err)
				}
			}
			if c.woken {
				pod.Annotations[v1alpha1.AnnotationRevision] = "new"
			}
			p := &podPlace{Facts: injecttest.InNamespace(), held: trust.VolumeState{ByController: true, Revision: "new", Created: at(-600).Time, Changed: changed}}
			if c.edit != nil {
				c.edit(p)
			}
			judged, err := new(Judge).Pod(p.held, pod, nil, p.Facts, p.behind, at(c.now).Time)
			if err != nil {
				t.Fatal(err)
			}
			if got := string(judged.State) + " " + judged.Reason; got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
