package bench

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/adapters/remote"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// BenchmarkRemote sets a command through `tiffin serve` on loopback against a local one.
func BenchmarkRemote(b *testing.B) {
	const key = "the-key-of-the-benchmark"
	serve := exec.Command(testrig.Tiffin(b), "serve", "--backend", "local", "--listen", "127.0.0.1:0")
	serve.Env = append(os.Environ(), "TIFFIN_HOME="+testrig.Client(b).Home(), "TIFFIN_API_KEY="+key)
	output, err := serve.StdoutPipe()
	must(b, err)
	must(b, serve.Start())
	defer func() { _, _ = serve.Process.Signal(os.Interrupt), serve.Wait() }()
	line, err := bufio.NewReader(output).ReadString('\n')
	must(b, err)

	url := strings.TrimPrefix(line, "export TIFFIN_URL=")
	client, err := core.Open(b.Context(), core.Options{Adapter: remote.Adapter{URL: url, APIKey: key}})
	must(b, err)
	defer client.Close()
	sb, err := client.Create(b.Context(), core.Spec{Ephemeral: true})
	must(b, err)
	race{rounds: 3000, against: "local", baseline: runTrue(b, testrig.Sandbox(b, core.Spec{})), tiffin: runTrue(b, sb)}.run(b)
}
