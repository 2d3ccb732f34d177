package containers

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"
	"golang.org/x/sys/unix"

	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/node/machine/installer"
)

// The gate is a copy of this program that the runtime starts before any container. After a reboot the kubelet
// starts all pods at once, and the gate keeps those with the target image waiting until the agent is connected.
const (
	// gateName must be two digits, a dash and a name. Any other program in the folder keeps NRI from starting.
	gateName = "05-trustloom-gate"
	gateFile = "/opt/nri/plugins/" + gateName
	// connectedFile is removed by the gate when it starts, and made by the agent when it connects.
	connectedFile = installer.StateFolder + "/connected"
	// The gate gives up when both of these have passed. The kubelet tries a refused container every 10 to 15 s,
	// and one that has run before for the fourth time no sooner than 40 s after the runtime's start. The fifth
	// try comes only after 80 s, so a longer wait would hold pods for more than a minute.
	waitAfterRuntime  = 35 * time.Second
	waitAfterFirstPod = 25 * time.Second
)

var errHeld = errors.New("waiting for trustloom's node agent, which adds the pod's CAs to this container; " +
	"it starts within a minute, with or without the agent")

var errNotRun = errors.New("the runtime did not run it at its last start")

// gate has the one method that the runtime calls. It must never get RunPodSandbox: an error from that
// leaves a record behind, over which containerd ends at its next start.
type gate struct {
	// root is the node's /.
	root      string
	startedAt time.Time
	// firstPodAt is when the kubelet began to start the API server's pods, of which the agent is one.
	// That can be minutes after the runtime's start, as when the control plane is booting too.
	firstPodAt atomic.Pointer[time.Time]
}

// newGate closes the gate. The agent cannot connect before the runtime has started its own plugins.
func newGate(root string) *gate {
	// If the file stays, the gate is open.
	_ = os.Remove(filepath.Join(root, connectedFile))
	return &gate{root: root, startedAt: time.Now()}
}

// CreateContainer refuses a container that would miss its merge. The kubelet tries again, and counts no restart.
func (g *gate) CreateContainer(_ context.Context, pod *api.PodSandbox, described *api.Container) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	needsAgent := trustVolume(pod, described) != ""
	if isStatic := pod.GetAnnotations()["kubernetes.io/config.source"] == "file"; needsAgent || !isStatic {
		g.firstPodAt.CompareAndSwap(nil, new(time.Now()))
	}
	if needsAgent && !g.isOpen() {
		return nil, nil, errHeld
	}
	return nil, nil, nil
}

// isOpen also holds if the file cannot be looked at.
func (g *gate) isOpen() bool {
	_, err := os.Stat(filepath.Join(g.root, connectedFile))
	return !errors.Is(err, fs.ErrNotExist)
}

// awaitAgent returns when the agent has connected, the runtime has gone, or the time is up.
func (g *gate) awaitAgent(runtimeGone <-chan error) error {
	for !g.isOpen() {
		first := g.firstPodAt.Load()
		if first != nil && time.Since(*first) >= waitAfterFirstPod && time.Since(g.startedAt) >= waitAfterRuntime {
			// The agent may have left for good. One that comes later installs the gate again.
			return os.Remove(filepath.Join(g.root, gateFile))
		}
		select {
		case err := <-runtimeGone:
			return err
		case <-time.After(reconnectPause):
		}
	}
	return nil
}

// runGate is the gate's program. When it ends, for whatever cause, the runtime goes on without it.
func runGate() error {
	g := newGate("/")
	client, err := stub.New(g, stub.WithLogger(nriLogger{}))
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- client.Run(context.Background()) }()
	return g.awaitAgent(ended)
}

func (p *plugin) openGate() error {
	name, err := p.host.Resolve(connectedFile)
	if err != nil {
		return err
	}
	if _, err := os.Stat(name); err == nil {
		// Its time must stay as it is, for checkGateRan.
		return nil
	}
	err = errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, nil, 0o600))
	// The clock may have been set back since the runtime started, as it often is at a boot.
	copyTime(p.nodeRoot.Stat(api.DefaultSocketPath), name)
	return err
}

// copyTime gives a file the time of a model, if there is one. A failure can only mislead checkGateRan.
func copyTime(model fs.FileInfo, name string) {
	if model != nil {
		_ = os.Chtimes(name, time.Time{}, model.ModTime())
	}
}

// checkGateRan fails if the runtime has started without running the gate, which would have removed connectedFile.
// A runtime makes its NRI socket anew at each start.
func (p *plugin) checkGateRan() error {
	socket := p.nodeRoot.Stat(api.DefaultSocketPath)
	wasThere := func(file fs.FileInfo) bool { return file != nil && file.ModTime().Before(socket.ModTime()) }
	if socket != nil && wasThere(p.nodeRoot.Stat(gateFile)) && wasThere(p.host.Stat(connectedFile)) {
		return errNotRun
	}
	return nil
}

// installing keeps the work for two connections from sharing the temporary file.
var installing sync.Mutex

// installGate goes through /proc. A mount of the folder would fail the agent's pod where /opt is read-only.
func (p *plugin) installGate() error {
	installing.Lock()
	defer installing.Unlock()
	const program = "/proc/self/exe"
	name, err := p.nodeRoot.Resolve(gateFile)
	if err != nil {
		return err
	}
	if installed := checksumOf(name); installed == "" || installed != checksumOf(program) {
		// An upgrade must not hide how long the runtime has had a gate to run.
		earlier := p.nodeRoot.Stat(gateFile)
		err = copyWhole(program, name)
		copyTime(earlier, name)
	}
	// Only under its final name may it be executable.
	if err == nil {
		err = os.Chmod(name, 0o700)
	}
	// Older runtimes fail over a plugin that they cannot run, as on a file system with noexec.
	if err == nil {
		if err = unix.Access(name, unix.X_OK); err != nil {
			_ = os.Remove(name)
		}
	}
	if wrapped, ok := errors.AsType[*fs.PathError](err); ok {
		return wrapped.Err
	}
	return err
}

// checksumOf returns "" for a file that cannot be read.
func checksumOf(name string) string {
	file, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return ""
	}
	return string(hash.Sum(nil))
}

// copyWhole never holds the file in memory, and leaves no part of it under its name after a power cut.
func copyWhole(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	temp, err := os.OpenFile(filepath.Join(filepath.Dir(to), host.TempName), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(temp, source)
	if err = errors.Join(err, temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), to)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}
