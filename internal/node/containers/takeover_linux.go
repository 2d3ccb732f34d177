package containers

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/node/machine/installer"
)

// lockFile is locked by the one agent that may write on the node.
const lockFile = installer.StateFolder + "/agent.lock"

func (p *plugin) TakeOver(ctx context.Context) error {
	name, err := p.host.Resolve(lockFile)
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o755)); err != nil {
		return err
	}
	if p.lock, err = os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	err = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		err := unix.Flock(int(p.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if errors.Is(err, unix.EWOULDBLOCK) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return err
	}
	if p.recordsSince, err = p.records.completeSince(); err == nil {
		close(p.tookOver)
	}
	return err
}

// afterTakeOver does some work in the background, as soon as this agent may write.
func (p *plugin) afterTakeOver(work func()) {
	go func() {
		select {
		case <-p.tookOver:
			work()
		case <-p.lifetime.Done():
		}
	}()
}

// Remove takes the gate, and all that this package keeps besides the containers' records, off a node.
func Remove(h *host.Host) error {
	return errors.Join(rootOf(h).Remove(gateFile), h.Remove(imagesFolder), h.Remove(sharedFolder), h.Remove(connectedFile), h.Remove(lockFile))
}
