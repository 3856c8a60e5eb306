package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// Each project's tests count primes for a few seconds on one core, in the file that the change edits.
var reviewedProjects = map[string]struct {
	files map[string]string
	test  []string
}{
	"Go": {test: []string{"go", "test", "-count=1", "./..."}, files: map[string]string{
		"go.mod": "module example.test/primes\n\ngo 1.22\n",
		"primes.go": `package primes

func Count(limit int) int {
	count := 0 // version 0
	for n := 2; n < limit; n++ {
		d := 2
		for d*d <= n && n%d != 0 {
			d++
		}
		if d*d > n {
			count++
		}
	}
	return count
}
`,
		"primes_test.go": `package primes

import "testing"

func TestCount(t *testing.T) {
	for range 20 {
		t.Run("", func(t *testing.T) {
			if Count(1_000_000) != 78_498 {
				t.Fail()
			}
		})
	}
}
`,
	}},
	"Python": {test: []string{"python3", "-B", "-m", "unittest"}, files: map[string]string{
		"primes.py": `def count(limit):
    found = 0  # version 0
    for n in range(2, limit):
        d = 2
        while d * d <= n and n % d:
            d += 1
        found += d * d > n
    return found
`,
		"test_primes.py": `import unittest, primes

class Count(unittest.TestCase):
    def test_count(self):
        for _ in range(20):
            self.assertEqual(primes.count(100_000), 9592)
`,
	}},
}

// BenchmarkReview sets a later review of a one-line change, with no mutations, against one plain
// run of the project's tests on the host. Each round reviews a change that is new.
func BenchmarkReview(b *testing.B) {
	reviewer := filepath.Join(b.TempDir(), "tiffin-review")
	program(b, "go", "build", "-o", reviewer, "github.com/tiffin-sandbox/tiffin/agents/cmd/tiffin-review")()
	b.Setenv("TIFFIN_HOME", testrig.Client(b).Home())

	for name, project := range reviewedProjects {
		b.Run(name, func(b *testing.B) {
			dir := b.TempDir()
			inProject := func(args ...string) {
				cmd := exec.Command(args[0], args[1:]...)
				cmd.Dir = dir
				if output, err := cmd.CombinedOutput(); err != nil {
					b.Fatalf("%s: %v: %s", args[0], err, output)
				}
			}
			version := 0
			commit := func() {
				for name, text := range project.files {
					text = strings.Replace(text, "version 0", fmt.Sprint("version ", version), 1)
					must(b, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
				}
				version++
				inProject("git", "add", "--all")
				inProject("git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "commit", "-m", "Edit")
			}
			inProject("git", "init")
			commit()
			commit()

			// With other settings than the host's, Go's build cache would be of no use.
			review := []string{reviewer, "--backend=local", "--no-registries", "--mutations=0", "--base=HEAD~"}
			for _, variable := range []string{"GOFLAGS", "CGO_ENABLED"} {
				review = append(review, "--env="+variable+"="+os.Getenv(variable))
			}
			race{
				rounds: 3, against: "tests", reset: commit,
				baseline: func() { inProject(project.test...) },
				tiffin:   func() { inProject(review...) },
			}.run(b)
		})
	}
}
