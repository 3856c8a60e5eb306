package drivertest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
)

const (
	// orderVariable holds an order, in a test binary that Run started.
	orderVariable = "TIFFIN_DRIVERTEST_ORDER"
	// createdPrefix starts the line on which that process gives the sandbox's id.
	createdPrefix = "drivertest created "
)

// An order asks another process for a sandbox.
type order struct {
	Home string
	Spec core.Spec
}

// A child is a client in another process, which holds the sandbox that it made.
type child struct {
	id     string // of the sandbox
	marker string // is in the process's arguments and environment
	kill   func() // as by SIGKILL; returns once it is dead
}

// createInChild has another process create a sandbox.
func (t *trial) createInChild(spec core.Spec) *child {
	t.Helper()
	spec.Image = t.suite.opts.Image
	request, err := json.Marshal(order{Home: t.home.dir, Spec: spec})
	t.ok(err)
	program, err := os.Executable()
	t.ok(err)
	levels := strings.Split(t.suite.test, "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}

	c := &child{marker: unique()}
	cmd := exec.CommandContext(t.ctx, program, "-test.run="+strings.Join(levels, "/"), c.marker)
	// It never gets to remove the temporary folders that its test makes.
	scratch := t.TempDir()
	cmd.Env = append(os.Environ(), orderVariable+"="+string(request), "DRIVERTEST_SECRET="+c.marker,
		"TMPDIR="+scratch, "GOTMPDIR="+scratch)
	_, err = cmd.StdinPipe()
	t.ok(err)
	output, err := cmd.StdoutPipe()
	t.ok(err)
	cmd.Stderr = cmd.Stdout
	t.ok(cmd.Start())
	c.kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	t.Cleanup(c.kill)

	var said strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if id, ok := strings.CutPrefix(lines.Text(), createdPrefix); ok {
			c.id = id
			t.adopt(id)
			return c
		}
		fmt.Fprintln(&said, lines.Text())
	}
	t.Fatalf("the test, run again in another process, made no sandbox:\n%s", &said)
	return nil
}

// serveOrder is the other process. If its parent dies first, it cleans up.
func serveOrder(t *testing.T, adapter driver.Adapter, request string) {
	var o order
	if err := json.Unmarshal([]byte(request), &o); err != nil {
		t.Fatalf("%s: %v", orderVariable, err)
	}
	client, err := core.Open(t.Context(), core.Options{Adapter: adapter, Home: o.Home})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	sb, err := client.Create(t.Context(), o.Spec)
	if err != nil {
		t.Fatal(err)
	}
	defer sb.Kill(t.Context())
	fmt.Printf("\n%s%s\n", createdPrefix, sb.ID())
	_, _ = io.Copy(io.Discard, os.Stdin)
}
