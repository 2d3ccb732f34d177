//go:build linux

package merge

import (
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
)

// A watch ends with its first event, and is set again when its folder is next scanned. So a container
// that writes many files causes no more events than the agent asks for, and never waits for the agent.
const folderEvents = unix.IN_ONESHOT | unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_CLOSE_WRITE | unix.IN_MOVE_SELF

// Notifier tells each Watch which of its folders have changed. All containers share one, since a
// node allows few inotify instances.
type Notifier struct {
	instance int
	// share is the most folders that are watched for one container, and most is that for all together.
	share, most int

	mutex sync.Mutex
	// watched is by the watch's number. The containers of a pod may share a folder.
	watched map[int][]*watchedFolder
}

// NewNotifier works until the process ends. Without inotify, every folder counts as changed at all times.
func NewNotifier() *Notifier {
	// The kubelet and systemd draw on the same allowance, so half of it is left to them. 8192 is the kernel's least default.
	allowed := 8192
	setting, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	_, _ = fmt.Sscan(string(setting), &allowed)
	instance, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	n := &Notifier{instance: instance, share: min(max(allowed/400, 32), 512), most: allowed / 2, watched: map[int][]*watchedFolder{}}
	if err == nil {
		go n.read(os.NewFile(uintptr(instance), "inotify"))
	}
	return n
}

func (n *Notifier) read(instance *os.File) {
	buffer := make([]byte, 16<<10)
	for {
		size, err := instance.Read(buffer)
		if err != nil {
			return
		}
		// See inotify(7): an event starts with the watch's number, and its header ends with the length of a name.
		for events := buffer[:size]; len(events) > 0; {
			n.fire(int(int32(binary.NativeEndian.Uint32(events))))
			nameLength := binary.NativeEndian.Uint32(events[unix.SizeofInotifyEvent-4:])
			events = events[unix.SizeofInotifyEvent+nameLength:]
		}
	}
}

func (n *Notifier) fire(number int) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	numbers := []int{number}
	if eventsWereLost := number == -1; eventsWereLost {
		numbers = slices.Collect(maps.Keys(n.watched))
	}
	for _, number := range numbers {
		for _, f := range n.watched[number] {
			f.markChanged()
		}
		delete(n.watched, number)
	}
}

// watch asks for one event. A folder that cannot be watched is scanned again instead.
func (n *Notifier) watch(root *rootfs.Root, f *watchedFolder) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if len(n.watched) >= n.most && !slices.Contains(n.watched[f.number], f) {
		f.markChanged()
		return
	}
	number, err := root.Watch(n.instance, f.Path, folderEvents)
	if err != nil {
		f.markChanged()
		return
	}
	if number != f.number {
		n.unwatchLocked(f)
	}
	if f.number = number; !slices.Contains(n.watched[number], f) {
		n.watched[number] = append(n.watched[number], f)
	}
}

func (n *Notifier) unwatch(f *watchedFolder) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.unwatchLocked(f)
}

func (n *Notifier) unwatchLocked(f *watchedFolder) {
	all, isSet := n.watched[f.number]
	if others := slices.DeleteFunc(all, func(other *watchedFolder) bool { return other == f }); len(others) > 0 {
		n.watched[f.number] = others
	} else if isSet {
		delete(n.watched, f.number)
		// This fails only if the watch has just ended.
		_, _ = unix.InotifyRmWatch(n.instance, uint32(f.number))
	}
}
