// Package layout has only a test, of which packages may import which.
package layout

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/tiffin-sandbox/tiffin/"

// list returns the words of go list's output for the packages in a folder.
func list(t *testing.T, dir string, args ...string) []string {
	t.Helper()
	cmd := exec.Command("go", slices.Concat([]string{"list"}, args, []string{"./" + dir + "/..."})...)
	cmd.Dir, cmd.Stderr = "../../..", t.Output()
	output, err := cmd.Output()
	if err != nil || len(output) == 0 {
		t.Fatalf("go list %s: %v", dir, err)
	}
	return strings.Fields(string(output))
}

func hasPrefix(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// Whatever core's tests import, `go mod tidy` downloads for every user of core.
func TestCoreIsLight(t *testing.T) {
	light := []string{
		module + "core", module + "internal", "golang.org/x/", "github.com/gofrs/flock",
		"github.com/bmatcuk/doublestar", "github.com/rogpeppe/go-internal/diff", "go.uber.org/goleak",
	}
	for _, name := range list(t, "core", "-deps", "-test", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}") {
		if !strings.HasPrefix(name, "[") && !hasPrefix(name, light...) {
			t.Errorf("core depends on %s", name)
		}
	}
}

// The makers' SDKs are large. Neither the tiffin program nor a user of the agent alone links them.
func TestOnlyModelsLinksTheModelSDKs(t *testing.T) {
	const format = `{{.ImportPath}},{{join .Deps ","}}`
	isSDK := func(name string) bool {
		return hasPrefix(name, "github.com/anthropics/", "github.com/openai/", "google.golang.org/genai")
	}
	for _, line := range slices.Concat(list(t, "tools", "-f", format), list(t, "cmd/tiffin", "-f", format)) {
		name, deps, _ := strings.Cut(line, ",")
		links := slices.ContainsFunc(strings.Split(deps, ","), isSDK)
		if want := name == module+"tools/langchain/models"; links != want {
			t.Errorf("%s links a model's SDK: %t, want %t", name, links, want)
		}
	}
}

// A room is a directory, and the others that its packages may import. A package
// belongs to the deepest room that holds it.
type room struct {
	dir     string
	imports []string
}

// rooms is the table in docs/architecture.md, from the bottom up.
var rooms = []room{
	{"internal", nil},
	{"internal/guest", []string{"internal"}},
	{"core/driver", []string{"internal", "internal/guest"}},
	{"internal/control", []string{"internal", "core/driver"}},
	{"internal/relay", []string{"internal", "core/driver", "internal/control"}},
	{"core", []string{"internal", "core/driver", "internal/control"}},
	{"internal/build", []string{"internal", "core/driver", "core"}},
	{"builder", []string{"internal", "core", "internal/build"}},
	{"adapters", []string{"internal", "internal/guest", "core/driver", "internal/control", "internal/relay", "core"}},
	{"tools", []string{"internal", "core"}},
	{"bridges", []string{"internal", "core/driver", "internal/control", "internal/relay", "core", "internal/build", "tools"}},
	{"cmd", []string{"internal", "core/driver", "core", "builder", "adapters", "tools", "bridges"}},
	{"agents", []string{"core/driver", "core", "adapters", "tools"}},
	{"examples", []string{"core/driver", "core", "adapters", "tools"}},
	{"internal/testing", []string{"internal", "internal/guest", "core/driver", "core", "adapters", "tools", "bridges"}},
}

func roomOf(pkg string) room {
	var deepest room
	for _, r := range rooms {
		if strings.HasPrefix(pkg+"/", r.dir+"/") && len(r.dir) > len(deepest.dir) {
			deepest = r
		}
	}
	return deepest
}

func TestRoomsImportOnlyDownwards(t *testing.T) {
	var below []string
	for _, r := range rooms {
		for _, dir := range r.imports {
			if !slices.Contains(below, dir) {
				t.Errorf("%s may import %s, which is not beneath it", r.dir, dir)
			}
		}
		below = append(below, r.dir)
	}
}

func TestImports(t *testing.T) {
	const edges = `{{range .Imports}}{{$.ImportPath}},{{.}} {{end}}`
	for _, edge := range slices.Concat(list(t, ".", "-f", edges), list(t, "agents", "-f", edges), list(t, "examples", "-f", edges)) {
		importer, imported, _ := strings.Cut(strings.TrimPrefix(edge, module), ",")
		imported, ours := strings.CutPrefix(imported, module)
		if !ours {
			continue
		}
		from, to := roomOf(importer), roomOf(imported)
		if from.dir == "" || from.dir != to.dir && !slices.Contains(from.imports, to.dir) {
			t.Errorf("%s imports %s", importer, imported)
		}
	}
}
