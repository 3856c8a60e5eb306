package procs

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// The shell reads these lines from its standard input. A script is never part of
// them: it arrives on descriptor 3, each line after a "+" and then a line with a
// "." alone, and its status leaves on descriptor 4. "command" keeps a syntax
// error from ending the shell.
const (
	readScript = `{ __tiffin_s=; while IFS= read -r __tiffin_l <&3 && [ "$__tiffin_l" != . ]; do ` +
		"__tiffin_s=\"$__tiffin_s${__tiffin_l#+}\n\"; done; } 2>/dev/null\n"
	runScript    = `command eval "$__tiffin_s" </dev/null 3<&- 4>&-`
	reportStatus = "\n{ command echo $? >&4; } 2>/dev/null\n"
)

// A session is a lasting shell.
type session struct {
	first wire.StartRequest // that started it
	child *child
	tag   confine.Tag
	io    *stdio

	lines, scripts *os.File
	statuses       chan int
	job            *Job // the last one; guarded by the supervisor's sessionsMu
}

// runInSession runs a job's script in its lasting shell.
func (s *Supervisor) runInSession(j *Job) error {
	sh, err := s.claimSession(j)
	if err != nil {
		return err
	}
	j.child, j.tag, j.io = sh.child, sh.tag, sh.io
	sh.io.flush(j.log)
	j.begin()
	go sh.send(j)
	go func() {
		select {
		case code := <-sh.statuses:
			j.finish(wire.Exit{Code: code})
		case <-sh.child.exited:
			exit := exitOf(sh.child.status)
			exit.SessionEnded = true
			j.finish(exit)
		}
	}()
	return nil
}

// claimSession returns the shell for j, and starts one if there is none.
func (s *Supervisor) claimSession(j *Job) (*session, error) {
	s.sessionsMu.Lock()
	defer s.sessionsMu.Unlock()
	name, req := j.req.Session, &j.req
	sh := s.sessions[name]
	switch {
	case sh != nil && !isClosed(sh.job.done):
		return nil, fault.Invalid.Errorf("session %q is still running process %s: wait for that, or kill it",
			name, sh.job.req.ID)
	case sh != nil && isClosed(sh.child.exited):
		delete(s.sessions, name)
		if !sh.job.exit.SessionEnded {
			return nil, fault.NotFound.Errorf("the shell of session %q died after its last command, "+
				"and its state is lost: "+
				"run this again for a new one", name)
		}
	case sh != nil:
		if req.Dir != "" && req.Dir != sh.first.Dir || req.User != "" && req.User != sh.first.User ||
			len(req.Env) > 0 && !slices.Equal(req.Env, sh.first.Env) {
			return nil, fault.Invalid.Errorf("session %q has its folder, variables and user already: "+
				"use cd and export in the script", name)
		}
		sh.job = j
		return sh, nil
	}
	sh, err := s.startSession(req)
	if err != nil {
		return nil, err
	}
	sh.job, s.sessions[name] = j, sh
	return sh, nil
}

func (s *Supervisor) startSession(req *wire.StartRequest) (*session, error) {
	set, err := s.settingOf(req)
	if err != nil {
		return nil, err
	}
	shell, err := findShell()
	if err != nil {
		return nil, err
	}
	sh := &session{first: *req, tag: s.cfg.Seal.NewTag(), io: new(stdio), statuses: make(chan int)}
	var statuses *os.File
	closeAll := func() { _, _, _ = sh.lines.Close(), sh.scripts.Close(), statuses.Close() }

	uid := set.user.UID
	sh.lines, err = sh.io.addPipe(true, uid)
	if err == nil {
		err = sh.io.addOutput(nil, false, uid)
	}
	if err == nil {
		sh.scripts, err = sh.io.addPipe(true, uid)
	}
	if err == nil {
		statuses, err = sh.io.addPipe(false, uid)
	}
	if err != nil {
		sh.io.discard()
	} else {
		sh.child, err = s.spawn([]string{shell, "-s"}, set, sh.io, sh.tag)
	}
	if err != nil {
		closeAll()
		return nil, err
	}
	s.addResident(sh.child)
	go sh.readStatuses(statuses)
	go func() {
		<-sh.child.exited
		closeAll()
	}()
	return sh, nil
}

// send gives the shell a job. If the shell has died, its exit tells the job so.
func (sh *session) send(j *Job) {
	run := runScript
	if j.req.Combine {
		run += " 2>&1"
	}
	_, _ = sh.lines.WriteString(readScript + run + reportStatus)
	_, _ = fmt.Fprintf(sh.scripts, "+%s\n.\n", strings.ReplaceAll(string(j.req.Script), "\n", "\n+"))
}

func (sh *session) readStatuses(from *os.File) {
	for scanner := bufio.NewScanner(from); scanner.Scan(); {
		code, _ := strconv.Atoi(scanner.Text())
		select {
		case sh.statuses <- code:
		case <-sh.child.exited:
			return
		}
	}
}

// EndSession kills a lasting shell, if there is one, and all that it started.
func (s *Supervisor) EndSession(name string) error {
	if s.paused.Load() {
		return errPaused
	}
	s.sessionsMu.Lock()
	sh := s.sessions[name]
	delete(s.sessions, name)
	s.sessionsMu.Unlock()
	if sh != nil {
		killTagged(sh.tag)
	}
	return nil
}
