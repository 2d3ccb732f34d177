package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const teams = 9

var errList = errors.New("the list has failed")

// podServer answers lists of pods in pages, which the fake client cannot.
type podServer struct {
	client.Client
	pods []corev1.Pod
	// failing is a namespace whose list fails.
	failing         string
	namespacedLists atomic.Int32
}

func (s *podServer) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	asked := new(client.ListOptions).ApplyOptions(options)
	pods := s.pods
	if asked.Namespace != "" {
		if s.namespacedLists.Add(1); asked.Namespace == s.failing {
			return errList
		}
		pods = slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return pod.Namespace != asked.Namespace })
	}
	first, _ := strconv.Atoi(asked.Continue)
	end := min(first+int(asked.Limit), len(pods))
	if end < len(pods) {
		list.SetContinue(strconv.Itoa(end))
		list.SetRemainingItemCount(new(int64(len(pods) - end)))
	}
	if whole, ok := list.(*corev1.PodList); ok {
		whole.Items = pods[first:end]
	}
	return nil
}

func scannerOfTeams(podsEach int) (*Scanner, *podServer) {
	server := &podServer{}
	scanner := &Scanner{Client: server, Interactive: true, Namespaces: map[string]*Namespace{}}
	for team := range teams {
		namespace := fmt.Sprint("team", team)
		scanner.Namespaces[namespace] = &Namespace{}
		for i := range podsEach {
			server.pods = append(server.pods, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint(namespace, "-", i)}})
		}
	}
	return scanner, server
}

func TestEachPodIsVisitedOnceAndInOrderHoweverItIsListed(t *testing.T) {
	for name, test := range map[string]struct {
		interactive         bool
		podsEach, wantLists int
	}{
		"the controller":        {podsEach: 600},
		"few pods":              {interactive: true, podsEach: 3},
		"a page in each":        {interactive: true, podsEach: 150, wantLists: teams},
		"several pages in each": {interactive: true, podsEach: 1100, wantLists: 3 * teams},
	} {
		scanner, server := scannerOfTeams(test.podsEach)
		scanner.Interactive = test.interactive
		var visited []string
		err := scanner.EachPod(t.Context(), func(pod *corev1.Pod) error {
			visited = append(visited, pod.Name)
			return nil
		})
		if err != nil || !slices.EqualFunc(visited, server.pods, func(name string, pod corev1.Pod) bool { return name == pod.Name }) {
			t.Errorf("%s: %d of %d pods were visited, or in another order: %v", name, len(visited), len(server.pods), err)
		}
		if lists := int(server.namespacedLists.Load()); lists != test.wantLists {
			t.Errorf("%s: %d lists of a namespace, want %d", name, lists, test.wantLists)
		}
	}
}

// synctest also fails the test if a list that was read ahead is left waiting.
func TestAnErrorEndsAScanThatReadsAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scanner, server := scannerOfTeams(1100)
		if err := scanner.EachPod(context.WithoutCancel(t.Context()), func(*corev1.Pod) error { return errFound }); !errors.Is(err, errFound) {
			t.Errorf("got %v, want the visitor's error", err)
		}
		synctest.Wait()
		server.failing = "team5"
		if err := scanner.EachPod(context.WithoutCancel(t.Context()), func(*corev1.Pod) error { return nil }); !errors.Is(err, errList) {
			t.Errorf("got %v, want the list's error", err)
		}
	})
}
