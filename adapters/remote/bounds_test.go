//go:build linux

package remote_test

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tiffin-sandbox/tiffin/adapters/remote"
	"github.com/tiffin-sandbox/tiffin/bridges/server"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
	"github.com/tiffin-sandbox/tiffin/internal/testing/serverrig"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, what string, err, class error, text string) {
	t.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), text) {
		t.Errorf("%s: got %v, want an error of class %q with %q", what, err, class, text)
	}
}

func open(r *serverrig.Rig, key string) *core.Client {
	r.Helper()
	client, err := core.Open(r.Context(), core.Options{Adapter: remote.Adapter{URL: r.URL, APIKey: key}})
	check(r.T, err)
	r.Cleanup(func() { _ = client.Close() })
	return client
}

func create(t *testing.T, client *core.Client, spec core.Spec) *core.Sandbox {
	t.Helper()
	sb, err := client.Create(t.Context(), spec)
	check(t, err)
	return sb
}

// raw makes a call as a client would that checks nothing. It answers each message of the
// server's with the body, if there is one, and then with an empty string.
func raw(r *serverrig.Rig, key, op, sandbox string, request any, body []byte) error {
	r.Helper()
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	conn := connect.NewClient[relay.Frame, relay.Frame](&http.Client{Transport: transport}, r.URL+relay.Service+op,
		connect.WithCodec(relay.Codec{})).CallBidiStream(ctx)
	defer conn.CloseRequest() //nolint:errcheck // The call is over.
	conn.RequestHeader().Set("Authorization", "Bearer "+key)
	stream := relay.NewStream(conn)
	check(r.T, stream.SendMessage(relay.Header[any]{Sandbox: sandbox, Request: request}))
	for {
		frame, err := stream.Next()
		check(r.T, err)
		switch frame.Kind {
		case relay.KindReply:
			var reply relay.Reply[json.RawMessage]
			check(r.T, json.Unmarshal(frame.Payload, &reply))
			return reply.Failure.Err()
		case relay.KindMessage:
			if body != nil { // The server may stop listening, and its reply then says why.
				_ = stream.SendBody(func(w io.Writer) error { _, err := w.Write(body); return err })
			}
			_ = stream.SendMessage("")
		}
	}
}

func TestRawCreatesKeepToTheBounds(t *testing.T) {
	t.Parallel()
	r := serverrig.New(t, func(cfg *server.Config) { cfg.Limits.StoragePerKey = 8 << 20 })
	dir := t.TempDir()
	for text, spec := range map[string]control.Spec{
		"limits.memory":      {Limits: core.Limits{Memory: 1 << 50}},
		"allow.images":       {Image: driver.ParseImage("dir:" + dir)},
		"host path":          {Mounts: []core.Mount{{Source: dir, Target: "/mnt"}}},
		"allow.host_paths":   {Repo: dir},
		"(allow.host_paths)": {Setup: "true", SetupFiles: []string{dir}},
		"toolchains":         {Toolchains: true},
		"allow.hosts":        {Network: control.Network{Allow: []string{"host.tiffin.internal:22"}}},
		"allow.secrets":      {Secrets: []control.Secret{{Name: "HOME", Hosts: []string{"a.example"}}}},
	} {
		wantError(t, text, raw(r, serverrig.FirstKey, "Create", "", relay.CreateRequest{Spec: spec}, nil), core.ErrPermission, text)
	}
	forged := relay.CreateRequest{Spec: control.Spec{Labels: map[string]string{"tiffin.tenant": "second"}}}
	wantError(t, "a label", raw(r, serverrig.FirstKey, "Create", "", forged, nil), core.ErrInvalid, "the server's")
	later := map[string]any{"Spec": map[string]any{"Limits": map[string]any{"bandwidth": 1}}}
	wantError(t, "an unknown limit", raw(r, serverrig.FirstKey, "Create", "", later, nil), core.ErrInvalid, "bandwidth")

	// A checkout's description and its layer are both the client's word.
	upload := func(headers ...tar.Header) error {
		var layer bytes.Buffer
		archive := tar.NewWriter(&layer)
		for _, header := range headers {
			check(t, archive.WriteHeader(&header))
			_, _ = archive.Write(make([]byte, header.Size))
		}
		check(t, archive.Close())
		checkout := &control.Checkout{Dir: dir, HasHistory: true, Fingerprint: "../../name"}
		request := relay.CreateRequest{Spec: control.Spec{HostFiles: control.HostFiles{Checkout: checkout}}}
		return raw(r, serverrig.FirstKey, "Create", "", request, layer.Bytes())
	}
	wantError(t, "a large layer", upload(tar.Header{Name: "large", Size: 9 << 20}), core.ErrLimit, "limits.storage_per_key")
	err := upload(tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: dir}, tar.Header{Name: "link/file"})
	wantError(t, "a path through a link", err, core.ErrProtocol, "link/file")

	left, err := r.Host.ListAll(t.Context(), nil)
	check(t, err)
	if written, _ := os.ReadDir(dir); len(left)+len(written) > 0 {
		t.Errorf("the refused creates left %v and %v", left, written)
	}
}

