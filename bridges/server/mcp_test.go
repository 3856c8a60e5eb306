package server_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/bridges/server"
)

// initialize asks for an MCP session, and returns its headers and the reply.
func (r *rig) initialize(key string) (headers []string, reply string) {
	headers = []string{"Authorization", "Bearer " + key, "Content-Type", "application/json", "Accept", "application/json, text/event-stream"}
	res, reply := r.request("POST", "/mcp", //nolint:bodyclose // request closes it
		`{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "clientInfo": {"name": "test"}}}`, headers...)
	return append(headers, "Mcp-Session-Id", res.Header.Get("Mcp-Session-Id")), reply
}

// busySession starts an MCP session that never finishes its handshake, and a
// command in it. It returns the session's headers once that runs.
func (r *rig) busySession(script string) []string {
	headers, _ := r.initialize(firstKey)
	call := must(http.NewRequestWithContext(r.Context(), http.MethodPost, r.URL+"/mcp", strings.NewReader(
		`{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "run_command", "arguments": {"command": "`+script+`", "timeout_seconds": 600}}}`)))(r.T)
	for i := 0; i < len(headers); i += 2 {
		call.Header.Set(headers[i], headers[i+1])
	}
	go func() {
		if res, err := http.DefaultClient.Do(call); err == nil {
			_ = res.Body.Close()
		}
	}()
	c := r.as(firstKey)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		for _, sb := range must(c.List(r.Context(), &v1.ListRequest{}))(r.T).Sandboxes {
			if errOf(c.Stat(r.Context(), &v1.StatRequest{SandboxId: sb.Id, Path: "began"})) == nil {
				return headers
			}
		}
	}
	r.Fatal("the command did not begin")
	return nil
}

func TestMCPSandboxesEndWithTheirSession(t *testing.T) {
	r := newRig(t)
	left := func() int { return len(must(r.Host.List(t.Context(), nil))(t)) }

	headers := r.busySession("touch began; sleep 600")
	equal(t, "DELETE by another tenant", r.status("DELETE", "/mcp", "", append(headers, "Authorization", "Bearer "+secondKey)...), http.StatusNotFound)
	equal(t, "sandboxes after that", left(), 1)
	equal(t, "DELETE", r.status("DELETE", "/mcp", "", headers...), http.StatusNoContent)
	equal(t, "sandboxes after DELETE", left(), 0)

	r.busySession("touch began")
	r.Stop()
	equal(t, "sandboxes after a shutdown", left(), 0)
}

func TestMCPSessionsAreBounded(t *testing.T) {
	r := newRig(t, func(cfg *server.Config) { cfg.Limits.MCPSessionsPerKey = 1 })
	open := func(what, key, want string) []string {
		headers, reply := r.initialize(key)
		if !strings.Contains(reply, want) {
			t.Errorf("%s: got %q, want %q in it", what, reply, want)
		}
		return headers
	}
	first := open("the first", firstKey, "serverInfo")
	refused := open("the second", firstKey, "limits.mcp_sessions_per_key")
	equal(t, "a call in that", r.status("POST", "/mcp", `{"jsonrpc": "2.0", "id": 2, "method": "ping"}`, refused...), http.StatusNotFound)
	open("another key's", secondKey, "serverInfo")
	equal(t, "DELETE", r.status("DELETE", "/mcp", "", first...), http.StatusNoContent)
	open("one in its place", firstKey, "serverInfo")
}
