package opensandbox_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/bridges/server"
	"github.com/tiffin-sandbox/tiffin/core"
)

func TestAPartOfAVolume(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	part := r.create(`"volumes": [{"pvc": {"claimName": "v"}, "mountPath": "/mnt", "subPath": "a/b"}]`)
	r.sh(part, "echo inside >/mnt/f")
	whole := r.create(`"volumes": [{"pvc": {"claimName": "v"}, "mountPath": "/mnt"}]`)
	r.equal("the file", r.sh(whole, "cat /mnt/a/b/f"), "inside\n")
}

func TestTenants(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	b := r.create(`"volumes": [{"name": "v", "pvc": {"claimName": "mine"}, "mountPath": "/mnt"}]`)
	snapshot := r.call("POST "+b.path+"/snapshots", "").ID
	other := []string{keyHeader, secondKey}

	for request, body := range map[string]string{
		"GET ": "", "DELETE ": "", "POST /pause": "", "POST /resume": "", "POST /snapshots": "", "POST /renew-expiration": "{}",
		"PATCH /metadata": "{}", "GET /endpoints/44772": "", "GET /networkpolicy": "", "PUT /networkpolicy": "{}",
	} {
		request = strings.Replace(request, " ", " "+b.path, 1)
		r.refuses(http.StatusNotFound, "no sandbox", request, body, other...)
		r.refuses(http.StatusUnauthorized, "OPEN_SANDBOX_API_KEY", request, body, keyHeader, "")
		r.refuses(http.StatusForbidden, "another origin", request, body, "Origin", "https://page.example")
	}
	r.refuses(http.StatusNotFound, "no snapshot", "GET /v1/snapshots/"+snapshot, "", other...)
	r.refuses(http.StatusNotFound, "no snapshot", "DELETE /v1/snapshots/"+snapshot, "", other...)
	r.refuses(http.StatusNotFound, "no snapshot", "POST /v1/sandboxes", `{"snapshotId": "`+snapshot+`"}`, other...)
	r.refuses(http.StatusNotFound, "no snapshot", "POST /v1/sandboxes", `{"image": {"uri": "`+snapshot+`"}}`, other...)
	mount := createWith(`"volumes": [{"pvc": {"claimName": "mine", "createIfNotExists": false}, "mountPath": "/mnt"}]`)
	r.refuses(http.StatusBadRequest, "no volume", "POST /v1/sandboxes", mount, other...)
	r.refuses(http.StatusBadRequest, "the server's", "PATCH "+b.path+"/metadata", `{"tiffin.tenant": "second"}`)
	r.refuses(http.StatusBadRequest, "the server's", "POST /v1/sandboxes", createWith(`"metadata": {"tiffin.tenant": "second"}`))

	r.refuses(http.StatusBadRequest, "the server's", "PATCH "+b.path+"/metadata", `{"tiffin.tenant": null}`)
	r.equal("metadata", r.call("PATCH "+b.path+"/metadata", `{"absent": null, "a": "b"}`).Metadata, map[string]string{"a": "b"})
	for _, list := range []string{"GET /v1/sandboxes", "GET /v1/snapshots"} {
		r.equal(list, []int{len(r.call(list, "").Items), len(r.call(list, "", other...).Items)}, []int{1, 0})
	}
	const counted = `tiffin_calls_total{code="not_found",procedure="opensandbox GET /v1/sandboxes/{sandbox}"} 1`
	r.equal(counted, strings.Contains(r.send("GET /metrics", "", "X-API-Key", firstKey).body, counted), true)
}

