package frozen

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// A git runs commands in one folder.
type git struct {
	dir string
	// isScratch is for a repository of the store's. It reads none of the user's settings, so
	// that no filter runs. In any other, only commands that read no file's contents are safe.
	isScratch bool
}

// errNo is the silent failure by which some of git's commands answer no.
var errNo = errors.New("git failed")

// run returns what a command prints, without the last line break.
func (g git) run(ctx context.Context, args ...string) (string, error) {
	return g.feed(ctx, "", args...)
}

// feed is run for a command that takes input. The repository may be a stranger's, so the
// settings by which such a command could start a program or fetch are overridden.
func (g git) feed(ctx context.Context, input string, args ...string) (string, error) {
	safety := []string{"-C", g.dir, "-c", "core.fsmonitor=", "-c", "core.hooksPath=" + os.DevNull}
	cmd := exec.CommandContext(ctx, "git", append(safety, args...)...)
	cmd.Stdin = strings.NewReader(input)
	// Inside a hook, git's variables would point at the hook's own repository.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "GIT_") && (g.isScratch || !strings.HasPrefix(entry, "GIT_CONFIG_"))
	})
	cmd.Env = append(cmd.Env, "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "GIT_NO_REPLACE_OBJECTS=1")
	if g.isScratch {
		cmd.Env = append(cmd.Env, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull)
	}
	out, err := cmd.Output()
	exit, hasFailed := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case hasFailed && len(exit.Stderr) == 0:
		return "", errNo
	case hasFailed:
		return "", fmt.Errorf("git %s: %.500s", args[0], bytes.TrimSpace(exit.Stderr))
	case err != nil:
		return "", fmt.Errorf("%w: install git", err)
	}
	return strings.TrimSuffix(string(out), "\n"), nil
}

// ask is run for a question to which no is an answer. It then returns "".
func (g git) ask(ctx context.Context, args ...string) (string, error) {
	out, err := g.run(ctx, args...)
	if errors.Is(err, errNo) {
		return "", nil
	}
	return out, err
}
