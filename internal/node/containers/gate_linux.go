package containers

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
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
	// longestGate lets a pod start within a minute. The kubelet tries a restarted container for the
	// fourth time after 40 s or a little more, and for the fifth only after 80 s.
	longestGate = 35 * time.Second
)

// gate has the one method that the runtime calls. It must never get RunPodSandbox: an error from that
// leaves a record behind, over which containerd ends at its next start.
type gate struct{}

// CreateContainer refuses a container that would miss its merge. The kubelet tries again, and counts no restart.
func (g gate) CreateContainer(_ context.Context, pod *api.PodSandbox, described *api.Container) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	if trustVolume(pod, described) == "" || g.isOpen() {
		return nil, nil, nil
	}
	return nil, nil, fmt.Errorf("waiting for trustloom's node agent, which adds the pod's CAs to this container; "+
		"the wait ends %s after the container runtime started, with or without the agent", longestGate)
}

// isOpen also holds if the file cannot be looked at.
func (gate) isOpen() bool {
	_, err := os.Stat(connectedFile)
	return !errors.Is(err, fs.ErrNotExist)
}

// runGate is the gate's program. When it ends, for whatever cause, the runtime goes on without it.
func runGate() error {
	// The agent cannot connect before the runtime has started its own plugins. If the file stays, the gate is open.
	_ = os.Remove(connectedFile)
	client, err := stub.New(gate{}, stub.WithLogger(nriLogger{}))
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- client.Run(context.Background()) }()
	for began := time.Now(); time.Since(began) < longestGate; {
		select {
		case err := <-ended:
			return err
		case <-time.After(reconnectPause):
		}
		if (gate{}).isOpen() {
			return nil
		}
	}
	// No agent has come, so it may have left for good. One that comes later installs the gate again.
	return os.Remove(gateFile)
}

func (p *plugin) openGate() error {
	name, err := p.host.Resolve(connectedFile)
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, nil, 0o600))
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
		err = copyWhole(program, name)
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
