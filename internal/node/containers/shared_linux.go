package containers

import (
	"cmp"
	"encoding/json"
	"os"
	"path"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/trustloom/trustloom/internal/node/containers/merge"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/node/machine/installer"
)

// sharedFolder has a record for each pod that has stores in its emptyDirs.
const sharedFolder = installer.StateFolder + "/pods"

// sharedRecords keeps what was done to the stores in a pod's emptyDirs, which outlast the container that made them.
// Every running container of the pod keeps them all in step. Only one of a namespace is updated at a time, so they need no lock.
//
// In such a record, a store's Volume is the emptyDir's folder on the node.
type sharedRecords struct {
	records  records
	nodeRoot *host.Host
	pruning  sync.Mutex
}

// version changes with the pod's record, and is empty if there is none.
func (s *sharedRecords) version(pod types.UID) string {
	info, err := os.Stat(s.records.file(string(pod)))
	if err != nil {
		return ""
	}
	return info.ModTime().String()
}

// loadInto puts the pod's shared stores in a container's record, in place of the copies that it had.
func (s *sharedRecords) loadInto(c *container, saved *record) {
	c.hasShared = true
	shared := s.records.load(string(c.Pod.UID))
	if shared == nil {
		return
	}
	saved.Stores = slices.DeleteFunc(saved.Stores, isInEmptyDir)
	saved.EmptyDirs = map[string]string{}
	for _, store := range shared.Stores {
		folder := store.Volume
		store.Volume = "emptyDir " + path.Base(folder) + ":"
		for at, mounted := range c.emptyDirs {
			if mounted == folder {
				store.Volume = at
			}
		}
		saved.Stores, saved.EmptyDirs[store.Volume] = append(saved.Stores, store), folder
	}
}

// saveFrom writes back what loadInto gave, with the stores that were found since.
func (s *sharedRecords) saveFrom(c *container, saved *record) error {
	if !c.hasShared {
		return nil
	}
	var shared record
	for _, store := range saved.Stores {
		if isInEmptyDir(store) {
			onNode := *store
			onNode.Volume = cmp.Or(c.emptyDirs[store.Volume], saved.EmptyDirs[store.Volume])
			shared.Stores = append(shared.Stores, &onNode)
		}
	}
	// A write would have the pod's other containers look again.
	earlier := cmp.Or(s.records.load(string(c.Pod.UID)), &record{})
	if jsonOf(earlier.Stores) == jsonOf(shared.Stores) {
		return nil
	}
	return s.records.save(string(c.Pod.UID), &shared)
}

func jsonOf(stores []*merge.Store) string {
	// If that fails, so does the write that follows.
	encoded, _ := json.Marshal(stores)
	return string(encoded)
}

func isInEmptyDir(store *merge.Store) bool { return store.Volume != "" }

// prune drops the records of the pods whose emptyDirs the kubelet has removed.
func (s *sharedRecords) prune() {
	// What this call would have dropped goes with the next.
	if !s.pruning.TryLock() {
		return
	}
	defer s.pruning.Unlock()
	s.records.keepOnly(func(pod string) bool {
		shared := s.records.load(pod)
		// One that cannot be read may be about to be written for the first time.
		return shared == nil || slices.ContainsFunc(shared.Stores, func(store *merge.Store) bool { return s.nodeRoot.IsFolder(store.Volume) })
	})
}
