// Package sudo is the sudo of the host image. The host's own cannot work there, since the
// sandbox's root does not own it.
//
// It is a setuid copy of the guest program. It takes sudo's common options, and knows one
// kind of rule: that which lets a user or a group run anything with no password.
package sudo

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/guest/account"
)

// Name is that under which the guest program acts as sudo.
const Name = "sudo"

// keptVariables are passed on without --preserve-env. Most are those with which programs
// find the sandbox's gateway and trust it.
var keptVariables = []string{
	"PATH", "TERM", "COLORTERM", "DISPLAY", "LANG", "LANGUAGE", "LC_*", "TZ", "npm_config_prefix",
	"*_proxy", "*_PROXY", "SSL_CERT_FILE", "*_CA_BUNDLE", "*_CA_CERTS", "*_CAINFO", "PIP_CERT", "SYSTEM_WGETRC",
}

// Run replaces this process with the command in args. It returns only if it cannot.
func Run(args []string) error {
	opts, err := parseOptions(args)
	if err != nil {
		return err
	}
	caller, err := account.Lookup(strconv.Itoa(unix.Getuid()), readRootsFile)
	if err != nil {
		return err
	}
	if err := authorize(caller); err != nil {
		return err
	}
	if len(opts.command) == 0 && !opts.shell && !opts.login {
		if opts.onlyCheck {
			os.Exit(0)
		}
		return errors.New("give a command, or -s or -i for a shell")
	}
	target, err := account.Lookup(opts.user+":"+opts.group, readRootsFile)
	if err != nil {
		return err
	}
	if err := become(target); err != nil {
		return fmt.Errorf("become %s: %w", target.Name, err)
	}
	if opts.login {
		_ = os.Chdir(target.Home) // The real sudo goes on without it too.
	}
	if err := setEnvironment(opts, caller, target); err != nil {
		return err
	}

	command := opts.commandLine()
	program, err := exec.LookPath(command[0])
	if err != nil {
		return fmt.Errorf("%s: command not found", command[0])
	}
	return fmt.Errorf("run %s: %w", program, unix.Exec(program, command, os.Environ()))
}

// readRootsFile returns the text of a file that only root can change, and otherwise nothing.
func readRootsFile(name string) string {
	file, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	var stat unix.Stat_t
	if unix.Fstat(int(file.Fd()), &stat) != nil || stat.Uid != 0 || stat.Mode&0o022 != 0 {
		return ""
	}
	text, _ := io.ReadAll(file)
	return string(text)
}

// authorize fails unless the caller is root, or a rule allows them everything.
func authorize(caller *account.User) error {
	if caller.UID == 0 {
		return nil
	}
	if unix.Geteuid() != 0 {
		return errors.New("it cannot become root here, since Tiffin itself runs with no_new_privs")
	}
	files, _ := filepath.Glob("/etc/sudoers.d/*")
	for _, name := range append(files, "/etc/sudoers") {
		for line := range strings.Lines(readRootsFile(name)) {
			if allows(line, caller) {
				return nil
			}
		}
	}
	return fmt.Errorf("%s may not use it: as root, put the line %q in /etc/sudoers",
		caller.Name, caller.Name+" ALL=(ALL) NOPASSWD: ALL")
}

// allows reports whether a line of sudoers lets a user run anything, as anyone, with no password.
func allows(line string, user *account.User) bool {
	fields := strings.Fields(line)
	if len(fields) == 0 {
		return false
	}
	grant := strings.Join(fields[1:], "")
	if grant != "ALL=(ALL)NOPASSWD:ALL" && grant != "ALL=(ALL:ALL)NOPASSWD:ALL" {
		return false
	}
	group, isGroup := strings.CutPrefix(fields[0], "%")
	if !isGroup {
		return fields[0] == user.Name || fields[0] == "ALL"
	}
	member, err := account.Lookup("0:"+group, readRootsFile)
	return err == nil && group != "" && (member.GID == user.GID || slices.Contains(user.Groups, member.GID))
}

func become(user *account.User) error {
	groups := []int{int(user.GID)}
	for _, gid := range user.Groups {
		groups = append(groups, int(gid))
	}
	// A sandbox with one id may not set its groups, and has none to drop.
	if err := syscall.Setgroups(groups); err != nil && (unix.Getuid() != 0 || user.UID != 0) {
		return err
	}
	if err := syscall.Setgid(int(user.GID)); err != nil {
		return err
	}
	return syscall.Setuid(int(user.UID))
}

// setEnvironment gives this process the variables of the command.
func setEnvironment(opts options, caller, target *account.User) error {
	var env []string
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		isKept := slices.ContainsFunc(slices.Concat(keptVariables, opts.preserved), func(pattern string) bool {
			matched, _ := path.Match(pattern, name)
			return matched
		})
		if isKept && name != "" {
			env = append(env, entry)
		}
	}
	env = append(env, "HOME="+target.Home, "USER="+target.Name, "LOGNAME="+target.Name,
		"SUDO_USER="+caller.Name, fmt.Sprint("SUDO_UID=", caller.UID), fmt.Sprint("SUDO_GID=", caller.GID))
	os.Clearenv()
	for _, entry := range append(env, opts.assignments...) {
		name, value, _ := strings.Cut(entry, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}
