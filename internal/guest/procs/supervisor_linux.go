// Package procs runs a sandbox's commands. It is the guest's only reaper, keeps
// each command's recent output, and owns every timeout.
package procs

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/cgroup"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/account"
	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
	"github.com/tiffin-sandbox/tiffin/internal/guest/files"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// Config is what a Supervisor needs.
type Config struct {
	Seal   *confine.Seal
	Cgroup cgroup.Workload
	Files  *files.FS
	// Env and Workdir are the sandbox's defaults.
	Env     []string
	Workdir string
	// MakeWorkdir makes Workdir again, after the workload has removed it.
	MakeWorkdir func() error
	// Toolchains are the folders that show those of the host's user.
	Toolchains []string
	// User finds a user; an empty spec is the sandbox's default.
	User func(spec string) (*account.User, error)
	// Busy is told of each piece of work that begins (+1) and ends (-1).
	Busy func(delta int)
	// Check, if not nil, fails when the workload has done what it must not.
	Check func() error
	// CheckDisk fails when it is past a disk limit that nothing enforces. It is quick.
	CheckDisk func() error
	// MemoryLimit, if not zero, is one that no cgroup enforces.
	MemoryLimit int64
}

// A Supervisor is safe for concurrent use.
type Supervisor struct {
	cfg    Config
	reaper *reaper

	networkEnv  atomic.Value // []string
	memoryKills atomic.Int64 // for MemoryLimit
	residents   sync.Map     // has the *child of each lasting shell and interpreter, by pid

	gate    sync.RWMutex // read-held for a start, and held for a pause or a resume
	paused  atomic.Bool
	stopped []int // by SIGSTOP, for the pause; guarded by gate

	mu         sync.Mutex      // guards the fields below
	jobs       []*Job          // oldest first
	results    []string        // the ids of ended jobs that are no longer listed, oldest first
	resultOf   map[string]*Job // holds each of results
	forgotten  []string        // oldest first
	taken      map[string]bool // holds each of forgotten
	monitoring bool

	sessionsMu sync.Mutex
	sessions   map[string]*session

	contextsMu sync.Mutex
	contexts   []*codeContext // oldest first
}

// New returns the one supervisor of this process.
func New(cfg Config) *Supervisor {
	return &Supervisor{
		cfg:      cfg,
		reaper:   newReaper(),
		resultOf: make(map[string]*Job),
		taken:    make(map[string]bool),
		sessions: make(map[string]*session),
	}
}

// Start starts a job. If its id has been seen, it gives the first outcome again.
func (s *Supervisor) Start(req wire.StartRequest) (*Job, error) {
	s.mu.Lock()
	j, err := s.find(req.ID)
	fresh := err != nil && !s.taken[req.ID]
	if fresh {
		j = newJob(s, req)
		s.jobs = append(s.jobs, j)
	}
	s.mu.Unlock()
	if !fresh {
		return s.Job(req.ID)
	}

	defer close(j.ready)
	defer j.reserve()()
	s.gate.RLock()
	defer s.gate.RUnlock()
	switch {
	case s.paused.Load():
		j.err = errPaused
	case req.Cell != nil:
		j.err = s.runCell(j)
	case req.Session != "":
		j.err = s.runInSession(j)
	default:
		j.err = s.run(j)
	}
	if j.err != nil {
		s.forget(j)
	}
	return j, j.err
}

// Job returns the job with an id, once it has started.
func (s *Supervisor) Job(id string) (*Job, error) {
	s.mu.Lock()
	j, err := s.find(id)
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	<-j.ready
	return j, j.err
}

// List describes the jobs, oldest first.
func (s *Supervisor) List() []wire.ProcessInfo {
	infos := []wire.ProcessInfo{}
	for _, j := range s.snapshot() {
		if !j.isVisible() {
			continue
		}
		infos = append(infos, wire.ProcessInfo{
			ProcessState: j.State(), ID: j.req.ID, Args: j.req.Args, Script: j.req.Script,
			Background: j.req.Background, Terminal: j.req.Cols > 0, Age: time.Since(j.began),
		})
	}
	abridgeCommands(infos)
	return infos
}

// abridgeCommands keeps a list small, by cutting each command short if all together are long.
func abridgeCommands(infos []wire.ProcessInfo) {
	const maxTotal, maxAbridged = 1 << 20, 1 << 10
	total := 0
	for _, info := range infos {
		total += len(info.Script)
		for _, arg := range info.Args {
			total += len(arg)
		}
	}
	if total <= maxTotal {
		return
	}
	for i, info := range infos {
		infos[i].Script = info.Script[:min(len(info.Script), maxAbridged)]
		infos[i].Args = nil
		for room := maxAbridged; room > 0 && len(info.Args) > 0; info.Args = info.Args[1:] {
			arg := info.Args[0][:min(len(info.Args[0]), room)]
			infos[i].Args = append(infos[i].Args, arg)
			room -= len(arg) + 1
		}
	}
}

// Lookup describes the job with an id, if there is one, without its command.
func (s *Supervisor) Lookup(id string) []wire.ProcessInfo {
	s.mu.Lock()
	j, err := s.find(id)
	s.mu.Unlock()
	if err != nil || !j.isVisible() {
		return nil
	}
	return []wire.ProcessInfo{{ProcessState: j.State(), ID: id}}
}

// isVisible reports whether a job is a command that runs, or that ran in the background.
func (j *Job) isVisible() bool {
	if !isClosed(j.ready) || j.err != nil || j.cell != nil {
		return false
	}
	return j.req.Background || !isClosed(j.done)
}

// find needs s.mu.
func (s *Supervisor) find(id string) (*Job, error) {
	if j, ok := s.resultOf[id]; ok {
		return j, nil
	}
	if i := slices.IndexFunc(s.jobs, func(j *Job) bool { return j.req.ID == id }); i >= 0 {
		return s.jobs[i], nil
	}
	return nil, fault.NotFound.Errorf("the sandbox has no process %q, or no longer remembers it", id)
}

func (s *Supervisor) snapshot() []*Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.jobs)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
