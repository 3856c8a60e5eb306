// Package cgroup limits, measures and freezes a workload, on cgroup v1 and v2.
//
// The host makes a Group and opens its files. The guest, which cannot see the
// cgroup file system, works through those as a Workload. It stays outside the
// limits, so the workload cannot starve it.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	mountPoint = "/sys/fs/cgroup"
	prefix     = "tiffin-"
	cpuPeriod  = 100_000 // microseconds
)

// The controllers.
const (
	Memory  = "memory"
	PIDs    = "pids"
	CPU     = "cpu"
	freezer = "freezer"
)

// The names of the files that a Group opens for a Workload.
const (
	fileTasks     = "tasks-" // and the controller; v1
	fileDir       = "dir"    // v2
	fileUsage     = "usage"
	fileOOM       = "oom"
	fileFreeze    = "freeze"
	fileFreezeAdd = "freeze-add" // v1
	filePIDs      = "pids"       // v1
	fileMaxPIDs   = "max-pids"   // v1
	fileEvents    = "events"     // v2
)

// Limits are what a Group enforces. A zero field is no limit.
type Limits struct {
	Memory int64
	CPUs   float64
	PIDs   int
}

// A Group is the cgroups of one sandbox. It gives what this user can have, which
// may be nothing.
type Group struct {
	// Files are for the guest, by name. Close closes them.
	Files map[string]int
	// Missing says, for each controller that does not hold its limit, why not.
	Missing map[string]error

	name     string
	limits   Limits
	uid, gid int    // the guest's, on the host
	workDir  string // the workload's cgroup, on v2
}

// New plans the cgroups of a sandbox whose guest will run as uid and gid.
func New(id string, limits Limits, uid, gid int) *Group {
	return &Group{
		Files: map[string]int{}, Missing: map[string]error{},
		name: prefix + id, limits: limits, uid: uid, gid: gid,
	}
}

// Paths returns the folders that the group may make, for Remove.
func (g *Group) Paths() []string {
	var paths []string
	if !unified() {
		for _, controller := range v1Controllers {
			paths = append(paths, filepath.Join(v1Parent(controller), g.name))
		}
	} else if parent := v2Parent(); parent != "" {
		paths = append(paths, filepath.Join(parent, g.name))
	}
	return paths
}

// Prepare does what must come before the guest starts. If the guest is to be
// born in a cgroup, it returns that for the caller to close, and otherwise zero.
func (g *Group) Prepare() (birthplace int) {
	if !unified() || v2Parent() == "" {
		return 0
	}
	dir := filepath.Join(v2Parent(), g.name)
	enableControllers(v2Parent())
	err := errors.Join(os.Mkdir(dir, 0o755), os.Mkdir(filepath.Join(dir, guestLeaf), 0o755))
	if err == nil {
		birthplace, err = unix.Open(filepath.Join(dir, guestLeaf), unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		g.markAllMissing(err)
		return 0
	}
	g.setUpV2(dir)
	return birthplace
}

// Complete does the rest, while the guest with this pid boots.
func (g *Group) Complete(pid int) {
	switch {
	case !unified():
		g.setUpV1()
	case v2Parent() == "":
		if dir, err := delegate(g.name, pid); err != nil {
			g.markAllMissing(err)
		} else {
			g.setUpV2(dir)
		}
	}
}

// Close closes the group's Files.
func (g *Group) Close() {
	for _, fd := range g.Files {
		unix.Close(fd)
	}
	clear(g.Files)
}

// Thaw lets the processes in paths run, which on v1 they must do to die.
func Thaw(paths []string) {
	for _, path := range paths {
		if strings.HasPrefix(path, filepath.Join(mountPoint, freezer)+"/") {
			// The freezer's cgroup may never have been made.
			_ = write(path, "freezer.state", "THAWED")
		}
	}
}

// Remove removes the cgroups at paths, whose processes are dead or dying.
func Remove(paths []string) error {
	var errs []error
	for _, path := range paths {
		if !strings.HasPrefix(path, mountPoint+"/") || !strings.HasPrefix(filepath.Base(path), prefix) {
			continue
		}
		if unified() {
			errs = append(errs, removeDir(filepath.Join(path, workLeaf)), removeDir(filepath.Join(path, guestLeaf)))
		}
		errs = append(errs, removeDir(path))
	}
	return errors.Join(errs...)
}

func removeDir(path string) error {
	err := unix.Rmdir(path)
	for pause := time.Millisecond; err == unix.EBUSY && pause < 20*time.Second; pause *= 2 {
		time.Sleep(pause)
		err = unix.Rmdir(path)
	}
	// Without the right to remove it, the user had none to make it.
	if err == nil || unix.Access(path, unix.F_OK) == unix.ENOENT {
		return nil
	}
	return &fs.PathError{Op: "remove cgroup", Path: path, Err: err}
}

// markAllMissing records err as the reason why no controller is available.
func (g *Group) markAllMissing(err error) {
	for _, controller := range []string{Memory, PIDs, CPU} {
		g.Missing[controller] = err
	}
}

// open adds a file of a cgroup to the group's Files.
func (g *Group) open(name, dir, file string, flags int) error {
	fd, err := unix.Open(filepath.Join(dir, file), flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: filepath.Join(dir, file), Err: err}
	}
	g.Files[name] = fd
	return nil
}

func (g *Group) cpuQuota() string { return strconv.Itoa(int(g.limits.CPUs * cpuPeriod)) }

func write(dir, file string, value any) error {
	path := filepath.Join(dir, file)
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, fmt.Append(nil, value))
		unix.Close(fd)
	}
	if err != nil {
		return &fs.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}

// writeIfThere is write for a file that only some kernels have.
func writeIfThere(dir, file string, value any) error {
	if err := write(dir, file, value); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// unified reports whether the machine's controllers are on cgroup v2.
var unified = sync.OnceValue(func() bool {
	var stat unix.Statfs_t
	return unix.Statfs(mountPoint, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC
})

// cgroupsOf returns a process's cgroups by controller. That of v2 is under "".
func cgroupsOf(pid string) map[string]string {
	// A kernel without cgroups has no such file.
	data, _ := os.ReadFile("/proc/" + pid + "/cgroup")
	paths := make(map[string]string)
	for line := range strings.Lines(string(data)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				paths[controller] = fields[2]
			}
		}
	}
	return paths
}
