package server

import (
	"math"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/guest/procs"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	// changesPerMessage keeps a message small.
	changesPerMessage = 256
	// maxStall is how long a frozen workload waits for a host that reads nothing.
	maxStall = 3 * time.Second
)

// precedesInit reports whether a call may come before the sandbox is set up.
func precedesInit(op string) bool {
	return op == wire.Init.Name || op == wire.Ready.Name || op == wire.Apply.Name || op == wire.Mark.Name
}

func (s *server) routeChanges() {
	route(s, wire.Changes, func(c *call, _ wire.None) (wire.None, error) { return wire.None{}, s.sendChanges(c) })
	route(s, wire.Layer, func(c *call, req wire.LayerRequest) (wire.None, error) {
		return wire.None{}, s.sendLayer(c, req)
	})
	route(s, wire.Apply, func(c *call, _ wire.None) (wire.None, error) { return wire.None{}, s.apply(c) })
	route(s, wire.Mark, func(*call, wire.None) (wire.None, error) { return wire.None{}, s.tracker.Mark() })
	route(s, wire.Locate, func(c *call, _ wire.None) (wire.Site, error) {
		site, err := s.tracker.Locate(string(s.life.given().Workdir))
		site.UID, site.GID = int(c.sandbox.user.UID), int(c.sandbox.user.GID)
		return site, err
	})
	route(s, wire.Ready, func(c *call, _ wire.None) (bool, error) { return c.sandbox != nil, nil })
	route(s, wire.Settings, func(*call, wire.None) (wire.InitRequest, error) { return s.life.given(), nil })
	route(s, wire.Halt, func(c *call, _ wire.None) (wire.None, error) {
		c.sandbox.procs.Halt()
		// These files are about to be discarded, so no further write may be acknowledged.
		s.life.beginStop("a rollback began, and was interrupted")
		s.hangUp(c.session, false)
		s.exitWithIfEphemeral(c.session)
		return wire.None{}, nil
	})
}

func (s *server) sendChanges(c *call) error {
	var batch []wire.Change
	err := s.tracker.List(c.context(), string(s.life.given().Workdir), func(change wire.Change) error {
		batch = append(batch, change)
		if len(batch) < changesPerMessage {
			return nil
		}
		defer func() { batch = batch[:0] }()
		return c.Send(batch)
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return c.Send(batch)
}

// sendLayer sends the changes while the workload is frozen. A host that stops reading,
// as a suspended one does, loses its connection, so that the workload can go on.
func (s *server) sendLayer(c *call, req wire.LayerRequest) error {
	stalled := time.AfterFunc(math.MaxInt64, c.session.Close)
	defer stalled.Stop()
	to := writerFunc(func(data []byte) (int, error) {
		stalled.Reset(maxStall)
		defer stalled.Stop()
		return c.Write(data)
	})
	return c.sandbox.procs.WhileFrozen(func() error {
		return s.tracker.WriteLayer(c.context(), to, req, procs.MappedFiles)
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func (s *server) apply(c *call) error {
	s.tracker.Wait()
	return s.tracker.Apply(c.Body())
}
