//go:build linux

package local_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// userHome makes a home folder with files, and makes it the user's. The client is
// opened first, since it may have to build the guest with the real one.
func userHome(t *testing.T, files map[string]string) (*core.Client, string) {
	t.Helper()
	client, home := testrig.Client(t), t.TempDir()
	if _, err := client.Create(t.Context(), core.Spec{}); err != nil {
		t.Fatal(err)
	}
	cache, _ := os.UserCacheDir()
	t.Setenv("XDG_CACHE_HOME", cache)
	t.Setenv("PIP_CACHE_DIR", filepath.Join(home, "none"))
	t.Setenv("UV_CACHE_DIR", filepath.Join(home, "none"))
	t.Setenv("HOME", home)
	for _, name := range []string{"PYENV_ROOT", "NVM_DIR", "CARGO_HOME", "RUSTUP_HOME", "GOPATH", "GOMODCACHE", "npm_config_cache"} {
		t.Setenv(name, "")
	}
	for name, content := range files {
		path := filepath.Join(home, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return client, home
}

func withToolchains(t *testing.T, client *core.Client, mounts ...core.Mount) *core.Sandbox {
	t.Helper()
	sb, err := client.Create(t.Context(), core.Spec{Toolchains: true, Mounts: mounts})
	if err != nil {
		t.Fatal(err)
	}
	return sb
}

// onHost runs a script as the user would, to fill a cache.
func onHost(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

func TestToolchainsLeaveCredentialsOut(t *testing.T) {
	const secret = "not-for-the-sandbox"
	client, home := userHome(t, map[string]string{
		".nvm/versions/node/v1/bin/tool": "#!/bin/sh\necho from home\n", ".cargo/registry/cache/crate": "crate",
		".nvm/versions/node/v1/etc/npmrc": secret, ".pyenv/versions/3/pip.conf": secret, ".cargo/credentials.toml": secret,
		"go/pkg/mod/cache/vcs/x/config": secret, ".npmrc": secret, ".npm/_logs/1": secret, ".ssh/id": secret, ".local/bin/x": secret,
	})
	t.Setenv("PATH", home+"/.nvm/versions/node/v1/bin:"+home+"/.local/bin:/usr/bin:/bin")
	sb := withToolchains(t, client)

	if got := outputOf(t, sb, core.Exec("tool")); got != "from home" {
		t.Errorf("tool printed %q", got)
	}
	if got := outputOf(t, sb, core.Shell("grep -rl "+secret+" "+home+"; :")); got != "" {
		t.Errorf("the sandbox can read %s", got)
	}
	crate := home + "/.cargo/registry/cache/crate"
	if got := outputOf(t, sb, core.Shell("echo d >>"+crate+"; cat "+crate)); got != "crated" {
		t.Errorf("the cache holds %q inside", got)
	}
	if data, err := os.ReadFile(crate); err != nil || string(data) != "crate" {
		t.Errorf("the cache holds %q on the host (%v)", data, err)
	}
}

func TestToolchainsLeaveHomeOut(t *testing.T) {
	const secret = "not-for-the-sandbox"
	client, top := userHome(t, map[string]string{
		"plain/bin/node": "", "plain/notes": secret,
		"dotted/bin/node": "", "dotted/.ssh/id": secret,
		"dotted/.local/bin/node": "", "dotted/.local/share/keys": secret,
	})
	if err := os.Symlink("plain", top+"/link"); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct{ name, home, bin string }{
		{"HOME is a link", top + "/link", "link/bin"},
		{"HOME is unset", "", "dotted/bin"},
		{"HOME is another's", top + "/plain", "dotted/.local/bin"},
	} {
		t.Setenv("HOME", test.home)
		t.Setenv("PATH", filepath.Join(top, test.bin)+":/usr/bin:/bin")
		if got := outputOf(t, withToolchains(t, client), core.Shell("grep -rl "+secret+" "+top+"; :")); got != "" {
			t.Errorf("%s: the sandbox can read %s", test.name, got)
		}
	}
}

func TestToolchainsBuildGo(t *testing.T) {
	cache, err := exec.Command("go", "env", "GOMODCACHE").Output()
	if err != nil {
		t.Skipf("this user has no Go: %v", err)
	}
	// The guest's dependencies are in the user's module cache, or this would not build.
	module, sums := readFile(t, "../../internal/guest/module.txt"), readFile(t, "../../internal/guest/sums.txt")
	client, _ := userHome(t, nil)
	t.Setenv("GOMODCACHE", strings.TrimSpace(string(cache)))
	sb := withToolchains(t, client)
	err = sb.Files.WriteAll(t.Context(), core.File{Path: "go.mod", Data: module}, core.File{Path: "go.sum", Data: sums},
		core.File{Path: "main.go", Data: []byte("package main\nimport \"golang.org/x/sys/cpu\"\nfunc main() { println(cpu.IsBigEndian) }\n")})
	if err != nil {
		t.Fatal(err)
	}
	if got := outputOf(t, sb, core.Shell("go build -gcflags=all='-N -l' -o program . && ./program 2>&1")); got != "false" {
		t.Errorf("the program printed %q", got)
	}
}

func TestToolchainsRunPython(t *testing.T) {
	if exec.Command("/usr/bin/python3", "-c", "import venv").Run() != nil {
		testrig.Missing(t, "Python is not installed")
	}
	client, home := userHome(t, nil)
	onHost(t, home, `/usr/bin/python3 -m venv --without-pip env; for d in env/lib/*/site-packages; do echo 'answer = 42' >$d/dep.py; done`)
	t.Setenv("VIRTUAL_ENV", home+"/env")
	t.Setenv("PATH", home+"/env/bin:/usr/bin:/bin")
	if got := outputOf(t, withToolchains(t, client), core.Exec("python3", "-c", "import dep; print(dep.answer)")); got != "42" {
		t.Errorf("Python printed %q", got)
	}
}

func TestToolchainsBuildNode(t *testing.T) {
	if _, err := exec.LookPath("npm"); err != nil {
		testrig.Missing(t, "npm is not installed")
	}
	client, home := userHome(t, map[string]string{
		"dep/package.json": `{"name": "dep", "version": "1.0.0"}`, "dep/index.js": "module.exports = 42",
		"app/package.json": `{"name": "app", "version": "1.0.0"}`,
	})
	// The tarball is deleted, so only npm's cache has the package.
	onHost(t, home+"/app", `export npm_config_offline=true npm_config_update_notifier=false npm_config_cache=$HOME/.npm
		npm pack ../dep; npm install ./dep-1.0.0.tgz; rm -r node_modules dep-1.0.0.tgz`)
	sb := withToolchains(t, client, core.Mount{Source: home + "/app", Target: "/mnt/app"})
	if got := outputOf(t, sb, core.Shell(`cp /mnt/app/* . && npm ci >&2 && node -p 'require("dep")'`)); got != "42" {
		t.Errorf("Node printed %q", got)
	}
}

func readFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestWhatIsInstalledInAToolchainIsKept(t *testing.T) {
	client, home := userHome(t, map[string]string{".nvm/versions/node/v1/bin/tool": "", ".nvm/old": ""})
	t.Setenv("PATH", home+"/.nvm/versions/node/v1/bin:/usr/bin:/bin")
	ctx, dir := t.Context(), home+"/.nvm"
	sb, err := client.Create(ctx, core.Spec{Toolchains: true, Setup: "touch " + dir + "/from-setup"})
	if err != nil {
		t.Fatal(err)
	}
	outputOf(t, sb, core.Shell("cd "+dir+"; touch installed; rm old"))
	checkpoint, err := sb.Checkpoint(ctx)
	if err != nil {
		t.Fatal(err)
	}
	fork, err := sb.Fork(ctx, core.ForkOptions{})
	if err := errors.Join(err, sb.Rollback(ctx, checkpoint.ID), sb.Stop(ctx)); err != nil {
		t.Fatal(err)
	}
	for _, heir := range []*core.Sandbox{sb, fork} {
		if got := outputOf(t, heir, core.Shell("cd "+dir+"; echo *")); got != "from-setup installed versions" {
			t.Errorf("the toolchain holds %q", got)
		}
	}
}
