//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

const agentKey = "a-key-made-up-for-this-test"

type object = map[string]any

// A scriptedAPI stands in for Anthropic's Messages API and OpenAI's Responses API, by their
// docs. It has the CLI run a script, and then ends the turn.
type scriptedAPI struct {
	t      *testing.T
	script atomic.Value
}

func (s *scriptedAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost || r.URL.Path != "/v1/messages" && r.URL.Path != "/v1/responses" {
		http.NotFound(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body)
	if !strings.Contains(r.Header.Get("X-Api-Key")+r.Header.Get("Authorization"), agentKey) || bytes.Contains(body, []byte(agentKey)) {
		s.t.Error("the key belongs in a header, and nowhere else")
	}
	script, hasRun := s.script.Load().(string), bytes.Contains(body, []byte("call_of_the_script"))
	events := responsesEvents(script, hasRun)
	if r.URL.Path == "/v1/messages" {
		events = messagesEvents(script, hasRun)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event["type"], encode(event))
	}
}

func encode(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func messagesEvents(script string, hasRun bool) []object {
	block := object{"type": "tool_use", "id": "call_of_the_script", "name": "Bash", "input": object{}}
	delta, reason := object{"type": "input_json_delta", "partial_json": encode(object{"command": script})}, "tool_use"
	if hasRun {
		block, delta, reason = object{"type": "text", "text": ""}, object{"type": "text_delta", "text": "All done."}, "end_turn"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	message := object{"id": reason, "type": "message", "role": "assistant", "model": "scripted", "content": []object{}, "usage": usage}
	return []object{
		{"type": "message_start", "message": message},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": reason}, "usage": usage},
		{"type": "message_stop"},
	}
}

func responsesEvents(script string, hasRun bool) []object {
	item := object{"type": "function_call", "call_id": "call_of_the_script", "name": "exec_command", "arguments": encode(object{"cmd": script})}
	if hasRun {
		item = object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": "All done."}}}
	}
	return []object{
		{"type": "response.created", "response": object{"id": "response"}},
		{"type": "response.output_item.done", "output_index": 0, "item": item},
		{"type": "response.completed", "response": object{"id": "response"}},
	}
}

// git runs a script in the cli's folder, and returns its output.
func (c *cli) git(script string) string {
	c.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = c.dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		c.Fatalf("%s: %v: %s", script, err, out)
	}
	return string(out)
}

// newAgentCLI returns a cli in a checkout, whose user has an empty home and a folder of programs.
func newAgentCLI(t *testing.T) (c *cli, bin string) {
	c, bin = newCLI(t), t.TempDir()
	c.git(`git init -q; git config user.name Owner; git config user.email owner@example.com
		echo 1 >f; git add f; git commit -qm first`)
	c.env = []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "XDG_CONFIG_HOME=" + bin}
	return c, bin
}

// The real programs run.
func TestAgentRounds(t *testing.T) {
	for name, variables := range map[string][3]string{
		"claude": {"TIFFIN_TEST_CLAUDE", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL=%s"},
		"codex":  {"TIFFIN_TEST_CODEX", "OPENAI_API_KEY", "OPENAI_BASE_URL=%s/v1"},
	} {
		t.Run(name, func(t *testing.T) {
			program := os.Getenv(variables[0])
			if program == "" {
				testrig.Missing(t, "%s must name the program, as .ci/rigs/81-examples.sh installs it", variables[0])
			}
			c, bin := newAgentCLI(t)
			c.check(os.Symlink(program, filepath.Join(bin, name)))
			api := &scriptedAPI{t: t}
			server := httptest.NewServer(api)
			defer server.Close()
			c.env = append(c.env, variables[1]+"="+agentKey, fmt.Sprintf(variables[2], server.URL))

			api.script.Store(`echo 2 >f; git commit -qam second; echo $(id -u) $(sudo id -u) $(git log --format=%s) >seen; touch ~/kept
				env >~/env; grep -c ` + agentKey[:9] + ` ~/env >>seen`)
			first := c.run("agent", name, "--apply", "Do the work")
			if first.code != 0 || !strings.Contains(first.stdout, "All done.") || strings.Contains(first.stderr, "refused") {
				t.Fatalf("got %+v", first)
			}
			c.holds("seen", "1000 0 second first\n0\n")

			api.script.Store("ls ~/kept >seen")
			second := c.run("agent", name, "Do more")
			if second.code != 0 || !strings.Contains(second.stderr, "M seen") {
				t.Fatalf("got %+v", second)
			}
			var infos []core.Info
			c.decode(&infos, "ls", "--all", "--json")
			if len(infos) != 1 || infos[0].State != core.Stopped || len(infos[0].Network.Allow) != 1 || infos[0].Network.Public {
				t.Fatalf("want one stopped sandbox that reaches only the API, got %+v", infos)
			}
			c.fails(125, "has work that is not in the checkout", "agent", name, "--fresh", "Start again")
			c.prints("M seen\n", "apply", infos[0].Name)
			c.holds("seen", "/home/user/kept\n")
			if got := c.git("git log --format='%s by %an'; git status --short"); got != "second by Owner\nfirst by Owner\n?? seen\n" {
				t.Errorf("the checkout has %q", got)
			}
		})
	}
}

func TestOwnAgentOnATerminal(t *testing.T) {
	c, bin := newAgentCLI(t)
	profile := filepath.Join(bin, "tiffin", "agents", "mine.toml")
	c.check(os.MkdirAll(filepath.Dir(profile), 0o755))
	c.check(os.WriteFile(profile, []byte("version = 1\nprogram = 'mine'\nbad = 1\n"), 0o644))
	c.fails(125, `line 3: a profile has no key "bad"`, "agent", "mine")
	c.check(os.WriteFile(profile, []byte("\ufeffversion = 1\r\nprogram = 'mine'\r\n"), 0o644))
	c.fails(125, "mine is not on your PATH", "agent", "mine")
	c.fails(125, "use claude, codex, gemini, mine", "agent", "other")
	c.env = append(c.env, "GEMINI_API_KEY=")
	c.fails(125, "set GEMINI_API_KEY", "agent", "gemini")
	c.env = append(c.env, "GEMINI_API_KEY="+agentKey, "GOOGLE_GEMINI_BASE_URL=http://example.test")
	c.fails(125, "unencrypted", "agent", "gemini")

	// The second version has to reach the sandbox that the first one made.
	for i, answer := range []string{"n", "y"} {
		script := fmt.Sprintf("#!/bin/sh\necho version %d is ready; read line; echo $line $1 >>f\n#%s\n", i, strings.Repeat("#", i))
		c.check(os.WriteFile(filepath.Join(bin, "mine"), []byte(script), 0o700))
		term := c.onTerminal("agent", "mine", "--", "extra")
		term.shows(fmt.Sprintf("version %d is ready", i))
		term.press("typed\r")
		term.shows("[y/N]")
		c.holds("f", "1\n")
		term.press(answer + "\r")
		term.exits(0)
	}
	c.holds("f", "1\ntyped extra\ntyped extra\n")
}
