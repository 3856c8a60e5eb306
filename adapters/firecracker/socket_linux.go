package firecracker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/vm"
)

const dialTimeout = 30 * time.Second

// dial opens a stream to the machine's init. One that refuses is stopping, so dial
// keeps trying until it can tell why.
func (m machine) dial(ctx context.Context) (io.ReadWriteCloser, error) {
	timedOut := fault.Unavailable.Errorf("its machine takes no connections")
	ctx, cancel := context.WithTimeoutCause(ctx, dialTimeout, timedOut)
	defer cancel()
	for pause := time.Millisecond; m.running(); pause = min(2*pause, 100*time.Millisecond) {
		conn, err := m.dialSocket(ctx, vsockSocket)
		if errors.Is(err, fs.ErrPermission) {
			return nil, fault.Permission.Errorf("its machine is another user's: %w", err)
		}
		if err == nil {
			if within(ctx, conn, func() error { return connectPort(conn, vm.Port) }) == nil {
				return conn, nil
			}
			_ = conn.Close()
		}
		if err := sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
	cause := m.cause()
	if _, err := os.Stat(string(m)); errors.Is(err, fs.ErrNotExist) {
		return nil, fault.NotFound
	}
	lost := fault.Lost.Errorf("%s", cause)
	if message, _ := m.readConsole(); message != "" {
		if console, err := os.Stat(m.console()); err == nil {
			return nil, fault.ExitedAt(console.ModTime(), lost)
		}
	}
	return nil, lost
}

// connectPort asks Firecracker to join conn to a vsock port of the machine. It
// reads the answer by the byte, since the stream follows it at once.
func connectPort(conn io.ReadWriter, port int) error {
	if _, err := fmt.Fprintf(conn, "CONNECT %d\n", port); err != nil {
		return err
	}
	var answer [len("OK 4294967295\n")]byte
	for i := range answer {
		if _, err := io.ReadFull(conn, answer[i:i+1]); err != nil {
			return err
		}
		if answer[i] == '\n' && strings.HasPrefix(string(answer[:]), "OK ") {
			return nil
		}
	}
	return fmt.Errorf("unexpected answer %q", answer)
}

// dialSocket connects to a socket in the machine's root. It goes through a
// descriptor, because an address holds only 107 bytes, and so as not to follow a
// link that a jailed process has put in the socket's place.
func (m machine) dialSocket(ctx context.Context, name string) (net.Conn, error) {
	file, err := os.OpenFile(m.inRoot(name), unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return new(net.Dialer).DialContext(ctx, "unix", fdPath(file))
}

// listen makes a socket in the machine's root, and leaves it there.
func (m machine) listen(name string) (*net.UnixListener, error) {
	dir, err := os.OpenFile(m.inRoot("."), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: fdPath(dir) + "/" + name})
	if err != nil {
		return nil, err
	}
	// By the time of the close, the address refers to another directory.
	listener.SetUnlinkOnClose(false)
	return listener, nil
}

func fdPath(file *os.File) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }

// within runs fn, and interrupts what it does on a socket if ctx ends.
func within(ctx context.Context, socket interface{ SetDeadline(time.Time) error }, fn func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Unix(1, 0)) })
	err := fn()
	if !stop() {
		return context.Cause(ctx)
	}
	return err
}
