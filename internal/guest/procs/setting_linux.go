package procs

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/guest/account"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// A setting is the user, folder and environment that a process starts with.
type setting struct {
	user *account.User
	dir  string
	env  []string
}

// SetNetworkEnv sets the variables with which later commands use the gateway.
func (s *Supervisor) SetNetworkEnv(env []string) { s.networkEnv.Store(env) }

// settingOf combines the defaults, the sandbox's settings and those of the call.
func (s *Supervisor) settingOf(req *wire.StartRequest) (setting, error) {
	user, err := s.cfg.User(req.User)
	if err != nil {
		return setting{}, err
	}
	set := setting{user: user, dir: string(req.Dir)}
	if !path.IsAbs(set.dir) {
		set.dir = path.Join(s.cfg.Workdir, set.dir)
	}
	if set.dir == s.cfg.Workdir && unix.Access(set.dir, unix.F_OK) == unix.ENOENT {
		_ = s.cfg.MakeWorkdir() // If this fails, so does the command, and says where.
	}

	set.env = []string{
		"PATH=" + defaultPath, "HOME=" + user.Home, "USER=" + user.Name, "LOGNAME=" + user.Name, "LANG=C.UTF-8",
	}
	if req.Cols > 0 {
		set.put("TERM=xterm-256color")
	}
	set.put(s.cfg.Env...)
	if user.UID != 0 {
		set.useOwnCaches(s.cfg.Toolchains)
	}
	networkEnv, _ := s.networkEnv.Load().([]string)
	var javaOptions string
	for _, entry := range networkEnv {
		if options, ok := strings.CutPrefix(entry, javaOptionsVariable+"="); ok {
			javaOptions = options
		} else {
			set.put(entry)
		}
	}
	set.put(wire.Convert[string](req.Env)...)
	if javaOptions != "" {
		// These add to the user's own options, which come last and so win.
		set.put(javaOptionsVariable + "=" + strings.TrimSpace(javaOptions+" "+set.get(javaOptionsVariable)))
	}
	set.expandHome()
	return set, nil
}

const javaOptionsVariable = "JAVA_TOOL_OPTIONS"

// get returns a variable's value, or "".
func (set *setting) get(name string) string {
	for _, entry := range set.env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// put sets variables, each given as NAME=value.
func (set *setting) put(entries ...string) {
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry, "=")
		set.unset(name)
		set.env = append(set.env, entry)
	}
}

func (set *setting) unset(name string) {
	prefix := name + "="
	set.env = slices.DeleteFunc(set.env, func(entry string) bool { return strings.HasPrefix(entry, prefix) })
}

// expandHome puts the user's home for "~" where bash or npm would, so that other programs
// agree with them. That is how an image names a folder that each user has.
func (set *setting) expandHome() {
	for _, name := range []string{"PATH", "npm_config_prefix"} {
		list := ":" + set.get(name)
		if strings.Contains(list, ":~/") {
			set.put(name + "=" + strings.ReplaceAll(list, ":~/", ":"+set.get("HOME")+"/")[1:])
		}
	}
}

// cacheVariables name the folders to which toolchains write.
var cacheVariables = []string{
	"GOCACHE", "GOMODCACHE", "GOPATH", "CARGO_HOME", "PIP_CACHE_DIR", "UV_CACHE_DIR", "npm_config_cache",
}

// useOwnCaches has the toolchains of the host's user keep their caches in this user's home,
// since only the sandbox's root can write to the ones that came with them.
func (set *setting) useOwnCaches(toolchains []string) {
	for _, name := range cacheVariables {
		dir := set.get(name)
		isTheirs := func(toolchain string) bool { return strings.HasPrefix(toolchain+"/", dir+"/") }
		if dir == "" || !slices.ContainsFunc(toolchains, isTheirs) {
			continue
		}
		set.unset(name)
		if name == "GOMODCACHE" {
			// That cache has the layout of a module proxy, so its modules still need no network.
			proxies := cmp.Or(set.get("GOPROXY"), "https://proxy.golang.org,direct")
			set.put("GOPROXY=file://" + dir + "/cache/download," + proxies)
		}
	}
}

// lookPath finds a program as a shell would.
func (set *setting) lookPath(name string) (string, bool) {
	if strings.Contains(name, "/") {
		return name, true
	}
	for dir := range strings.SplitSeq(set.get("PATH"), ":") {
		if !path.IsAbs(dir) {
			dir = path.Join(set.dir, dir)
		}
		if file := path.Join(dir, name); isProgram(file) {
			return file, true
		}
	}
	return "", false
}

func isProgram(file string) bool {
	var stat unix.Stat_t
	return unix.Stat(file, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Mode&0o111 != 0
}
