//go:build linux

package main

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
)

func TestConsole(t *testing.T) {
	hereAndOnServer(t, func(c *cli) {
		id := c.create("--name", "shown")
		c.ok("stop", id)
		cmd, output := c.command("console"), new(transcript)
		cmd.Stdout = output
		c.start(cmd)
		c.await(output, "\n")
		address, key, _ := strings.Cut(strings.TrimSpace(output.String()), "#/login/")
		answers := func(method, path, key string, status int, text string) {
			c.Helper()
			request, err := http.NewRequestWithContext(c.Context(), method, address+path, nil)
			c.check(err)
			request.Header.Set("Authorization", "Bearer "+key)
			request.Close = true
			response, err := http.DefaultClient.Do(request)
			c.check(err)
			defer response.Body.Close()
			if body, _ := io.ReadAll(response.Body); response.StatusCode != status || !strings.Contains(string(body), text) {
				c.Errorf("%s %s: got %s and %.300s, want %d and %s", method, path, response.Status, body, status, text)
			}
		}

		answers("GET", "", "", http.StatusOK, "<title>Tiffin</title>")
		answers("GET", "api/sandboxes", "", http.StatusUnauthorized, "wrong")
		answers("POST", "api/sandboxes/"+id+"/kill", testKey, http.StatusUnauthorized, "wrong")
		for _, path := range []string{"sandboxes", "disk", "sandboxes/" + id} {
			answers("GET", "api/"+path, key, http.StatusOK, `"name":"shown"`)
		}
		answers("GET", "api/metrics?id="+id, key, http.StatusOK, "{}")
		answers("GET", "api/sandboxes/"+id+"/events", key, http.StatusOK, `"kind":"stop"`)
		answers("GET", "api/sandboxes/"+id+"/changes", key, http.StatusConflict, "stopped")
		if state := c.info(id).State; state != core.Stopped {
			c.Errorf("after all that looking, the sandbox is %s", state)
		}
		answers("POST", "api/sandboxes/"+id+"/start", key, http.StatusOK, id)
		answers("GET", "api/metrics?id="+id, key, http.StatusOK, `"memory"`)

		c.check(cmd.Process.Signal(syscall.SIGTERM))
		if code := c.wait(cmd); code != 0 {
			c.Errorf("the console exited with %d", code)
		}
	})
}
