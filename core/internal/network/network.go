// Package network gives a sandbox its way out, from the host's side.
//
// A [Service] is one handle's part in that. It runs a gateway (package gateway), feeds
// it the sandbox's current rules (package policy) and secrets, and records what it
// decides. Several handles, in several processes, may each offer a gateway. The guest
// uses one of them, and turns to the next when that one goes.
package network

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/core/internal/network/gateway"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// maxReattachDelay is the longest pause between attempts to reach a guest again.
const maxReattachDelay = 5 * time.Second

// Config is what a Service needs of its handle.
type Config struct {
	SandboxID string
	Link      *link.Link
	Upstream  gateway.Upstream
	Logger    *slog.Logger

	Dir      *state.Dir
	Records  state.Records
	AuditLog state.AuditLog
	Trail    *state.Trail

	// Record returns the sandbox's record, or an error of class Lost if it has ended.
	Record func(context.Context) (*state.Record, error)
	// AwaitMachine waits until no rollback is replacing the sandbox's machine. If the
	// sandbox has stopped or ended, the error is of class Stopped or Lost.
	AwaitMachine func(context.Context) error
	// Go runs a task in the background. Closing the handle cancels its context, and
	// waits for it.
	Go func(task func(context.Context))
}

// A Service is one handle's part in its sandbox's network.
type Service struct {
	cfg Config

	// These fields are set before the handle is given out, or under the sandbox's lock.
	givenSecrets []control.Secret // those of the Spec, on the handle that created it
	dedicated    bool
	mode         string
	stopped      chan error // gets why the gateway ended; nil until there is one
	endGateway   context.CancelFunc

	gateways atomic.Int32 // how many of the handle's own are running
	policy   policyCache

	refusalsMu     sync.Mutex // guards refusalsCursor
	refusalsCursor int64      // where in the audit trail Refusals goes on
}

// New returns a Service that offers no gateway yet.
func New(cfg Config) *Service { return &Service{cfg: cfg} }

// Start gives a new sandbox the network that its record describes, and notes the mode
// in the record. The grant is as in [state.Records]. The caller holds the sandbox's lock.
func (s *Service) Start(ctx context.Context, r *state.Record, secrets []control.Secret, grant control.Network) error {
	s.givenSecrets = slices.Clone(secrets)
	s.cfg.Trail.Mask(SecretValues(secrets))
	if err := s.cfg.Dir.SetSecretSources(r.ID, sourcesOf(secrets)); err != nil {
		return err
	}
	err := s.cfg.Records.UpdateGrant(r.ID, func(stored *control.Network) error {
		*stored = grant
		return nil
	})
	if err != nil {
		return err
	}
	if err := s.offerGateway(ctx, r); err != nil {
		return err
	}
	return s.cfg.Trail.Record(control.Event{Kind: control.EventNetwork, Network: new(r.Network.Rules())})
}

// Connect readies the Service of a new handle on a sandbox that already exists.
func (s *Service) Connect() error {
	s.refusalsCursor = s.cfg.AuditLog.Tail(s.cfg.SandboxID)
	sources, err := s.cfg.Dir.SecretSources(s.cfg.SandboxID)
	if errors.Is(err, fault.Unavailable) { // Most sandboxes simply have none.
		return err
	}
	s.cfg.Trail.Mask(SecretValues(sources))
	return nil
}

// Rejoin offers a gateway to a run of the sandbox that the handle did not create, in
// place of the one for an earlier run. Connecting to another state directory's sandbox
// does not let it into this machine's network.
func (s *Service) Rejoin(ctx context.Context, r *state.Record) {
	if s.stopped != nil {
		s.endGateway()
		s.stopped = nil
	}
	if !r.Network.IsOpen() {
		return
	}
	_, err := s.cfg.Dir.SecretSources(r.ID)
	if errors.Is(err, fault.NotFound) {
		err = errors.New("it was made elsewhere; setting its policy here serves it from this machine")
	}
	if err == nil {
		err = s.offerGateway(ctx, r)
	}
	if err != nil && !s.HasGateway(ctx, 0) && ctx.Err() == nil {
		s.cfg.Logger.Warn("the sandbox has no network, as no process holds its gateway", "id", r.ID, "reason", err)
	}
}

// Adopt offers a gateway for a policy that this client is opening, and notes the mode
// in the record. The caller holds the sandbox's lock.
func (s *Service) Adopt(ctx context.Context, r *state.Record) error {
	if len(r.Network.Secrets) == 0 {
		if err := s.cfg.Dir.SetSecretSources(r.ID, nil); err != nil {
			return err
		}
	}
	if r.Phase == state.Stopped {
		return nil // Whoever wakes it offers the gateway.
	}
	err := s.offerGateway(ctx, r)
	if errors.Is(err, errSecretUnavailable) && s.HasGateway(ctx, 0) {
		return nil // Another process has the secrets, and will apply the policy.
	}
	return err
}

