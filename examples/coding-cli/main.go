// Coding-cli has Claude Code work on a copy of a folder, and prints a patch for `git apply`.
// It reads ANTHROPIC_API_KEY, which never enters the sandbox, and ANTHROPIC_BASE_URL.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	_ "github.com/tiffin-sandbox/tiffin/adapters/all"
	"github.com/tiffin-sandbox/tiffin/core"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal(`usage: ANTHROPIC_API_KEY=... coding-cli FOLDER "TASK" > work.patch`)
	}
	if err := run(context.Background(), core.Options{}, os.Stdout, os.Stderr, os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, opts core.Options, patch, talk io.Writer, folder, task string) error {
	program, err := exec.LookPath("claude") // one self-contained file, which must be built for Linux
	if err != nil {
		return fmt.Errorf("%w: run `npm install -g @anthropic-ai/claude-code`", err)
	}
	api, err := url.Parse(cmp.Or(os.Getenv("ANTHROPIC_BASE_URL"), "https://api.anthropic.com"))
	if err != nil || api.Scheme != "https" {
		return errors.New("ANTHROPIC_BASE_URL must be an https URL: a secret goes nowhere else")
	}
	client, err := core.Open(ctx, opts)
	if err != nil {
		return err
	}
	defer client.Close()
	sb, err := client.Create(ctx, core.Spec{
		Repo:   folder,
		Mounts: []core.Mount{{Source: program, Target: "/opt/claude"}},
		Env:    map[string]string{"ANTHROPIC_BASE_URL": api.String(), "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
		// Inside, the variable holds a placeholder. This process swaps the key in on the
		// way to the API, which is the only host that the sandbox can reach.
		Secrets:   []core.Secret{{Name: "ANTHROPIC_API_KEY", Hosts: []string{api.Host}}},
		Ephemeral: true,
	})
	if err != nil {
		return err
	}

	res, err := sb.Commands.Run(ctx, core.Command{
		// The sandbox is the boundary, so these tools need nobody's approval.
		Args:  []string{"/opt/claude", "--print", "--allowedTools", "Bash,Read,Edit,Write"},
		Stdin: strings.NewReader(task), Stdout: talk, Stderr: talk, Timeout: 30 * time.Minute,
	})
	if err != nil {
		return err
	}
	if res.ExitCode != 0 {
		return fmt.Errorf("claude ended with %s", res.Exit)
	}
	return sb.Patch(ctx, patch, core.PatchOptions{})
}
