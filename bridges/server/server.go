// Package server is what `tiffin serve` runs: sandboxes over the network, for
// several API keys, within an operator's bounds. docs/server.md is its manual.
package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/keyring"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// shutdownGrace is how long calls in flight may go on after Serve's context ends.
const shutdownGrace = 10 * time.Second

// cleanupGrace is how long the calls that are then cut off have to undo what they began.
const cleanupGrace = time.Minute

const (
	// A connection that is quiet for pingInterval, and then leaves a ping unanswered for as
	// long, is taken for dead.
	pingInterval = 15 * time.Second
	// One connection has at most maxStreams calls, each with up to streamBuffer bytes unread.
	maxStreams   = 250
	streamBuffer = 1 << 20
)

var errShutdown = fault.Unavailable.Errorf("the server is shutting down")

// A Server is listening, and answers once Serve is called.
type Server struct {
	cfg    Config
	logger *slog.Logger

	listener      net.Listener
	url, previews *url.URL
	client        *core.Client
	fleet         *fleet.Fleet
	metrics       *metrics
	keys          keyring.Ring
	keyFile       string
	sessions      sync.Map // a func() that ends each MCP session, by sessionKey
}

// New opens a backend and an address. opts may name the state folder, an adapter and
// a logger; cfg sets the rest. The caller must call Serve, which releases them.
func New(ctx context.Context, cfg Config, opts core.Options) (_ *Server, err error) {
	if err := cfg.validate(); err != nil {
		return nil, fault.Mark(core.ErrInvalid, err)
	}
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	s := &Server{cfg: cfg, logger: opts.Logger}
	if s.listener, s.url, err = listen(&cfg); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = s.close()
		}
	}()
	if cfg.Private && !isLocal(s.listener.Addr()) {
		return nil, fault.Invalid.Errorf("a private server listens only on loopback or a unix socket")
	}
	if s.previews, err = previewOrigin(cfg.Preview.URL, s.url); err != nil {
		return nil, err
	}
	bounds, err := s.bounds()
	if err != nil {
		return nil, err
	}

	opts.Backend = cmp.Or(opts.Backend, cfg.Backend)
	if opts.Adapter == nil { // The shell that starts a server may well have its TIFFIN_URL.
		opts.Backend = cmp.Or(opts.Backend, os.Getenv("TIFFIN_BACKEND"), core.ThisMachine)
	}
	opts.DefaultTTL = cfg.Limits.DefaultTTL.Duration
	opts.MaxSetups = cfg.Limits.Setups
	if s.fleet, err = fleet.Open(ctx, opts, bounds); err != nil {
		return nil, err
	}
	s.client = s.fleet.Client()
	s.metrics = newMetrics(s.fleet)
	kept, usedKept := filepath.Join(s.client.Home(), "server", "api-key"), false
	if s.keys, usedKept, err = loadKeys(cfg.Keys, s.fleet, kept); err != nil {
		return nil, err
	}
	if usedKept && s.fleet.IsReplica() {
		return nil, fault.Invalid.Errorf("each replica would make a key of its own: set TIFFIN_API_KEY, or list keys")
	}
	if usedKept {
		s.keyFile = kept
	}
	for _, pool := range cfg.Pools {
		if err := s.fleet.AddPool(ctx, pool.Image, pool.Size); err != nil {
			return nil, err
		}
	}
	if !isLocal(s.listener.Addr()) && s.url.Scheme != "https" {
		s.logger.Warn("serving without TLS beyond this machine: API keys cross the network in the clear")
	}
	return s, nil
}

// URL returns what clients put in TIFFIN_URL.
func (s *Server) URL() string { return s.url.String() }

// KeyFile returns the file that holds the API key which the server made for itself,
// or "" if it was given keys.
func (s *Server) KeyFile() string { return s.keyFile }

// Serve answers until ctx ends, and then gives the calls in flight ten seconds.
// Sandboxes outlive it, and the next server with the same state takes them up.
func (s *Server) Serve(ctx context.Context) error {
	calls, endCalls := context.WithCancelCause(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	background.Go(func() { s.fleet.Run(calls) })

	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true) // Clients of gRPC need this.
	handlers := &handlerGroup{Handler: s.routes()}
	web := &http.Server{
		Handler: handlers, Protocols: &protocols,
		HTTP2: &http.HTTP2Config{
			SendPingTimeout: pingInterval, PingTimeout: pingInterval,
			// A command that does not read its input must not hold up the connection's other calls.
			MaxConcurrentStreams: maxStreams, MaxReceiveBufferPerStream: streamBuffer,
			MaxReceiveBufferPerConnection: (maxStreams + 1) * streamBuffer,
		},
		BaseContext:       func(net.Listener) context.Context { return calls },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 10 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(s.logger.Handler(), slog.LevelDebug),
	}
	s.logger.Info("serving", "url", s.URL(), "backend", s.client.Backend(), "console", s.ConsoleURL())
	failed := make(chan error, 1)
	background.Go(func() { failed <- web.Serve(s.listener) })

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
		s.logger.Info("shutting down")
		grace := shutdownGrace
		if s.cfg.Private { // its one client has gone
			grace = 0
		}
		impatience := time.AfterFunc(grace, func() { endCalls(errShutdown) })
		defer impatience.Stop()
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace+time.Second)
		defer cancel()
		_ = web.Shutdown(last) // what is left is cut off below
	}
	endCalls(errShutdown)
	_ = web.Close()
	handlers.wait(cleanupGrace)
	background.Wait()
	return errors.Join(err, s.close())
}

func (s *Server) close() error {
	_ = s.listener.Close() // Serve may have
	if s.client == nil {
		return nil
	}
	s.endSessions()
	return s.fleet.Close()
}

// bounds turns the configuration into the fleet's terms.
func (s *Server) bounds() (fleet.Bounds, error) {
	allow, l := s.cfg.Allow, s.cfg.Limits
	b := fleet.Bounds{
		Private: s.cfg.Private, DefaultImage: s.cfg.Image, Images: slices.Clone(allow.Images),
		Max:          core.Limits{Memory: int64(l.Memory), CPUs: l.CPUs, PIDs: l.PIDs, Disk: int64(l.Disk)},
		MaxSandboxes: l.Sandboxes, MaxSandboxesPerKey: l.SandboxesPerKey,
		MaxSnapshots: l.SnapshotsPerKey, MaxVolumes: l.VolumesPerKey,
		MaxStorage: int64(l.StoragePerKey), Reserve: int64(l.Reserve), Lifetime: l.Lifetime.Duration,
		Network: fleet.NetworkBounds{Public: allow.Public, Hosts: allow.Hosts, Secrets: allow.Secrets},
	}
	if isLocal(s.listener.Addr()) && slices.Contains(b.Images, "*") {
		b.Images = append(b.Images, "host")
	}
	b.Images = slices.AppendSeq(b.Images, maps.Values(s.cfg.E2B.Templates))
	for _, p := range allow.HostPaths {
		b.HostPaths = append(b.HostPaths, fleet.HostPath(p))
	}
	return b, b.Network.Validate()
}
