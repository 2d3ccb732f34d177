// Package process runs the programs of a test cluster.
package process

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Process is a program in the background.
type Process struct {
	// Log is the file that its output is appended to.
	Log    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs a command in the background.
func Start(log string, command ...string) (*Process, error) {
	output, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	p := &Process{Log: log, cmd: exec.Command(command[0], command[1:]...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = output, output
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		// ExitCode tells how it ended.
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// ExitCode waits for the process to end.
func (p *Process) ExitCode() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// CPU waits for the process to end, and returns the processor time that it took.
func (p *Process) CPU() time.Duration {
	<-p.exited
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

// Stop asks the process to end, and returns its exit code.
func (p *Process) Stop() int { return p.end(syscall.SIGTERM) }

// Kill ends the process with no chance to clean up.
func (p *Process) Kill() { p.end(syscall.SIGKILL) }

func (p *Process) end(signal syscall.Signal) int {
	// It fails only for a process that has ended already.
	_ = p.cmd.Process.Signal(signal)
	return p.ExitCode()
}

// Result is what a command printed, and how it ended.
type Result struct {
	Stdout, Stderr string
	// Err quotes the command and its standard error.
	Err error
}

// ExitCode is -1 if the command did not run to its end.
func (r Result) ExitCode() int {
	if exit, ok := errors.AsType[*exec.ExitError](r.Err); ok {
		return exit.ExitCode()
	} else if r.Err != nil {
		return -1
	}
	return 0
}

// Run runs a command to its end.
func Run(stdin string, command ...string) Result {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(command, " "), err, &stderr)
	}
	return Result{stdout.String(), stderr.String(), err}
}

// InRepo returns the absolute path of a file of this repository.
func InRepo(path ...string) string {
	folder, err := os.Getwd()
	for ; err == nil && folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, missing := os.Stat(filepath.Join(folder, "go.mod")); missing == nil {
			return filepath.Join(folder, filepath.Join(path...))
		}
	}
	panic("not run from inside the repository")
}

// LogFolder returns an empty folder under .build/logs, which outlives the run.
func LogFolder(name string) (string, error) {
	folder := InRepo(".build", "logs", name)
	if err := os.RemoveAll(folder); err != nil {
		return "", err
	}
	return folder, os.MkdirAll(folder, 0o755)
}
