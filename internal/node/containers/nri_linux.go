package containers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	// pluginIndex is late, so that the variables that other plugins add are seen. If two plugins set
	// one variable, the runtime fails the container. Of two agents, the second likewise sees the first one's.
	pluginIndex      = "95"
	handshakeTimeout = 10 * time.Second
	// startGrace is how long the start of a container may be under way without a word from the runtime.
	startGrace = 2 * time.Second
)

// serve works for the runtime until the connection ends. It calls connected with what the runtime has.
func (p *plugin) serve(ctx context.Context, connected func(snapshot)) error {
	// A mount of the socket's folder would have to create that on a node without NRI.
	socket, err := p.nodeRoot.Resolve(api.DefaultSocketPath)
	if err != nil {
		return err
	}
	connection, err := net.DialTimeout("unix", socket, handshakeTimeout)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer connection.Close()
	handlers := &events{plugin: p, synchronized: make(chan snapshot, 1)}
	client, err := stub.New(handlers, stub.WithPluginName("trustloom"), stub.WithPluginIdx(pluginIndex),
		stub.WithConnection(connection), stub.WithLogger(nriLogger{}))
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- client.Run(ctx) }()
	select {
	case listed := <-handlers.synchronized:
		connected(listed)
		err = <-ended
	case err = <-ended:
	case <-time.After(handshakeTimeout):
		// Run never returns if the runtime goes away halfway through the handshake.
		return errors.New("the runtime does not answer")
	}
	return fmt.Errorf("the connection ended: %w", err)
}

// events has the methods that the runtime calls. None returns an error, since that would fail the
// container. The runtime makes one call at a time for the whole node, so none may take long either.
type events struct {
	*plugin
	synchronized chan snapshot
}

// snapshot is what the runtime had when the plugin connected.
type snapshot struct {
	pods []*api.PodSandbox
	// alive has the containers that have not ended, by ID.
	alive map[string]*api.Container
}

// Synchronize tells of the containers that are there already.
func (e *events) Synchronize(_ context.Context, pods []*api.PodSandbox, all []*api.Container) ([]*api.ContainerUpdate, error) {
	podsByID, listed := map[string]*api.PodSandbox{}, snapshot{pods, map[string]*api.Container{}}
	for _, pod := range pods {
		podsByID[pod.GetId()] = pod
	}
	for _, described := range all {
		adopt := func() {
			if ctx, c := e.add(podsByID[described.GetPodSandboxId()], described); c != nil {
				go c.adopt(ctx)
			}
		}
		switch described.GetState() {
		case api.ContainerState_CONTAINER_STOPPED:
			continue
		case api.ContainerState_CONTAINER_RUNNING, api.ContainerState_CONTAINER_PAUSED:
			adopt()
		case api.ContainerState_CONTAINER_CREATED:
			// CRI-O and older containerds go on starting containers while a plugin registers.
			time.AfterFunc(startGrace, func() {
				if first, err := e.firstProcess(described); err == nil && !first.waitsToStart() {
					adopt()
				}
			})
		}
		listed.alive[described.GetId()] = described
	}
	e.endAllBut(listed.alive)
	e.synchronized <- listed
	return nil, nil
}

// CreateContainer is the last chance to add variables. The container has no file system yet.
func (e *events) CreateContainer(ctx context.Context, pod *api.PodSandbox, described *api.Container) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	volume := trustVolume(pod, described)
	if volume == "" {
		return nil, nil, nil
	}
	var all []byte
	if root, err := os.Open(e.nodeRoot.Root); err == nil {
		defer root.Close()
		if !distrustsNothing(ctx, root, volume) {
			// A file that cannot be read distrusts nothing either.
			all, _ = e.nodeRoot.Read(path.Join(volume, v1alpha1.KeyAll))
		}
	}
	return &api.ContainerAdjustment{Env: variablesFor(pod, described, all)}, nil, nil
}

// StartContainer comes just before the container's program runs.
func (e *events) StartContainer(call context.Context, pod *api.PodSandbox, described *api.Container) error {
	if ctx, c := e.add(pod, described); c != nil {
		c.hold(ctx, call)
	}
	return nil
}

// StopContainer comes when the container has ended.
func (e *events) StopContainer(_ context.Context, _ *api.PodSandbox, described *api.Container) ([]*api.ContainerUpdate, error) {
	e.end(described.GetId())
	return nil, nil
}

// RemoveContainer comes when the kubelet has no more use for an ended container.
func (e *events) RemoveContainer(_ context.Context, _ *api.PodSandbox, described *api.Container) error {
	e.remove(described.GetId())
	return nil
}

// nriLogger keeps the library's errors, and drops its account of each handshake.
type nriLogger struct{}

func (nriLogger) Debugf(context.Context, string, ...any) {}
func (nriLogger) Infof(context.Context, string, ...any)  {}
func (nriLogger) Warnf(context.Context, string, ...any)  {}

func (nriLogger) Errorf(_ context.Context, format string, args ...any) {
	log.Log.Error(fmt.Errorf(format, args...), "NRI")
}
