package jail

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/cgroup"
)

// cpuDir is all of the host's /sys that a sandbox sees. Programs count the processors there.
const cpuDir = "/sys/devices/system/cpu"

// A sysMount is a detached mount of a part of the host's /sys.
type sysMount struct {
	cgroup.View
	tree int
}

// gatherSys takes hold of the processors and the workload's cgroups, in which runtimes look
// for their limits. The sandbox does without any that this machine does not show.
func (r *rootBuilder) gatherSys() {
	for _, view := range append([]cgroup.View{{Source: cpuDir, Target: cpuDir}}, r.cgroups...) {
		if tree, err := r.track(cloneTree(view.Source)); err == nil {
			r.sys = append(r.sys, sysMount{view, tree})
		}
	}
}

func (r *rootBuilder) mountSys() error {
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY, Propagation: unix.MS_PRIVATE}
	for _, m := range r.sys {
		if err := unix.MountSetattr(m.tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr); err != nil {
			return err
		}
		// The scaffold has each mount point, unless an earlier Tiffin wrote it.
		err := attach(m.tree, unix.AT_FDCWD, m.Target)
		if err == nil && m.Hidden {
			err = hide(m.Target)
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}
