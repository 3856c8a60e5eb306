package jail

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/cgroup"
	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
	"github.com/tiffin-sandbox/tiffin/internal/guest/server"
)

// Hostname is the name of every sandbox.
const Hostname = "tiffin"

var errCreatorGone = errors.New("its creator went away")

// enter is the whole life of a guest that Launch started. Its error is why it ended.
func enter() error {
	if os.Getpid() != 1 {
		return errors.New("only Tiffin itself runs this command")
	}
	if err := unix.FcntlFlock(uintptr(unix.Stderr), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return fmt.Errorf("lock the log: %w", err)
	}
	unix.Umask(0o022)
	conn, err := adopt(fdBoot)
	if err != nil {
		return err
	}
	if send(conn, locked{}) != nil {
		return errCreatorGone
	}
	// The host is still busy with the ids and the cgroups.
	if err := errors.Join(unix.Sethostname([]byte(Hostname)), loopbackUp()); err != nil {
		return err
	}

	var message boot
	fds, err := receive(conn, &message)
	if err != nil {
		return errCreatorGone
	}
	cfg, report, err := build(&message, message.Files[2:], fds[2:])
	cfg.Root.Baseline = os.NewFile(uintptr(fds[1]), baselineFile)
	if err := errors.Join(err, send(conn, outcomeOf(report, err))); err != nil {
		return err
	}
	socket := os.NewFile(uintptr(fds[0]), socketFile)
	listener, err := net.FileListener(socket)
	if err = errors.Join(err, socket.Close()); err != nil {
		return err
	}
	cfg.First = conn
	cfg.Accept = func() (io.ReadWriteCloser, error) { return listener.Accept() }
	return errors.New(server.Run(cfg))
}

// build turns the new namespaces into a sandbox.
func build(message *boot, names []string, fds []int) (cfg server.Config, report Report, err error) {
	trees := make(map[string]int)
	cfg.Cgroup = make(cgroup.Workload)
	for i, fd := range fds {
		if name := names[i]; strings.HasPrefix(name, "tree:") {
			trees[name] = fd
		} else {
			cfg.Cgroup[name] = fd
		}
	}

	root := rootBuilder{plan: &message.Plan, trees: trees, cgroups: message.Cgroups}
	defer root.close()
	// Until becomeRoot, the guest reaches the host's paths as its caller would.
	err = root.gather()
	if err == nil {
		err = becomeRoot()
	}
	if err == nil {
		err = root.assemble()
	}
	if err != nil {
		return cfg, report, err
	}
	if err := GuardSockets(message.Binds); err != nil {
		return cfg, report, fmt.Errorf("guard the mounts' sockets: %w", err)
	}
	cfg.Check = root.score.check
	cfg.Root = root.takeRoot()
	cfg.Seal, err = confine.Apply(confine.Options{
		NoSetuid: message.NoSetuid, HonourSetuid: true, MaxProcesses: message.MaxProcesses,
		CgroupTasks: cfg.Cgroup.Tasks(), CgroupDir: cfg.Cgroup.Dir(), CgroupNamespace: true,
	})
	return cfg, Report{InMemory: root.inMemory}, err
}

// becomeRoot takes on the ids of the sandbox's root. A guest that root launched
// still has the host's, which the sandbox does not map.
func becomeRoot() error {
	if unix.Getuid() == 0 && unix.Getgid() == 0 {
		return nil
	}
	var err error
	if groups, _ := unix.Getgroups(); len(groups) > 0 {
		err = syscall.Setgroups(nil)
	}
	if err = errors.Join(err, syscall.Setresgid(0, 0, 0), syscall.Setresuid(0, 0, 0)); err != nil {
		return fmt.Errorf("become the sandbox's root: %w", err)
	}
	return nil
}

func loopbackUp() error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return os.NewSyscallError("bring up the loopback device", unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request))
}
