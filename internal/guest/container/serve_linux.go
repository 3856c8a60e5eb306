package container

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/cgroup"
	"github.com/tiffin-sandbox/tiffin/internal/guest/changes"
	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
	"github.com/tiffin-sandbox/tiffin/internal/guest/server"
)

// Commands are the guest's subcommands that this package provides.
var Commands = map[string]func(args []string) error{
	"serve": serve,
	"relay": func([]string) error { return relay(address) },
}

// serve is the whole life of the guest. Its error is why it ended.
func serve(args []string) error {
	if os.Getpid() != 1 {
		return errors.New("the guest must be the container's first process, in a PID namespace of its own")
	}
	var settings Settings
	if len(args) > 0 {
		if err := json.Unmarshal([]byte(args[0]), &settings); err != nil {
			return fmt.Errorf("read the guest's settings: %w", err)
		}
	}
	if settings.Restrict != nil {
		if err := settings.Restrict.apply(); err != nil {
			return err
		}
	}
	runtime.GOMAXPROCS(2)
	listener, err := net.ListenUnix("unix", address)
	if err != nil {
		return err
	}
	reserveThreads()
	if err := settings.prepareMounts(); err != nil {
		return err
	}
	confine.AdaptTags()
	seal, err := confine.Apply(confine.Options{NoSetuid: settings.NoSetuid})
	if err != nil {
		return err
	}
	// Docker and Kubernetes mount these files, and Apple writes them.
	root := changes.Root{Instance: settings.Instance, RuntimeFiles: []string{"/etc/hosts", "/etc/resolv.conf"}}
	return errors.New(server.Run(server.Config{
		Seal: seal, Cgroup: cgroup.Own(), Root: root, AwaitHost: settings.AwaitHost,
		Accept: func() (io.ReadWriteCloser, error) { return accept(listener) },
	}))
}

// reserveThreads leaves the process with at least Threads threads.
func reserveThreads() {
	// Go has three besides: its monitor, its source of threads, and a spare.
	const count = Threads - 3
	var started sync.WaitGroup
	started.Add(count)
	for range count {
		go func() {
			runtime.LockOSThread()
			// Once unlocked, the thread is kept by Go for later use.
			defer runtime.UnlockOSThread()
			started.Done()
			started.Wait()
		}()
	}
	started.Wait()
}

func (s Settings) prepareMounts() error {
	for _, dir := range s.Shared {
		if err := share(dir); err != nil {
			return fmt.Errorf("open a volume to every user: %w", err)
		}
	}
	var binds []jail.Bind
	for _, target := range s.Guarded {
		binds = append(binds, jail.Bind{Target: target, Guarded: true})
	}
	for _, target := range s.Unguarded {
		binds = append(binds, jail.Bind{Target: target})
	}
	if err := jail.GuardSockets(binds); err != nil {
		return fmt.Errorf("guard the sockets in mounts: %w", err)
	}
	return nil
}

// share lets every user write to a folder that is as a runtime makes it. That it is
// empty would be no sign of that: a mount inside it leaves a name there.
func share(dir string) error {
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		return err
	}
	if stat.Uid != 0 || stat.Mode != unix.S_IFDIR|0o755 {
		return nil
	}
	return unix.Chmod(dir, 0o777)
}
