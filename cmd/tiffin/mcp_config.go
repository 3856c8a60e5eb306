package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
)

// mcpClients says where each client keeps its settings.
var mcpClients = map[string]string{
	"claude-desktop": "claude_desktop_config.json (Settings, Developer, Edit Config), and restart Claude",
	"claude-code":    ".mcp.json in your project",
	"cursor":         "~/.cursor/mcp.json, or .cursor/mcp.json in your project",
}

// mcpVariables are passed on, since a desktop program lacks the shell's.
var mcpVariables = []string{"PATH", "DOCKER_HOST", "DOCKER_CONTEXT", "KUBECONFIG", "XDG_RUNTIME_DIR", "TIFFIN_BACKEND", "TIFFIN_HOME", "TIFFIN_GUEST"}

func checkMCPClient(name string) error {
	if name != "" && mcpClients[name] == "" {
		return fmt.Errorf("--print-config is %q: give claude-desktop, claude-code or cursor", name)
	}
	return nil
}

// A flagLog is the flags that were given, in order, with absolute paths.
type flagLog []string

func (l *flagLog) watch(flags *pflag.FlagSet) {
	flags.VisitAll(func(flag *pflag.Flag) { flag.Value = loggedValue{flag.Value, flag.Name, l} })
}

type loggedValue struct {
	pflag.Value
	name string
	log  *flagLog
}

func (v loggedValue) Set(value string) error {
	*v.log = append(*v.log, "--"+v.name+"="+withAbsolutePath(v.name, value))
	return v.Value.Set(value)
}

// withAbsolutePath rewrites the host path in a flag's value, if it has one.
func withAbsolutePath(flag, value string) string {
	var prefix, path string
	switch kind, rest, _ := strings.Cut(value, ":"); {
	case flag == "repo":
		path = value
	case flag == "image" && (kind == "dir" || kind == "archive"):
		prefix, path = kind+":", rest
	case flag == "mount":
		mount, _ := parseMount(value) // the flag itself reports a bad value
		path = mount.Source
	case flag == "copy":
		pair, _ := parseCopy(value)
		path = pair.host
	}
	suffix, ok := strings.CutPrefix(value, prefix+path)
	absolute, err := filepath.Abs(path)
	if path == "" || !ok || err != nil {
		return value
	}
	return prefix + absolute + suffix
}

func (a *app) printMCPConfig(client string, flags flagLog) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if strings.Contains(self, "go-build") {
		return errors.New("`go run` makes a temporary program: run `go install ./cmd/tiffin`, and then that tiffin")
	}
	args := append([]string{"mcp"}, flags...)
	if a.backend != "" {
		args = append(args, "--backend="+a.backend)
	}
	env := make(map[string]string)
	for _, name := range mcpVariables {
		if value := os.Getenv(name); value != "" {
			env[name] = value
		}
	}
	a.notice("merge this into %s", mcpClients[client])
	out := json.NewEncoder(a.Stdout)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	return out.Encode(map[string]any{"mcpServers": map[string]any{"tiffin": map[string]any{"command": self, "args": args, "env": env}}})
}
