package server

import (
	"fmt"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/mux"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// hangUpGrace is how long a host that reads nothing can delay the end of its connection.
const hangUpGrace = time.Second

// hasUserProcess reports whether something still runs that a command left behind.
func (s *server) hasUserProcess() bool { return s.sandbox.Load().procs.HasUserProcess() }

// stopByItself does the work of a stop that no host asked for.
func (s *server) stopByItself(wasIdle bool) {
	s.hangUp(nil, wasIdle)
	// There is nobody to tell of a failure, and the host syncs again where it can.
	_ = s.stopWorkload()
	if s.life.given().AwaitSave == 0 { // Otherwise it must hold its files.
		s.life.endIfStopped()
	}
}

// stopOnRequest answers wire.Stop.
func (s *server) stopOnRequest(c *call, req wire.StopRequest) (wire.StopReply, error) {
	reply := s.life.beginStop(req.Reason)
	s.hangUp(c.session, false)
	err := s.stopWorkload()
	if s.life.given().AwaitSave == 0 {
		s.exitWithIfEphemeral(c.session)
	}
	return reply, err
}

// exitWithIfEphemeral has the stopped guest of an ephemeral sandbox exit when a session ends.
// A stopped guest no longer watches its owner, who may die before switching it off.
func (s *server) exitWithIfEphemeral(session *mux.Session) {
	if !s.life.given().Ephemeral {
		return
	}
	go func() {
		<-session.Done()
		s.life.endIfStopped()
	}()
}

// hangUp ends every session but one, which may be nil. It comes before the workload is
// ended, so that a caller hears of the stop and not of a signal. A call that is on its way
// has not run, and the host is told that it may repeat it.
func (s *server) hangUp(except *mux.Session, wasIdle bool) {
	var sessions sync.WaitGroup
	for key := range s.sessions.Range {
		session := key.(*mux.Session)
		if session == except {
			continue
		}
		sessions.Go(func() {
			defer time.AfterFunc(hangUpGrace, session.Close).Stop()
			session.GoAway(wasIdle)
		})
	}
	sessions.Wait()
}

// stopWorkload ends the workload's processes, and writes its files to the disk.
func (s *server) stopWorkload() error {
	s.stopping.Lock()
	defer s.stopping.Unlock()
	if s.life.role() != wire.RoleStopped {
		return nil // A host has started it again meanwhile.
	}
	s.sandbox.Load().procs.Stop()
	if err := s.tracker.Sync(); err != nil {
		return fmt.Errorf("write the sandbox's files to the disk: %w", err)
	}
	return nil
}

// restart begins another run in a guest that has stopped.
func (s *server) restart(sb *sandbox, req wire.InitRequest) error {
	s.stopping.Lock()
	defer s.stopping.Unlock()
	if s.life.role() != wire.RoleStopped {
		return fault.Exists.Errorf("the sandbox is already set up")
	}
	sb.procs.Stop()
	sb.procs.Reopen()
	s.life.start(req)
	return nil
}

// pauseIfDue pauses the workload at its deadline, unless the host has just moved that.
func (s *server) pauseIfDue() {
	s.stopping.Lock()
	defer s.stopping.Unlock()
	if s.life.isDueToPause() && s.pause() != nil {
		s.life.beginStop("it expired, and could not be paused")
		go s.stopByItself(false)
	}
}

// pause needs s.stopping.
func (s *server) pause() error {
	if err := s.sandbox.Load().procs.Pause(); err != nil {
		return err
	}
	s.life.setPaused(true)
	return nil
}

func (s *server) resume() error {
	s.stopping.Lock()
	defer s.stopping.Unlock()
	if s.life.role() != wire.RoleGuest {
		return fault.Stopped // Commands must stay refused.
	}
	if err := s.sandbox.Load().procs.Resume(); err != nil {
		return err
	}
	s.life.setPaused(false)
	return nil
}
