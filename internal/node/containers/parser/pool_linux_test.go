//go:build !race

// The race detector needs more memory and system calls than a child may have.

package parser

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"software.sslmate.com/src/go-pkcs12"
)

func TestMain(m *testing.M) {
	switch os.Args[0] {
	case ProgramName:
		_ = Serve()
	case "confined":
		tryTheLimits()
	default:
		m.Run()
	}
}

func tryTheLimits() {
	if err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), confine()); err != nil {
		panic(err)
	}
	_, openErr := unix.Open("/dev/null", unix.O_RDONLY, 0)
	_, socketErr := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	fmt.Println(errors.Is(openErr, unix.ENOSYS), errors.Is(socketErr, unix.ENOSYS), errors.Is(unix.Kill(os.Getpid(), 0), unix.ENOSYS))
	var kept [][]byte
	for range 4 * mostMemory >> 20 {
		kept = append(kept, make([]byte, 1<<20))
	}
	runtime.KeepAlive(kept)
}

func init() {
	// The test of the limits sets no_new_privs for one thread, and the filter must come from the same one.
	runtime.LockOSThread()
}

func TestAChildHasNoFilesAndLittleMemory(t *testing.T) {
	output, err := (&exec.Cmd{Path: "/proc/self/exe", Args: []string{"confined"}, Env: []string{"GOMAXPROCS=1"}}).CombinedOutput()
	if err == nil || !strings.HasPrefix(string(output), "true true true\n") || !strings.Contains(string(output), "memory") {
		t.Errorf("%v: %.500s", err, output)
	}
}

func newTestPool(t *testing.T) *Pool {
	pool := NewPool(1)
	t.Cleanup(func() {
		if len(pool.idle) > 0 {
			(<-pool.idle).end()
		}
	})
	return pool
}

func TestAChildHasNoCapabilitiesAndIsReplaced(t *testing.T) {
	pool := newTestPool(t)
	// The largest store fits within the limits.
	store := []byte(strings.Repeat(string(vendor.CertPEM), 4<<20/len(vendor.CertPEM)))
	for range 2 {
		reply, err := pool.Parse(t.Context(), Request{Content: store, Add: bundleOf(corp.CertPEM)})
		if err != nil || string(reply.Edited) != string(store)+string(corp.CertPEM) {
			t.Fatalf("%v: %s", err, reply.Problem)
		}
		used := <-pool.idle
		status := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", used.cmd.Process.Pid))))
		for _, want := range []string{"CapPrm:\t0000000000000000", "CapEff:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"} {
			if !strings.Contains(status, want) {
				t.Errorf("%q is missing from:\n%s", want, status)
			}
		}
		// A child that ends while it is idle is not the next file's fault.
		if err := used.cmd.Process.Kill(); err != nil {
			t.Fatal(err)
		}
		pool.idle <- used
	}
}

func TestACostlyFileEndsOnlyItsOwnRequest(t *testing.T) {
	pool := newTestPool(t)
	costly := Request{
		Content: must(pkcs12.Modern2023.WithIterations(MostRounds).EncodeTrustStore([]*x509.Certificate{vendor.Certificate}, "unknown")),
		Add:     bundleOf(corp.CertPEM), MostRounds: MostRounds, Passwords: make([]string, 10_000),
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := pool.Parse(ctx, costly); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("an interrupted request gave %v", err)
	}
	pool.mostCPU /= 10
	if _, err := pool.Parse(t.Context(), costly); !errors.Is(err, ErrTooCostly) {
		t.Errorf("it gave %v", err)
	}
	if reply, err := pool.Parse(t.Context(), Request{Content: corp.CertPEM}); err != nil || reply.Only != Fingerprint(corp.DER) {
		t.Errorf("the next request gave %+v and %v", reply, err)
	}
}
