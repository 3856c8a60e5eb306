package drivertest

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

var portChecks = []check{
	{"dial and half-close", checkDial},
	{"nothing listens", checkNoListener},
	{"forward", checkForward},
	{"connection ends with the sandbox", checkConnectionEnds},
}

// serve runs script for one connection to port, and sends it the output.
func (b *box) serve(port int, script string) {
	b.t.Helper()
	const python = `import os, socket
conn, _ = socket.create_server(("127.0.0.1", int(os.environ["PORT"]))).accept()
os.dup2(conn.fileno(), 0), os.dup2(conn.fileno(), 1)
os.execvp("sh", ["sh", "-c", os.environ["SCRIPT"]])`
	if b.run(core.Shell("command -v python3 || command -v nc")).ExitCode != 0 {
		b.t.Skip("the image has neither python3 nor nc with which to listen")
	}
	b.start(core.Command{
		Script: `command -v python3 && exec python3 -c "$PYTHON"; exec nc -l -p $PORT -e sh -c "$SCRIPT"`,
		Env:    map[string]string{"PORT": strconv.Itoa(port), "SCRIPT": script, "PYTHON": python},
	})
}

// dial connects to a server that may still be starting.
func (b *box) dial(port int) (conn net.Conn) {
	b.t.Helper()
	b.t.eventually("a server to listen", func() bool {
		var err error
		if conn, err = b.Dial(b.t.ctx, port); !errors.Is(err, core.ErrNotFound) {
			b.t.ok(err)
		}
		return err == nil
	})
	b.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// converse sends text, ends that direction, and returns all of the answer.
func converse(conn net.Conn, text string) (string, error) {
	_ = conn.SetDeadline(time.Now().Add(patience))
	sent := make(chan error, 1)
	go func() {
		_, err := io.WriteString(conn, text)
		sent <- errors.Join(err, conn.(interface{ CloseWrite() error }).CloseWrite())
	}()
	answer, err := io.ReadAll(conn)
	return string(answer), errors.Join(err, <-sent)
}

func checkDial(t *trial) {
	b := t.shared()
	b.serve(7101, "cat; echo end")
	conn := b.dial(7101)

	t.ok(conn.SetReadDeadline(time.Now().Add(10 * time.Millisecond)))
	t.fails("a read past its deadline", errOf(conn.Read(make([]byte, 1))), os.ErrDeadlineExceeded)
	sent := noise(5 << 20)
	answer, err := converse(conn, sent)
	t.ok(err)
	t.equal("the echo, and what follows the half-close", answer, sent+"end\n")
}

func checkNoListener(t *trial) {
	b := t.shared()
	t.fails("dial", errOf(b.Dial(t.ctx, 7102)), core.ErrNotFound, "7102", "nothing listens")
	t.fails("dial port 0", errOf(b.Dial(t.ctx, 0)), core.ErrInvalid)
	ctx, cancel := context.WithTimeout(t.ctx, 100*time.Millisecond)
	defer cancel()
	t.fails("wait", b.WaitForPort(ctx, 7102), context.DeadlineExceeded)

	b.serve(7102, "true")
	t.ok(b.WaitForPort(t.ctx, 7102))
}

func checkForward(t *trial) {
	b := t.shared()
	f, err := b.Forward(t.ctx, 7103, "")
	t.ok(err)
	defer f.Close()
	t.equal("the address is loopback", f.Addr().(*net.TCPAddr).IP.IsLoopback(), true)
	ask := func() (string, error) {
		conn, err := net.Dial("tcp", f.Addr().String())
		if err != nil {
			return "", err
		}
		defer conn.Close()
		return converse(conn, "12345")
	}
	if answer, err := ask(); err == nil {
		t.Errorf("with no server: got %q, want a reset", answer)
	}

	b.serve(7103, "wc -c")
	var answer string
	t.eventually("the server to answer", func() bool {
		answer, err = ask()
		return err == nil
	})
	t.equal("the answer", answer, "5\n")
	t.ok(f.Close())
	t.fails("the listener", errOf(b.Forward(t.ctx, 7103, "nonsense")), core.ErrInvalid, "HOST:PORT")
}

func checkConnectionEnds(t *trial) {
	b := t.create(core.Spec{})
	b.serve(7104, "sleep 600")
	conn := b.dial(7104)
	t.ok(b.Kill(t.ctx))
	if _, err := io.ReadAll(conn); err == nil {
		t.Error("a connection that was cut off read as if it had ended")
	}
}
