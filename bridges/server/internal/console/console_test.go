//go:build linux

package console_test

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/adapters/remote"
	"github.com/tiffin-sandbox/tiffin/bridges/server"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/serverrig"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

const markup = `<b>bold</b><img src=x onerror=alert(1)>`

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// doWork leaves a sandbox with something for each part of its page, and returns its checkpoint.
func doWork(t *testing.T, client *core.Client) string {
	ctx, dir := t.Context(), t.TempDir()
	must(0, os.WriteFile(filepath.Join(dir, "shop.py"), []byte("kept\nold\n"), 0o644))(t)
	sb := must(client.Create(ctx, core.Spec{
		Name: "shop", Repo: dir, Labels: map[string]string{"note": markup}, Env: map[string]string{"MARKUP": markup},
		Network: core.Network{Allow: []string{"listed.example"}},
	}))(t)
	must(sb.Commands.Start(ctx, core.Exec("python3", "-m", "http.server", "8123")))(t)
	must(0, sb.WaitForPort(ctx, 8123))(t)
	checkpoint := must(sb.Checkpoint(ctx))(t)
	const script = `printf 'kept\n%s\n' "$MARKUP" >shop.py; touch '<b>name'; getent hosts refused.example
printf '%s\033[2J\342\200\256\n' "$MARKUP"; head -c 600 /dev/zero | tr '\0' x; echo failed >&2; exit 3`
	must(must(sb.Commands.Start(ctx, core.Shell(script)))(t).Wait(ctx))(t)
	return checkpoint.ID
}

func TestInChromium(t *testing.T) {
	modules := must(filepath.Abs("../../../../examples/browser/node_modules"))(t)
	for _, need := range []string{"/usr/bin/chromium", filepath.Join(modules, "playwright-core")} {
		if _, err := os.Stat(need); err != nil {
			testrig.Missing(t, "%v: .ci/rigs/81-examples.sh installs it", err)
		}
	}
	if !testrig.Offline(t) {
		return
	}
	r := serverrig.New(t, func(cfg *server.Config) {
		cfg.Keys[0].Operator = true
		cfg.Limits.Sandboxes = 0
	})
	open := func(key string) *core.Client {
		client := must(core.Open(t.Context(), core.Options{Adapter: remote.Adapter{URL: r.URL, APIKey: key}}))(t)
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
	checkpoint := doWork(t, open(serverrig.SecondKey))
	operator := open(serverrig.FirstKey)
	// The operator's own sandboxes fill more than a page.
	crowd := must(strconv.Atoi(cmp.Or(os.Getenv("TIFFIN_TEST_CONSOLE_SANDBOXES"), "55")))(t)
	source := must(operator.Create(t.Context(), core.Spec{TTL: time.Hour, Labels: map[string]string{"job": "rollout"}}))(t)
	must(source.ForkMany(t.Context(), crowd-1, core.ForkOptions{}))(t)
	must(0, operator.Close())(t)

	r.Config.Listen = strings.TrimPrefix(r.URL, "http://") // A restart keeps the port.
	settings := must(json.Marshal(map[string]any{
		"url": strings.Replace(r.URL, "127.0.0.1", "console.localhost", 1) + "/", "modules": modules,
		"tenantKey": serverrig.SecondKey, "operatorKey": serverrig.FirstKey, "othersID": source.ID(),
		"total": crowd + 1, "markup": markup, "checkpoint": checkpoint, "pictures": t.ArtifactDir(),
	}))(t)
	node := exec.CommandContext(t.Context(), "node", "testdata/drive.mjs", string(settings))
	node.Stderr = t.Output()
	answers, requests := must(node.StdinPipe())(t), must(node.StdoutPipe())(t)
	must(0, node.Start())(t)
	for lines := bufio.NewScanner(requests); lines.Scan(); {
		if lines.Text() == "stop" {
			r.Stop()
		} else {
			r.Start()
			fmt.Fprintln(answers, "started")
		}
	}
	must(0, node.Wait())(t)
}
