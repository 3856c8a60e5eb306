package plan

import (
	"cmp"
	"regexp"
	"strings"
)

func goRoots(files Files) []string { return holders(files, "go.mod") }

func goSteps(p project) []Step {
	if len(p.own(func(name string) bool { return strings.HasSuffix(name, ".go") })) == 0 {
		return nil
	}
	steps := []Step{
		p.prepare(),
		// The cache may have all that is imported, and yet not all that go.mod lists.
		p.titled(Setup, "go mod download", "GOPROXY=off go list -deps -test ./... >/dev/null 2>&1 || go mod download"),
		p.titled(Build, "go build ./...", "go build -o /dev/null ./..."),
		p.step(Warm, "go list -export -deps -test ./..."),
		p.step(Lint, "go vet ./..."),
		p.test(GoTest, "go test ./...", func(args string) string {
			return "go test -json -count=1 -vet=off " + cmp.Or(args, "./...")
		}),
	}
	if p.has("go.sum") {
		steps = append(steps, p.fetch("go mod download", p.inputs(goManifest)))
	}
	return steps
}

var goManifest = regexp.MustCompile(`(^|/)go\.(mod|sum)$`)
