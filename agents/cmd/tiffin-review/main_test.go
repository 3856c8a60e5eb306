package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/creack/pty"
	"github.com/tmc/langchaingo/llms"

	"github.com/tiffin-sandbox/tiffin/agents/internal/gitrig"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

const key = "the-key-of-the-model"

// broken returns a repository whose change fails a test, and the flags that find that.
func broken(t *testing.T) (gitrig.Repo, []string) {
	t.Setenv("TIFFIN_HOME", testrig.Client(t).Home())
	repo := gitrig.New(t, gitrig.Files{"result": "ok 1 - a\n"}).Commit(gitrig.Files{"result": "not ok 1 - a\n", "feature": "new\n"})
	return repo, []string{"--backend=local", "--no-registries", "--reruns=0", "--test=echo 1..1; cat result", repo.Dir}
}

func command(t *testing.T, stdin string, args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = run(t.Context(), args, strings.NewReader(stdin), &out, &errs)
	return code, out.String(), errs.String()
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestExitCodesAndOutputs(t *testing.T) {
	repo, flags := broken(t)
	repo.Write(gitrig.Files{"result": "ok 1 - a\n"})
	dir := t.TempDir()
	flags = append(flags, "--output=markdown="+dir+"/md", "--output=sarif="+dir+"/sarif", "--format=json")
	for _, c := range []struct {
		flag, verdict string
		code          int
	}{{"--base=main", "block", 1}, {"--uncommitted", "pass", 0}, {"--patch=-", "pass", 0}, {"--base=nowhere", "inconclusive", 2}, {"--backend=none", "inconclusive", 2}} {
		code, stdout, stderr := command(t, repo.Git("diff"), append(flags, c.flag)...)
		var report struct{ Verdict string }
		if err := json.Unmarshal([]byte(stdout), &report); err != nil || code != c.code || report.Verdict != c.verdict || stderr != "" {
			t.Errorf("%s: exit code %d, %v\n%s%s", c.flag, code, err, stdout, stderr)
		}
		if !strings.HasPrefix(read(t, dir+"/md"), "## Review: "+c.verdict) || !json.Valid([]byte(read(t, dir+"/sarif"))) {
			t.Errorf("%s: the files do not hold this report", c.flag)
		}
	}
}

func TestBadCommandLines(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", key)
	for _, variable := range []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"} {
		t.Setenv(variable, "")
	}
	for args, want := range map[string]string{
		"--nonsense":                     "unknown flag",
		"a b":                            `unexpected argument "b"`,
		"--base=":                        "it is empty",
		"--fix":                          "--fix needs --model",
		"--uncommitted --head=x":         "leave out one",
		"--patch=/no/such":               "--patch: open /no/such",
		"--format=html":                  "not text, markdown, json, sarif or rdjson",
		"--output=json=/no/such/x":       "there is no folder /no/such",
		"--max-steps=0":                  "above zero",
		"--timeout=5":                    "give a duration",
		"--allow=http://a/b":             "http://a/b",
		"--model=m --provider=x":         "there is no provider",
		"--model=m --provider=anthropic": "$ANTHROPIC_API_KEY",
		"--model=anthropic:m":            "$ANTHROPIC_API_KEY",
		"--model=m --model-url=host:1":   "is no URL",
		"--model=m -e OPENAI_API_KEY":    "would show the model's key",
		"--model=m -e A=x" + key:         "would show the model's key",
	} {
		code, stdout, stderr := command(t, "", append(strings.Fields(args), "--backend=none")...)
		if code != 2 || stdout != "" || !strings.Contains(stderr, want) || strings.Contains(stderr, key) {
			t.Errorf("%s: exit code %d, %q, %q; want %q", args, code, stdout, stderr, want)
		}
	}
}

func TestFixThroughAURL(t *testing.T) {
	repo, flags := broken(t)
	t.Setenv("OPENAI_API_KEY", key)
	type object = map[string]any
	commands := []string{`env; cat /proc/[0-9]*/environ | tr '\0' '\n'`, "", "echo 'ok 1 - a' >result", ""}
	var turns atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		turn := int(turns.Add(1)) - 1
		if r.Header.Get("Authorization") != "Bearer "+key || strings.Contains(string(body), key) || turn == 1 && !strings.Contains(string(body), "GIVEN=yes") {
			t.Errorf("the key is missing, or the sandbox has the wrong variables:\n%s", body)
		}
		message := object{"role": "assistant", "content": "Done."}
		if turn < len(commands) && commands[turn] != "" {
			arguments, _ := json.Marshal(object{"command": commands[turn]})
			message["tool_calls"] = []object{{"id": "a", "type": "function", "function": object{"name": "run_command", "arguments": string(arguments)}}}
		}
		_ = json.NewEncoder(w).Encode(object{"choices": []object{{"message": message}}})
	}))
	defer server.Close()

	patch := filepath.Join(t.TempDir(), "fix.patch")
	code, stdout, stderr := command(t, "", append(flags, "--model=m", "--model-url="+server.URL, "--fix", "--fix-output="+patch, "-eGIVEN=yes")...)
	if code != 1 || !strings.Contains(stdout, "Patch that passes") || !strings.Contains(stderr, patch) {
		t.Fatalf("exit code %d\n%s%s", code, stdout, stderr)
	}
	if diff := repo.Apply(read(t, patch)).Git("diff", "main", "--", "result"); diff != "" {
		t.Errorf("the patch leaves\n%s", diff)
	}
}

func TestModelNames(t *testing.T) {
	for flags, want := range map[modelFlags]string{
		{name: "gpt-6"}:                          "openai:gpt-6",
		{name: "qwen3:8b"}:                       "openai:qwen3:8b",
		{name: "ollama:qwen3:8b"}:                "ollama:qwen3:8b",
		{name: "qwen3:8b", provider: "ollama"}:   "ollama:qwen3:8b",
		{name: "google:one", provider: "openai"}: "openai:google:one",
	} {
		if got := flags.fullName(); got != want {
			t.Errorf("%+v names %s, want %s", flags, got, want)
		}
	}
}

func TestAnErrorHidesTheKey(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", key)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error": {"message": "refused `+key+`"}}`, http.StatusUnauthorized)
	}))
	defer server.Close()
	model, err := modelFlags{name: "m", provider: "openai", url: server.URL}.open(t.Context(), nil)
	if err == nil {
		_, err = llms.GenerateFromSinglePrompt(t.Context(), model, "hello")
	}
	if err == nil || !strings.HasSuffix(err.Error(), "401: refused (the key)") {
		t.Errorf("got %v", err)
	}
}

func TestProgressOnATerminal(t *testing.T) {
	_, flags := broken(t)
	screen, terminal, err := pty.Open()
	if err != nil {
		testrig.Missing(t, "no terminal: %v", err)
	}
	defer screen.Close()
	t.Setenv("TERM", "xterm")
	shown := make(chan []byte)
	go func() {
		data, _ := io.ReadAll(screen) // it ends with an error
		shown <- data
	}()
	run(t.Context(), flags, nil, io.Discard, terminal)
	if err := terminal.Close(); err != nil {
		t.Fatal(err)
	}
	if got := string(<-shown); !strings.Contains(got, "] head: echo 1..1; cat result") || !strings.HasSuffix(got, clearLine) {
		t.Errorf("the terminal got %q", got)
	}
}