// Serve offers a gateway that the guest prefers to those of ordinary handles, calls
// ready, and waits until the sandbox stops or ends, which is no error, or until ctx ends.
func (s *Service) Serve(ctx context.Context, r *state.Record, ready func()) error {
	// This is asked first, since the other process may have secrets that this one lacks.
	served, _ := link.Do(ctx, s.cfg.Link, wire.AwaitGateway, wire.AwaitGatewayRequest{Dedicated: true})
	if served {
		return fault.Exists.Errorf("another process already serves it")
	}
	s.dedicated = true
	if err := s.offerGateway(ctx, r); err != nil {
		return err
	}
	ready()
	select {
	case err := <-s.stopped:
		if errors.Is(err, fault.Lost) || errors.Is(err, fault.Stopped) {
			return nil
		}
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// OffersGateway reports whether the handle has a gateway of its own that runs.
func (s *Service) OffersGateway() bool { return s.gateways.Load() > 0 }

// HasGateway reports whether any process holds the gateway, or does within wait.
func (s *Service) HasGateway(ctx context.Context, wait time.Duration) bool {
	attached, _ := link.Do(ctx, s.cfg.Link, wire.AwaitGateway, wire.AwaitGatewayRequest{Timeout: wait})
	return attached
}

// GatewayState returns one of the values of control.Info.Gateway.
func (s *Service) GatewayState(ctx context.Context) string {
	own := s.gateways.Load()
	others, _ := link.Do(ctx, s.cfg.Link, wire.AwaitGateway, wire.AwaitGatewayRequest{Besides: own})
	switch {
	case others:
		return control.GatewayElsewhere
	case own > 0:
		return control.GatewayHere
	}
	return control.GatewayNone
}

// offerGateway starts the handle's gateway, unless it has one, and notes the mode in r.
func (s *Service) offerGateway(ctx context.Context, r *state.Record) error {
	if s.stopped == nil {
		if err := s.startGateway(ctx, r); err != nil {
			return err
		}
	}
	r.Network.Mode = s.mode
	return nil
}

func (s *Service) startGateway(ctx context.Context, r *state.Record) error {
	secrets, err := s.Secrets(r)
	if err != nil {
		return err
	}
	cfg := gateway.Config{
		Upstream:  s.cfg.Upstream,
		Dedicated: s.dedicated,
		Policy:    s.Policy,
		Record:    s.recordDecision,
	}
	for _, secret := range secrets {
		loaded, err := LoadSecret(secret)
		if err != nil {
			return fmt.Errorf("the secret %s %w", secret.Name, err)
		}
		cfg.Secrets = append(cfg.Secrets, loaded)
	}
	g, err := gateway.New(s.cfg.Link, cfg)
	if err != nil {
		return err
	}
	attachment, err := g.Attach(ctx)
	if err != nil {
		return err
	}

	s.mode = control.NetworkProxy
	if attachment.Transparent {
		s.mode = control.NetworkTransparent
	}
	stopped := make(chan error, 1)
	s.stopped = stopped
	replaced, endGateway := context.WithCancel(context.Background())
	s.gateways.Add(1)
	s.endGateway = sync.OnceFunc(func() {
		endGateway()
		s.gateways.Add(-1)
	})
	ended := s.endGateway
	s.cfg.Go(func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(replaced, cancel)()
		defer ended()
		stopped <- s.runGateway(ctx, g, attachment)
	})
	return nil
}

// runGateway serves the guest until the sandbox stops or ends. It outlasts rollbacks, and a
// backend that is away for a time.
func (s *Service) runGateway(ctx context.Context, g *gateway.Gateway, attachment *gateway.Attachment) error {
	for {
		_ = g.Serve(ctx, attachment) // It returns once it cannot attach, and reattach finds out why.
		var err error
		attachment, err = s.reattach(ctx, g)
		if err != nil {
			return err
		}
	}
}

// reattach attaches the gateway again, and keeps trying for as long as that may work.
func (s *Service) reattach(ctx context.Context, g *gateway.Gateway) (*gateway.Attachment, error) {
	var delay time.Duration
	for {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		var attachment *gateway.Attachment
		err := s.cfg.AwaitMachine(ctx)
		if errors.Is(err, fault.Stopped) {
			return nil, err
		}
		if err == nil {
			attachment, err = g.Attach(ctx)
		}
		if err == nil || errors.Is(err, fault.Lost) || errors.Is(err, fault.Exists) || errors.Is(err, fault.Protocol) {
			return attachment, err
		}
		delay = min(2*delay+100*time.Millisecond, maxReattachDelay)
	}
}
