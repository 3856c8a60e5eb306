// Package server is the guest's main loop: it answers the host's calls, and stops or
// ends the sandbox when its time is up.
package server

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/cgroup"
	"github.com/tiffin-sandbox/tiffin/internal/guest/account"
	"github.com/tiffin-sandbox/tiffin/internal/guest/changes"
	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
	"github.com/tiffin-sandbox/tiffin/internal/guest/files"
	"github.com/tiffin-sandbox/tiffin/internal/guest/procs"
	"github.com/tiffin-sandbox/tiffin/internal/mux"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// Config is the sandbox that a runtime has put the guest in.
type Config struct {
	Seal   *confine.Seal
	Cgroup cgroup.Workload
	// Check is as in procs.Config.
	Check func() error
	// Root says what the root file system is made of.
	Root changes.Root
	// First, if not nil, is the creator's connection. If it ends before the
	// sandbox has been set up, so does the sandbox.
	First io.ReadWriteCloser
	// Accept waits for a further connection from the host. It must not return one
	// from the workload.
	Accept func() (io.ReadWriteCloser, error)
	// AwaitHost, if not zero, ends the guest unless Accept returns a connection within that time.
	AwaitHost time.Duration
}

type server struct {
	cfg      Config
	life     *lifetime
	tracker  *changes.Tracker
	replies  replyCache
	handlers map[string]handler
	sandbox  atomic.Pointer[sandbox] // nil before the Init call
	sessions sync.Map                // has each open *mux.Session as a key
	// stopping is held while the workload is being stopped, paused or let go on.
	stopping sync.Mutex
}

// A sandbox is the guest's state once the host has set it up.
type sandbox struct {
	procs *procs.Supervisor
	files *files.FS
	user  *account.User
	egressState
}

// Run serves until the guest must exit, and returns why. The caller, which is
// PID 1, then exits.
func Run(cfg Config) (reason string) {
	s := &server{
		cfg:      cfg,
		tracker:  changes.NewTracker(cfg.Root),
		handlers: make(map[string]handler),
	}
	s.life = newLifetime(s)
	s.routeLifecycle()
	s.routeProcesses()
	s.routeFiles()
	s.routeCode()
	s.routePorts()
	s.routeEgress()
	s.routeChanges()

	if cfg.First != nil {
		go func() {
			s.serve(cfg.First)
			if s.sandbox.Load() == nil {
				s.life.end("its creator went away")
			}
		}()
	}
	go s.acceptHosts()

	reason = <-s.life.ended
	if sb := s.sandbox.Load(); sb != nil {
		s.hangUp(nil, false)
		sb.procs.Shutdown()
	}
	return reason
}

// acceptHosts serves each connection from Config.Accept, for as long as the guest lives.
func (s *server) acceptHosts() {
	var unreached *time.Timer
	if s.cfg.AwaitHost > 0 {
		unreached = time.AfterFunc(s.cfg.AwaitHost, func() { s.life.end("no client connected to it") })
	}
	for {
		conn, err := s.cfg.Accept()
		if err != nil {
			// The guest is out of descriptors for now.
			time.Sleep(100 * time.Millisecond)
			continue
		}
		if unreached != nil {
			unreached.Stop()
		}
		go s.serve(conn)
	}
}

// serve answers the calls on one connection.
func (s *server) serve(conn io.ReadWriteCloser) {
	defer conn.Close()
	greeting := s.life.role()
	if wire.Greet(conn, greeting) != nil {
		return
	}
	role, err := wire.ReadGreeting(conn)
	if err != nil {
		return
	}
	if role == wire.RoleOwner {
		s.life.owners(+1)
		defer s.life.owners(-1)
	}

	// One goroutine takes every call that it is free for, since a new one would first
	// have to grow its stack.
	free := make(chan *mux.Stream)
	defer close(free)
	var session *mux.Session
	session = mux.Guest(conn, func(stream *mux.Stream) {
		select {
		case free <- stream:
		default:
			go s.answer(session, stream)
		}
	})
	go func() {
		for stream := range free {
			s.answer(session, stream)
		}
	}()

	s.sessions.Store(session, nil)
	defer s.sessions.Delete(session)
	if greeting == wire.RoleGuest && s.life.role() == wire.RoleStopped {
		session.GoAway(true) // The stop came during the greetings, and missed this session.
		return
	}
	session.Run()
}

