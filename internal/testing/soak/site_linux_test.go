package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/adapters/docker"
	"github.com/tiffin-sandbox/tiffin/adapters/local"
	"github.com/tiffin-sandbox/tiffin/bridges/server"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

const apiKey, otherKey = "the-soak-tests-key", "another-tenants-key"

// A site is a state folder of one test's own, and a server of it in another process.
type site struct {
	t    *testing.T
	ctx  context.Context
	role role
	// host is a client of the same folder, in this process.
	host   *core.Client
	server *child // nil until serve
	http   *http.Client
	// wrap, if not nil, is given each connection to the server.
	wrap func(net.Conn) net.Conn

	ids   *idWatch
	files []string // what the folder holds with no sandbox
}

// newSite makes a sandbox once, so that all that is made on first use is there.
func newSite(t *testing.T, r role) *site {
	t.Helper()
	if r.Home == "" {
		r.Home = t.TempDir()
	}
	r.Seed = *seed
	s := &site{t: t, ctx: bounded(t), role: r}
	var err error
	s.host, err = core.Open(s.ctx, core.Options{Adapter: r.adapter(), Home: r.Home, Logger: slog.New(slog.DiscardHandler)})
	if errors.Is(err, core.ErrUnavailable) {
		testrig.Missing(t, "%v", err)
	}
	must(t, err)
	t.Cleanup(func() {
		if err := errors.Join(s.killAll(context.Background()), errOf(s.host.Prune(context.Background())), s.host.Close()); err != nil {
			t.Errorf("clean up: %v", err)
		}
	})
	s.ids = watchIDs(t, r.Home)

	sb := get(s.host.Create(s.ctx, core.Spec{Image: r.Image}))(t)
	if r.Docker == "" { // a count that misses a live sandbox could miss a leak
		limited := get(sb.Info(s.ctx))(t).Enforced.Memory != 0
		eventually(t, func() error {
			if len(s.processes()) == 0 || limited && len(s.cgroups()) == 0 {
				return errors.New("the census does not see a live sandbox")
			}
			return nil
		})
	}
	must(t, errors.Join(sb.Kill(s.ctx), errOf(s.host.Prune(s.ctx))))
	s.files = s.contents()
	return s
}

func (r role) adapter() driver.Adapter {
	if r.Docker != "" {
		return docker.Adapter{Host: r.Docker}
	}
	return local.Adapter{}
}

// serve is the server's process.
func (r role) serve(ctx context.Context) error {
	cfg := server.DefaultConfig()
	cfg.Listen, cfg.Image, cfg.Keys = "unix:"+r.Socket, r.Image, []server.Key{{Name: "soak", Value: apiKey}}
	cfg.Keys = append(cfg.Keys, server.Key{Name: "other", Value: otherKey})
	cfg.Limits.StoragePerKey, cfg.Limits.Reserve = server.Size(r.Quota), 0
	cfg.Limits.Sandboxes = 0 // a create whose answer is lost leaves one, until the test's end
	adapter := r.adapter()
	if r.Drops {
		adapter = tapped{adapter, newCutter(r.Seed).wrapSome}
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	srv, err := server.New(ctx, cfg, core.Options{Adapter: adapter, Home: r.Home, Logger: logger})
	if err != nil {
		return err
	}
	fmt.Println("ready")
	return srv.Serve(ctx)
}

// serve starts the server, and returns a client of it.
func (s *site) serve() *caller {
	s.t.Helper()
	socket := filepath.Join(s.t.TempDir(), "socket")
	s.role.Socket = socket
	s.server = startChild(s.t, s.role)
	s.http = &http.Client{Transport: &http.Transport{
		MaxIdleConnsPerHost: 64,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
			if err == nil && s.wrap != nil {
				conn = s.wrap(conn)
			}
			return conn, err
		},
	}}
	s.t.Cleanup(s.http.CloseIdleConnections)
	return newCaller(s)
}

// Do sends a request to the server, with the key.
func (s *site) Do(req *http.Request) (*http.Response, error) { return keyed{s, apiKey}.Do(req) }

// keyed is a site's server as one key sees it.
type keyed struct {
	site *site
	key  string
}

func (k keyed) Do(req *http.Request) (*http.Response, error) {
	req.Header.Set("Authorization", "Bearer "+k.key)
	return k.site.http.Do(req)
}

// metric returns one of the server's gauges.
func (s *site) metric(name string) int {
	s.t.Helper()
	res := get(s.Do(get(http.NewRequestWithContext(s.ctx, http.MethodGet, serverURL+"/metrics", nil))(s.t)))(s.t) //nolint:bodyclose // it is closed below
	defer res.Body.Close()
	_, rest, _ := strings.Cut(string(get(io.ReadAll(res.Body))(s.t)), "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return int(get(strconv.ParseFloat(value, 64))(s.t))
}

func (s *site) killAll(ctx context.Context) error {
	infos, err := s.host.ListAll(ctx, nil)
	for _, info := range infos {
		err = errors.Join(err, s.host.Kill(ctx, info.ID))
	}
	return err
}
