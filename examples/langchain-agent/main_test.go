package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
)

// TestMain lets the test run its own binary as the example.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_EXAMPLE") != "" {
		main()
		return
	}
	m.Run()
}

// scriptedModel asks for one command, and then answers with what that printed.
func scriptedModel(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Messages []struct{ Role, Content string }
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || len(request.Messages) == 0 {
		http.Error(w, "no messages", http.StatusBadRequest)
		return
	}
	type object = map[string]any
	message := object{"role": "assistant"}
	if last := request.Messages[len(request.Messages)-1]; last.Role == "tool" {
		message["content"] = last.Content
	} else {
		// The variable would show if the command ran on the host.
		call := object{"name": "run_command", "arguments": `{"command": "echo $((` + last.Content + `))$OPENAI_API_KEY"}`}
		message["tool_calls"] = []object{{"id": "call_1", "type": "function", "function": call}}
	}
	_ = json.NewEncoder(w).Encode(object{"choices": []object{{"message": message}}})
}

func TestLangchainAgent(t *testing.T) {
	home := t.TempDir()
	client, err := core.Open(t.Context(), core.Options{Backend: "local", Home: home})
	if errors.Is(err, core.ErrUnavailable) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	server := httptest.NewServer(http.HandlerFunc(scriptedModel))
	defer server.Close()

	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), os.Args[0], "6*7")
	cmd.Stderr = &stderr
	cmd.Env = append(os.Environ(), "RUN_AS_EXAMPLE=1", "TIFFIN_BACKEND=local", "TIFFIN_HOME="+home,
		"OPENAI_BASE_URL="+server.URL, "OPENAI_API_KEY=test", "OPENAI_MODEL=scripted")
	out, err := cmd.Output()
	if want := "42\n[exit code 0]\n"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q\n%s", out, err, want, &stderr)
	}
	if left, err := client.List(t.Context(), nil); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
