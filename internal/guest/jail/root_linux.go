package jail

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/changes"
)

// A rootBuilder makes the sandbox's file system. It takes hold of all that it
// needs from the host as descriptors, and puts them in place only once the host's
// files are out of reach, so that no link in an image can lead a mount astray.
type rootBuilder struct {
	plan  *Plan
	trees map[string]int // mounts that the host made, by treeName

	hostRoot, dir int
	layers, binds []int
	devices       []int

	scratch  int // holds what the sandbox writes: dir, or a tmpfs
	inMemory bool
	overlays map[string]changes.Overlay // as in changes.Root
	tracked  []int                      // to close at the end

	score *scoreWatch
}

// gather takes hold of the host's files.
func (r *rootBuilder) gather() (err error) {
	if r.hostRoot, err = r.track(openPath("/")); err != nil {
		return err
	}
	if r.dir, err = r.track(openPath(r.plan.Dir)); err != nil {
		return err
	}
	for _, layer := range r.plan.Layers {
		fd, err := r.source(Bind{Source: layer, Access: CopyOnWrite})
		if err != nil {
			return err
		}
		r.layers = append(r.layers, fd)
	}
	for _, b := range r.plan.Binds {
		fd, err := r.source(b)
		if err != nil {
			return err
		}
		r.binds = append(r.binds, fd)
	}
	for _, name := range devices {
		fd, err := r.track(cloneTree("/dev/" + name))
		if err != nil {
			return fmt.Errorf("take /dev/%s: %w", name, err)
		}
		r.devices = append(r.devices, fd)
	}
	return nil
}

// source returns a folder to lay an overlay on, or a detached mount to bind.
func (r *rootBuilder) source(b Bind) (fd int, err error) {
	fd, mapped := r.trees[treeName(b)]
	switch {
	case mapped && b.Access == CopyOnWrite:
		// An overlay takes only attached mounts.
		err = attach(fd, r.dir, "")
	case mapped:
	case b.Access == CopyOnWrite:
		fd, err = openPath(b.Path)
	default:
		fd, err = cloneTree(b.Path)
	}
	if _, err = r.track(fd, err); err != nil {
		return -1, fault.Classify(fmt.Errorf("mount %s: %w", b.Path, err))
	}
	return fd, nil
}

// assemble makes the new root, and moves the guest into it.
func (r *rootBuilder) assemble() error {
	// Descriptors' numbers stand for paths in the overlay's options: they are short,
	// need no escapes, and tell the sandbox nothing of the host.
	if err := unix.Chdir("/proc/self/fd"); err != nil {
		return os.NewSyscallError("chdir", err)
	}
	r.overlays = map[string]changes.Overlay{"": {Upper: upperDir, Lower: r.layers, Inherited: r.plan.Inherited}}
	root, err := r.mountRoot()
	if errors.Is(err, unix.ENOSPC) {
		return fmt.Errorf("make the sandbox's folders: %w", err)
	}
	if err != nil {
		return fault.Unsupported.Errorf("mount the image as an overlay: %w (a dir: "+
			"image must hold no other mount, nor TIFFIN_HOME)", err)
	}
	for i, b := range r.plan.Binds {
		if r.binds[i], err = r.prepare(r.binds[i], b, strconv.Itoa(i)); err != nil {
			return fmt.Errorf("mount %s: %w", b.Path, err)
		}
	}
	// The kernel allows a new /proc only while the host's is in view.
	proc, err := r.track(newMount("proc", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV|unix.MOUNT_ATTR_NOEXEC))
	if err != nil {
		return fault.Unavailable.Errorf("mount /proc: %w: in Docker, add --security-opt systempaths=unconfined", err)
	}
	if err := r.pivot(root); err != nil {
		return fmt.Errorf("leave the host's root: %w", err)
	}

	if err := mountDev(r.devices, min(maxShared, r.plan.Disk)); err != nil {
		return fmt.Errorf("mount /dev: %w", err)
	}
	for i, b := range r.plan.Binds {
		if err := place(r.binds[i], b); err != nil {
			return fault.Classify(fmt.Errorf("mount %s at %s: %w", b.Path, b.Target, err))
		}
	}
	if r.score, err = newScoreWatch(proc); err != nil {
		return err
	}
	if err := mountProc(proc); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	return nil
}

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
		unix.MS_NOSUID|unix.MS_NODEV,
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
	// Private, or what the host mounts there later would show up, and be writable.
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if b.Access == ReadOnly {
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	return fd, unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr)
}

// pivot makes root the root, and lets go of the host's.
func (r *rootBuilder) pivot(root int) error {
	if err := errors.Join(unix.Fchdir(root), unix.PivotRoot(".", ".")); err != nil {
		return err
	}
	// The guest's own file stays on one of the host's mounts. A command could reach
	// it as /proc/self/exe, and without root it belongs to the sandbox's user.
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOEXEC}
	err := unix.MountSetattr(r.hostRoot, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr)
	return errors.Join(err, unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
}

// track records a new descriptor, which the close method will close.
func (r *rootBuilder) track(fd int, err error) (int, error) {
	if err == nil {
		r.tracked = append(r.tracked, fd)
	}
	return fd, err
}

// untrack gives a tracked descriptor to the caller, who must close it.
func (r *rootBuilder) untrack(fd int) int {
	r.tracked = slices.DeleteFunc(r.tracked, func(other int) bool { return other == fd })
	return fd
}

// takeRoot gives the caller the open directories of which the root is made.
func (r *rootBuilder) takeRoot() changes.Root {
	for _, overlay := range r.overlays {
		for _, fd := range overlay.Lower {
			r.untrack(fd)
		}
	}
	root := changes.Root{Overlays: r.overlays, Scratch: r.untrack(r.scratch)}
	if !r.inMemory {
		root.Instance = r.plan.ID
	}
	return root
}

func (r *rootBuilder) close() {
	for _, fd := range r.tracked {
		unix.Close(fd)
	}
}
