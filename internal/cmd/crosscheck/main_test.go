package main

import (
	"os"
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("GOWORK", "off")
	for name, text := range map[string]string{
		"go.mod":       "module p\n\ngo 1.26\n",
		"p.go":         "package p\n",
		"p_windows.go": "package p\n\nvar _ = missing\n",
		"p_darwin.go":  "package p\n\nfunc F(n int) { n = n }\n",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := check("linux/arm64", "."); err != nil {
		t.Error(err)
	}
	for target, want := range map[string]string{"windows/amd64": "undefined: missing", "darwin/arm64": "self-assignment"} {
		if err := check(target, "."); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", target, err, want)
		}
	}
}
