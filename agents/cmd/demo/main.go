// Demo reviews a change to a small made-up repository, with no key and no network.
// It needs Linux, git and python3.
//
// The model is a script, whose replies are in script.go. All else is real: the
// sandboxes, the test runs, the judging of the script's claims, and the patch.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	_ "github.com/tiffin-sandbox/tiffin/adapters/local"
	"github.com/tiffin-sandbox/tiffin/agents/review"
	"github.com/tiffin-sandbox/tiffin/core"
)

const before = `def discounted(total, coupon):
    return max(total - coupon, 0)

def shipping(total):
    return 0 if total >= 50 else 5

def with_tax(total):
    return total * 1.1
`

// after adds a function. It has two new faults, and the tests catch only one.
var after = strings.NewReplacer("max(total - coupon, 0)", "total - coupon", ">= 50", "> 50").Replace(before) + `
def points(total):
    return total // 10
`

const tests = `import unittest
import shop

class Shop(unittest.TestCase):
    def test_coupon(self):
        self.assertEqual(shop.discounted(30, 10), 20)

    def test_free_shipping(self):
        self.assertEqual(shop.shipping(50), 0)

    def test_tax(self):
        self.assertEqual(shop.with_tax(100), 110)
`

func main() {
	if err := demo(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func demo(ctx context.Context, w io.Writer) error {
	repo, err := os.MkdirTemp("", "tiffin-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(repo)
	if err := makeRepo(ctx, repo); err != nil {
		return err
	}

	client, err := core.Open(ctx, core.Options{Backend: "local"})
	if err != nil {
		return err
	}
	defer client.Close()
	report, err := review.Run(ctx, client, review.Options{
		Repo: repo, Head: "tidy-up", NoRegistries: true, Model: &script{replies: replies}, Fix: true,
	})
	if err != nil {
		return err
	}
	return report.Write(w, review.Text)
}

// makeRepo commits before to the branch main, and after to the branch tidy-up.
func makeRepo(ctx context.Context, dir string) (err error) {
	git := func(args ...string) {
		cmd := exec.CommandContext(ctx, "git", args...)
		cmd.Dir, cmd.Env = dir, []string{"GIT_CONFIG_NOSYSTEM=1"}
		for _, role := range []string{"AUTHOR", "COMMITTER"} {
			cmd.Env = append(cmd.Env, "GIT_"+role+"_NAME=demo",
				"GIT_"+role+"_EMAIL=demo@example.com", "GIT_"+role+"_DATE=2026-01-01T00:00:00Z")
		}
		if output, gitErr := cmd.CombinedOutput(); gitErr != nil && err == nil {
			err = fmt.Errorf("git %s: %w: %s", args[0], gitErr, output)
		}
	}
	add := func(name, content string) {
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644)
		}
		git("add", name)
	}
	git("init", "--initial-branch=main")
	add("shop.py", before)
	add("test_shop.py", tests)
	git("commit", "-m", "Open the shop")
	git("switch", "-c", "tidy-up")
	add("shop.py", after)
	git("commit", "-m", "Tidy up")
	return err
}
