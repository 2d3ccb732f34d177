package parser

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mostMemory is what a child may take beyond what it started with.
const mostMemory = 64 << 20

// allowedCalls are those that Go needs to compute, and to use the two pipes that the child has.
var allowedCalls = []uint32{
	unix.SYS_READ, unix.SYS_WRITE, unix.SYS_EXIT, unix.SYS_EXIT_GROUP, unix.SYS_RESTART_SYSCALL,
	unix.SYS_MMAP, unix.SYS_MUNMAP, unix.SYS_MADVISE, unix.SYS_MPROTECT, unix.SYS_BRK,
	unix.SYS_CLONE, unix.SYS_FUTEX, unix.SYS_SCHED_YIELD, unix.SYS_GETTID, unix.SYS_GETPID,
	unix.SYS_RSEQ, unix.SYS_SET_ROBUST_LIST,
	unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_SIGALTSTACK,
	unix.SYS_NANOSLEEP, unix.SYS_CLOCK_GETTIME, unix.SYS_GETRANDOM,
	unix.SYS_EPOLL_CREATE1, unix.SYS_EPOLL_CTL, unix.SYS_EPOLL_PWAIT, unix.SYS_EVENTFD2,
}

// Serve is the child's program. It answers requests until the agent closes its standard input.
func Serve() error {
	requests, replies := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	if err := confine(); err != nil {
		return errors.Join(err, replies.Encode(Reply{Problem: err.Error()}))
	}
	// The first reply is empty, and says that the child is ready.
	for reply := (Reply{}); ; {
		var request Request
		if err := replies.Encode(reply); err != nil {
			return err
		}
		if err := requests.Decode(&request); err != nil {
			return err
		}
		reply = answer(request)
	}
}

// dropCapabilities takes them all from the calling thread, and keeps exec from giving them back to root.
func dropCapabilities() error {
	var none [2]unix.CapUserData
	return errors.Join(
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
}

func confine() error {
	if err := limitMemory(); err != nil {
		return fmt.Errorf("limiting its memory: %w", err)
	}
	if err := filterSystemCalls(); err != nil {
		return fmt.Errorf("setting its seccomp filter: %w", err)
	}
	return nil
}

func limitMemory() error {
	usage, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var other, dataPages uint64
	if _, err := fmt.Sscan(string(usage), &other, &other, &other, &other, &other, &dataPages); err != nil {
		return err
	}
	// Go then collects garbage well before the kernel refuses it more.
	debug.SetMemoryLimit(mostMemory / 2)
	debug.SetGCPercent(40)
	limit := dataPages*uint64(os.Getpagesize()) + mostMemory
	return unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit})
}

// filterSystemCalls makes all but allowedCalls fail, in every thread. So the child can open no file
// and no socket, and can neither signal nor trace the agent.
func filterSystemCalls() error {
	architecture, known := map[string]uint32{
		"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64,
		"ppc64le": unix.AUDIT_ARCH_PPC64LE, "s390x": unix.AUDIT_ARCH_S390X,
	}[runtime.GOARCH]
	if !known {
		return errors.New("there is none for " + runtime.GOARCH)
	}
	const (
		load, ifEqual = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		// These are offsets in the kernel's seccomp_data. A jump counts the instructions to skip.
		callOffset, architectureOffset = 0, 4
	)
	filter := []unix.SockFilter{
		{Code: load, K: architectureOffset},
		{Code: ifEqual, K: architecture, Jf: uint8(len(allowedCalls) + 1)},
		{Code: load, K: callOffset},
	}
	for i, call := range allowedCalls {
		filter = append(filter, unix.SockFilter{Code: ifEqual, K: call, Jt: uint8(len(allowedCalls) - i)})
	}
	filter = append(filter,
		unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	} else if thread != 0 {
		return errors.New("a thread cannot take it")
	}
	return nil
}
