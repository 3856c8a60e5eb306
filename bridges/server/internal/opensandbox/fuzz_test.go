package opensandbox

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/compat"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/keyring"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{
		"A='x\ny'\nB=\"\\n\"\r\nC=$A${HOME}\n", "bytes=1-2", "1.5Gi", "s4kq7vm2xw6d", "/v1/access/1-t/sandboxes/s/proxy/80/x",
		`{"egress": [{"action": "deny", "ports": [25]}, {"action": "allow", "target": "2001:db8::1", "ports": [1]}, {"action": "allow", "target": "*.a.b"}]}`,
	} {
		f.Add(seed, uint16(3))
	}
	f.Fuzz(func(t *testing.T, text string, n uint16) {
		cut := min(int(n), len(text))
		equal(t, "lines, in two pieces", linesOf(text[:cut], text[cut:]), linesOf(text))
		if len(text) == 12 {
			equal(t, "an id", coreID(publicID(text)), text)
		}
		if start, length, ok := parseRange(text, int64(n)); ok && (start < 0 || length < 1 || start+length > int64(n)) {
			t.Errorf("%q of %d bytes is %d from %d", text, n, length, start)
		}
		if limits, err := limitsOf(map[string]string{"memory": text}); err == nil && limits.Memory < 1 {
			t.Errorf("%q is no limit", text)
		}
		if e, ok := parseEndpoint(text); ok && !strings.HasPrefix(e.rest, "/") {
			t.Errorf("%q leaves %q", text, e.rest)
		}
		if _, err := parseEnv(text, inheritHome); err != nil {
			equal(t, "parseEnv", err, errEnvSize)
		}
		if !strings.Contains(text, "'") {
			env, _ := parseEnv("A='"+text+"'\n", inheritHome)
			equal(t, "a quoted value", env, map[string]string{"A": text})
		}
		var p policy
		if compat.Unmarshal([]byte(text), &p) != nil {
			return
		}
		if network, err := p.network(); err == nil {
			again, err := policyOf(network).network()
			equal(t, "a policy that was read back", []any{again, err}, []any{network, nil})
		}
	})
}

// FuzzRoutes calls the routes, on a real sandbox that can have no network. In a target,
// ID stands for that sandbox and EXECD for its endpoint.
func FuzzRoutes(f *testing.F) {
	for _, seed := range [][2]string{
		{"POST /v1/sandboxes", `{"image": {"uri": "host"}, "timeout": 60, "env": {"A": "b"}, "resourceLimits": {"memory": "1Gi"}}`},
		{"GET /v1/sandboxes?metadata=a%3Db&page=2&pageSize=1&state=Running"},
		{"PATCH /v1/sandboxes/ID/metadata", `{"a": "b", "c": null}`},
		{"POST /v1/sandboxes/ID/renew-expiration", `{"expiresAt": "2100-01-01T00:00:00Z"}`},
		{"GET /v1/sandboxes/ID/endpoints/80?expires=9999999999"},
		{"PUT /v1/sandboxes/ID/networkpolicy", `{"egress": [{"action": "deny", "target": "a.example", "ports": [1]}]}`},
		{"GET /v1/snapshots/x"},
		{"POST EXECD/command", `{"argv": ["true"], "cwd": "~", "uid": 0, "gid": 0, "timeout": 100, "envs": {"A": "b"}}`},
		{"GET EXECD/command/x/logs?cursor=1"},
		{"POST EXECD/session", `{"cwd": "/tmp"}`},
		{"POST EXECD/code", `{"code": ":", "context": {"language": "bash"}}`},
		{"POST EXECD/files/upload", "--b\r\nContent-Disposition: form-data; name=metadata\r\n\r\n{\"path\": \"a\", \"mode\": 644}\r\n" +
			"--b\r\nContent-Disposition: form-data; name=file\r\n\r\nx\r\n--b--"},
		{"GET EXECD/files/download?path=/etc/passwd&offset=1&limit=1"},
		{"GET EXECD/v1/filesystem/0/0/files/search?path=.&pattern=*"},
		{"GET EXECD/directories/list?path=/tmp&depth=2"},
		{"POST EXECD/directories", `{"d/e": {"mode": 700, "owner": "root"}}`},
		{"POST EXECD/files/mv", `[{"src": "d", "dest": "f"}]`},
		{"POST EXECD/files/replace", `{"a": {"old": "x", "new": "y"}}`},
	} {
		f.Add(seed[0], seed[1])
	}
	bounds := fleet.Bounds{Images: []string{"host"}, MaxSandboxes: 2, MaxSnapshots: 1, MaxVolumes: 1}
	client := testrig.Client(f)
	opts := core.Options{Backend: client.Backend(), Home: client.Home(), Logger: slog.New(slog.DiscardHandler)}
	sandboxes, err := fleet.Open(f.Context(), opts, bounds)
	if err != nil {
		f.Fatal(err)
	}
	defer sandboxes.Close()
	tenant := sandboxes.Tenant("fuzz")
	var keys keyring.Ring
	keys.Add("key", tenant)
	handler := New(compat.Options{Keys: keys, MaxRequest: 1 << 16, Observe: func(context.Context, string, time.Duration, *connect.Error) {}})

	var sb *core.Sandbox
	f.Fuzz(func(t *testing.T, request, body string) {
		if sb == nil || !isRunning(t, sb) {
			sb = startAfresh(t, tenant)
		}
		method, target, _ := strings.Cut(request, " ")
		execd := "/v1/access/" + keys[0].Token(endpoint{port: execdPort}.purpose(), sb.ID()) + "/sandboxes/" + sb.ID() + "/proxy/44772"
		target = strings.NewReplacer("ID", sb.ID(), "EXECD", execd).Replace(target)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		req, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(body))
		if err != nil || !strings.HasPrefix(target, "/v1/") {
			return
		}
		req.Header = http.Header{"X-Api-Key": {"key"}, "Content-Type": {"multipart/form-data; boundary=b"}}
		res := httptest.NewRecorder()
		defer func() {
			if cause := recover(); cause != nil && (cause != any(http.ErrAbortHandler) || ctx.Err() == nil) {
				panic(cause)
			}
		}()
		handler.ServeHTTP(res, req)

		var refusal struct{ Code, Message string }
		_ = json.Unmarshal(res.Body.Bytes(), &refusal) // which leaves it empty
		shaped := refusal.Code != "" && refusal.Message != ""
		if res.Code >= 300 && (!shaped || slices.Contains([]int{500, 503}, res.Code) && ctx.Err() == nil) {
			t.Errorf("%d %s", res.Code, res.Body)
		}
	})
}

func isRunning(t *testing.T, sb *core.Sandbox) bool {
	info, err := sb.Info(t.Context())
	return err == nil && info.State == core.Running
}

func startAfresh(t *testing.T, tenant *fleet.Tenant) *core.Sandbox {
	infos, _ := tenant.List(t.Context(), nil) // Create fails if any are left
	for _, info := range infos {
		_ = tenant.Kill(t.Context(), info.ID)
	}
	sb, err := tenant.Create(t.Context(), core.Spec{})
	if err != nil {
		t.Fatal(err)
	}
	return sb
}
