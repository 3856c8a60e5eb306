// Package container is the guest in a sandbox that a runtime such as Docker has
// made, and that the host can reach only by running another program in it.
//
// "tiffin-guest serve" is the container's main process. For each connection the
// host runs "tiffin-guest relay", which hands its standard input and output to
// the first and waits. The adapter must keep the workload from changing the file
// that it runs.
package container

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/guest/cgroup"
	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
	"github.com/tiffin-sandbox/tiffin/internal/guest/server"
)

// address is abstract, so that the image needs no writable folder. The guest
// binds it before any workload runs.
var address = &net.UnixAddr{Name: "@tiffin-guest", Net: "unix"}

const (
	// reservedThreads are started early: the guest shares the workload's limit on
	// processes, and Go dies if it cannot start a thread that it needs.
	reservedThreads = 12
	relayTimeout    = 20 * time.Second
)

// Commands are the guest's subcommands that this package provides.
var Commands = map[string]func(args []string) error{
	"serve": func([]string) error { return serve() },
	"relay": func([]string) error { return relay() },
}

// serve is the whole life of the guest. Its error is why it ended.
func serve() error {
	if os.Getpid() != 1 {
		return errors.New("the guest must be the container's first process, in a PID namespace of its own")
	}
	runtime.GOMAXPROCS(2)
	listener, err := net.ListenUnix("unix", address)
	if err != nil {
		return err
	}
	reserveThreads()
	seal, err := confine.Apply(confine.Options{})
	if err != nil {
		return err
	}
	return errors.New(server.Run(server.Config{
		Seal: seal, Cgroup: cgroup.Own(),
		Accept: func() (io.ReadWriteCloser, error) { return accept(listener) },
	}))
}

func reserveThreads() {
	var started sync.WaitGroup
	started.Add(reservedThreads)
	for range reservedThreads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread() // Go keeps the thread for later
			started.Done()
			started.Wait()
		}()
	}
	started.Wait()
}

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
	if err != nil || peer.Pid <= 0 {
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
