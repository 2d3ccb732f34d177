package controlplane

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// Role is one of trustloom's programs, standing in for a Deployment's pod.
type Role struct {
	HealthAddress, MetricsAddress string
	Log                           string

	command []string
	process *process.Process
}

// Start starts the program, or starts it again after Stop.
func (r *Role) Start() (err error) {
	r.process, err = process.Start(r.Log, r.command...)
	return err
}

// Stop ends the program as a kubelet would, and fails unless it exits with 0.
func (r *Role) Stop() error {
	if r.process == nil {
		return nil
	}
	code := r.process.Stop()
	if r.process = nil; code != 0 {
		return fmt.Errorf("exit status %d; see %s", code, r.Log)
	}
	return nil
}

// PID returns the id of the running program.
func (r *Role) PID() int { return r.process.PID() }

// AwaitReady waits for the readiness probe to pass.
func (r *Role) AwaitReady() error {
	var ended error
	err := kubetest.Await(func() error {
		select {
		case <-r.process.Exited():
			ended = fmt.Errorf("ended with exit status %d", r.process.ExitCode())
			return nil
		default:
			_, err := get(r.HealthAddress, "/readyz")
			return err
		}
	})
	if err = errors.Join(err, ended); err != nil {
		return fmt.Errorf("%w; see %s", err, r.Log)
	}
	return nil
}

// Metrics returns what Prometheus would scrape.
func (r *Role) Metrics() (string, error) { return get(r.MetricsAddress, "/metrics") }

func get(address, path string) (string, error) {
	response, err := http.Get("http://" + address + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}
