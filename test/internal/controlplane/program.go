package controlplane

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"

	"github.com/trustloom/trustloom/test/internal/process"
)

// PlainProgram returns the path of this checkout's trustloom, built without the race detector.
var PlainProgram = sync.OnceValues(func() (string, error) { return build("trustloom", false) })

// program returns the path of this checkout's trustloom, which has the race detector if this process has it.
var program = sync.OnceValues(func() (string, error) {
	if info, _ := debug.ReadBuildInfo(); info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return build("trustloom-race", true)
	}
	return PlainProgram()
})

// build brings a program in .build/programs up to date. All test packages share it: the first one
// links it while the others wait, and go build then finds nothing to do for them.
func build(name string, race bool) (string, error) {
	folder, path := process.InRepo(".build", "programs"), process.InRepo(".build", "programs", name)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return "", err
	}
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	cgo := "CGO_ENABLED=0"
	if race {
		cgo = "CGO_ENABLED=1"
	}
	command := []string{"env", cgo, "go", "build", fmt.Sprint("-race=", race), "-ldflags=-w", "-o", path, process.InRepo("cmd", "trustloom")}
	return path, process.Run("", command...).Err
}
