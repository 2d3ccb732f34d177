package containers

import (
	"errors"
	"io"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/containerd/nri/pkg/api"
)

// bootedNode returns a node with the gate installed, and the gate as the runtime has just started it.
func bootedNode(t *testing.T) (*crio, *gate) {
	node := newCRIO(t)
	node.put(gateFile, "the program")
	node.put(connectedFile, "")
	return node, newGate(node.root)
}

func TestTheGateHoldsOnlyContainersThatWaitForAMerge(t *testing.T) {
	node, g := bootedNode(t)
	pod, described := node.create("shop", "app", waiting)
	expect := func(what string, pod *api.PodSandbox, described *api.Container, want error) {
		t.Helper()
		if _, _, err := g.CreateContainer(t.Context(), pod, described); !errors.Is(err, want) {
			t.Errorf("%s got %v, want %v", what, err, want)
		}
	}
	expect("a container with the target", pod, described, errHeld)
	expect("a skipped container", pod, &api.Container{}, nil)
	expect("a pod with other targets", &api.PodSandbox{Uid: pod.GetUid()}, described, nil)

	node.must(node.connect().openGate())
	expect("a container after the agent has connected", pod, described, nil)
	if node.must(g.awaitAgent(nil)); node.text(gateFile) == "" {
		t.Error("the gate has removed itself, although the agent came")
	}
}

func TestTheGateWaitsForTheKubeletBeforeItGivesUp(t *testing.T) {
	for firstPodAfter, want := range map[time.Duration]time.Duration{
		2 * time.Second: 35 * time.Second,
		5 * time.Minute: 5*time.Minute + 25*time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			node, g := bootedNode(t)
			create := func(source string) {
				pod := &api.PodSandbox{Annotations: map[string]string{"kubernetes.io/config.source": source}}
				_, _, _ = g.CreateContainer(t.Context(), pod, &api.Container{})
			}
			// A static pod starts without the API server, and so long before the agent can.
			create("file")
			time.AfterFunc(firstPodAfter, func() { create("api") })
			time.AfterFunc(firstPodAfter+20*time.Second, func() { create("api") })
			node.must(g.awaitAgent(nil))
			if waited := time.Since(g.startedAt); waited != want || node.text(gateFile) != "" {
				t.Errorf("it ended after %s, and should have removed itself after %s", waited, want)
			}
		})
	}
}

func TestTheGateStaysInstalledWhenTheRuntimeEnds(t *testing.T) {
	node, g := bootedNode(t)
	gone := make(chan error, 1)
	gone <- io.EOF
	if err := g.awaitAgent(gone); !errors.Is(err, io.EOF) || node.text(gateFile) == "" {
		t.Errorf("it ended with %v, or has removed itself", err)
	}
}

func TestARuntimeThatPassesOverTheGateIsReported(t *testing.T) {
	node := newCRIO(t)
	agent, now := node.connect(), time.Now()
	put := func(name string, age time.Duration) {
		node.put(name, "")
		node.must(os.Chtimes(node.root+name, time.Time{}, now.Add(-age)))
	}
	expect := func(when string, want error) {
		t.Helper()
		if node.must(agent.openGate()); !errors.Is(agent.checkGateRan(), want) {
			t.Errorf("%s it gave %v, want %v", when, agent.checkGateRan(), want)
		}
	}
	put(api.DefaultSocketPath, 3*time.Hour)
	put(gateFile, 2*time.Hour)
	put(connectedFile, 2*time.Hour)
	expect("before the runtime's next start", nil)
	put(api.DefaultSocketPath, time.Hour)
	expect("after a start without the gate", errNotRun)
	expect("after the agent's own restart", errNotRun)
	node.must(agent.installGate())
	expect("after an upgrade", errNotRun)
	newGate(node.root)
	expect("after a start with the gate", nil)
	put(api.DefaultSocketPath, -time.Hour)
	newGate(node.root)
	expect("after such a start with a clock that was ahead", nil)
}
