package firecracker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/adapters/firecracker/internal/disk"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/cgroup"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/vm"
)

// The ids of jailed processes are far past those of users, containers and the
// local backend.
const (
	firstJailID = 0x7100_0000
	jailIDs     = 1 << 24
)

// The ways in which a boot is cut short.
var (
	errStopped = errors.New("the machine stopped")
	errHung    = errors.New("the machine hung")
)

// A boot is a machine on its way up.
type boot struct {
	settings
	machine machine
	id      string
	limits  driver.Limits
	cpus    int
	files   map[string]string // to link into its root, by name
	restart bool              // the machine has its disks already
}

// run boots the machine, and returns the first stream to its guest.
func (b *boot) run(ctx context.Context) (net.Conn, vm.Report, error) {
	prepare := b.createFiles
	if b.restart {
		prepare = b.reuseFiles
	}
	diskSize, err := prepare()
	if err != nil {
		return nil, vm.Report{}, fmt.Errorf("make the machine's folder: %w", err)
	}
	// Firecracker passes what the machine dials on to a socket of this name.
	socket := fmt.Sprint(vsockSocket, "_", vm.Port)
	listener, err := b.machine.listen(socket)
	if err != nil {
		return nil, vm.Report{}, err
	}
	defer listener.Close()
	if err := errors.Join(b.chownToJail(socket), b.chownToJail(scratchFile)); err != nil {
		return nil, vm.Report{}, err
	}

	ctx, stopped := context.WithCancelCause(ctx)
	defer stopped(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, b.bootTimeout, errHung)
	defer cancel()
	pid, err := b.start(func() { stopped(errStopped) })
	if err != nil {
		return nil, vm.Report{}, err
	}
	// A machine that took over its kernel could write to the console without end.
	bound := func() error {
		return unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(diskSize), Max: uint64(diskSize)}, nil)
	}
	if err := b.powerOn(ctx, bound); err != nil {
		return nil, vm.Report{}, b.explain(ctx, err)
	}
	conn, report, err := b.acceptInit(ctx, listener)
	if err != nil {
		return nil, vm.Report{}, b.explain(ctx, err)
	}
	return conn, report, nil
}

// createFiles makes the machine's folder and disks, and returns the writable one's length.
func (b *boot) createFiles() (int64, error) {
	root := b.rootName()
	if err := os.Mkdir(string(b.machine), 0o700); err != nil {
		return 0, err
	}
	errs := []error{os.MkdirAll(filepath.Join(string(b.machine), root), 0o700)}
	if root != rootDir {
		errs = append(errs, os.Symlink(root, b.machine.inRoot(".")))
	}
	if err := errors.Join(append(errs, b.linkFiles())...); err != nil {
		return 0, err
	}
	file, err := os.OpenFile(b.machine.inRoot(scratchFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, err
	}
	length, err := disk.WriteScratch(file, b.limits.Disk)
	return length, errors.Join(err, file.Close())
}

// rootName returns where Firecracker works, within the machine's folder.
func (b *boot) rootName() string {
	if b.jailer == "" {
		return rootDir
	}
	// This is where the jailer puts a machine's root.
	return filepath.Join(filepath.Base(b.binary), b.id, "root")
}

// linkFiles puts the cache's files in the machine's root.
func (b *boot) linkFiles() error {
	var errs []error
	for name, cached := range b.files {
		errs = append(errs, os.Link(cached, b.machine.inRoot(name)))
	}
	return errors.Join(errs...)
}

// jailUser returns who a jailed Firecracker runs as.
func (b *boot) jailUser() owner {
	if b.jailerUser != nil {
		return *b.jailerUser
	}
	id := firstJailID + int(crc32.ChecksumIEEE([]byte(b.id))%jailIDs)
	return owner{id, id}
}

// chownToJail lets a jailed Firecracker write to a file in its root.
func (b *boot) chownToJail(name string) error {
	if b.jailer == "" {
		return nil
	}
	user := b.jailUser()
	return os.Lchown(b.machine.inRoot(name), user.uid, user.gid)
}

// start starts Firecracker, which outlives this process, and calls ended when it
// ends. It keeps its default seccomp filter.
func (b *boot) start(ended func()) (pid int, err error) {
	console, err := b.machine.createConsole()
	if err != nil {
		return 0, err
	}
	defer console.Close()

	args := []string{"--api-sock", apiSocket, "--level", "Warning"}
	cmd := exec.Command(b.binary, append([]string{"--id", b.id}, args...)...)
	if b.jailer != "" {
		user := b.jailUser()
		cmd = exec.Command(b.jailer, append([]string{
			"--id", b.id, "--exec-file", b.binary, "--uid", strconv.Itoa(user.uid), "--gid", strconv.Itoa(user.gid),
			"--chroot-base-dir", string(b.machine), "--",
		}, args...)...)
	}
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = b.machine.inRoot("."), []string{}, console, console
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return 0, fault.Unavailable.Errorf("start %s: %w", cmd.Path, err)
	}
	go func() {
		// The console says more than the exit status does.
		_ = cmd.Wait()
		ended()
	}()
	return cmd.Process.Pid, nil
}

// acceptInit waits for the machine's init to call, and has it make the sandbox.
func (b *boot) acceptInit(
	ctx context.Context,
	listener *net.UnixListener,
) (conn net.Conn, report vm.Report, err error) {
	err = within(ctx, listener, func() (err error) {
		conn, err = listener.Accept()
		return err
	})
	if err == nil {
		plan := vm.Plan{
			ID: b.id, Disk: b.limits.Disk, Now: time.Now(), Restart: b.restart,
			Limits: cgroup.Limits{Memory: b.limits.Memory, CPUs: b.limits.CPUs, PIDs: b.limits.PIDs},
		}
		// Read never fails.
		_, _ = rand.Read(plan.Seed[:])
		err = within(ctx, conn, func() (err error) {
			report, err = vm.Start(conn, plan)
			return err
		})
	}
	if err != nil && conn != nil {
		_ = conn.Close()
	}
	return conn, report, err
}

// explain turns the error of a boot into what the console says of it.
func (b *boot) explain(ctx context.Context, err error) error {
	if fault.Code(err) != "" {
		return err
	}
	// A process that is ending closes its sockets first.
	cause := sleep(ctx, time.Second)
	message, tail := b.machine.readConsole()
	switch {
	case cause != nil && !errors.Is(cause, errStopped) && !errors.Is(cause, errHung):
		return cause
	case message != "":
		return fault.Unavailable.Errorf("the machine did not boot: %s", message)
	case errors.Is(cause, errHung):
		return fault.Unavailable.Errorf("the machine did not boot within %s: "+
			"check that KVM works here (a virtual host needs "+
			"nested virtualization), or raise %s%s", b.bootTimeout, envTimeout, tail)
	case errors.Is(cause, errStopped):
		return fault.Unavailable.Errorf("the machine stopped as it booted%s", tail)
	}
	return fault.Unavailable.Errorf("boot the machine: %w%s", err, tail)
}
