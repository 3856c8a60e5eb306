package e2b_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/bridges/server"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

func TestTenancy(t *testing.T) {
	r := newRig(t)
	sb, theirs := r.create(""), r.create("", "X-API-Key", secondKey)
	r.control("POST /sandboxes/"+sb.ID+"/snapshots", `{"name": "mine"}`).is(http.StatusCreated)

	var native struct{ Sandbox struct{ ID string } }
	must(0, json.Unmarshal([]byte(r.control("POST /tiffin.v1.SandboxService/Create", "{}").is(http.StatusOK).body), &native))(t)
	for _, route := range []string{
		"GET /sandboxes/ID", "DELETE /sandboxes/ID", "POST /sandboxes/ID/connect", "POST /v2/sandboxes/ID/connect", "POST /sandboxes/ID/timeout",
		"POST /sandboxes/ID/pause", "POST /sandboxes/ID/fork", "PUT /sandboxes/ID/network", "GET /sandboxes/ID/metrics", "POST /sandboxes/ID/snapshots",
	} {
		mine := strings.Replace(route, "ID", sb.ID, 1)
		r.send(mine, "{}", "X-API-Key", secondKey).refused(http.StatusNotFound, "")
		r.send(mine, "{}", "X-API-Key", sb.Token).refused(http.StatusUnauthorized, "E2B_API_KEY")
		r.control(mine, "{}", "Origin", "http://page.example").refused(http.StatusForbidden, "another origin")
		r.control(strings.Replace(route, "ID", native.Sandbox.ID, 1), "{}").refused(http.StatusNotFound, "")
	}
	if list := r.control("GET /v2/sandboxes", "").is(http.StatusOK, sb.ID).body; strings.Count(list, "sandboxID") != 1 {
		t.Errorf("the list has others' sandboxes: %s", list)
	}
	r.send("GET /snapshots", "", "X-API-Key", secondKey).is(http.StatusOK, "[]")
	r.send("DELETE /templates/mine", "", "X-API-Key", secondKey).refused(http.StatusNotFound, "")
	r.send("POST /sandboxes", `{"templateID": "mine"}`, "X-API-Key", secondKey).refused(http.StatusNotFound, "")

	for _, token := range []string{"", firstKey, theirs.Token, r.create("").Token, sb.Traffic} {
		for _, route := range []string{"GET /health", "GET /files?path=/etc/passwd", "POST /process.Process/List", "POST /execute"} {
			sb.inner(route, "{}", "X-Access-Token", token, "E2b-Traffic-Access-Token", sb.Traffic).refused(http.StatusUnauthorized, "access token")
		}
	}
	sb.inner("GET /contexts", "", "X-Access-Token", "", "E2b-Traffic-Access-Token", theirs.Traffic).refused(http.StatusUnauthorized, "")
	sb.inner("GET /health", "", "Origin", "http://page.example").refused(http.StatusForbidden, "another origin")

	watcher := sb.inner("POST /filesystem.Filesystem/CreateWatcher", `{"path": "."}`).is(http.StatusOK).body
	theirs.inner("POST /filesystem.Filesystem/GetWatcherEvents", watcher).is(http.StatusNotFound)
	theirs.inner("POST /filesystem.Filesystem/RemoveWatcher", watcher).is(http.StatusNotFound)
	sb.inner("POST /filesystem.Filesystem/GetWatcherEvents", watcher).is(http.StatusOK)

	r.control("GET /metrics", "").is(http.StatusOK,
		`tiffin_calls_total{code="not_found",procedure="e2b POST /filesystem.Filesystem/RemoveWatcher"} 1`,
		`tiffin_calls_total{code="ok",procedure="e2b POST /v2/sandboxes"} 3`)
}

