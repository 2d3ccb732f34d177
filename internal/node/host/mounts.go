package host

import (
	"strings"

	"github.com/moby/sys/mountinfo"
)

// Mounts lists the node's folders that are mounted into this process. A folder that the node has
// deleted is not listed, even if the node has created it again.
func (h *Host) Mounts() (folders []string) {
	mounts, _ := mountinfo.GetMounts(nil)
	for _, mount := range mounts {
		if folder, ok := strings.CutPrefix(mount.Mountpoint, h.Root+"/"); ok && !strings.HasSuffix(mount.Root, "//deleted") {
			folders = append(folders, "/"+folder)
		}
	}
	return folders
}
