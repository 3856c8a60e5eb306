package e2b

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"connectrpc.com/connect"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/compat"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/keyring"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// fuzzedRoutes each have a request that works, for the fuzzer to spoil.
var fuzzedRoutes = []struct{ route, kind, query, body string }{
	{route: "POST /v2/sandboxes", body: `{"templateID":"base","timeout":99,"metadata":{"a":"b"},"envVars":{"A":"b"},"network":{"denyOut":["192.0.2.0/24"]}}`},
	{route: "GET /v2/sandboxes", query: "metadata=a%3Db&state=running,paused&limit=1&order=asc&nextToken=1&startedAfter=2026-01-01T00:00:00Z"},
	{route: "GET /snapshots", query: "name=a&sandboxID=b"},
	{route: "POST /sandboxes/ID/connect", body: `{"timeout":99,"memory":true}`},
	{route: "POST /sandboxes/ID/timeout", body: `{"timeout":99}`},
	{route: "POST /sandboxes/ID/fork", body: `{"count":1,"timeout":99}`},
	{route: "POST /sandboxes/ID/snapshots", body: `{"name":"a"}`},
	{route: "PUT /sandboxes/ID/network", body: `{"allowOut":[],"denyOut":["0.0.0.0/0"],"allow_internet_access":false}`},
	{route: "GET /sandboxes/ID/metrics", query: "start=1&end=2"},
	{route: "GET /files", query: "path=/etc/passwd&username=root"},
	{route: "GET /files", query: "path=a&signature=v1_a&signature_expiration=1"},
	{"POST /files", "application/octet-stream", "path=~/a/b", "data"},
	{"POST /files", "multipart/form-data; boundary=b", "", "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a/c\"\r\n\r\ndata\r\n--b--\r\n"},
	{route: "POST /filesystem.Filesystem/Stat", body: `{"path":"/bin"}`},
	{route: "POST /filesystem.Filesystem/ListDir", body: `{"path":"/home","depth":2}`},
	{route: "POST /filesystem.Filesystem/MakeDir", body: `{"path":"a/d"}`},
	{route: "POST /filesystem.Filesystem/Move", body: `{"source":"a/b","destination":"e/f"}`},
	{route: "POST /filesystem.Filesystem/Remove", body: `{"path":"e"}`},
	{route: "POST /filesystem.Filesystem/CreateWatcher", body: `{"path":"a","recursive":true}`},
	{route: "POST /process.Process/SendInput", body: `{"process":{"pid":2},"input":{"stdin":"YQ=="}}`},
	{route: "POST /process.Process/SendSignal", body: `{"process":{"pid":2},"signal":9}`},
	{route: "POST /process.Process/Start", kind: "application/connect+json", body: `{"process":{"cmd":"true","args":["a"],"envs":{"A":"b"},"cwd":"."},"pty":{"size":{"cols":9}}}`},
	{route: "POST /process.Process/StreamInput", kind: "application/connect+json", body: `{"data":{"input":{"pty":"YQ=="}}}`},
	{route: "POST /contexts", body: `{"language":"bash","cwd":"/tmp"}`},
	{route: "POST /execute", body: `{"code":":","language":"bash","context_id":null,"env_vars":{"A":"b"}}`},
}

