package parser

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// ProgramName is the name under which the trustloom program must call Serve.
	ProgramName = "trustloom-parser"
	// mostCPU is for one request. It is CPU time, so that a busy node does not make a file look costly.
	mostCPU      = time.Second
	cpuCheck     = 20 * time.Millisecond
	largestReply = 16 << 20
)

// ErrNoChild is the error for a fault of the node, which says nothing about the file.
var ErrNoChild = errors.New("the agent cannot start its parser")

var errChildEnded = errors.New("the parser has ended")

// Pool runs requests in child processes, which it starts as they are needed. They end with this process.
type Pool struct {
	slots   chan struct{}
	idle    chan *child
	mostCPU time.Duration
}

// NewPool returns a pool of at most size children.
func NewPool(size int) *Pool {
	return &Pool{slots: make(chan struct{}, size), idle: make(chan *child, size), mostCPU: mostCPU}
}

// Parse is a Func.
func (p *Pool) Parse(ctx context.Context, request Request) (Reply, error) {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return Reply{}, ctx.Err()
	}
	select {
	case used := <-p.idle:
		// Something else may have ended this child, so only the end of a new one is blamed on the file.
		if reply, err := p.ask(ctx, used, request); !errors.Is(err, errChildEnded) {
			return reply, err
		}
	default:
	}
	fresh, err := startChild()
	if err != nil {
		return Reply{}, fmt.Errorf("%w: %s", ErrNoChild, err.Error())
	}
	reply, err := p.ask(ctx, fresh, request)
	if errors.Is(err, errChildEnded) {
		err = ErrTooCostly
	}
	return reply, err
}

// ask returns the child to the pool if it answers within its limits, and ends it otherwise.
func (p *Pool) ask(ctx context.Context, c *child, request Request) (Reply, error) {
	var reply Reply
	limit, answered := c.cpuTime()+p.mostCPU, make(chan error, 1)
	go func() {
		c.output.N = largestReply
		err := c.requests.Encode(request)
		if err == nil {
			err = c.replies.Decode(&reply)
		}
		answered <- err
	}()
	ticker := time.NewTicker(cpuCheck)
	defer ticker.Stop()
	var failure error
	for failure == nil {
		select {
		case err := <-answered:
			if err == nil {
				p.idle <- c
				return reply, nil
			}
			failure = errChildEnded
		case <-ctx.Done():
			failure = ctx.Err()
		case <-ticker.C:
			if c.cpuTime() > limit {
				failure = ErrTooCostly
			}
		}
	}
	c.end()
	return Reply{}, failure
}

type child struct {
	cmd      *exec.Cmd
	output   *io.LimitedReader
	requests *gob.Encoder
	replies  *gob.Decoder
}

// startChild returns once the child has confined itself.
func startChild() (*child, error) {
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{ProgramName}}
	// Preemption needs signals, which the child may not send.
	cmd.Env = []string{"GOMAXPROCS=1", "GODEBUG=asyncpreemptoff=1"}
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	started := make(chan error)
	go func() {
		// The child inherits this thread's rights. The thread stays locked, so that Go never uses it again.
		runtime.LockOSThread()
		err := dropCapabilities()
		if err == nil {
			err = cmd.Start()
		}
		started <- err
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	c := &child{cmd: cmd, output: &io.LimitedReader{R: output, N: largestReply}, requests: gob.NewEncoder(input)}
	c.replies = gob.NewDecoder(c.output)
	var greeting Reply
	err := c.replies.Decode(&greeting)
	if greeting.Problem != "" {
		err = errors.New(greeting.Problem)
	}
	if err != nil {
		c.end()
		return nil, err
	}
	return c, nil
}

// cpuTime is zero for a child that has ended.
func (c *child) cpuTime() time.Duration {
	// The ID is made as clock_getcpuclockid(3) makes it.
	clock := int32(^c.cmd.Process.Pid<<3 | 2)
	var used unix.Timespec
	_ = unix.ClockGettime(clock, &used)
	return time.Duration(used.Nano())
}

func (c *child) end() {
	// Both fail only to say that it has ended.
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}