func TestBounds(t *testing.T) {
	t.Parallel()
	shared := t.TempDir()
	if err := os.Mkdir(filepath.Join(shared, "sub"), 0o755); err != nil {
		t.Fatal(err)
	}
	r := newRig(t, func(cfg *server.Config) {
		cfg.Allow.Public, cfg.Allow.Hosts, cfg.Allow.HostPaths = false, []string{"listed.example"}, []server.HostPath{{Path: shared}}
		cfg.Limits.Lifetime.Duration, cfg.Limits.SandboxesPerKey, cfg.Limits.Request = time.Hour, 1, 64<<10
	})
	hostVolume := func(path, more string) string {
		return fmt.Sprintf(`"volumes": [{"name": "v", "host": {"path": %q}, "mountPath": "/mnt", %s}]`, path, more)
	}
	for field, key := range map[string]string{
		`"resourceLimits": {"memory": "1Ti"}`:                                          "limits.memory",
		`"networkPolicy": {"defaultAction": "allow"}`:                                  "allow.public_network",
		`"networkPolicy": {"egress": [{"action": "allow", "target": "192.0.2.0/24"}]}`: "allow.hosts",
		hostVolume(t.TempDir(), `"readOnly": true`):                                    "allow.host_paths",
		hostVolume(shared, `"readOnly": false`):                                        "allow.host_paths",
	} {
		r.refuses(http.StatusForbidden, key, "POST /v1/sandboxes", createWith(field))
	}
	r.refuses(http.StatusForbidden, "allow.images", "POST /v1/sandboxes", fmt.Sprintf(`{"image": {"uri": %q}}`, "dir:"+shared))
	r.refuses(http.StatusBadRequest, "beneath", "POST /v1/sandboxes", createWith(hostVolume(shared, `"subPath": ".."`)))
	r.refuses(http.StatusRequestEntityTooLarge, "limits.request", "POST /v1/sandboxes", strings.Repeat(" ", 65<<10))

	// The protocol's default of the whole internet gives way. The lifetime bounds only a run.
	b := r.create(hostVolume(shared, `"readOnly": true, "subPath": "sub"`))
	info := r.info(b)
	r.equal("it never expires", info.ExpiresAt.IsZero(), true)
	r.equal("network", info.Network.IsOpen(), false)
	r.equal("mounts", info.Mounts, []core.Mount{{Source: filepath.Join(shared, "sub"), Target: "/mnt"}})

	r.refuses(http.StatusForbidden, "limits.sandboxes_per_key", "POST /v1/sandboxes", createWith())
	if err := r.Host.Stop(t.Context(), info.ID, "its run was over"); err != nil {
		t.Fatal(err)
	}
	r.equal("it is kept for ever", r.info(b).KeepUntil.IsZero(), true)
	r.equal("it is listed as paused", len(r.call("GET /v1/sandboxes?state=Paused", "").Items), 1)
	r.call("POST "+b.path+"/resume", "")
	egress := r.call("GET "+b.path+"/endpoints/18080", "").Endpoint + "/policy"
	r.refuses(http.StatusForbidden, "allow.hosts", "PATCH "+egress, `[{"action": "allow", "target": "other.example"}]`)
	r.call("PATCH "+egress, `[{"action": "allow", "target": "listed.example"}]`)
	r.equal("the network, afterwards", r.info(b).Network, core.Network{Allow: []string{"listed.example"}})

	r.refuses(http.StatusBadRequest, "64 KiB", "POST "+b.execd+"/files/upload", form(`{"path": "big"}`+strings.Repeat(" ", 64<<10), ""), formType...)
	r.refuses(http.StatusBadRequest, "", "DELETE "+b.execd+"/directories?path=", "")
	r.call("POST "+b.execd+"/files/upload", form(`{"path": "big"}`, strings.Repeat("x", 1<<20)), formType...)
	r.equal("an upload over limits.request", r.sh(b, "wc -c <big"), "1048576\n")
}

func TestDefaults(t *testing.T) {
	t.Parallel()
	const sdkLimits = `"resourceLimits": {"cpu": "1", "memory": "2Gi"}`
	r := newRig(t, func(cfg *server.Config) { cfg.Limits.Lifetime.Duration = 0 })
	b := r.create(sdkLimits)
	info := r.info(b)
	r.equal("expiry and network", []any{b.ExpiresAt.IsZero(), info.Network.Public}, []any{true, true})
	if info.Enforced.Memory == 0 {
		r.refuses(http.StatusNotImplemented, "cannot be enforced", "POST /v1/sandboxes", createWith(`"resourceLimits": {"memory": "1Gi"}`))
		return
	}
	r.equal("the SDKs' limits", []any{info.Limits.CPUs, info.Limits.Memory}, []any{1.0, int64(2 << 30)})

	r = newRig(t, func(cfg *server.Config) { cfg.Limits.CPUs, cfg.Limits.Memory = 0.5, 1<<30 })
	info = r.info(r.create(sdkLimits))
	r.equal("those limits, within lower bounds", []any{info.Limits.CPUs, info.Limits.Memory}, []any{0.5, int64(1 << 30)})
	info = r.info(r.create(`"resourceLimits": {"cpu": "250m", "memory": "256Mi"}`))
	r.equal("limits that were asked for", []any{info.Enforced.CPUs, info.Enforced.Memory}, []any{0.25, int64(256 << 20)})
}