func TestBounds(t *testing.T) {
	r := newRig(t, func(cfg *server.Config) {
		cfg.Allow.Public, cfg.Allow.Hosts, cfg.E2B.PublicPorts = false, []string{"listed.example"}, false
		cfg.Limits.Lifetime.Duration, cfg.Limits.SandboxesPerKey, cfg.Limits.SnapshotsPerKey, cfg.Limits.Request = 299*time.Second, 2, 1, 16<<10
	})
	large := strings.Repeat("x", 17<<10)
	for fields, want := range map[string]struct {
		status int
		text   string
	}{
		`"timeout": 301`:                             {http.StatusBadRequest, "limits.lifetime"},
		`"memoryMB": 1000000`:                        {http.StatusForbidden, "limits.memory"},
		`"network": {"allowOut": ["other.example"]}`: {http.StatusForbidden, "allow.hosts"},
		`"network": {"allowOut": ["192.0.2.0/24"]}`:  {http.StatusForbidden, "allow.hosts"},
		`"network": {"allowOut": ["0.0.0.0/0"]}`:     {http.StatusForbidden, "allow.public_network"},
		`"network": {"allowPublicTraffic": true}`:    {http.StatusForbidden, "e2b.public_ports"},
		`"metadata": {"tiffin.tenant": "second"}`:    {http.StatusBadRequest, "the server's"},
		`"metadata": {"tiffin.e2b.ports": "public"}`: {http.StatusBadRequest, "the server's"},
		`"envVars": {"LARGE": "` + large + `"}`:      {http.StatusRequestEntityTooLarge, "limits.request"},
	} {
		r.control("POST /sandboxes", `{"templateID": "base", `+fields+`}`).refused(want.status, want.text)
	}

	// What older SDKs send by default is cut to the bounds.
	sb := r.create(`"timeout": 300, "allow_internet_access": true,`)
	own := "/sandboxes/" + sb.ID
	r.control("GET "+own, "").is(http.StatusOK, `"allowInternetAccess":false`, `"allowPublicTraffic":false`)
	r.control("POST "+own+"/connect", `{"timeout": 300}`).is(http.StatusOK)
	r.control("POST "+own+"/timeout", `{"timeout": 300}`).is(http.StatusNoContent)
	r.control("PUT "+own+"/network", `{"allow_internet_access": true}`).refused(http.StatusForbidden, "allow.public_network")
	r.control("PUT "+own+"/network", `{"allowOut": ["listed.example"]}`).is(http.StatusNoContent)
	r.control("POST "+own+"/pause", "").is(http.StatusNoContent)
	r.control("POST "+own+"/connect", `{"timeout": 0}`).refused(http.StatusBadRequest, "one second")
	r.control("POST "+own+"/connect", `{"timeout": 3600}`).is(http.StatusCreated)

	r.control("POST "+own+"/fork", `{"count": 2}`).is(http.StatusCreated, `[{"sandbox":`, `{"error":{"code":429`)
	r.control("POST /sandboxes", `{"templateID": "base"}`).refused(http.StatusTooManyRequests, "limits.sandboxes_per_key")
	r.control("POST "+own+"/snapshots", "").is(http.StatusCreated)
	r.control("POST "+own+"/snapshots", "").refused(http.StatusTooManyRequests, "limits.snapshots_per_key")

	sb.inner("POST /execute", `{"code": "`+large+`"}`).refused(http.StatusRequestEntityTooLarge, "limits.request")
	sb.inner("POST /filesystem.Filesystem/Stat", `{"path": "`+large+`"}`).is(http.StatusTooManyRequests, "resource_exhausted")
	sb.inner("POST /files?path=large", large, "Content-Type", "application/octet-stream").is(http.StatusOK)
}

