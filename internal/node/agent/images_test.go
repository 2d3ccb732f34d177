package agent

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/node/containers"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func failing(namespace string, count int) (all []containers.Container) {
	for i := range count {
		id := fmt.Sprintf("%s%011d", namespace[:1], i)
		all = append(all, containers.Container{
			ID: id + "-and-more", Name: "app", Pod: corev1.ObjectReference{Namespace: namespace, Name: id, UID: types.UID(id)},
			Findings: host.Warning(reason.StoreNotMerged, strings.Repeat("long ", 1000), ""),
		})
	}
	return all
}

func TestOneNamespaceCannotCrowdOthersOutOfTheReport(t *testing.T) {
	listed := listContainers(slices.Concat(failing("a-crowd", 5000), failing("shop", 1)))
	size := 0
	for _, c := range listed {
		size += len(c.Message)
	}
	if len(listed) != 1000 || size > 20*512 || listed[0].ID != "s00000000000" || listed[0].Message == "" || listed[999].Reason != reason.StoreNotMerged {
		t.Errorf("%d entries with %d bytes of messages, from %+v to %+v", len(listed), size, listed[0], listed[len(listed)-1])
	}
}

func TestTheReportTellsAnAbsentAgentFromABusyOne(t *testing.T) {
	for _, test := range []struct {
		code, message string
		want          bool
	}{
		{reason.MergedLate, "it started while the node agent was away", true},
		{reason.NeverMerged, "it ran and ended", true},
		{reason.MergedLate, "it started before all its stores had the CAs, since the node agent was busy", false},
	} {
		listed := listContainers([]containers.Container{{ID: "a", Findings: host.Warning(test.code, test.message, "")}})
		if listed[0].AgentAway != test.want {
			t.Errorf("%s: agentAway should be %t", test.message, test.want)
		}
	}
}

func TestOnlyNewsOfContainersChangesTheStatus(t *testing.T) {
	var earlier v1alpha1.NodeTrust
	describeImages(&earlier.Status, &containers.Report{Containers: failing("shop", 2)}, nil)
	for count, wantChange := range map[int]bool{1: false, 2: false, 3: true} {
		status := v1alpha1.NodeTrustStatus{Conditions: slices.Clone(earlier.Status.Conditions)}
		describeImages(&status, &containers.Report{Containers: failing("shop", count)}, &earlier)
		if equality.Semantic.DeepEqual(status, earlier.Status) == wantChange {
			t.Errorf("with %d containers after 2, a change should be %t", count, wantChange)
		}
	}
	status := v1alpha1.NodeTrustStatus{Conditions: slices.Clone(earlier.Status.Conditions)}
	if describeImages(&status, nil, &earlier); len(status.Conditions)+len(status.Containers) > 0 {
		t.Errorf("with mergeImages turned off, the status is still %+v", status)
	}
}

func TestEachPodIsWarnedOnceAndNoNamespaceWaitsForAnother(t *testing.T) {
	api := fake.NewClientBuilder().WithScheme(kube.NewScheme()).Build()
	report := &containers.Report{Containers: slices.Concat(failing("a-crowd", 25), failing("shop", 1))}
	agent := &Agent{cluster: &cluster{live: api}, sentEvents: lru.New(rememberedEvents)}
	for pass, want := range []int{10, 20, 25, 25, 25} {
		if restarted := pass == 4; restarted {
			agent.sentEvents.Clear()
		}
		agent.warnPods(t.Context(), report)
		for namespace, want := range map[string]int{"a-crowd": want, "shop": 1} {
			var events corev1.EventList
			if err := api.List(t.Context(), &events, client.InNamespace(namespace)); err != nil || len(events.Items) != want {
				t.Errorf("after pass %d, %s has %d Events, want %d: %v", pass, namespace, len(events.Items), want, err)
			}
		}
	}
}

func TestAnEventIsRepeatedBeforeItExpiresWhileItStillMatters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := fake.NewClientBuilder().WithScheme(kube.NewScheme()).Build()
		report := &containers.Report{Containers: failing("shop", 1)}
		agent := &Agent{cluster: &cluster{live: api}, sentEvents: lru.New(rememberedEvents)}
		expectAfter := func(pause time.Duration, want int) {
			t.Helper()
			time.Sleep(pause)
			agent.warnPods(t.Context(), report)
			var events corev1.EventList
			if err := api.List(t.Context(), &events); err != nil || len(events.Items) != want {
				t.Errorf("there are %d Events, want %d: %v", len(events.Items), want, err)
			}
		}
		expectAfter(0, 1)
		expectAfter(time.Minute, 1)
		expectAfter(30*time.Minute, 2)
		expectAfter(30*time.Minute, 3)

		// A tenant's status ignores the Events from before a container's start, so each run that fails needs its own.
		next := report.Containers[0]
		next.ID, next.SeenAt = "second run", time.Now()
		report.Containers = append(report.Containers, next)
		expectAfter(time.Minute, 4)
		next.ID, next.SeenAt, next.Findings = "third run", time.Now(), nil
		report.Containers = append(report.Containers, next)
		expectAfter(time.Hour, 4)

		// The Events expire, and another agent finds the runs that failed.
		if err := api.DeleteAllOf(t.Context(), &corev1.Event{}, client.InNamespace("shop")); err != nil {
			t.Fatal(err)
		}
		agent.sentEvents.Clear()
		expectAfter(0, 0)

		// An init container matters until its pod has finished.
		initial := failing("shop", 1)[0]
		initial.ID, initial.Name, initial.Ended = "init", "init", true
		report.Containers = []containers.Container{initial, next}
		expectAfter(0, 1)
		expectAfter(30*time.Minute, 2)
		report.Containers[1].Ended = true
		expectAfter(time.Hour, 2)
	})
}