// FuzzRoutes checks that no request is the server's fault, and that each refusal has a
// shape that the SDKs read. Its sandboxes can have no network.
func FuzzRoutes(f *testing.F) {
	for i, seed := range fuzzedRoutes {
		f.Add(uint8(i), seed.query, seed.body)
	}
	bounds := fleet.Bounds{Images: []string{"host"}, MaxSandboxes: 3, MaxSnapshots: 2}
	client := testrig.Client(f)
	opts := core.Options{Backend: client.Backend(), Home: client.Home(), Logger: slog.New(slog.DiscardHandler)}
	sandboxes, err := fleet.Open(f.Context(), opts, bounds)
	if err != nil {
		f.Fatal(err)
	}
	defer sandboxes.Close()
	var keys keyring.Ring
	keys.Add("key", sandboxes.Tenant("tenant"))
	var outcome *connect.Error
	h := New(compat.Options{Keys: keys, Observe: func(_ context.Context, _ string, _ time.Duration, err *connect.Error) { outcome = err }}, Config{})
	var id string

	f.Fuzz(func(t *testing.T, which uint8, query, body string) {
		c := &call{ctx: t.Context(), key: keys[0], id: id}
		if running(func(c *call) error { return errorOf(c.actAs("")) })(c) != nil { // an earlier input has spoiled it
			for _, other := range c.key.Tenant.IDs(c.ctx) {
				_ = c.key.Tenant.Kill(c.ctx, other)
			}
			var err error
			if id, err = launch(c, core.Spec{Labels: map[string]string{versionLabel: labelsVersion}}, ""); err != nil {
				t.Fatal(err)
			}
		}
		target := fuzzedRoutes[int(which)%len(fuzzedRoutes)]
		method, path, _ := strings.Cut(strings.Replace(target.route, "/ID/", "/"+id+"/", 1), " ")
		if strings.Contains(target.kind, "connect") {
			body = string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body)))) + body
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		r, w := httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(body)), httptest.NewRecorder()
		r.URL.RawQuery = query
		r.Header = http.Header{"Content-Type": {"application/json"}, "X-Api-Key": {"key"}, accessHeader: {c.key.Token(accessPurpose, id)}}
		if target.kind != "" {
			r.Header.Set("Content-Type", target.kind)
		}
		if path == "/files" || !h.Claims(r) {
			r.Header.Set(sandboxHeader, id)
		}
		defer func() {
			if p := recover(); p != nil && (p != http.ErrAbortHandler || outcome == nil) { //nolint:errorlint // it is never wrapped
				panic(p)
			}
		}()
		outcome = nil
		h.ServeHTTP(w, r)

		if outcome != nil && outcome.Code() == connect.CodeInternal && ctx.Err() == nil {
			t.Errorf("%s: %v", target.route, outcome)
		}
		var refusal struct{ Code, Message any }
		if w.Code >= http.StatusBadRequest && (json.Unmarshal(w.Body.Bytes(), &refusal) != nil || refusal.Code == nil || refusal.Message == nil) {
			t.Errorf("%s: got %d %q", target.route, w.Code, w.Body)
		}
	})
}

func errorOf[T any](_ T, err error) error { return err }

// FuzzParsers checks what each conversion of text must preserve.
func FuzzParsers(f *testing.F) {
	f.Add("a b", "c&d=%ü😀")
	f.Add("\ufeffuser:x:7:7::/:\r\n\nroot:x:0:0::/root:/bin/sh", "/../~")
	f.Add("192.0.2.1", "192.0.2.0/24")
	f.Add(allTraffic, "a.example")
	f.Fuzz(func(t *testing.T, a, b string) {
		labels, err := parseMetadata(url.Values{url.PathEscape(a): {url.PathEscape(b)}}.Encode())
		if err != nil || !reflect.DeepEqual(labels, map[string]string{a: b}) {
			t.Errorf("the filter came back as %q, %v", labels, err)
		}

		var text string
		quoted, _ := json.Marshal(b)
		ascii := escapeUnicode(quoted)
		if json.Unmarshal(ascii, &text) != nil || utf8.RuneCount(ascii) != len(ascii) || utf8.ValidString(b) && text != b {
			t.Errorf("%q was escaped as %s", b, ascii)
		}

		row := []string{defaultUser, "x", "1000", "1000", "", homeOf(defaultUser), ""}
		before := compat.ParseAccounts(a)
		after := compat.ParseAccounts(string(withRow(before, row...)))
		if !slices.Equal(userRow(after, defaultUser), row) || after.Names()["1000"] != defaultUser || !slices.Equal(userRow(after, "root"), userRow(before, "root")) {
			t.Errorf("the users became %q", after)
		}

		if name := (&actor{home: homeOf(defaultUser)}).resolve(b); !strings.HasPrefix(name, "/") {
			t.Errorf("the path became %q", name)
		}

		n, err := egress{Allow: []string{a}, Deny: []string{b}}.policy(nil, false)
		if err == nil && (n.Validate() != nil || n.Public != (a == allTraffic) || len(n.Deny) > 0 && compat.Prefix(a).Overlaps(compat.Prefix(b))) {
			t.Errorf("the policy became %+v", n)
		}
	})
}
