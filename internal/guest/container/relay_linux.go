package container

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
)

// address is abstract, so that the image needs no writable folder. The guest
// binds it before any workload runs.
var address = &net.UnixAddr{Name: "@tiffin-guest", Net: "unix"}

const relayTimeout = 20 * time.Second

// accept returns the next connection from a relay, and hangs up on the workload.
func accept(listener *net.UnixListener) (io.ReadWriteCloser, error) {
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return nil, err
		}
		if fromRuntime(conn) {
			if stream, err := receiveStdio(conn); err == nil {
				return stream, nil
			}
		}
		_ = conn.Close()
	}
}

// fromRuntime reports whether conn's peer has no command's tag, which no process
// of the workload can shed.
func fromRuntime(conn *net.UnixConn) bool {
	var peer *unix.Ucred
	raw, err := conn.SyscallConn()
	if err != nil || raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }) != nil {
		return false
	}
	// A peer in another PID namespace is 0, and gVisor says that every peer is 1.
	if err != nil || peer.Pid <= 1 {
		return false
	}
	own, _ := confine.TagOf(1)
	tag, alive := confine.TagOf(int(peer.Pid))
	return alive && tag == own
}

// A stdio is the streams of a relay.
type stdio struct {
	in, out *os.File
	relay   *net.UnixConn
}

func receiveStdio(relay *net.UnixConn) (*stdio, error) {
	_ = relay.SetReadDeadline(time.Now().Add(5 * time.Second))
	rights := make([]byte, unix.CmsgSpace(2*4))
	_, n, _, _, err := relay.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return nil, err
	}
	_ = relay.SetReadDeadline(time.Time{})
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(rights[:n]); len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	if len(fds) != 2 {
		return nil, errors.New("the relay sent no streams")
	}
	// Non-blocking, so that Close interrupts a read or a write.
	_, _ = unix.SetNonblock(fds[0], true), unix.SetNonblock(fds[1], true)
	s := &stdio{in: os.NewFile(uintptr(fds[0]), "stdin"), out: os.NewFile(uintptr(fds[1]), "stdout"), relay: relay}
	go func() { // the runtime ends the streams soon after the relay, but may not say so
		_, _ = relay.Read(make([]byte, 1))
		_ = s.Close()
	}()
	return s, nil
}

func (s *stdio) Read(p []byte) (int, error)  { return s.in.Read(p) }
func (s *stdio) Write(p []byte) (int, error) { return s.out.Write(p) }
func (s *stdio) Close() error                { return errors.Join(s.in.Close(), s.out.Close(), s.relay.Close()) }

// relay hands its streams to the guest, and lasts until the guest is done with them.
func relay() error {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	conn, err := net.DialUnix("unix", nil, address)
	for deadline := time.Now().Add(relayTimeout); err != nil && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond) // the guest is still starting
		conn, err = net.DialUnix("unix", nil, address)
	}
	if err != nil {
		return fmt.Errorf("reach the guest: %w", err)
	}
	if _, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(unix.Stdin, unix.Stdout), nil); err != nil {
		return fmt.Errorf("reach the guest: %w", err)
	}
	_, _ = io.Copy(io.Discard, conn)
	return nil
}
