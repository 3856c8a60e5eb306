package jail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/cgroup"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const bootTimeout = time.Minute

// A Guest is the program that a sandbox runs.
type Guest struct {
	Path string
	// Launcher has the program make the namespaces, in place of this process. It
	// is for a system that allows them only to certain programs.
	Launcher bool
}

// Launch starts a sandbox and returns a connection to its guest. If it fails, the
// caller must Destroy plan.Dir, or after a restart Stop it.
func Launch(ctx context.Context, guest Guest, plan Plan) (*net.UnixConn, Report, error) {
	timedOut := fault.Unavailable.Errorf("the guest did not start within %s", bootTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, bootTimeout, timedOut)
	defer cancel()
	if guest.Launcher {
		return launchThrough(ctx, guest.Path, plan)
	}
	ids, err := FindIDs()
	if err != nil {
		return nil, Report{}, err
	}
	if plan.Restart {
		if err := halt(ctx, plan.Dir); err != nil {
			return nil, Report{}, err
		}
	}
	l := launch{plan: plan, ids: ids, group: cgroup.New(plan.ID, plan.Limits, ids.UID, ids.GID)}
	defer l.group.Close()
	if err := l.start(guest.Path); err != nil {
		return nil, Report{}, err
	}
	report, err := l.boot(ctx)
	if err != nil {
		_ = l.conn.Close()
		// The guest may not hold its lock yet, so Destroy could miss it.
		return nil, report, errors.Join(err, l.process.kill(context.WithoutCancel(ctx)))
	}
	// Only a deadline makes reap fail.
	go func() { _ = l.process.reap() }()
	return l.conn, report, nil
}

// A launch is a sandbox on its way up.
type launch struct {
	plan    Plan
	ids     IDs
	group   *cgroup.Group
	pid     int
	process process
	conn    *net.UnixConn
}

