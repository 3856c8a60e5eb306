package jail

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/changes"
)

// mountRoot mounts the layers, with changes on disk if that is wanted and works.
func (r *rootBuilder) mountRoot() (root int, err error) {
	r.scratch = r.dir
	if !r.plan.InMemory {
		root, err = r.overlay(r.layers, "")
		// An empty root in memory must never stand in for files that are on the disk.
		if !errors.Is(err, unix.EINVAL) || r.plan.Restart {
			return root, err
		}
	}
	// Each file costs the kernel memory that the size option does not count.
	const bytesPerFile = 4096
	r.scratch, err = r.track(newMount("tmpfs", 0, "size", strconv.FormatInt(r.plan.Disk, 10),
		"nr_inodes", strconv.FormatInt(max(r.plan.Disk/bytesPerFile, 1024), 10)))
	if err == nil {
		err = attach(r.scratch, r.dir, "")
	}
	if err != nil {
		return -1, err
	}
	r.inMemory = true
	return r.overlay(r.layers, "")
}

// overlay mounts lower with a writable layer of its own, and returns its root.
func (r *rootBuilder) overlay(lower []int, suffix string) (int, error) {
	upper, work := upperDir+suffix, workDir+suffix
	if err := r.prepareWritable(upper, work); err != nil {
		return -1, err
	}
	names := make([]string, len(lower))
	for i, fd := range lower {
		names[i] = strconv.Itoa(fd)
	}
	// Without volatile, the end of each sandbox would sync the host's whole disk.
	options := fmt.Sprintf("lowerdir=%s,upperdir=%d/%s,workdir=%[2]d/%[4]s,userxattr,volatile,index=off,xino=off",
		strings.Join(names, ":"), r.scratch, upper, work)
	err := unix.Mount(
		"overlay",
		fmt.Sprint(r.scratch, "/", work),
		"overlay",
		unix.MS_NODEV,
		options,
	)
	if err != nil {
		return -1, err
	}
	top, err := r.track(unix.Openat(r.scratch, work, unix.O_PATH|unix.O_CLOEXEC, 0))
	var stat unix.Statfs_t
	if err == nil && unix.Fstatfs(top, &stat) == nil && stat.Flags&unix.ST_RDONLY != 0 {
		// An overlay that cannot make its own directories falls back to being read-only.
		err = unix.ENOSPC
	}
	return top, err
}

// prepareWritable makes an overlay's own directories, or readies those of an earlier run.
func (r *rootBuilder) prepareWritable(upper, work string) error {
	if !r.plan.Restart {
		return errors.Join(unix.Mkdirat(r.scratch, upper, 0o755), unix.Mkdirat(r.scratch, work, 0o700))
	}
	// A volatile overlay leaves a mark that keeps it from being mounted again, since it
	// cannot know that its files were synced. Stop has done that, and after a power cut
	// the files that are left are still better than none.
	return removeTree(fmt.Sprint(r.scratch, "/", work, "/work/incompat"))
}

// prepare turns a bind's source into a detached mount with the right flags.
func (r *rootBuilder) prepare(fd int, b Bind, suffix string) (int, error) {
	if b.Access == CopyOnWrite {
		inherited := changes.Descend(r.layers[:r.plan.Inherited], b.Target)
		lower := slices.Concat(inherited, changes.Descend(r.layers[r.plan.Inherited:r.plan.Stacked], b.Target))
		r.tracked = append(r.tracked, lower...)
		lower = append(lower, fd)
		top, err := r.overlay(lower, suffix)
		if err != nil {
			return -1, err
		}
		// A later overlay hides the earlier ones beneath it.
		maps.DeleteFunc(r.overlays, func(target string, _ changes.Overlay) bool {
			return strings.HasPrefix(target, b.Target+"/")
		})
		r.overlays[b.Target] = changes.Overlay{Upper: upperDir + suffix, Lower: lower, Inherited: len(inherited)}
		return r.track(cloneTree(strconv.Itoa(top)))
	}
	if b.SubPath != "" {
		var err error
		if fd, err = r.track(cloneSubfolder(fd, b.SubPath)); err != nil {
			return -1, fault.Classify(fmt.Errorf("its folder %s: %w", b.SubPath, err))
		}
	}
	// Private, or what the host mounts there later would show up, and be writable.
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if b.Access == ReadOnly {
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	return fd, unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr)
}
