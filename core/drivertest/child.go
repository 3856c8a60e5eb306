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
	// requestVariable holds a childRequest, in a test binary that Run started.
	requestVariable = "TIFFIN_DRIVERTEST_REQUEST"
	// createdPrefix starts the line on which that process gives the sandbox's id.
	createdPrefix = "drivertest created "
)

// A childRequest asks another process for a sandbox.
type childRequest struct {
	Home string
	Spec core.Spec
}

// A child is a client in another process, which holds the sandbox that it made.
type child struct {
	// id is that of the sandbox.
	id string
	// marker is a word in the process's arguments and environment.
	marker string
	// kill ends the process with no clean-up, and returns once it is dead.
	kill func()
}

// createInChild has another process create a sandbox.
func (t *harness) createInChild(spec core.Spec) *child {
	t.Helper()
	spec.Image = t.suite.opts.Image
	request, err := json.Marshal(childRequest{Home: t.home.dir, Spec: spec})
	t.ok(err)
	program, err := os.Executable()
	t.ok(err)
	levels := strings.Split(t.suite.test, "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}

	c := &child{marker: unique()}
	cmd := exec.CommandContext(t.ctx, program, "-test.run="+strings.Join(levels, "/"), c.marker)
	// The child never gets to remove the temporary directories that its test makes.
	scratch := t.TempDir()
	cmd.Env = append(os.Environ(), requestVariable+"="+string(request), "DRIVERTEST_SECRET="+c.marker,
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
			t.killAtEnd(id)
			return c
		}
		fmt.Fprintln(&said, lines.Text())
	}
	t.Fatalf("the test, run again in another process, made no sandbox:\n%s", &said)
	return nil
}

// serveChildRequest is the other process. If its parent dies first, it cleans up.
func serveChildRequest(t *testing.T, adapter driver.Adapter, opts Options, encoded string) {
	var request childRequest
	if err := json.Unmarshal([]byte(encoded), &request); err != nil {
		t.Fatalf("%s: %v", requestVariable, err)
	}
	client, err := opts.open(t, core.Options{Adapter: adapter, Home: request.Home})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	sb, err := client.Create(t.Context(), request.Spec)
	if err != nil {
		t.Fatal(err)
	}
	defer sb.Kill(t.Context())
	fmt.Printf("\n%s%s\n", createdPrefix, sb.ID())
	_, _ = io.Copy(io.Discard, os.Stdin)
}
