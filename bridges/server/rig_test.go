package server_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"testing"

	"connectrpc.com/connect"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	api "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1/tiffinv1connect"
	"github.com/tiffin-sandbox/tiffin/bridges/server"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testrig"
)

const (
	firstKey  = "first-tenant-key"
	secondKey = "second-tenant-key"
)

// A rig is a real server on the local backend, with two tenants.
type rig struct {
	*testing.T
	cfg  server.Config
	host *core.Client // of the same state folder
	url  string
	stop func()
}

func newRig(t *testing.T, configure ...func(*server.Config)) *rig {
	t.Helper()
	r := &rig{T: t, cfg: server.DefaultConfig(), host: testrig.Client(t)}
	r.cfg.Listen = "127.0.0.1:0"
	r.cfg.Keys = []server.Key{{Name: "first", Value: firstKey}, {Name: "second", Value: secondKey}}
	for _, fn := range configure {
		fn(&r.cfg)
	}
	r.start()
	return r
}

func (r *rig) start() {
	r.Helper()
	srv, err := server.New(r.Context(), r.cfg, core.Options{Backend: "local", Home: r.host.Home(), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		r.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- srv.Serve(ctx) }()
	r.url, r.stop = srv.URL(), sync.OnceFunc(func() {
		http.DefaultClient.CloseIdleConnections()
		cancel()
		if err := <-served; err != nil {
			r.Error(err)
		}
	})
	r.Cleanup(r.stop)
}

// A tenant is a client of every service.
type tenant struct {
	api.SandboxServiceClient
	api.CommandServiceClient
	api.FileServiceClient
	api.CodeServiceClient
	api.SnapshotServiceClient
	api.VolumeServiceClient
	t *testing.T
}

type keyed struct {
	key  string
	next connect.HTTPClient
}

func (k keyed) Do(req *http.Request) (*http.Response, error) {
	req.Header.Set("Authorization", "Bearer "+k.key)
	return k.next.Do(req)
}

func (r *rig) as(key string) tenant { return connectAs(r.T, keyed{key, http.DefaultClient}, r.url) }

func connectAs(t *testing.T, c connect.HTTPClient, url string, opts ...connect.ClientOption) tenant {
	return tenant{
		api.NewSandboxServiceClient(c, url, opts...), api.NewCommandServiceClient(c, url, opts...),
		api.NewFileServiceClient(c, url, opts...), api.NewCodeServiceClient(c, url, opts...),
		api.NewSnapshotServiceClient(c, url, opts...), api.NewVolumeServiceClient(c, url, opts...), t,
	}
}

func (c tenant) create(req *v1.CreateRequest) string {
	c.t.Helper()
	return must(c.Create(c.t.Context(), req))(c.t).Sandbox.Id
}

func (c tenant) sh(id, script string) string {
	c.t.Helper()
	res := must(c.Run(c.t.Context(), &v1.RunRequest{SandboxId: id, Command: &v1.Command{Script: script}}))(c.t)
	if res.Exit.ExitCode != 0 {
		c.t.Fatalf("%s: %v", script, res)
	}
	return res.Stdout
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func errOf[T any](_ T, err error) error { return err }

// classOf returns the class in an error's detail.
func classOf(err error) string {
	if err, ok := errors.AsType[*connect.Error](err); ok {
		for _, detail := range err.Details() {
			if value, _ := detail.Value(); value != nil {
				return value.(*v1.ErrorDetail).Code
			}
		}
	}
	return ""
}

func wantClass(t *testing.T, what string, err error, want string) {
	t.Helper()
	if got := classOf(err); got != want {
		t.Errorf("%s: got %v, of class %q; want %q", what, err, got, want)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