func TestRawCallsKeepToTheTenantAndTheTrail(t *testing.T) {
	t.Parallel()
	r, ctx := serverrig.New(t), t.Context()
	sb := create(t, open(r, serverrig.FirstKey), core.Spec{Name: "mine", Ephemeral: true})
	snapshot, err := sb.Snapshot(ctx, core.SnapshotOptions{Name: "saved"})
	check(t, err)
	touch := relay.RunRequest{Command: wire.StartRequest{Script: "touch made"}}

	for op, request := range map[string]any{
		"Connect": nil, "Run": touch, "Start": touch, "Kill": nil, "Stop": "", "Audit": 0, "Diff": nil, "Dial": 80,
		"Hold": relay.HoldRequest{Owns: true}, "Stat": wire.StatRequest{}, "Fork": relay.ForkRequest{Count: 1},
		"SwapNetwork": relay.NetworkSwap{}, "Snapshot": nil, "Checkpoint": nil, "MarkApplied": "", "Abandon": "p",
		"FindSnapshot": snapshot.ID, "RemoveSnapshot": snapshot.ID, "OpenLayer": relay.LayerRequest{Snapshot: snapshot.ID},
	} {
		wantError(t, "another's "+op, raw(r, serverrig.SecondKey, op, sb.ID(), request, nil), core.ErrNotFound, "there is no")
	}
	check(t, raw(r, serverrig.SecondKey, "Release", sb.ID(), nil, nil))
	create(t, open(r, serverrig.SecondKey), core.Spec{Name: "mine"}) // Each key has its own names.

	own := func(op string, request any) error { return raw(r, serverrig.FirstKey, op, sb.ID(), request, nil) }
	wider := relay.NetworkSwap{From: &control.Network{}, To: control.Network{Allow: []string{"10.0.0.0/8"}}}
	wantError(t, "a private network", own("SwapNetwork", wider), core.ErrPermission, "allow.hosts")
	wantError(t, "removing the trail", own("RemoveAudit", nil), core.ErrPermission, "trails")
	hidden := wire.StartRequest{Script: "true", Args: []wire.Text{"touch", "hidden"}, Cell: &wire.Cell{Context: "shell"}}
	wantError(t, "a program in a cell", own("RunCell", hidden), core.ErrInvalid, "not that of a cell")
	wantError(t, "a cell in a command", own("Run", relay.RunRequest{Command: hidden}), core.ErrInvalid, "not that of a command")
	// The one write that the trail leaves out cannot reach the working directory, as ls shows below.
	_ = own("SaveResult", relay.SaveResultRequest{To: wire.SaveResultRequest{Target: wire.Target{Path: "/workspace/hidden"}}})

	check(t, own("Run", touch))
	events, err := r.Host.Audit(ctx, sb.ID())
	check(t, err)
	if !slices.ContainsFunc(events, func(e core.Event) bool { return e.Script == "touch made" }) {
		t.Errorf("the trail lacks a raw command: %+v", events)
	}
	if res, err := sb.Commands.Run(ctx, core.Exec("ls")); err != nil || res.Stdout != "made\n" {
		t.Errorf("got %+v, %v", res, err)
	}
}