func TestRefusals(t *testing.T) {
	r := newRig(t)
	for fields, text := range map[string]string{
		`"volumeMounts": [{"name": "a", "path": "/a"}]`:                "volumeMounts",
		`"mcp": {"search": {}}`:                                        "mcp",
		`"inventedLater": 1`:                                           "inventedLater",
		`"network": {"egressProxy": {"address": "proxy.example:1"}}`:   "egressProxy",
		`"network": {"exposeLocalhostPorts": false}`:                   "exposeLocalhostPorts",
		`"network": {"allowOut": ["a.example"], "denyOut": ["::1/8"]}`: "beat",
	} {
		r.control("POST /sandboxes", `{"templateID": "base", `+fields+`}`).refused(http.StatusNotImplemented, text)
	}
	for _, body := range []string{`{`, `[]`, `{"timeout": "long"}`, `{"later": null, "timeout": "long"}`, `{"timeout": -1}`, `{"timeout": 0}`, `{"timeout": 99999999999999}`} {
		r.control("POST /sandboxes", body).refused(http.StatusBadRequest, "")
	}
	for _, query := range []string{"limit=0", "order=up", "state=asleep", "startedAfter=noon", "metadata=a%3D%2525"} {
		r.control("GET /v2/sandboxes?"+query, "").refused(http.StatusBadRequest, query[:5])
	}
	for _, route := range []string{"GET /v2/templates", "GET /volumes", "GET /secrets?limit=1", "GET /sandboxes/any/logs"} {
		r.control(route, "").refused(http.StatusNotImplemented, "does not support")
	}
	r.control("POST /sandboxes", `{"templateID": "host"}`).refused(http.StatusNotFound, "e2b.templates")
	if left := must(r.Host.List(t.Context(), nil))(t); len(left) > 0 {
		t.Errorf("refused requests left %v", left)
	}

	sb := r.create(`"autoPause": false, "autoResume": {"enabled": false}, "mcp": null, "volumeMounts": [],`)
	own := "POST /sandboxes/" + sb.ID
	r.control(own+"/snapshots", `{"memory": true}`).refused(http.StatusNotImplemented, "no memory")
	r.control(own+"/connect", `{"cpuCount": 4}`).refused(http.StatusNotImplemented, "cpuCount")
	for _, route := range []string{"GET /v2/sandboxes", "GET /snapshots", "DELETE /sandboxes/" + sb.ID, own + "/pause"} {
		r.control(route+"?inventedLater=1", "").refused(http.StatusNotImplemented, `parameter "inventedLater"`)
	}
	for _, route := range []string{"GET /files?path=a&", "POST /files?path=a&", "GET /contexts?", "POST /process.Process/List?"} {
		sb.inner(route+"limit=1", "{}").refused(http.StatusNotImplemented, `parameter "limit"`)
	}
	r.control("GET /v2/sandboxes?state=paused;limit=1", "").refused(http.StatusBadRequest, "the query")
	const page = "&limit=1&nextToken=9"
	r.control("GET /v2/sandboxes?metadata=&state=running&template=base&startedAfter=2000-01-01T00:00:00Z&order=desc"+page, "").is(http.StatusOK, sb.ID)
	r.control("GET /snapshots?sandboxID=a&name=b"+page, "").is(http.StatusOK)
	r.control("GET /sandboxes/"+sb.ID+"/metrics?start=1&end=2", "").is(http.StatusOK)
	sb.inner("GET /", "", "E2b-Sandbox-Port", "3000").refused(http.StatusBadRequest, "getHost")
	sb.inner("POST /filesystem.Filesystem/Remove", `{}`).is(http.StatusBadRequest, "empty")

	// An upload that fails leaves the file as it was.
	sb.sh("echo old >file")
	const form, part = "multipart/form-data; boundary=b", "--b\r\nContent-Disposition: form-data; name=file; filename=file\r\n\r\nnew"
	sb.inner("POST /files", part, "Content-Type", form).refused(http.StatusBadRequest, "cut short")
	sb.inner("POST /files?path=file", "new", "Content-Type", "application/octet-stream", "Content-Encoding", "gzip").refused(http.StatusBadRequest, "damaged")
	sb.inner("POST /files?path=file", "new", "Content-Type", "text/plain").refused(http.StatusBadRequest, "multipart")
	sb.inner("POST /files?path=file", "new", "Content-Type", "application/octet-stream", "X-Metadata-A", strings.Repeat("x", 9<<10)).refused(http.StatusBadRequest, "metadata")
	sb.inner("GET /files?path=file", "").is(http.StatusOK, "old")
}

func TestRepeatedCreate(t *testing.T) {
	r := newRig(t)
	first := r.create("", "Idempotency-Key", "once")
	r.control("POST /sandboxes/"+first.ID+"/fork", "").is(http.StatusCreated)
	if again := r.create("", "Idempotency-Key", "once"); again.ID != first.ID {
		t.Errorf("a repeated request made %s beside %s", again.ID, first.ID)
	}
	for _, other := range []*sandbox{r.create(`"timeout": 99,`, "Idempotency-Key", "once"), r.create("", "Idempotency-Key", "once", "X-API-Key", secondKey)} {
		if other.ID == first.ID {
			t.Error("another request got the first one's sandbox")
		}
	}
}

