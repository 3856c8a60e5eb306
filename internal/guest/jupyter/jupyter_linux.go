// Package jupyter runs cells in the Jupyter kernels that an image has. It finds
// them and speaks their protocol itself, so the image needs no Python for it.
package jupyter

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/guest/files"
	"github.com/tiffin-sandbox/tiffin/internal/guest/repl"
)

const (
	connectionJSON = `{"transport": "tcp", "ip": "127.0.0.1", "signature_scheme": "hmac-sha256", "key": %q, ` +
		`"shell_port": %d, "iopub_port": %d, "control_port": %d, "stdin_port": %d, "hb_port": %d}`

	// settle is how long after it reports being busy a kernel may still lose an
	// interrupt, or die of one.
	settle = 200 * time.Millisecond
)

// A Conn is the client of one kernel.
type Conn struct {
	isPrepared bool // prepareEnv has run

	// Args and Env start the kernel.
	Args, Env []string

	spec       *spec
	ports      [5]int
	key        []byte
	session    string
	removeFile func()

	life context.Context // ends with Close
	end  context.CancelFunc

	shell, iopub, control *socket // nil until the first Run
	sent                  atomic.Int64
	busySince             atomic.Pointer[time.Time] // nil between cells
}

// Prepare finds the kernel for a language and writes its connection file. The
// caller starts the kernel, and closes the Conn when that ends.
func Prepare(language string, p Place) (*Conn, error) {
	var random [24]byte
	if _, err := unix.Getrandom(random[:], 0); err != nil {
		return nil, err
	}
	ports, err := freePorts()
	if err != nil {
		return nil, fmt.Errorf("choose the kernel's ports: %w", err)
	}
	c := &Conn{ports: ports, session: hex.EncodeToString(random[:8]), key: hex.AppendEncode(nil, random[8:])}
	file := "/tmp/tiffin-kernel-" + c.session + ".json"
	err = p.User.Do(func() (err error) {
		if c.spec, err = p.find(language); err != nil {
			return err
		}
		text := fmt.Sprintf(connectionJSON, c.key, ports[0], ports[1], ports[2], ports[3], ports[4])
		return p.Files.Write(file, files.Content{Data: strings.NewReader(text), Mode: 0o600})
	})
	if err != nil {
		return nil, err
	}
	c.removeFile = func() { _ = p.User.Do(func() error { return p.Files.Remove(context.Background(), file, false) }) }
	c.Args, c.Env = c.spec.command(p, file)
	c.life, c.end = context.WithCancel(context.Background())
	return c, nil
}

// Close ends a Run in progress.
func (c *Conn) Close() {
	c.end()
	c.removeFile()
}

// open connects to one of the kernel's ports, as soon as it listens.
func (c *Conn) open(port int, socketType string) (*socket, error) {
	for ; c.life.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if s, err := dial(port); err == nil {
			context.AfterFunc(c.life, func() { _ = s.file.Close() })
			return s, s.greet(socketType)
		}
	}
	return nil, io.EOF
}

// connect returns once the kernel answers, and all that it publishes will arrive.
func (c *Conn) connect() (err error) {
	if c.shell, err = c.open(c.ports[0], "DEALER"); err != nil {
		return err
	}
	if c.iopub, err = c.open(c.ports[1], "SUB"); err != nil {
		return err
	}
	if c.control, err = c.open(c.ports[2], "DEALER"); err != nil {
		return err
	}
	// This message subscribes to every topic.
	if err := c.iopub.send([]byte{1}); err != nil {
		return err
	}
	// A subscription takes effect in its own time. A request shows when it has.
	for subscribed := false; !subscribed; {
		id, err := c.request(c.shell, "kernel_info_request", struct{}{})
		if err == nil {
			_, err = c.shell.answer(id)
		}
		if err != nil {
			return err
		}
		_ = c.iopub.file.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		_, err = c.iopub.in.Peek(1)
		subscribed = err == nil
	}
	_ = c.iopub.file.SetReadDeadline(time.Time{})
	// A snapshot would otherwise keep the connection file.
	c.removeFile()
	return nil
}

// Run runs a cell and returns its status. After an error the Conn is of no more
// use; io.EOF means that the kernel hung up.
func (c *Conn) Run(cell repl.Cell) (status int, err error) {
	if c.shell == nil {
		if err := c.connect(); err != nil {
			return 0, err
		}
	}
	if err := c.prepareEnv(); err != nil {
		return 0, err
	}
	if len(cell.Env) > 0 {
		set, restore := c.envCode(cell.Env)
		if _, err := c.execute(set, true); err != nil {
			return 0, err
		}
		// A kernel takes its requests in order. If this one is lost, so is the kernel.
		defer func() { _, _ = c.execute(restore, true) }()
	}
	id, err := c.execute(cell.Code, false)
	if err != nil {
		return 0, err
	}
	defer c.busySince.Store(nil)
	for {
		m, err := c.iopub.answer(id)
		if err != nil {
			return 0, err
		}
		if c.busySince.Load() == nil {
			c.busySince.Store(new(time.Now()))
			cell.Started()
		}
		if m.kind == "status" && m.state().Execution == "idle" {
			break
		}
		if m.kind != "status" && m.kind != "execute_input" {
			m.emit(cell.Emit)
		}
	}
	reply, err := c.shell.answer(id)
	if err != nil || reply.state().Status == "ok" {
		return 0, err
	}
	// Some kernels describe an error only in their reply.
	reply.emit(cell.Emit)
	return 1, nil
}

// execute sends code to run, and returns the request's id. Silent code is not counted as a cell.
func (c *Conn) execute(code string, silent bool) (string, error) {
	return c.request(c.shell, "execute_request", map[string]any{
		"code": code, "silent": silent, "store_history": !silent, "user_expressions": struct{}{},
		"allow_stdin": false, "stop_on_error": false,
	})
}

// emit passes a message on as a line. Content that was too large is left out.
func (m message) emit(to func([]byte)) {
	// JSON has a line break only as space between its tokens.
	kind := strings.ReplaceAll(m.kind, "\n", "")
	content := bytes.ReplaceAll(m.content, []byte("\n"), nil)
	to(fmt.Appendf(nil, "%s %s\n", kind, content))
}

// Interrupt soon stops the running cell, with a message or by calling sigint.
func (c *Conn) Interrupt(sigint func()) {
	since := c.busySince.Load()
	if since == nil {
		return
	}
	time.AfterFunc(time.Until(since.Add(settle)), func() {
		switch {
		case c.busySince.Load() != since:
			// The cell is over.
		case c.spec.InterruptMode == "message":
			// If the request is lost, the kernel does not stop and is killed.
			_, _ = c.request(c.control, "interrupt_request", struct{}{})
		default:
			sigint()
		}
	})
}
