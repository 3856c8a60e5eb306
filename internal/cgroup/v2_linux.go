package cgroup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A cgroup with children may hold no process, so the guest has a leaf too.
const (
	guestLeaf = "guest"
	workLeaf  = "work"
)

const delegationFix = "log in through systemd (not su or sudo; `loginctl enable-linger` keeps it on), or run as root"

// wslUserCgroup is where WSL puts the processes of every distribution, under limits
// that leave some memory and CPU for its own services. Older releases do not have it.
const wslUserCgroup = "/wsl-user"

// v2Parent returns the highest cgroup above this process that its user may
// change: the root for root, and user@.service in a desktop session. On WSL it
// goes no higher than wslUserCgroup. It is "" if there is none.
var v2Parent = sync.OnceValue(func() string {
	parent := ""
	for path := filepath.Join("/", cgroupsOf("self")[""]); ; path = filepath.Dir(path) {
		dir := filepath.Join(mountPoint, path)
		if unix.Access(dir, unix.W_OK) == nil && unix.Access(filepath.Join(dir, "cgroup.procs"), unix.W_OK) == nil {
			parent = dir
		}
		if path == "/" || path == wslUserCgroup {
			return parent
		}
	}
})

// enableControllers offers dir's children what it can. What it cannot shows when
// a limit is written.
func enableControllers(dir string) {
	if write(dir, "cgroup.subtree_control", "+memory +pids +cpu") == nil {
		return
	}
	for _, controller := range []string{Memory, PIDs, CPU} {
		_ = write(dir, "cgroup.subtree_control", "+"+controller)
	}
}

// setUpV2 makes the workload's cgroup in dir.
func (g *Group) setUpV2(dir string) {
	enableControllers(dir)
	work := filepath.Join(dir, workLeaf)
	g.workDir = work
	err := errors.Join(
		os.Mkdir(work, 0o755),
		g.grantToGuest(dir), g.grantToGuest(work),
		g.open(fileFreeze, work, "cgroup.freeze", unix.O_WRONLY),
		g.open(fileEvents, work, "cgroup.events", unix.O_RDONLY),
		g.open(fileDir, work, ".", unix.O_PATH|unix.O_DIRECTORY),
	)
	if err != nil {
		g.Close()
		g.markAllMissing(err)
		return
	}

	errs := map[string]error{Memory: errors.Join(
		g.open(fileUsage, work, "memory.current", unix.O_RDONLY), g.open(fileOOM, work, "memory.events", unix.O_RDONLY),
	)}
	if g.limits.Memory > 0 {
		errs[Memory] = errors.Join(write(work, "memory.max", g.limits.Memory), writeIfThere(work, "memory.swap.max", 0))
	}
	if g.limits.PIDs > 0 {
		errs[PIDs] = write(work, "pids.max", g.limits.PIDs)
	}
	if g.limits.CPUs > 0 {
		errs[CPU] = write(work, "cpu.max", g.cpuQuota()+" "+strconv.Itoa(cpuPeriod))
	}
	for controller, err := range errs {
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%s does not pass on the %s controller: "+
				"with systemd, add `Delegate=cpu memory pids` to user@.service; "+
				"in a container, run it with --privileged --cgroupns=host", filepath.Dir(dir), controller)
		}
		if err != nil {
			g.Missing[controller] = err
		}
	}
}

// grantToGuest lets the guest start processes in dir and beneath it.
func (g *Group) grantToGuest(dir string) error {
	if g.uid == os.Geteuid() {
		return nil
	}
	return os.Chown(filepath.Join(dir, "cgroup.procs"), g.uid, g.gid)
}

// delegate has the user's systemd put the guest in a scope that is the user's to
// arrange, and returns its folder. systemd removes it once it is empty.
func delegate(name string, pid int) (string, error) {
	if os.Geteuid() == 0 {
		return "", errors.New("cgroups are read-only here: in a container, run it with --privileged --cgroupns=host")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	scope := name + ".scope"
	output, err := exec.CommandContext(ctx, "busctl", "--user", "call",
		"org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
		"StartTransientUnit", "ssa(sv)a(sa(sv))", scope, "fail",
		"3", "PIDs", "au", "1", strconv.Itoa(pid), "Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed",
		"0").CombinedOutput()
	if err != nil {
		output = bytes.TrimSpace(output)
		if len(output) > 0 {
			err = errors.New(string(output))
		}
		return "", fmt.Errorf("no cgroup is delegated to this user (%w): %s", err, delegationFix)
	}

	// The process moves only after systemd has answered.
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if path := cgroupsOf(strconv.Itoa(pid))[""]; filepath.Base(path) == scope {
			dir := filepath.Join(mountPoint, path)
			leaf := filepath.Join(dir, guestLeaf)
			return dir, errors.Join(os.Mkdir(leaf, 0o755), write(leaf, "cgroup.procs", pid))
		}
	}
	return "", fmt.Errorf("systemd did not start %s: %s", scope, delegationFix)
}
