package procs

import (
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jupyter"
	"github.com/tiffin-sandbox/tiffin/internal/guest/repl"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// maxExitOutput is how much of a dead interpreter's own output its cell shows.
const maxExitOutput = 4 << 10

// An interpreter is the process behind a code context. All that it started ends
// with it.
type interpreter struct {
	child *child
	tag   confine.Tag
	io    *stdio
	conn  interface {
		Run(repl.Cell) (status int, err error)
		Interrupt(sigint func())
		Close()
	}
	// own takes the output that belongs to no cell: all of a Jupyter kernel's,
	// which prints through messages, and any other's before its first cell.
	own    *log
	kernel bool
	// refusesEnv says that it cannot set variables for one cell.
	refusesEnv bool

	count  atomic.Int64           // of the cells that it has been given
	killed atomic.Pointer[string] // why, if the guest ended it
}

// startInterpreter starts one for a context. The caller holds s.gate.
func (s *Supervisor) startInterpreter(req *wire.ContextRequest) (*interpreter, error) {
	set, err := s.settingOf(&wire.StartRequest{Dir: req.Dir, Env: req.Env, User: req.User})
	if err != nil {
		return nil, err
	}
	in := &interpreter{tag: s.cfg.Seal.NewTag(), io: new(stdio), own: newLog()}
	var args []string
	if isBuiltIn(req.Language, s.place(set)) {
		args, err = builtInCommand(req.Language, set)
		if err == nil {
			err = in.openPipes(req.Language, set.user.UID)
		}
	} else {
		args, err = in.openKernel(s, req.Language, &set)
	}
	if err != nil {
		in.io.discard()
	} else {
		in.child, err = s.spawn(args, set, in.io, in.tag)
	}
	if err != nil {
		if in.conn != nil {
			in.conn.Close()
		}
		return nil, err
	}
	s.addResident(in.child)
	go func() {
		<-in.child.exited
		killTagged(in.tag)
		in.conn.Close()
	}()
	return in, nil
}

func isBuiltIn(language string, place jupyter.Place) bool {
	if language == wire.TypeScript {
		return !place.HasKernel(language)
	}
	return language == wire.Python || language == wire.JavaScript || language == wire.Shell
}

func (s *Supervisor) place(set setting) jupyter.Place {
	return jupyter.Place{Files: s.cfg.Files, User: set.user, Env: set.env}
}

func builtInCommand(language string, set setting) ([]string, error) {
	if language == wire.Shell {
		shell, err := findShell()
		return []string{shell, "-s"}, err
	}
	names, args := repl.Command(language)
	for _, name := range names {
		if _, found := set.lookPath(name); found {
			return append([]string{name}, args...), nil
		}
	}
	return nil, fault.Unsupported.Errorf("there is no %s on the sandbox's PATH to run %s: use an image that has it",
		names[0], language)
}

func (in *interpreter) openPipes(language string, uid uint32) error {
	var cells, answers *os.File
	stdin, err := in.io.addPipe(true, uid)
	if err == nil {
		err = in.io.addOutput(in.own, false, uid)
	}
	if err == nil {
		cells, err = in.io.addPipe(true, uid)
	}
	if err == nil {
		answers, err = in.io.addPipe(false, uid)
	}
	// The connection closes nil files harmlessly.
	in.conn = repl.New(language, stdin, cells, answers)
	return err
}

// openKernel returns the command of a Jupyter kernel, and adds its variables to set.
func (in *interpreter) openKernel(s *Supervisor, language string, set *setting) ([]string, error) {
	conn, err := jupyter.Prepare(language, s.place(*set))
	if err != nil {
		return nil, err
	}
	in.conn, in.kernel, set.env = conn, true, slices.Clone(conn.Env)
	in.refusesEnv = !conn.TakesEnv()
	if _, found := set.lookPath(conn.Args[0]); !found {
		return nil, fault.Unsupported.Errorf("the Jupyter kernel for %s needs %s, which is not on the sandbox's PATH",
			language, conn.Args[0])
	}
	if err := in.io.addNull(); err != nil {
		return nil, err
	}
	return conn.Args, in.io.addOutput(in.own, true, set.user.UID)
}

// printTo sends what the interpreter prints from now on to a log, or to nowhere.
func (in *interpreter) printTo(to *log) {
	if !in.kernel {
		in.io.flush(to)
	}
}

func (in *interpreter) interrupt() {
	in.conn.Interrupt(func() {
		if !isClosed(in.child.exited) {
			_ = unix.Kill(-in.child.pid, unix.SIGINT)
		}
	})
}

// kill ends the interpreter, and returns once it is gone.
func (in *interpreter) kill(why string) {
	if !isClosed(in.child.exited) {
		in.killed.CompareAndSwap(nil, &why)
	}
	killTagged(in.tag)
	<-in.child.exited
}

// explainDeath copies the end of the interpreter's own output to a cell's log.
func (in *interpreter) explainDeath(to *log) {
	in.io.flush(nil)
	_, _, end := in.own.open("", 0)
	cursor, _, _ := in.own.open("", end-maxExitOutput)
	defer in.own.close("", cursor)
	for {
		data, _ := in.own.next(cursor, end, nil)
		if len(data) == 0 {
			return
		}
		to.write(data, true)
	}
}
