package jail

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/cgroup"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/changes"
)

// A rootBuilder makes the sandbox's file system. It takes hold of all that it
// needs from the host as descriptors, and puts them in place only once the host's
// files are out of reach, so that no link in an image can lead a mount astray.
type rootBuilder struct {
	plan    *Plan
	trees   map[string]int // mounts that the host made, by treeName
	cgroups []cgroup.View

	hostRoot, dir int
	layers, binds []int
	devices       []int
	sys           []sysMount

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
	r.gatherSys()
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
	case b.Access == CopyOnWrite, b.SubPath != "":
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
		var stat unix.Stat_t
		if err := unix.Fstat(r.binds[i], &stat); err != nil {
			return err
		}
		r.plan.Binds[i].isDir = stat.Mode&unix.S_IFMT == unix.S_IFDIR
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
		if err := place(r.binds[i], b, r.plan.Binds[i+1:]); err != nil {
			return fault.Classify(fmt.Errorf("mount %s at %s: %w", b.Path, b.Target, err))
		}
	}
	if err := r.mountSys(); err != nil {
		return fmt.Errorf("mount /sys: %w", err)
	}
	if r.score, err = newScoreWatch(proc); err != nil {
		return err
	}
	if err := mountProc(proc); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	return nil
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