func TestSignedURLOutlivesTheServer(t *testing.T) {
	r := newRig(t)
	sb := r.create("")
	sb.sh("echo '<script>' >page.html")
	sum := sha256.Sum256([]byte("page.html:read::" + sb.Token))
	route := "GET /files?path=page.html&signature=" + url.QueryEscape("v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))
	r.Stop()
	r.Start()

	header := r.send(route, "").is(http.StatusOK, "<script>").header
	for name, want := range map[string]string{
		"Content-Type": "application/octet-stream", "Content-Disposition": "attachment", "Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff",
	} {
		if !strings.HasPrefix(header.Get(name), want) {
			t.Errorf("%s: got %q, want %q", name, header.Get(name), want)
		}
	}
	r.send(route, "", "Host", "49983-"+sb.ID+".localhost").is(http.StatusOK, "<script>")
	r.send(route+"&username=root", "").refused(http.StatusUnauthorized, "signature")
	r.send("GET /files?path=page.html", "").refused(http.StatusUnauthorized, "")
	r.control("DELETE /sandboxes/"+sb.ID, "").is(http.StatusNoContent)
	r.send(route, "").refused(http.StatusUnauthorized, "has ended")
	sb.inner("GET /health", "").refused(http.StatusBadGateway, "was not found")
}

func TestPorts(t *testing.T) {
	const echoHeaders = `python3 -c '
import http.server, os
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(bytes(self.headers))
server = http.server.HTTPServer(("127.0.0.1", 8000), Echo)
os.fork() or server.serve_forever()' 2>/dev/null`
	r := newRig(t)
	open, closed := r.create(""), r.create(`"network": {"allowPublicTraffic": false},`)
	visit := func(sb *sandbox, headers ...string) response {
		return r.send("GET /v2/sandboxes", "", append(headers, "Host", "8000-"+sb.ID+"."+sb.Domain)...)
	}
	visit(open).refused(http.StatusBadGateway, "port is not open")
	open.sh(echoHeaders)
	closed.sh(echoHeaders)

	visit(open, "X-API-Key", "the-service's-own").is(http.StatusOK, "the-service's-own")
	visit(closed).refused(http.StatusForbidden, "trafficAccessToken")
	visit(closed, "E2b-Traffic-Access-Token", open.Traffic).refused(http.StatusForbidden, "trafficAccessToken")
	seen := visit(closed, "E2b-Traffic-Access-Token", closed.Traffic, "X-Access-Token", closed.Token,
		"X-API-Key", firstKey, "Authorization", "Bearer "+secondKey).is(http.StatusOK, "User-Agent").body
	for _, secret := range []string{closed.Traffic, closed.Token, firstKey, secondKey} {
		if strings.Contains(seen, secret) {
			t.Errorf("the sandbox saw %s in %q", secret, seen)
		}
	}

	var preview struct{ Token string }
	res := r.control("POST /tiffin.v1.SandboxService/GetPreview", `{"sandboxId": "`+closed.ID+`", "port": 8000}`).is(http.StatusOK)
	must(0, json.Unmarshal([]byte(res.body), &preview))(t)
	if seen := visit(closed, "X-Tiffin-Token", preview.Token, "X-API-Key", firstKey).is(http.StatusOK, "User-Agent").body; strings.Contains(seen, firstKey) {
		t.Errorf("through a preview, the sandbox saw the key in %q", seen)
	}

	r.Stop()
	r.Config.E2B.PublicPorts = false
	r.Start()
	visit(open).refused(http.StatusForbidden, "trafficAccessToken")
	r.control("DELETE /sandboxes/"+open.ID, "").is(http.StatusNoContent)
	visit(open).refused(http.StatusBadGateway, "was not found")
}

func TestTemplates(t *testing.T) {
	busybox := testrig.BusyBoxRoot(t)
	must(0, os.WriteFile(filepath.Join(busybox, "etc/passwd"), []byte("root:x:0:0::/root:/bin/sh\r\n\r\nnode:x:1000:1000::/home/node:/bin/sh"), 0o644))(t)
	r := newRig(t, func(cfg *server.Config) {
		cfg.E2B.Templates = map[string]string{"no-bash": "dir:" + busybox, "no-etc": "dir:" + testrig.SingleProgramRoot(t), "login": "operators"}
	})
	source := must(r.Host.Create(t.Context(), core.Spec{}))(t)
	must(0, source.Files.Write(t.Context(), "/etc/profile", []byte("PATH=/usr/bin:/bin\nfor f in /etc/profile.d/*.sh; do . $f; done\nLOGIN=yes\n")))(t)
	must(source.Snapshot(t.Context(), core.SnapshotOptions{Name: "operators"}))(t)

	for template, want := range map[string]string{"no-bash": "", "login": " yes"} {
		sb := r.create(`"templateID": "` + template + `", "envVars": {"PATH": "/opt/tools:/usr/bin:/bin"},`)
		got := sb.sh("touch made; echo $(id -un) $(id -gn) $PWD $PATH $LOGIN")
		if want = "user user /home/user /opt/tools:/usr/bin:/bin" + want + "\n"; got != want {
			t.Errorf("%s: got %q, want %q", template, got, want)
		}
	}
	r.create(`"templateID": "no-etc",`).inner("POST /filesystem.Filesystem/MakeDir", `{"path": "new"}`).is(http.StatusOK, `"/home/user/new"`, `"owner":"user"`)
}