// start makes the sandbox's folder and starts its guest.
func (l *launch) start(guest string) error {
	dir := l.plan.Dir
	if err := l.prepareDir(); err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(dir, logFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	if _, err := log.WriteString(strings.Join(l.group.Paths(), cgroupSeparator) + "\n"); err != nil {
		return err
	}
	conn, guestEnd, err := socketPair()
	if err != nil {
		return err
	}
	defer guestEnd.Close()

	birthplace := l.group.Prepare()
	if birthplace != 0 {
		defer unix.Close(birthplace)
	}
	var pidfd int
	logFD := int(log.Fd())
	l.pid, pidfd, err = spawnGuest(guest, birthplace, logFD, logFD, logFD, int(guestEnd.Fd()))
	if err != nil {
		_ = conn.Close()
		return fault.Unavailable.Errorf("start %s in new namespaces: %w", guest, err)
	}
	l.process, l.conn = newProcess(pidfd), conn
	return nil
}

// prepareDir makes the sandbox's folder, or clears it of all but its files.
func (l *launch) prepareDir() error {
	dir := l.plan.Dir
	if !l.plan.Restart {
		return os.Mkdir(dir, 0o700)
	}
	if _, err := os.Stat(filepath.Join(dir, upperDir)); err != nil {
		return fault.Classify(err)
	}
	// A guest that a dead creator started may yet lock the old log, and then exits.
	return errors.Join(os.RemoveAll(filepath.Join(dir, logFile)), os.RemoveAll(filepath.Join(dir, socketFile)))
}

// boot gives the starting guest its ids, cgroups and plan, and awaits its answer.
func (l *launch) boot(ctx context.Context) (Report, error) {
	if err := l.ids.apply(l.pid); err != nil {
		return Report{}, fault.Unavailable.Errorf("map the sandbox's ids: %w", err)
	}
	l.group.Complete(l.pid)
	message := boot{Plan: l.plan, Cgroups: l.group.Views()}
	missing := make(map[string]string)
	for controller, err := range l.group.Missing {
		missing[controller] = err.Error()
	}
	if missing[cgroup.PIDs] != "" && countsPerNamespace() {
		message.MaxProcesses = uint64(l.plan.Limits.PIDs)
		// With several ids, each of the sandbox's users would get that many processes.
		if l.ids.Single() {
			delete(missing, cgroup.PIDs)
		}
	}

	listener, err := listen(l.plan.Dir)
	if err != nil {
		return Report{}, err
	}
	defer unix.Close(listener)
	// The guest can write to no folder of the host, so it is given this one file.
	baseline, err := os.OpenFile(filepath.Join(l.plan.Dir, baselineFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return Report{}, err
	}
	defer baseline.Close()
	message.Files = []string{socketFile, baselineFile}
	fds := []int{listener, int(baseline.Fd())}
	for name, fd := range l.group.Files {
		message.Files, fds = append(message.Files, name), append(fds, fd)
	}
	if l.ids.UID != os.Geteuid() {
		trees, err := l.shiftOwners()
		for path, fd := range trees {
			defer unix.Close(fd)
			message.Files, fds = append(message.Files, path), append(fds, fd)
		}
		if err != nil {
			return Report{}, err
		}
		// What the sandbox writes there belongs to the host's root.
		message.NoSetuid = slices.ContainsFunc(l.plan.Binds, func(b Bind) bool {
			return b.Access == Writable && b.Callers
		})
	}

	var answer outcome
	if err := l.handOver(ctx, message, fds, &answer); err != nil {
		if fault.Code(err) == "" && ctx.Err() == nil {
			err = fault.Unavailable.Errorf("the guest did not start: %s", cmp.Or(exitMessage(l.plan.Dir), err.Error()))
		}
		return Report{}, err
	}
	answer.Missing = missing
	return answer.Report, answer.err()
}

// handOver sends the guest its plan once it holds its lock, and receives its answer. If this
// process dies, the sandbox's next user would miss a guest with no lock. With a plan, that
// guest would go on to mount the files that its successor is using.
func (l *launch) handOver(ctx context.Context, message boot, fds []int, answer *outcome) error {
	err := interruptible(ctx, l.conn, func() error {
		_, err := receive(l.conn, new(locked))
		return err
	})
	if err != nil {
		return err
	}
	_, err = exchange(ctx, l.conn, message, fds, answer)
	return err
}

// shiftOwners gives the sandbox's root its folder, and returns by path the mounts
// in which it owns what the host's root does.
func (l *launch) shiftOwners() (map[string]int, error) {
	if err := os.Chown(l.plan.Dir, l.ids.UID, l.ids.GID); err != nil {
		return nil, err
	}
	sources := slices.Clone(l.plan.Binds)
	for _, layer := range l.plan.Layers {
		sources = append(sources, Bind{Source: layer, Access: CopyOnWrite})
	}
	trees := make(map[string]int)
	for _, b := range sources {
		if !b.Callers {
			continue
		}
		fd, err := idMapped(b.Path, l.pid)
		if err == nil {
			trees[treeName(b)] = fd
		} else if b.Access == Writable {
			// Other mounts can make do with what anyone may read.
			return trees, fault.Unsupported.Errorf("root cannot mount %s writable, "+
				"because it takes no id-mapped mount (%w): "+
				"run as another user, or use a folder on a local disk", b.Path, err)
		}
	}
	return trees, nil
}

// treeName names the mount for b in boot.Files.
func treeName(b Bind) string { return "tree:" + b.Target + ":" + b.Path }

// idMapped returns a detached mount of path, through the user namespace of pid.
func idMapped(path string, pid int) (int, error) {
	userns, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/ns/user", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(userns)
	tree, err := cloneTree(path)
	if err != nil {
		return -1, err
	}
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(userns), Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr); err != nil {
		unix.Close(tree)
		return -1, err
	}
	return tree, nil
}

// KernelAtLeast reports whether this is that version of Linux or a later one.
func KernelAtLeast(major, minor int) bool {
	var name unix.Utsname
	var gotMajor, gotMinor int
	if unix.Uname(&name) == nil {
		_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &gotMajor, &gotMinor)
	}
	return gotMajor > major || gotMajor == major && gotMinor >= minor
}

// countsPerNamespace reports whether RLIMIT_NPROC counts a sandbox's processes
// apart from its user's others.
func countsPerNamespace() bool { return KernelAtLeast(5, 14) }
