package local

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/adapters/internal/hostpath"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
)

// toolchains is what Spec.Toolchains adds to the host image. Each folder keeps
// its path, since tools record theirs, and is copy-on-write, since they lock and
// fill their caches.
type toolchains struct {
	binds []jail.Bind
	env   []string
	path  []string

	home, stateDir string
}

// credentials match, within any toolchain's folder, the files that may hold a
// token or a password in a URL.
var credentials = []string{
	"pip.conf", "versions/*/pip.conf", "versions/*/envs/*/pip.conf", ".condarc",
	".npmrc", "etc/npmrc", "versions/node/*/etc/npmrc", "lib/node_modules/npm/npmrc",
	"cache/vcs", // Go's clones, with their remotes
	".git", "plugins/*/.git", ".env", ".netrc",
}

// personal are names by which a home folder is known, whoever's it is.
var personal = []string{".ssh", ".gnupg", ".aws", ".config", ".local", ".profile", ".bashrc", ".zshrc"}

// programs are looked for on PATH, to find the toolchains that no manager keeps.
var programs = []string{"go", "node", "python3", "java"}

// findToolchains finds the user's toolchains and their package caches.
func findToolchains(getenv func(string) string, stateDir string) *toolchains {
	t := &toolchains{home: getenv("HOME"), stateDir: stateDir}
	inHome := func(name string) string { return filepath.Join(t.home, name) }
	dirOf := func(variable, fallback string) string { return cmp.Or(getenv(variable), fallback) }
	cache := dirOf("XDG_CACHE_HOME", inHome(".cache"))

	t.add("PYENV_ROOT", dirOf("PYENV_ROOT", inHome(".pyenv")))
	t.add("VIRTUAL_ENV", getenv("VIRTUAL_ENV"))
	t.add("UV_PYTHON_INSTALL_DIR", dirOf("UV_PYTHON_INSTALL_DIR", inHome(".local/share/uv/python")))
	t.add("UV_CACHE_DIR", dirOf("UV_CACHE_DIR", filepath.Join(cache, "uv")))
	t.add("PIP_CACHE_DIR", dirOf("PIP_CACHE_DIR", filepath.Join(cache, "pip")))
	userPackages, _ := filepath.Glob(inHome(".local/lib/python3*"))
	for _, dir := range userPackages {
		if t.add("", dir) {
			t.env = append(t.env, "PYTHONUSERBASE="+inHome(".local"))
		}
	}

	t.add("NVM_DIR", dirOf("NVM_DIR", inHome(".nvm")))
	if npm := dirOf("npm_config_cache", inHome(".npm")); t.add("", filepath.Join(npm, "_cacache")) {
		t.env = append(t.env, "npm_config_cache="+npm, "npm_config_prefer_offline=true", "npm_config_audit=false")
	}

	t.add("RUSTUP_HOME", dirOf("RUSTUP_HOME", inHome(".rustup")))
	// Cargo's home directory holds credentials.
	cargo := dirOf("CARGO_HOME", inHome(".cargo"))
	for _, name := range []string{"bin", "registry"} {
		if t.add("", filepath.Join(cargo, name)) {
			t.env = append(t.env, "CARGO_HOME="+cargo)
		}
	}

	gopath, _, _ := strings.Cut(dirOf("GOPATH", inHome("go")), ":")
	t.add("GOMODCACHE", dirOf("GOMODCACHE", filepath.Join(gopath, "pkg", "mod")))
	t.add("GOCACHE", dirOf("GOCACHE", filepath.Join(cache, "go-build")))
	t.add("", filepath.Join(gopath, "pkg", "sumdb"))
	if t.add("", filepath.Join(gopath, "bin")) || t.shows(filepath.Join(gopath, "pkg", "sumdb")) {
		t.env = append(t.env, "GOPATH="+gopath)
	}

	for _, variable := range []string{"PYENV_VERSION", "RUSTUP_TOOLCHAIN"} {
		if value := getenv(variable); value != "" {
			t.env = append(t.env, variable+"="+value)
		}
	}
	t.followPath(filepath.SplitList(getenv("PATH")))
	return t
}

// followPath adds the installations that PATH leads to, and keeps what of PATH
// the sandbox will have, in the user's order.
func (t *toolchains) followPath(dirs []string) {
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) })
	for _, program := range programs {
		for _, dir := range dirs {
			file, err := filepath.EvalSymlinks(filepath.Join(dir, program))
			if err != nil {
				continue
			}
			if bin := filepath.Dir(file); filepath.Base(bin) == "bin" && t.add("", filepath.Dir(bin)) && !t.shows(dir) {
				// PATH has only a link to this directory.
				t.path = append(t.path, bin)
			}
			break
		}
	}
	for _, dir := range dirs {
		if t.shows(dir) && !slices.Contains(t.path, dir) {
			t.path = append(t.path, dir)
		}
	}
}

// add shows a folder, if it exists and is no catch-all, and names it in variable.
func (t *toolchains) add(variable, dir string) bool {
	info, err := os.Stat(dir)
	if err != nil || !info.IsDir() || !filepath.IsAbs(dir) {
		return false
	}
	dir = filepath.Clean(dir)
	if t.isCatchAll(dir) {
		return false
	}
	if variable != "" {
		t.env = append(t.env, variable+"="+dir)
	}
	if !t.shows(dir) {
		bind := jail.Bind{Source: jail.Source{Path: dir, Callers: true}, Target: dir, Access: jail.CopyOnWrite}
		bind.Hidden = credentialsIn(dir)
		t.binds = append(t.binds, bind)
	}
	return true
}

// credentialsIn returns the files that are to be hidden in a toolchain's folder.
func credentialsIn(dir string) (names []string) {
	for _, pattern := range credentials {
		found, _ := fs.Glob(os.DirFS(dir), pattern)
		names = append(names, found...)
	}
	return names
}

// isCatchAll reports whether dir holds more than a toolchain, as the home folder
// that ~/bin/node leads to does. HOME may be unset, a link, or under sudo another's.
func (t *toolchains) isCatchAll(dir string) bool {
	dir = resolved(dir)
	for _, private := range []string{t.stateDir, t.home, filepath.Join(t.home, ".local")} {
		if _, holds := hostpath.Beneath(dir, resolved(private)); holds {
			return true
		}
	}
	return filepath.Base(dir) == ".local" || slices.ContainsFunc(personal, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	})
}

// resolved returns path without its links, or as it is if it leads nowhere.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// shows reports whether the sandbox has dir already.
func (t *toolchains) shows(dir string) bool {
	holds := func(parent string) bool {
		_, ok := hostpath.Beneath(parent, dir)
		return ok
	}
	return slices.ContainsFunc(systemDirs, holds) || slices.ContainsFunc(t.binds, func(b jail.Bind) bool {
		return holds(b.Target)
	})
}
