package typescript_test

import (
	"io/fs"
	"os"
	"os/exec"
	"testing"

	_ "github.com/tiffin-sandbox/tiffin/bridges/server" // so that a change there ends a cached pass
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// TestPackage runs the files in test. The SDK's run on the node in PATH, which in CI is
// Node 20, and on Bun. The frameworks need Node 22.
func TestPackage(t *testing.T) {
	testrig.TypeScriptPackage(t)
	testrig.Client(t)                                                          // skips where there can be no sandbox
	for _, dir := range []string{"src", "test", "../../examples/typescript"} { // go test's cache knows only what Go reads
		if err := fs.WalkDir(os.DirFS(dir), ".", func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			t.Fatal(err)
		}
	}
	tiffin := testrig.Tiffin(t)
	nodeTest := []string{"--test", "--test-reporter=spec"}
	sdk := []string{
		"./test/sdk.test.js", "./test/build.test.js", "./test/connection.test.js", "./test/apply.test.js",
		"./test/local-files.test.js",
	}

	for _, suite := range []struct {
		name         string
		runtime      func(testing.TB) string
		flags, files []string
	}{
		{"frameworks", node22, nodeTest, []string{"test/deepagents.test.js", "test/mastra.test.js", "test/stop.test.js", "test/examples.test.js"}},
		{"node", node, nodeTest, sdk},
		{"tarball", node, nodeTest, []string{"test/package.test.js"}},
		{"imports", node, nodeTest, []string{"test/imports.test.js"}},
		{"bun", bun, []string{"test", "--timeout=240000"}, sdk},
	} {
		t.Run(suite.name, func(t *testing.T) {
			t.Parallel()
			cmd := exec.CommandContext(t.Context(), suite.runtime(t), append(suite.flags, suite.files...)...)
			cmd.Env = append(os.Environ(),
				"TIFFIN_BIN="+tiffin, "TIFFIN_HOME="+testrig.Client(t).Home(), "TIFFIN_BACKEND=local", "TIFFIN_URL=",
				// The tests talk only to loopback.
				"MASTRA_TELEMETRY_DISABLED=1", "MASTRA_OFFLINE=1", "LANGSMITH_TRACING=false", "DO_NOT_TRACK=1")
			output, err := cmd.CombinedOutput()
			t.Logf("%s", output)
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

func node(testing.TB) string { return "node" }

func node22(tb testing.TB) string {
	tb.Helper()
	if path := os.Getenv("TIFFIN_TEST_NODE22"); path != "" {
		return path
	}
	if exec.Command("node", "-e", "process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)").Run() != nil {
		testrig.Missing(tb, "Mastra needs Node 22 or later, in PATH or in TIFFIN_TEST_NODE22")
	}
	return "node"
}

func bun(tb testing.TB) string {
	tb.Helper()
	if _, err := exec.LookPath("bun"); err != nil {
		testrig.Missing(tb, "bun is not installed")
	}
	return "bun"
}
