package serverrig

import (
	"cmp"
	"context"
	"log/slog"
	"testing"

	"github.com/tiffin-sandbox/tiffin/adapters/remote"
	"github.com/tiffin-sandbox/tiffin/bridges/server"
	"github.com/tiffin-sandbox/tiffin/core"
)

// OpenRemote starts a server with the options of a conformance check and no bounds, and returns
// a client of it.
func OpenRemote(t *testing.T, opts core.Options) (*core.Client, error) {
	cfg := server.PrivateConfig()
	cfg.Keys = []server.Key{{Name: "suite", Value: FirstKey}}
	cfg.Limits.DefaultTTL.Duration = cmp.Or(opts.DefaultTTL, cfg.Limits.DefaultTTL.Duration)
	cfg.Limits.Lifetime.Duration = opts.MaxLifetime
	opts.Logger = slog.New(slog.DiscardHandler)
	srv, err := server.New(t.Context(), cfg, opts)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- srv.Serve(ctx) }()
	t.Cleanup(func() {
		stop()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	adapter := remote.Adapter{URL: srv.URL(), APIKey: FirstKey}
	return core.Open(t.Context(), core.Options{Adapter: adapter, ManualKeepAlive: opts.ManualKeepAlive})
}

const (
	noMounts   = "a server cannot mount a client's files"
	noSecrets  = "a server uses only its own secrets"
	noSweeping = "a server sweeps by itself"
)

// NotThroughServer names the conformance checks that cannot hold through OpenRemote. The tests
// of adapters/remote cover what a client has in place of these.
var NotThroughServer = map[string]string{
	"access/read-only mount": noMounts, "access/writable mount": noMounts, "snapshots/mounts are left out": noMounts,

	"audit/a typed secret": noSecrets, "network/node": noSecrets, "network/package tools": noSecrets,
	"network/secrets": noSecrets, "network/secrets in forks and rollbacks": noSecrets,

	"sweep/half made": noSweeping, "sweep/killed client": noSweeping, "sweep/killed owner": noSweeping,
	"sweep/removed behind its back": noSweeping, "stop/retention": noSweeping,

	"network/gateway changes hands":   "the server holds every gateway",
	"snapshots/rollback by the owner": "the server's handle is the owner, whichever client calls",
	"snapshots/setup":                 "a server does not list the results of set-up scripts",
	"stop/names":                      "a client cannot name a tenant",
}
