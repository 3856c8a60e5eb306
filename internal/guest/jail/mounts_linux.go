package jail

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// devices are the host's device files that a sandbox gets.
var devices = []string{"null", "zero", "full", "random", "urandom", "tty"}

var deviceLinks = map[string]string{
	"fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2",
	"ptmx": "pts/ptmx",
}

// What Docker hides and makes read-only in /proc, the host's boot arguments, and the guest.
var (
	hiddenInProc = []string{
		"acpi", "asound", "cmdline", "interrupts", "kcore", "keys", "latency_stats", "sched_debug", "scsi",
		"timer_list", "timer_stats",
	}
	readOnlyInProc = []string{"1", "bus", "fs", "irq", "sys", "sysrq-trigger"}
)

// maxShared bounds /dev, which is in memory and holds /dev/shm.
const maxShared = 512 << 20

// mountDev mounts a new /dev that holds at most size bytes, /dev/shm included. trees
// has a detached mount for each of devices.
func mountDev(trees []int, size int64) error {
	options := fmt.Sprint("mode=755,nr_inodes=65536,size=", size)
	if err := unix.Mount("tmpfs", "/dev", "tmpfs", unix.MS_NOSUID, options); err != nil {
		return err
	}
	var errs []error
	for i, name := range devices {
		errs = append(errs, unix.Mknod("/dev/"+name, unix.S_IFREG, 0), attach(trees[i], unix.AT_FDCWD, "/dev/"+name))
	}
	for name, target := range deviceLinks {
		errs = append(errs, unix.Symlink(target, "/dev/"+name))
	}
	return errors.Join(append(errs,
		unix.Mkdir("/dev/shm", 0), unix.Chmod("/dev/shm", 0o1777),
		unix.Mkdir("/dev/pts", 0o755),
		unix.Mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "ptmxmode=666,mode=620,max=256"),
	)...)
}

func mountProc(proc int) error {
	if err := attach(proc, unix.AT_FDCWD, "/proc"); err != nil {
		return err
	}
	// The sandbox's network is its own, so any user there may have any port.
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)
	// And any may ping. The range must end at a group that the sandbox has.
	const pingGroups = "/proc/sys/net/ipv4/ping_group_range"
	if os.WriteFile(pingGroups, fmt.Append(nil, "0 ", idCount-1), 0) != nil {
		_ = os.WriteFile(pingGroups, []byte("0 0"), 0)
	}
	if err := newBootID(); err != nil {
		return err
	}
	return restrictProc()
}

// newBootID gives each run a boot id of its own. Process ids start again at a wake, and
// programs tell by the boot id that those in their lock files are out of date.
func newBootID() error {
	const random, source = "/proc/sys/kernel/random/", "/dev/boot_id"
	id, err := os.ReadFile(random + "uuid")
	if err != nil {
		return err
	}
	if err := os.WriteFile(source, id, 0o444); err != nil {
		return err
	}
	return errors.Join(unix.Mount(source, random+"boot_id", "", unix.MS_BIND, ""), os.Remove(source))
}

// restrictProc covers the parts of /proc that reveal or change the whole machine.
func restrictProc() error {
	var errs []error
	for _, name := range hiddenInProc {
		errs = append(errs, hide("/proc/"+name))
	}
	for _, name := range readOnlyInProc {
		if err := cover("/proc/"+name, "/proc/"+name); !errors.Is(err, unix.ENOENT) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// hide covers a file or folder, if it is there, with an empty one.
func hide(path string) error {
	var stat unix.Stat_t
	switch err := unix.Stat(path, &stat); {
	case err == unix.ENOENT, err == unix.EACCES:
		// The workload has no more rights than this process.
		return nil
	case err != nil:
		return err
	case stat.Mode&unix.S_IFMT == unix.S_IFDIR:
		return unix.Mount("tmpfs", path, "tmpfs", unix.MS_RDONLY, "size=1")
	}
	return unix.Mount("/dev/null", path, "", unix.MS_BIND, "")
}

// cover mounts source, read-only, on target.
func cover(source, target string) error {
	tree, err := cloneTree(source)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	readOnly := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &readOnly); err != nil {
		return err
	}
	return attach(tree, unix.AT_FDCWD, target)
}

func openPath(path string) (int, error) { return unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0) }

// cloneTree returns a detached mount of path and the mounts beneath it.
func cloneTree(path string) (int, error) {
	return unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
}

// attach puts a detached mount at path, or with none on dir itself.
func attach(tree, dir int, path string) error {
	return unix.MoveMount(
		tree,
		"",
		dir,
		path,
		unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS,
	)
}

// newMount returns a detached mount of a new file system. options are pairs of a
// name and a value.
func newMount(kind string, attrs int, options ...string) (int, error) {
	fs, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer unix.Close(fs)
	for ; len(options) > 0; options = options[2:] {
		if err := unix.FsconfigSetString(fs, options[0], options[1]); err != nil {
			return -1, err
		}
	}
	if err := unix.FsconfigCreate(fs); err != nil {
		return -1, err
	}
	return unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, attrs)
}
