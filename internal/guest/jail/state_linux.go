package jail

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/cgroup"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// Dial connects to the guest of the sandbox in dir.
func Dial(ctx context.Context, dir string) (conn net.Conn, err error) {
	err = withSocket(dir, func(address string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", address)
		return err
	})
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ECONNREFUSED):
		return nil, whyGone(dir)
	case errors.Is(err, unix.EAGAIN):
		return nil, fault.Unavailable.Errorf("the guest takes no connections")
	}
	return conn, err
}

// whyGone returns the error for a sandbox in dir whose guest does not listen.
func whyGone(dir string) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return fault.NotFound
	}
	message := exitMessage(dir)
	log, err := os.Stat(filepath.Join(dir, logFile))
	if message == "" || err != nil {
		return fault.Lost.Errorf("its guest was killed, or the machine restarted")
	}
	return fault.ExitedAt(log.ModTime(), fault.Lost.Errorf("%s", message))
}

// Running reports whether the guest of the sandbox in dir lives.
func Running(dir string) bool {
	_, locked := lockHolder(dir)
	return locked
}

// Destroy kills the sandbox in dir, if there is one, and removes all of it. It
// calls guest only if it needs that program, and leaves many files to it as Discard does.
func Destroy(ctx context.Context, dir, trash string, guest func() (Guest, error)) error {
	if err := halt(ctx, dir); err != nil {
		return err
	}
	return Discard(ctx, dir, trash, guest)
}

// Stop kills the sandbox in dir, if it runs, and writes its files to the disk.
func Stop(ctx context.Context, dir string) error {
	if err := halt(ctx, dir); err != nil {
		return err
	}
	return fault.Classify(Sync(dir))
}

// Sync writes to the disk all that is in the file system of a folder. That is far quicker
// than a sync of each of a tree's files, and needs no right to read them.
func Sync(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd())))
}

// halt kills the guest of the sandbox in dir, if it runs, and removes its cgroups.
func halt(ctx context.Context, dir string) error {
	cgroups, _ := readLog(dir)
	p, err := findGuest(dir)
	if err != nil {
		return err
	}
	if p != nil {
		p.signal()
	}
	cgroup.Thaw(cgroups)
	if p != nil {
		if err := p.kill(ctx); err != nil {
			return err
		}
	}
	return cgroup.Remove(cgroups)
}

// findGuest returns the guest of the sandbox in dir, or nil if it has ended.
func findGuest(dir string) (*process, error) {
	pid, locked := lockHolder(dir)
	if !locked {
		return nil, nil
	}
	if pid <= 0 {
		return nil, fault.Permission.Errorf("its guest is in another PID namespace: kill it from where it was made")
	}
	fd, err := unix.PidfdOpen(pid, 0)
	if err == unix.ESRCH {
		return nil, nil
	}
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	// If the holder has changed, the guest died and its pid may be another process's now.
	if still, _ := lockHolder(dir); still != pid {
		unix.Close(fd)
		return nil, nil
	}
	p := newProcess(fd)
	return &p, nil
}

// lockHolder returns the pid of the guest that holds the lock in dir.
func lockHolder(dir string) (pid int, locked bool) {
	fd, err := unix.Open(filepath.Join(dir, logFile), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, false
	}
	defer unix.Close(fd)
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(uintptr(fd), unix.F_GETLK, &lock)
	return int(lock.Pid), err == nil && lock.Type != unix.F_UNLCK
}

// exitMessage returns the first line that the guest in dir logged.
func exitMessage(dir string) string {
	_, line := readLog(dir)
	return line
}

// readLog returns nothing for a sandbox that has no log, and so no cgroups.
func readLog(dir string) (cgroups []string, firstLine string) {
	file, err := os.Open(filepath.Join(dir, logFile))
	if err != nil {
		return nil, ""
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Scan()
	cgroups = strings.Split(lines.Text(), cgroupSeparator)
	lines.Scan()
	return cgroups, lines.Text()
}

// A process is a pidfd. Waiting on it takes no thread.
type process struct{ file *os.File }

func newProcess(pidfd int) process {
	// This cannot fail on an open descriptor.
	_ = unix.SetNonblock(pidfd, true)
	return process{os.NewFile(uintptr(pidfd), "pidfd")}
}

func (p process) signal() {
	if conn, err := p.file.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _ = unix.PidfdSendSignal(int(fd), unix.SIGKILL, nil, 0) })
	}
}

// kill ends a guest and releases p. The kernel lets PID 1 go only after all the
// processes in its namespace.
func (p process) kill(ctx context.Context) error {
	p.signal()
	defer context.AfterFunc(ctx, func() { _ = p.file.SetReadDeadline(time.Unix(1, 0)) })()
	if err := p.reap(); err != nil {
		return fmt.Errorf("wait for the sandbox's processes to end: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

// reap waits for the process to end, reaps it if it is a child, and releases p.
func (p process) reap() error {
	defer p.file.Close()
	conn, err := p.file.SyscallConn()
	if err != nil {
		return err
	}
	return conn.Read(func(fd uintptr) bool {
		poll := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		n, err := unix.Poll(poll, 0)
		for err == unix.EINTR {
			n, err = unix.Poll(poll, 0)
		}
		if n > 0 {
			_ = unix.Waitid(unix.P_PIDFD, int(fd), nil, unix.WEXITED|unix.WNOHANG, nil)
		}
		return n > 0
	})
}
