//go:build linux

package main

import (
	"os"
	"strings"
	"testing"
)

func TestBadInput(t *testing.T) {
	c := newBareCLI(t)
	for _, tt := range []struct {
		args    string
		code    int
		message string
	}{
		{"rnu", 2, "run"},
		{"run", 125, "COMMAND is missing"},
		{"run --nope -- true", 125, "--nope"},
		{"run --memory lots -- true", 125, "such as 256M"},
		{"run --memory 0 -- true", 125, "--memory"},
		{"run --memory 1e30 -- true", 125, "--memory"},
		{"run --memory 256 -- true", 125, "tiffin: --memory: 256 bytes"},
		{"run --disk -1G -- true", 125, "--disk"},
		{"run --cpus 0 -- true", 125, "--cpus"},
		{"run --cpus NaN -- true", 125, "tiffin: --cpus: "},
		{"run --pids 0 -- true", 125, "--pids"},
		{"run --timeout 30 -- true", 125, "such as 30s"},
		{"run --ttl -1ns -- true", 125, "or none"},
		{"run --workdir Spec.TTL -- true", 125, `tiffin: --workdir: "Spec.TTL"`},
		{"run -e =x -- true", 125, "NAME=VALUE"},
		{"run -e TIFFIN_TEST_UNSET -- true", 125, "no such variable"},
		{"run --label x -- true", 125, "KEY=VALUE"},
		{"run --mount . -- true", 125, "HOST:GUEST"},
		{"run --mount .:/x:wr -- true", 125, "HOST:GUEST:rw"},
		{"run --mount missing:/x -- true", 125, `tiffin: --mount: "missing" does not exist`},
		{"run --mount .:/proc -- true", 125, "tiffin: --mount: "},
		{"run --copy missing:/x -- true", 125, `"missing" does not exist`},
		{"run --copy .:/x:rw -- true", 125, "use --mount"},
		{"exec", 125, "ID is missing"},
		{"exec -- true", 125, "ID is missing"},
		{"exec id", 125, "COMMAND is missing"},
		{"exec id --memory 1G -- true", 125, "--memory"},
		{"shell id --memory 1G", 125, "--memory describes a new sandbox"},
		{"shell id more", 125, `"more"`},
		{"create python", 2, `"python"`},
		{"cp a", 2, "DST is missing"},
		{`cp C:\a b`, 2, "ID:PATH"},
		{"cp id:a id:b", 2, "through the host"},
		{"cp id:a -", 2, "streams"},
		{"ls -q --json", 2, "quiet"},
		{"pause", 2, "ID is missing"},
		{"kill", 2, "ID is missing"},
		{"kill id --all", 2, "only one"},
		{"renew id --ttl 0", 2, "--ttl"},
		{"guest --arch mips f", 2, "amd64 or arm64"},
		{"guest .", 1, "not the name of a file"},
	} {
		c.fails(tt.code, tt.message, strings.Fields(tt.args)...)
	}
	if _, err := os.Stat(c.home); err == nil {
		t.Error("bad input got as far as making the state folder")
	}
	c.fails(125, `unknown backend "nope"`, "run", "--backend", "nope", "--", "true")
	c.fails(125, `unknown backend "nope"`, "exec", "id", "--backend", "nope", "--", "true")
}

func TestHelp(t *testing.T) {
	c := newBareCLI(t)
	for args, want := range map[string]string{
		"":               "doctor",
		"run --help":     "--memory SIZE",
		"exec id --help": "--timeout DURATION",
		"version":        "guest ",
	} {
		if got := c.ok(strings.Fields(args)...); !strings.Contains(got, want) {
			t.Errorf("tiffin %s lacks %q:\n%s", args, want, got)
		}
	}
}