func TestCreateRefuses(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for field, text := range map[string]string{
		`"templateId": "t"`:                                "templateId",
		`"resourceRequests": {"cpu": "1"}`:                 "resourceRequests",
		`"resourceLimits": {"gpu": "1"}`:                   "gpu",
		`"extensions": {"poolRef": "p"}`:                   "extensions",
		`"lifecycle": {"preStart": {"command": ["true"]}}`: "lifecycle",
		`"credentialProxy": {"enabled": true}`:             "credentialProxy",
		`"platform": {"os": "windows"}`:                    "platform",
		`"image": {"auth": {"username": "u"}}`:             "image.auth",
		`"env": {"EXECD_ENVS": "/tmp/env"}`:                "EXECD_ENVS",
		`"volumes": [{"ossfs": {}}]`:                       "ossfs",
		`"volumes": [{"pvc": {"storage": "1Gi"}}]`:         "storage",
	} {
		r.refuses(http.StatusNotImplemented, text, "POST /v1/sandboxes", createWith(field))
	}
	for field, text := range map[string]string{
		`"surprise": 1`:                           "surprise",
		`"snapshotId": "s"`:                       "one of image and snapshotId",
		`"timeout": 0`:                            "timeout",
		`"timeout": -1`:                           "timeout",
		`"timeout": 9223372036854775807`:          "timeout",
		`"resourceLimits": {"memory": "lots"}`:    "512Mi",
		`"resourceLimits": {"memory": "512m"}`:    "512Mi",
		`"metadata": {"opensandbox.io/x": "y"}`:   "the server's",
		`"entrypoint": ["/no/such/program"]`:      "/no/such/program",
		`"networkPolicy": {"defaultAction": "x"}`: "allow or deny",
	} {
		r.refuses(http.StatusBadRequest, text, "POST /v1/sandboxes", createWith(field))
	}
	r.refuses(http.StatusNotImplemented, "GET /v1/templates", "GET /v1/templates", "")
	r.refuses(http.StatusNotImplemented, "/diagnostics/logs", "GET /sandboxes/none/diagnostics/logs", "")
	r.refuses(http.StatusNotImplemented, "sortBy", "GET /v1/sandboxes?sortBy=x", "")
	r.equal("sandboxes left behind", len(r.call("GET /v1/sandboxes", "").Items), 0)
	r.equal("X-Request-ID", r.send("GET /v1/sandboxes/none", "", "X-Request-ID", "mine").header.Get("X-Request-ID"), "mine")
}

func TestListsAndRestarts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first := r.create(`"entrypoint": ["sh", "-c", "touch started #` + strings.Repeat("x", 2000) + `"]`)
	second := r.create(`"entrypoint": ["tail", "-f", "/dev/null"]`)
	r.until("the entrypoint has run", func() bool { return r.sh(first, "ls") == "started\n" })

	var patches sync.WaitGroup
	for i := range 8 {
		patches.Go(func() { r.call("PATCH "+first.path+"/metadata", fmt.Sprintf(`{"k%d": "v"}`, i)) })
	}
	patches.Wait()

	r.Config.Listen = strings.TrimPrefix(r.URL, "http://")
	r.Stop()
	r.Start()
	r.call("GET "+first.execd+"/ping", "")
	r.equal("keys patched at once", len(r.call("GET /v1/sandboxes/"+first.Extensions["tiffin.id"], "").Metadata), 8)
	r.equal("the entrypoint", r.call("GET "+second.path, "").Entrypoint, []string{"tail", "-f", "/dev/null"})
	for query, want := range map[string][]string{
		"":                                  {second.ID, first.ID},
		"pageSize=1&page=2":                 {first.ID},
		"page=9223372036854775807":          nil,
		"metadata=k1%3Dv%26k2%3Dv":          {first.ID},
		"metadata=k1%3Dv%26missing%3D":      nil,
		"state=Paused":                      nil,
		"state=Paused&state=Running&page=1": {second.ID, first.ID},
	} {
		var got []string
		for _, item := range r.call("GET /v1/sandboxes?"+query, "").Items {
			got = append(got, item.ID)
		}
		r.equal(query, got, want)
	}
}