func TestACheckoutIsSentOnceAndCounts(t *testing.T) {
	t.Parallel()
	r, ctx, dir := serverrig.New(t), t.Context(), t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "data"), bytes.Repeat([]byte("x"), 1<<20), 0o644))
	proxy := newCountingProxy(r)
	client, err := core.Open(ctx, core.Options{Adapter: remote.Adapter{URL: proxy.url, APIKey: serverrig.FirstKey}})
	check(t, err)
	defer client.Close()
	sends := func() bool {
		before := proxy.sent.Load()
		check(t, create(t, client, core.Spec{Repo: dir}).Kill(ctx))
		return proxy.sent.Load()-before > 1<<20
	}
	time.Sleep(50 * time.Millisecond) // A file that has only just changed is never taken as unchanged.
	if first, second := sends(), sends(); !first || second {
		t.Errorf("sent the first time: %t; the second time: %t", first, second)
	}

	isCache := func(item core.Usage) bool { return item.Kind == core.UsageCache && item.Bytes > 1<<20 }
	for who, want := range map[*core.Client]bool{client: true, open(r, serverrig.SecondKey): false} {
		if usage, err := who.DiskUsage(ctx); err != nil || slices.ContainsFunc(usage, isCache) != want {
			t.Errorf("got %+v, %v; want the cached checkout among them: %t", usage, err, want)
		}
	}
	_, err = client.Prune(ctx)
	check(t, err)
	if !sends() {
		t.Error("the checkout is still cached after a prune")
	}
}

func TestAChangedCheckoutSendsOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	r, ctx, dir := serverrig.New(t), t.Context(), t.TempDir()
	data := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	check(t, os.WriteFile(filepath.Join(dir, "data"), data, 0o644))
	proxy := newCountingProxy(r)
	client, err := core.Open(ctx, core.Options{Adapter: remote.Adapter{URL: proxy.url, APIKey: serverrig.FirstKey}})
	check(t, err)
	defer client.Close()
	time.Sleep(50 * time.Millisecond) // A file that has only just changed is never cached.
	create(t, client, core.Spec{Repo: dir})
	whole := proxy.sent.Load()

	check(t, os.WriteFile(filepath.Join(dir, "added"), []byte("new\n"), 0o644))
	sb := create(t, client, core.Spec{Repo: dir})
	if again := proxy.sent.Load() - whole; again > whole/10 {
		t.Errorf("sent %d bytes, and then %d more for one small file", whole, again)
	}
	for name, want := range map[string][]byte{"data": data, "added": []byte("new\n")} {
		if got, err := sb.Files.Read(ctx, name); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s has %d other bytes (%v)", name, len(got), err)
		}
	}
}

func TestBuildStepsMakeWayForSnapshots(t *testing.T) {
	t.Parallel()
	r, ctx := serverrig.New(t, func(cfg *server.Config) { cfg.Limits.SnapshotsPerKey = 2 }), t.Context()
	client := open(r, serverrig.FirstKey)
	sb := create(t, client, core.Spec{})
	save := func(name string) error {
		_, err := sb.Snapshot(ctx, core.SnapshotOptions{Name: name})
		return err
	}
	for _, name := range []string{"mine", "setup-0000000000000001", "setup-0000000000000002", "also-mine"} {
		check(t, save(name))
	}
	wantError(t, "a third of the key's own", save("third"), core.ErrLimit, "snapshots_per_key")
	kept, err := client.Snapshots(ctx)
	if err != nil || len(kept) != 2 || kept[0].Name != "mine" || kept[1].Name != "also-mine" {
		t.Errorf("got %+v, %v; want only the key's own two", kept, err)
	}
}

func TestAnOwnerComesBackAfterADrop(t *testing.T) {
	t.Parallel()
	r, ctx := serverrig.New(t), t.Context()
	proxy := newCountingProxy(r)
	client, err := core.Open(ctx, core.Options{Adapter: remote.Adapter{URL: proxy.url, APIKey: serverrig.FirstKey}})
	check(t, err)
	defer client.Close()
	sb := create(t, client, core.Spec{Ephemeral: true})

	// A call in flight fails, and says why.
	_, err = sb.Commands.Run(ctx, core.Command{Script: "echo; sleep 600", OnStdout: func(string) { proxy.drop() }})
	wantError(t, "a command", err, core.ErrUnavailable, "server")
	// This outlasts the ten seconds for which the server waits for an owner.
	if res, err := sb.Commands.Run(ctx, core.Shell("sleep 11; pgrep -c -x sleep")); err != nil || res.Stdout != "0\n" {
		t.Errorf("got %+v, %v", res, err)
	}
}

func TestOnlyTheServerSetsItsOptions(t *testing.T) {
	_, err := core.Open(t.Context(), core.Options{Adapter: remote.Adapter{}, MaxLifetime: time.Hour})
	wantError(t, "MaxLifetime", err, core.ErrUnsupported, "Options.MaxLifetime")
}