func (s *server) routeLifecycle() {
	route(s, wire.Init, func(_ *call, req wire.InitRequest) (wire.None, error) { return wire.None{}, s.init(req) })
	route(s, wire.Renew, func(_ *call, req wire.RenewRequest) (wire.None, error) {
		s.life.renew(req)
		return wire.None{}, nil
	})
	route(s, wire.Pause, func(*call, wire.None) (wire.None, error) {
		s.stopping.Lock()
		defer s.stopping.Unlock()
		return wire.None{}, s.pause()
	})
	route(s, wire.Resume, func(*call, wire.None) (wire.None, error) { return wire.None{}, s.resume() })
	route(s, wire.Stop, s.stopOnRequest)
	route(s, wire.Measure, func(c *call, _ wire.None) (wire.Metrics, error) { return c.sandbox.procs.Measure(), nil })
}

func (s *server) init(req wire.InitRequest) (err error) {
	if sb := s.sandbox.Load(); sb != nil {
		return s.restart(sb, req)
	}
	s.tracker.Wait()
	if req.Restarted {
		s.tracker.UseSaved(req.Marked)
	} else if err := s.tracker.SaveImage(); err != nil {
		return fmt.Errorf("save the list of the image's files: %w", err)
	}
	workdir := string(req.Workdir)
	sb := &sandbox{files: files.New(s.cfg.Seal.Open, workdir)}
	sb.user, err = account.Lookup(req.User, sb.files.Text)
	if err == nil {
		err = sb.user.Do(func() error { return nil })
	}
	if err != nil {
		return fmt.Errorf("set the sandbox's user: %w", err)
	}
	if err := sb.makeWorkdir(workdir); err != nil {
		return fmt.Errorf("make the working directory %s: %w", workdir, err)
	}
	if req.MaxAllocation > 0 {
		if err := s.cfg.Seal.LimitAllocation(req.MaxAllocation); err != nil {
			return fmt.Errorf("limit the disk: %w", err)
		}
	}
	if req.Stacked {
		// Where this fails, such folders are moved as in any container: by copying.
		_ = s.cfg.Seal.WatchRenames(s.prepareRename)
	}
	sb.procs = procs.New(procs.Config{
		Seal: s.cfg.Seal, Cgroup: s.cfg.Cgroup, Env: wire.Convert[string](req.Env), Workdir: workdir,
		MakeWorkdir: func() error { return sb.makeWorkdir(workdir) },
		Toolchains:  slices.Collect(maps.Keys(s.cfg.Root.Overlays)),
		Files:       sb.files, User: sb.lookUp, Busy: s.life.addJobs, Check: s.cfg.Check,
		CheckDisk: newDiskWatch(s.tracker, req.DiskLimit).check, MemoryLimit: req.MemoryLimit,
	})
	s.sandbox.Store(sb)
	s.life.start(req)
	return nil
}

// makeWorkdir makes the working directory, if the image has none, for the user.
// An empty default one, as the host image has, becomes the user's too.
func (sb *sandbox) makeWorkdir(workdir string) error {
	made, err := sb.files.Mkdir(workdir)
	if err != nil || sb.user.Credential() == nil {
		return err
	}
	if !made && (workdir != wire.DefaultWorkdir || !sb.isPlaceholder(workdir)) {
		return nil
	}
	return sb.files.Chown(workdir, sb.user.UID, sb.user.GID)
}

// isPlaceholder reports whether dir is an empty folder of the image, and so no mount.
func (sb *sandbox) isPlaceholder(dir string) bool {
	var root, stat unix.Stat_t
	if unix.Stat("/", &root) != nil || unix.Lstat(dir, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR ||
		stat.Dev != root.Dev {
		return false
	}
	entries, err := sb.files.List(dir)
	return err == nil && len(entries) == 0
}

// lookUp returns the user that a call names, or the sandbox's.
func (sb *sandbox) lookUp(spec string) (*account.User, error) {
	if spec == "" {
		return sb.user, nil
	}
	return account.Lookup(spec, sb.files.Text)
}
