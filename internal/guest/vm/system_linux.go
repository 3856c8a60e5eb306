package vm

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
)

// deviceTimeout bounds the wait for a driver to find its device.
const deviceTimeout = 10 * time.Second

// prepare turns a kernel that has just booted into a host for a jail.
func prepare() error {
	// An overlay on id-mapped mounts needs Linux 5.19.
	if !jail.KernelAtLeast(5, 19) {
		return errors.New("its kernel is too old: use Linux 5.19 or later")
	}
	for _, step := range []func() error{leaveRootfs, mountSystem, raiseLimits, loadBootModules, mountDisks} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// leaveRootfs moves to a second mount of the RAM disk. A jail cannot pivot away
// from the kernel's own.
func leaveRootfs() error {
	const top = "/top"
	if err := mount("/", top, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	err := errors.Join(
		unix.Chdir(top),
		unix.Mount(".", "/", "", unix.MS_MOVE, ""),
		unix.Chroot("."),
		unix.Chdir("/"),
	)
	if err != nil {
		return fmt.Errorf("leave the kernel's root: %w", err)
	}
	return nil
}

func mountSystem() error {
	const flags = unix.MS_NOSUID | unix.MS_NOEXEC
	return errors.Join(
		mount("devtmpfs", "/dev", "devtmpfs", flags, ""),
		mount("proc", "/proc", "proc", flags|unix.MS_NODEV, ""),
		mount("sysfs", "/sys", "sysfs", flags|unix.MS_NODEV, ""),
		mount("cgroup2", "/sys/fs/cgroup", "cgroup2", flags|unix.MS_NODEV, ""),
	)
}

// raiseLimits does what an init system would. The workload's cgroup bounds it.
func raiseLimits() error {
	const files = 1 << 20
	return errors.Join(
		unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: files, Max: files}),
		unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}),
	)
}

// flushPromptly bounds what is lost if the machine is killed, which its kernel cannot
// tell from a power cut. By default, written data waits 30 seconds in memory.
func flushPromptly() error {
	const second = "100"
	return errors.Join(
		os.WriteFile("/proc/sys/vm/dirty_expire_centisecs", []byte(second), 0),
		os.WriteFile("/proc/sys/vm/dirty_writeback_centisecs", []byte(second), 0),
	)
}

func mountDisks() error {
	image, scratch := findDisks()
	for deadline := time.Now().Add(deviceTimeout); image == "" || scratch == ""; image, scratch = findDisks() {
		if time.Now().After(deadline) {
			return errors.New("found no disks: " + missingDriver("VIRTIO_MMIO and VIRTIO_BLK"))
		}
		time.Sleep(time.Millisecond)
	}
	return errors.Join(
		mount(image, imageDisk, "ext4", unix.MS_RDONLY, ""),
		mount(scratch, scratchDisk, "ext4", unix.MS_NOATIME, "no_prefetch_block_bitmaps,commit=1"),
	)
}

// findDisks tells the disks apart by which is read-only, as their order varies.
func findDisks() (image, scratch string) {
	devices, _ := filepath.Glob("/dev/vd?")
	for _, device := range devices {
		switch flag, _ := os.ReadFile("/sys/block/" + path.Base(device) + "/ro"); strings.TrimSpace(string(flag)) {
		case "1":
			image = device
		case "0":
			scratch = device
		}
	}
	return image, scratch
}

func mount(source, target, kind string, flags uintptr, options string) error {
	err := os.MkdirAll(target, 0o755)
	if err == nil {
		err = unix.Mount(source, target, kind, flags, options)
	}
	switch {
	case errors.Is(err, unix.ENODEV):
		return fmt.Errorf("mount %s: %s", target, missingDriver(kind))
	case err != nil:
		return fmt.Errorf("mount %s: %w", target, err)
	}
	return nil
}

func missingDriver(what string) string {
	return "the kernel needs " + what + ", built in or in the folder that TIFFIN_FIRECRACKER_MODULES names"
}

func setClock(now time.Time) error {
	// When the two clocks are close, the machine's own is the better one.
	if time.Since(now).Abs() < time.Minute {
		return nil
	}
	spec := unix.NsecToTimespec(now.UnixNano())
	return os.NewSyscallError("set the clock", unix.ClockSettime(unix.CLOCK_REALTIME, &spec))
}

func addEntropy(seed [32]byte) error {
	fd, err := unix.Open("/dev/random", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("open /dev/random", err)
	}
	defer unix.Close(fd)
	// This is the kernel's struct rand_pool_info.
	pool := struct {
		bits, size int32
		data       [len(seed)]byte
	}{int32(8 * len(seed)), int32(len(seed)), seed}
	_, _, errno := unix.Syscall(
		unix.SYS_IOCTL,
		uintptr(fd),
		unix.RNDADDENTROPY,
		uintptr(unsafe.Pointer(&pool)),
	)
	if errno != 0 {
		return os.NewSyscallError("seed the random numbers", errno)
	}
	return nil
}
